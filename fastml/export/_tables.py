"""Scalers, the imputer, the encoders and polynomial features."""

from numbers import Real
from typing import Any

import numpy as np

from fastml._base.maps.column_map import Lookup
from fastml.export._graph import GAP, ML, Answers, Column, Tensor, columns_of, matrix_of, side_by_side
from fastml.export._unwrapping import refusal


def scaler(model: Any, X: Tensor) -> Answers:
    center, scale, shift = model._coefficients()
    scaled = (X - center) * scale + shift
    if getattr(model, "clip", False):
        scaled = scaled.at_least(model.feature_range[0]).at_most(model.feature_range[1])
    return {"transform": scaled}


def mean_normalizer(model: Any, X: Tensor) -> Answers:
    return {"transform": (X - model.mean_) / model.scale_}


def polynomial(model: Any, X: Tensor) -> Answers:
    """A term of less than the highest degree is padded with factors of 1, from a column after the last."""
    powers = model.powers_
    degrees = powers.sum(axis=1)
    padded = np.column_stack([powers, max(degrees.max(), 1) - degrees])
    factors = np.array([np.arange(len(term)).repeat(term) for term in padded])
    X = X.op("Pad", [0, 0, 0, 1], 1.0)
    terms = X.take(factors[:, 0])
    for places in factors.T[1:]:
        terms = terms * X.take(places)
    return {"transform": terms}


def _holds(model: Any, X: Tensor, kind: str) -> Tensor:
    """Whether each value is the imputer's mark for a gap."""
    mark = model.missing_values
    if isinstance(mark, str | Real) and mark == mark:
        if isinstance(mark, str) != (kind == "O"):
            raise refusal(model, f"missing_values={mark!r} is not of the type of all its columns.")
        return X.op("Equal", mark if isinstance(mark, str) else X.comparable(mark))
    return X.op("Equal", GAP) if kind == "O" else X.op("IsNaN")


def imputer(model: Any, columns: list[Column]) -> list[Column]:
    fills = model.statistics_.tolist()
    kept = [place for place, fill in enumerate(fills) if fill == fill]
    indicated = model.indicator_.features_.tolist() if model.add_indicator else []
    if any(isinstance(fills[place], str) != (columns[place].kind == "O") for place in kept):
        raise refusal(model, "it mixes strings and numbers in one column.")
    if all(column.kind != "O" for column in columns):
        X = matrix_of(columns)
        gaps = _holds(model, X, "f")
        filled = gaps.where(np.array(fills, float), X).take(kept)
        return columns_of(side_by_side([filled, gaps.cast(float).take(indicated)]), len(kept) + len(indicated))
    kinds = ["O" if column.kind == "O" else "f" for column in columns]
    values = [column.alone() if column.kind == "O" else matrix_of([column]) for column in columns]
    marks = [_holds(model, one, kind) for one, kind in zip(values, kinds, strict=True)]
    out = []
    for place in kept:
        fill = fills[place] if kinds[place] == "O" else float(fills[place])
        out += columns_of(marks[place].where(fill, values[place]), 1, kinds[place])
    return out + [Column(marks[place].cast(float), 0, 1, "f") for place in indicated]


def category_places(model: Any, column: Column, entries: dict[Any, int], gap: int, unseen: int) -> Tensor:
    """The entry for each row's category."""
    if entries.get(None, gap) != gap:
        raise refusal(model, "it takes None and NaN for two categories, but a graph has one kind of gap.")
    known = {key: entry for key, entry in entries.items() if key is not None and key == key}
    if not all(isinstance(key, str if column.kind == "O" else Real | np.bool_) for key in known):
        raise refusal(model, "a column's categories must be all strings or all numbers, as that column of X is.")
    if GAP in known:
        raise refusal(model, f"it has the category {GAP!r}, which marks a gap in a graph.")
    values = column.alone()
    if column.kind == "O":
        known[GAP] = gap
        keys: dict[str, Any] = {"keys_strings": list(known)}
    elif column.kind == "i":
        known = {int(key): entry for key, entry in known.items() if key == int(key)} or {0: unseen}
        keys = {"keys_int64s": list(known)}
    else:
        known = known or {0.0: unseen}
        keys = {"keys_tensor": np.array(list(known), float)}
        if len(np.unique(keys["keys_tensor"])) < len(known):
            raise refusal(model, "float64 cannot tell its categories apart. Pass that column of X as integers.")
    places = values.op("LabelEncoder", domain=ML, values_int64s=list(known.values()), default_int64=unseen, **keys)
    return values.op("IsNaN").where(gap, places) if column.kind == "f" else places


def _looked_up(model: Any, lookup: Lookup, column: Column) -> tuple[Tensor, Tensor]:
    """Each row's entry and value. Where the encoder refuses an unseen category, there is no value and the run fails."""
    places = category_places(model, column, lookup.entries, lookup.gap, lookup.unseen)
    return places, places.pick(lookup.values[:-1] if lookup.remedy else lookup.values)


def encoder(model: Any, columns: list[Column]) -> list[Column]:
    plan = model._column_map()
    if plan is None:
        raise refusal(model, "its categories must be strings, integers, or floats below 2**53.")
    # A one-hot column all of whose categories are dropped has no output, and so starts where the next one does.
    starts = [int(lookup.slots.min()) for lookup in plan.lookups] + [plan.width]
    parts = []
    for lookup, first, last in zip(plan.lookups, starts[:-1], starts[1:], strict=True):
        places, values = _looked_up(model, lookup, columns[lookup.source])
        if last - first > 1:
            values = places.pick(lookup.slots).op("Equal", np.arange(first, last)).cast(float) * values
        parts += [values] * (last > first)
    return columns_of(side_by_side(parts), plan.width)
