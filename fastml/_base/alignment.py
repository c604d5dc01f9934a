"""The kernels take it that each number lies on a multiple of its size. Dask unpickles arrays at any address."""

from copy import deepcopy
from dataclasses import is_dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

Value = TypeVar("Value")


def realigned(value: Value) -> Value:
    """The value itself, or a copy if it is or holds a misaligned array."""
    return deepcopy(value) if _is_misaligned(value) else value


def _is_misaligned(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return not value.flags.aligned
    if isinstance(value, partial):
        value = value.args, value.keywords
    elif sparse.issparse(value) or is_dataclass(type(value)):
        value = vars(value)
    if isinstance(value, dict):
        value = list(value.values())
    return isinstance(value, list | tuple) and any(map(_is_misaligned, value))
