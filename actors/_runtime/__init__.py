"""The tasks, channels and cancel scopes that carry out what the core decides.

From the top down the folders are `api`, `worker` and `run`, and then `effects` and `store`, which do not import
each other. docs/design.md follows a run through them.
"""
