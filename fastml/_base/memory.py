"""A quick refusal of what cannot fit. The operating system would grant it, and kill the process later."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

MEMBERSHIPS = Path("/proc/self/cgroup")
CONTROL_GROUPS = Path("/sys/fs/cgroup")
SURELY_FITS = 2**27  # bytes


def _limit_files() -> Iterator[Path]:
    """Of this process's control group and of each one above it, since the least limit binds; in cgroup v2 and v1."""
    for line in MEMBERSHIPS.read_text().splitlines() if MEMBERSHIPS.exists() else []:
        _, controllers, path = line.split(":", 2)
        group = PurePosixPath(path.lstrip("/"))
        for level in (group, *group.parents):
            if not controllers:
                yield CONTROL_GROUPS / level / "memory.max"
            elif "memory" in controllers.split(","):
                yield CONTROL_GROUPS / controllers / level / "memory.limit_in_bytes"


def memory_limit() -> int:
    """In bytes: the machine's memory, or the least that a control group allows."""
    limits = [file.read_text().strip() for file in _limit_files() if file.exists()]
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min([physical, *(int(limit) for limit in limits if limit.isdigit())])


def require_memory(size: float, what: str, cure: str) -> None:
    if size < SURELY_FITS or os.name != "posix":  # Windows refuses by itself
        return
    if size > (room := memory_limit()):
        raise MemoryError(f"{what} needs {size / 2**30:,.1f} GiB, but there are {room / 2**30:,.1f}. {cure}")
