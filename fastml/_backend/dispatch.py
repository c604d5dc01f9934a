"""The three backends, and the switch between them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from numbers import Integral
from types import ModuleType, SimpleNamespace

from fastml._backend.parity import checked, twins_in
from fastml._backend.threads import thread_count
from fastml._compiled import (
    assignment,
    backprop,
    centers,
    columns,
    lapack,
    medians,
    moments,
    pairwise,
    residuals,
    seeding,
    smo,
)

BACKENDS = ("compiled", "reference", "checked")


class Kernels(threading.local):
    """The kernel modules of the calling thread's backend: the compiled ones, unless ``config`` shadows them."""

    backend = "compiled"
    assignment = assignment
    backprop = backprop
    centers = centers
    columns = columns
    lapack = lapack
    medians = medians
    moments = moments
    pairwise = pairwise
    residuals = residuals
    seeding = seeding
    smo = smo


kernels = Kernels()
COMPILED = {name: module for name, module in vars(Kernels).items() if isinstance(module, ModuleType)}


def backend_module(backend: str, name: str) -> ModuleType | SimpleNamespace:
    compiled, reference = COMPILED[name], import_module(f"fastml.reference.{name}")
    if backend != "checked":
        return compiled if backend == "compiled" else reference
    return SimpleNamespace(**{key: checked(getattr(compiled, key), twin) for key, twin in twins_in(reference).items()})


@contextmanager
def config(*, backend: str | None = None, n_threads: int | None = None) -> Iterator[None]:
    """Choose the backend and the number of threads, for the calling thread, inside a ``with`` block.

    Parameters
    ----------
    backend : {"compiled", "reference", "checked"}, optional
        "compiled" runs the fast kernels and "reference" their NumPy twins. "checked" runs both on every call and
        raises :class:`ParityError` if they disagree.
    n_threads : int, optional
        The most threads that a kernel may use. Results do not depend on it. LAPACK's own threads belong to the whole
        process; threadpoolctl limits those.

    Examples
    --------
    >>> import fastml
    >>> with fastml.config(backend="checked", n_threads=1):
    ...     fastml.LinearRegression().fit([[0], [1], [2]], [1, 3, 5]).coef_
    array([2.])
    """
    if backend is not None and backend not in BACKENDS:
        raise ValueError(f"backend must be one of {', '.join(BACKENDS)}; got {backend!r}.")
    if n_threads is not None and not (isinstance(n_threads, Integral) and n_threads >= 1):
        raise ValueError(f"n_threads must be a positive integer; got {n_threads!r}.")
    previous = vars(kernels).copy()
    if backend is not None:
        vars(kernels).update({name: backend_module(backend, name) for name in COMPILED}, backend=backend)
    try:
        with nullcontext() if n_threads is None else thread_count(n_threads):
            yield
    finally:
        vars(kernels).clear()
        vars(kernels).update(previous)
