"""A quick refusal of what cannot fit. The operating system would grant it, and kill the process later."""

import os
from pathlib import Path

CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
SURELY_FITS = 2**27  # bytes


def require_memory(size: float, what: str, cure: str) -> None:
    if size < SURELY_FITS or os.name != "posix":  # Windows refuses by itself
        return
    room = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if CONTAINER_LIMIT.exists() and (limit := CONTAINER_LIMIT.read_text().strip()).isdigit():
        room = min(room, int(limit))
    if size > room:
        raise MemoryError(f"{what} needs {size / 2**30:,.1f} GiB, but there are {room / 2**30:,.1f}. {cure}")
