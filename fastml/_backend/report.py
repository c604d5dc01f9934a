"""What this installation runs on."""

from importlib.metadata import version

from threadpoolctl import threadpool_info

from fastml._backend.dispatch import kernels
from fastml._compiled import VARIANT, VARIANTS, runtime


def show_config() -> None:
    """Print the instruction set, threads and BLAS in use.

    Examples
    --------
    >>> import fastml
    >>> fastml.show_config()  # doctest: +ELLIPSIS
    fastml ...
    instruction set ...
    """
    openmp = f"OpenMP {runtime.openmp_version()}" if runtime.openmp_version() else "a serial build, without OpenMP"
    libraries = [
        f"{pool['internal_api']} {pool['version']} on {pool['num_threads']} threads"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    ]
    lines = {
        "fastml": version("fastml"),
        "instruction set": f"{VARIANT} (available: {', '.join(VARIANTS)})",
        "threads": f"{runtime.thread_limit()} ({openmp})",
        "backend": kernels.backend,
        "BLAS": "; ".join(libraries) or "none that threadpoolctl knows",
    }
    for label, text in lines.items():
        print(f"{label:17}{text}")
