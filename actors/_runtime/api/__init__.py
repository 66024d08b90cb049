"""What users call: `open_runtime`, `Runtime`, `Run` and the cursors. It may import the rest of `_runtime`."""
