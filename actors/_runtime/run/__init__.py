"""The run actor, which owns one run's state and tasks. It may import `store` and `effects`."""
