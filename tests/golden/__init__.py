"""Journals that a release wrote, which every later release must open. They are never made again."""
