"""From type hints to JSON Schemas and parsers. It may import `_core.data`.

A model is shown a schema, an approver is shown arguments, and the tool is given Python values. These must never
disagree. So each hint becomes one `Form`, which holds its schema and its parser together. `hints` picks the form of a
hint from `scalars`, `containers`, `unions` or `pydantic_models`, and `shape` is what the rest of the package uses.
"""
