"""A quick refusal of what cannot fit. The operating system would grant it, and kill the process later."""

import os


def require_memory(size: float, what: str, cure: str) -> None:
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if size > installed:
        raise MemoryError(f"{what} needs {size / 2**30:,.1f} GiB, but there are {installed / 2**30:,.1f}. {cure}")
