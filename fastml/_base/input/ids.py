"""Users' and items' ids, as people hold them."""

from collections.abc import Iterable
from numbers import Integral, Number

import numpy as np
from scipy import sparse

from fastml._base.input.categories import factorize
from fastml._base.input.frames import is_arrow, read_columns
from fastml._typing import Array, Data


def is_one_id(value: Data) -> bool:
    """Rather than a collection of them."""
    return isinstance(value, str | bytes) or not isinstance(value, Iterable) or getattr(value, "ndim", 1) == 0


def as_ids(values: Data, what: str) -> Array:
    """A vector of numbers, of strings, or of other objects of one sortable type."""
    if is_one_id(values):
        raise ValueError(f"The {what} ids must be a vector; got {values!r}.")
    ids = np.asarray(values) if hasattr(values, "__array__") else np.fromiter(values, object)
    if ids.ndim != 1:
        raise ValueError(f"The {what} ids must be a vector; got shape {ids.shape}.")
    if ids.dtype.kind == "O" and len(ids):
        kinds = set(map(type, ids))
        if all(issubclass(kind, Number) for kind in kinds):
            numbers = np.array(ids.tolist())
            ids = ids if numbers.dtype.kind == "f" and all(issubclass(kind, Integral) for kind in kinds) else numbers
        elif all(issubclass(kind, str) for kind in kinds):
            return ids.astype(str)
        elif kinds <= {list, np.ndarray}:
            raise ValueError(f"The {what} ids must be a vector; got a list of lists.")
        elif len(kinds) > 1 or kinds == {type(None)}:
            names = ", ".join(sorted(kind.__name__ for kind in kinds))
            raise ValueError(f"The {what} ids hold {names}: some are missing, or they are of mixed types.")
    if (missing := ids != ids).any():
        raise ValueError(f"The {what} id in row {missing.argmax()} is missing (NaN).")
    return ids


def id_columns(X: Data) -> tuple[Array, Array]:
    """Each column keeps its own type, so that names can stand beside numbers."""
    if sparse.issparse(X):
        raise ValueError("Predictions are for (user, item) pairs. For a sparse X, pass np.column_stack(X.nonzero()).")
    table = X if hasattr(X, "shape") else np.array(X, object)
    if len(table.shape) != 2 or table.shape[1] != 2 or not table.shape[0]:
        raise ValueError(
            f"X must have two columns, the user and the item, and at least one row; got shape {table.shape}. "
            "Give a matrix of users by items as a SciPy sparse matrix, without y."
        )
    if is_arrow(table):
        users, items = (column.to_numpy() for column in read_columns(table))
    else:
        users, items = (table.iloc[:, at] if hasattr(table, "iloc") else table[:, at] for at in (0, 1))
    return as_ids(users, "user"), as_ids(items, "item")


def alike(known: Array, ids: Array) -> tuple[Array, Array]:
    """NumPy would compare signed and unsigned 64-bit integers as floats, which confuses large ones."""
    if {known.dtype.kind, ids.dtype.kind} != {"i", "u"} or not len(ids):
        return known, ids
    if np.iinfo(known.dtype).min <= int(ids.min()) and int(ids.max()) <= np.iinfo(known.dtype).max:
        return known, ids.astype(known.dtype)
    return known.astype(object), ids.astype(object)


def places(known: Array, ids: Array, what: str, where: str = "in the fit") -> Array:
    """Where each id is among those known, which are sorted; -1 for one that is not."""
    if len(ids) and (known.dtype.kind == "U") != (ids.dtype.kind == "U"):
        raise ValueError(f"The {what} ids were like {known[:1].tolist()[0]!r} {where}; got {ids[:1].tolist()[0]!r}.")
    if ids.dtype.kind == "U" and len(ids) > len(known):  # comparing strings is slow, so each is sought once
        distinct, _, codes = factorize(ids)
        return _search(known, distinct)[codes]
    return _search(*alike(known, ids))


def _search(known: Array, ids: Array) -> Array:
    found = known.searchsorted(ids).clip(None, len(known) - 1)
    return np.where(known[found] == ids, found, -1)
