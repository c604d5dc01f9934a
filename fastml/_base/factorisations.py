"""Factorisations that Ctrl-C can leave.

LAPACK and SuperLU never look for a signal, so a long call runs in a thread while the caller waits. After Ctrl-C it ends
unseen. That needs a routine that releases the GIL, which decides whether each one here is NumPy's or SciPy's.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import copy_context
from functools import partial
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse.linalg

from fastml._backend.threads import blas_for

QUICK_VALUES = 2**20  # a matrix with fewer is factorised within a second
QUICK_ENTRIES = 2**15  # likewise, of a sparse matrix, whose factors may hold many times what it stores


def interruptible(function: Callable[..., Any], quick: int = QUICK_VALUES) -> Callable[..., Any]:
    def call(matrix: Any, *args: Any, **keywords: Any) -> Any:
        if matrix.size < quick or threading.current_thread() is not threading.main_thread():  # only it gets signals
            return function(matrix, *args, **keywords)
        outcome: Future[Any] = Future()

        def work() -> None:
            try:
                outcome.set_result(function(matrix, *args, **keywords))
            except BaseException as error:
                outcome.set_exception(error)

        # An executor would refuse the work while the interpreter exits. The context has np.errstate.
        threading.Thread(target=copy_context().run, args=[work]).start()
        while not wait([outcome], 0.05).done:  # an endless wait would miss a notebook's interrupt
            pass
        return outcome.result()

    return call


def serial_if_small(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a factorisation that takes a few products for each value and each row or column, whichever are fewer."""

    def call(matrix: Any, *args: Any, **keywords: Any) -> Any:
        with blas_for(matrix.size * min(matrix.shape[-2:])):
            return function(matrix, *args, **keywords)

    return call


eigh = interruptible(serial_if_small(np.linalg.eigh))
eigvalsh = interruptible(serial_if_small(np.linalg.eigvalsh))
solve = interruptible(np.linalg.solve)
svd = interruptible(serial_if_small(np.linalg.svd))
svdvals = interruptible(serial_if_small(np.linalg.svdvals))
qr = interruptible(serial_if_small(scipy.linalg.qr))
lu_factor = interruptible(scipy.linalg.lu_factor)
spsolve = interruptible(scipy.sparse.linalg.spsolve, QUICK_ENTRIES)


@partial(interruptible, quick=QUICK_ENTRIES)
def with_sparse_lu(matrix: Any, use: Callable[[Callable[[Any], Any]], Any], **options: Any) -> Any:
    """``use(solve)``. SuperLU frees its factors only on the thread that made them, so they do not leave this call."""
    return use(scipy.sparse.linalg.splu(matrix, **options).solve)
