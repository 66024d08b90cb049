"""Clearing the copies of deleted rows that `PRAGMA secure_delete` misses.

That setting overwrites a row where it is when it is deleted. But when SQLite evens out its pages it may lay one out
anew, and leave the old image of rows in the gap between the page's header and its rows. About one deleted session
in a hundred survives in part so. `VACUUM` would clear that, but keeps every writer out while it copies the whole file.

The file format calls the gap the unallocated region, and nothing reads it. So it is overwritten here, and a crash
in the middle of that harms nothing. See https://www.sqlite.org/fileformat2.html#b_tree_pages.
"""

from __future__ import annotations

import os
import struct
from pathlib import Path

# The first byte of a leaf of a table, which is the only kind of page that has both a gap and the text of rows. Any
# page that is not part of a tree begins with a page's number, which is too small to begin with this byte.
_TABLE_LEAF = 0x0D
_MAX_PAGES = _TABLE_LEAF << 24
# The kind of page, its first free block, how many rows it has, where they begin, and its scattered free bytes.
_HEADER = struct.Struct(">BHHHB")
# The page at this offset is there to be locked, and Windows lets nobody read it.
_LOCK_PAGE = 1 << 30


def clear_gaps(path: Path, page_size: int, start: int, length: int) -> bool:
    """Clear the pages in a part of the file, and tell whether that was its last. Nothing else may be writing to it."""
    with path.open("r+b") as file:
        size = os.fstat(file.fileno()).st_size
        if size >= _MAX_PAGES * page_size:
            return True
        has_written = False
        for offset in range(start, min(start + length, size), page_size):
            if offset == _LOCK_PAGE:
                continue
            file.seek(offset)
            page = file.read(page_size)
            kind, _, rows, rows_at, _ = _HEADER.unpack_from(page)
            gap_at = _HEADER.size + 2 * rows
            if kind == _TABLE_LEAF and (gap := page[gap_at:rows_at]) != (zeros := bytes(len(gap))):
                file.seek(offset + gap_at)
                file.write(zeros)
                has_written = True
        if has_written:
            file.flush()
            os.fsync(file.fileno())
    return start + length >= size
