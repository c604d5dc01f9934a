"""A search's ``cv_results_``."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastml._base.driver import warn
from fastml._base.search.engine import Evaluation
from fastml._base.search.plan import Settings
from fastml._typing import Array


def results_table(candidates: Sequence[Settings], found: Evaluation) -> dict[str, Any]:
    """With scikit-learn's columns, in its order."""
    table = _moments("fit_time", found.fit_time) | _moments("score_time", found.score_time)
    for name in dict.fromkeys(name for candidate in candidates for name in candidate):
        table[f"param_{name}"] = _parameter_column(candidates, name)
    table["params"] = list(candidates)
    for name, scores in found.test.items():
        table |= _score_columns("test", name, scores)
        table[f"rank_test_{name}"] = _ranks(table[f"mean_test_{name}"])
        if found.train:
            table |= _score_columns("train", name, found.train[name])
    return table


def _moments(name: str, values: Array) -> dict[str, Any]:
    with np.errstate(invalid="ignore"):  # an infinite score has no spread
        return {f"mean_{name}": values.mean(axis=1), f"std_{name}": values.std(axis=1)}


def _score_columns(side: str, name: str, scores: Array) -> dict[str, Any]:
    moments = _moments(f"{side}_{name}", scores)
    means = moments[f"mean_{side}_{name}"]
    if not np.isfinite(means).all():
        warn(f"One or more of the {side} scores are non-finite: {means}", UserWarning)
    return {f"split{fold}_{side}_{name}": column for fold, column in enumerate(scores.T.copy())} | moments


def _ranks(means: Array) -> Array:
    """1 for the highest. Ties share their best rank, and undefined scores come last."""
    return (np.sort(-means).searchsorted(-means) + 1).astype(np.int32)


def _parameter_column(candidates: Sequence[Settings], name: str) -> Any:
    """Masked for the candidates that do not set it."""
    values = {place: candidate[name] for place, candidate in enumerate(candidates) if name in candidate}
    are_numbers = all(isinstance(value, int | float | np.number | np.bool_) for value in values.values())
    dtype = np.array(list(values.values())).dtype if are_numbers else object
    column = np.zeros(len(candidates), dtype) if are_numbers else np.full(len(candidates), None)
    for place, value in values.items():
        column[place] = value
    return np.ma.MaskedArray(column, mask=[place not in values for place in range(len(candidates))])
