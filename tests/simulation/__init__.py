"""Several runtimes on one journal, under faults that a seed chooses. `python -m tests.simulation` runs it."""
