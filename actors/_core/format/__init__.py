"""The JSON and the rows that a journal stores. It may import the rest of the core."""
