"""The pure core: it reads no clock, imports no Trio and calls no user code. Each folder imports only those before it.

`data` is what there is, `fold` turns events into state, `decide` turns commands into events, and `format` stores them.
"""
