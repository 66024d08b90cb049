"""From type hints to JSON Schemas and parsers. It may import `_core.data`."""
