"""Refusing a table that cannot fit in memory before it is loaded."""

import os
from contextlib import suppress
from pathlib import Path

from srcg.core.errors import UserError

MAX_CELLS = 500_000_000
BYTES_PER_CELL = 40  # The peak while a table is read, prepared and encoded.


def get_memory_limit() -> int:
    """Return the host's physical memory in bytes, or the container's limit if that is lower."""
    limit = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with suppress(OSError, ValueError):
        limit = min(limit, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return limit


def check_table_size(row_count: int, column_count: int, source_name: str) -> None:
    estimate, limit = row_count * column_count * BYTES_PER_CELL, get_memory_limit()
    if estimate > limit or row_count * column_count > MAX_CELLS:
        raise UserError(
            f"{source_name}: {row_count:,} rows of {column_count:,} columns need about {estimate / 1e9:.3g} GB of "
            f"memory; the limits are {limit / 1e9:.3g} GB and {MAX_CELLS:,} cells. Use fewer rows or columns"
        )
