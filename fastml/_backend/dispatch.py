"""The three backends, and the switch between them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from importlib import import_module
from numbers import Integral
from types import ModuleType, SimpleNamespace
from typing import TYPE_CHECKING

from fastml._backend import defaults
from fastml._backend.parity import checked, twins_in
from fastml._backend.threads import inherited, thread_count

__all__ = ["COMPILED", "backend_module", "config", "kernels"]

BACKENDS = ("compiled", "reference", "checked")
COMPILED = {name: module for name, module in vars(defaults).items() if isinstance(module, ModuleType)}

if TYPE_CHECKING:
    from fastml._backend import defaults as kernels
else:  # the defaults are class attributes, which `config` shadows for one thread
    kernels = type("Kernels", (threading.local,), COMPILED | {"backend": defaults.backend})()
    inherited.append(kernels)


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
