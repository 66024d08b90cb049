"""Each contender with its real adapter, for the cases in which a server plays the model.

A module is like its namesake in `contenders`, but its `open_driver` is given a `Talk`. The driver's
`run(order)` is an async generator, which yields the text of one run as a host would read it.
"""
