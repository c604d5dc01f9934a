"""Group ids as users hold them: any hashable values, in any order."""

import datetime
from contextlib import suppress
from typing import Any

import numpy as np

from fastml._backend import kernels
from fastml._base.input.categories import Factors, factorize, in_order
from fastml._base.input.frames import is_instance
from fastml._base.input.lazy import refuse_lazy_frames
from fastml._typing import Array, Data

MOST_NAMED = 5  # groups in a message
SEARCHABLE = "biufmM"  # the kinds of ids that are found by bisection; others are hashed


def _as_vector(ids: Data) -> Data:
    """NumPy would unpack a list's tuples, and spell its numbers if it also had strings."""
    if isinstance(ids, list | tuple | range):
        kinds = set(map(type, ids))
        if len(kinds) == 1 and issubclass(kinds.pop(), int | float | np.number | np.datetime64):
            numbers = np.asarray(ids)
            if numbers.dtype.kind != "f" or not isinstance(ids[0], int):  # which would round the largest integers
                return numbers
        return np.fromiter(ids, object, len(ids))
    if is_instance(ids, "pandas", "MultiIndex"):
        return ids.to_numpy()
    if len(getattr(ids, "shape", [0])) != 1 or not hasattr(ids, "__len__"):
        got = f"shape {ids.shape}" if hasattr(ids, "shape") else repr(ids)
        raise ValueError(f"groups must have one id for each row; got {got}. For several keys, make each id a tuple.")
    return ids if hasattr(ids, "dtype") or hasattr(ids, "type") else np.asarray(ids)


def read_ids(ids: Data, n: int) -> Factors:
    refuse_lazy_frames(groups=ids)
    if np.ma.is_masked(ids):
        raise ValueError("groups has masked ids. Give those rows an id, or drop them.")
    ids = _as_vector(ids)
    if len(ids) != n or not n:
        raise ValueError(f"groups must have one id for each row, and X some rows; got {len(ids)} ids for {n} rows.")
    if getattr(ids, "dtype", None) is np.dtype(np.int64):
        ranked = kernels.row_sets.rank_integers(np.require(ids, requirements=["C", "A", "E"]))
        if ranked is not None:  # serial numbers need no hashing
            return Factors(ranked[0], np.zeros(len(ranked[0]), bool), ranked[1])
    return factorize(ids)


def ids_to_fit(ids: Data, n: int) -> Factors:
    """Sorted, if they can be."""
    factors = read_ids(ids, n)
    if factors.missing.any():
        row = factors.missing[factors.codes].argmax()
        raise ValueError(f"groups has missing ids, first at row {row}. Give those rows an id, or drop them.")
    if factors.values.dtype.kind in SEARCHABLE and (factors.values[:-1] < factors.values[1:]).all():
        return factors
    with suppress(TypeError):
        return in_order(factors)
    return factors


def as_keys(ids: Array) -> list[Any]:
    """``tolist`` would turn fine dates into integers."""
    return list(ids) if ids.dtype.kind in "mM" else ids.tolist()


def index_of(ids: Array) -> dict[Any, int]:
    return dict(zip(as_keys(ids), range(len(ids)), strict=True))


def _is_plain_date(value: Any) -> bool:
    """Python's or pandas', without a time zone. It equals NumPy's date, but need not have its hash."""
    return isinstance(value, datetime.date) and getattr(value, "tzinfo", None) is None


def places_of(ids: Array, known: Array, index: dict[Any, int] | None) -> Array:
    """Each id's place among the known ones, or -1. ``index`` is theirs, unless they are searchable."""
    if known.dtype.kind == "M" and ids.dtype == object and all(map(_is_plain_date, ids)):
        ids = np.array(
            [date.to_datetime64() if hasattr(date, "to_datetime64") else np.datetime64(date) for date in ids]
        )
    if ids.dtype.kind == known.dtype.kind and index is None:
        order = ids.argsort()  # so that the search stays in the cache
        places = np.empty(len(ids), np.int32)
        places[order] = known.searchsorted(ids[order]) % len(known)
        places[known[places] != ids] = -1
        return places
    index = index or index_of(known)
    return np.array([index.get(key, -1) for key in as_keys(ids)], np.int32)


def listed(ids: Array) -> str:
    """For a message."""
    names = ", ".join(map(repr, as_keys(ids[:MOST_NAMED])))
    if len(ids) == 1:
        return f"group {names}"
    return f"groups {names}" + f" and {len(ids) - MOST_NAMED:,} more" * (len(ids) > MOST_NAMED)
