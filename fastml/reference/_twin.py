"""How a twin declares what its kernel must agree with it on."""

from collections.abc import Callable, Iterable
from types import SimpleNamespace as Run
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from fastml._typing import Array, Matrix

__all__ = ["Claim", "Run", "dense", "epsilon", "twin", "weights_or_ones"]


class Claim(NamedTuple):
    """``|compiled - expected| <= tolerance``, entry by entry."""

    output: str
    compiled: ArrayLike
    expected: ArrayLike
    tolerance: ArrayLike = 0


# The arguments before the call, then the kernel's and the twin's arguments after it, each with its ``result``.
Comparison = Callable[[Run, Run, Run], Iterable[Claim]]


class Contract(NamedTuple):
    compare: Comparison
    writes: tuple[str, ...]


Function = TypeVar("Function", bound=Callable[..., Any])


def twin(compare: Comparison, writes: str = "") -> Callable[[Function], Function]:
    """Mark a function as a twin; ``writes`` names the arguments that it changes in place."""

    def mark(function: Function) -> Function:
        function.__dict__["contract"] = Contract(compare, tuple(writes.split()))
        return function

    return mark


def epsilon(values: Matrix) -> float:
    return float(np.finfo(values.dtype).eps)


def dense(X: Matrix) -> Array:
    return np.asarray(X.toarray() if sparse.issparse(X) else X, float)


def weights_or_ones(weights: Array | None, X: Matrix) -> Array:
    return np.ones(X.shape[0]) if weights is None else weights
