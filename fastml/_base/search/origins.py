"""Whose code an estimator runs, which decides where it may run and what it may be trusted with."""

from collections.abc import Iterator, Mapping
from types import FunctionType
from typing import Any

import numpy as np
from sklearn.compose import make_column_selector
from sklearn.pipeline import Pipeline

SCALARS = (type(None), bool, int, float, str, bytes, range, np.generic)
_DATA = (*SCALARS, slice, np.ndarray, np.random.RandomState, np.random.Generator, np.ufunc)


def library(thing: type | FunctionType) -> str:
    return str(thing.__module__).partition(".")[0]


def is_constant(value: Any) -> bool:
    """Whether models can hold the one object, since nothing can change it."""
    if isinstance(value, tuple):
        return all(map(is_constant, value))
    return isinstance(value, SCALARS) or (isinstance(value, type) and issubclass(value, SCALARS))


def parts(value: Any) -> Iterator[Any]:
    """The value and all that its parameters hold, at any depth."""
    yield value
    if isinstance(value, Mapping):
        inner = list(value.values())
    elif isinstance(value, list | tuple | set | frozenset):
        inner = list(value)
    elif hasattr(value, "get_params") and not isinstance(value, type):
        inner = [item for name, item in getattr(value, "__dict__", {}).items() if not name.startswith("_")]
    else:
        return
    for item in inner:
        if not isinstance(item, SCALARS):
            yield from parts(item)


def libraries(value: Any) -> set[str]:
    """The packages whose code does its work. Data, splitters and plain pipelines do none."""
    return {
        library(part if isinstance(part, type | FunctionType) else type(part))
        for part in parts(value)
        if not _is_inert(part)
    }


def _is_inert(part: Any) -> bool:
    if isinstance(part, _DATA) or is_constant(part):
        return True
    if library(type(part)) == "sklearn" and hasattr(part, "get_n_splits"):  # a splitter may use the global generator
        return not (is_unseeded(part) and getattr(part, "shuffle", True))
    return type(part) in (list, tuple, set, frozenset, dict, Pipeline, make_column_selector)


def is_unseeded(part: Any) -> bool:
    return getattr(part, "random_state", 0) is None
