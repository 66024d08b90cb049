"""Real worker processes on one journal, killed and paused. `python -m tests.processes` is the long form."""
