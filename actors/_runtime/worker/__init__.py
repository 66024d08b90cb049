"""What all of a runtime's runs share: the supervisor, the heartbeat, and the approval and input actors.

It may import `run`, `store` and `effects`.
"""
