"""Putting rows through fitted transformers. Column maps that follow each other make one pass."""

from itertools import groupby
from typing import Any

from scipy import sparse

from fastml._base.derived import DerivedTransformer
from fastml._base.maps.column_map import ColumnMap
from fastml._base.maps.passes import apply_map
from fastml._base.maps.steps import MapStep, chained, map_steps, planned
from fastml._base.maps.table import Table, is_table
from fastml._base.models.linear import LinearModel
from fastml._base.search.plan import is_skipped
from fastml._typing import Data

FEW_CELLS = 2**14  # up to which an array is filled and multiplied sooner than a sparse matrix's indices are checked


def transformed(owner: Any, steps: list[tuple[str, Any]], X: Data) -> Data:
    """``owner`` is the pipeline, for which the composed maps are kept until a step changes."""
    transformers = [step for _, step in steps if not is_skipped(step)]
    if len(transformers) < 2:
        return _in_turn(transformers, X)
    stages = [(is_map, list(group)) for is_map, group in groupby(transformers, _is_fitted_map)]
    runs = {place: stage for place, (is_map, stage) in enumerate(stages) if is_map and len(stage) > 1}
    plans = _composed(owner, runs) if runs else {}
    for place, (_, stage) in enumerate(stages):
        X = _at_once(plans.get(place), stage, X)
    return X


def model_input(owner: Any, steps: list[tuple[str, Any]], X: Data) -> Data:
    """X through all steps but the last. A linear model of ours, to which storage is all one, gets a few cells dense."""
    X = transformed(owner, steps[:-1], X)
    if type(X) in (sparse.csr_array, sparse.csr_matrix) and X.shape[0] * X.shape[1] <= FEW_CELLS and len(steps) > 1:
        source, model = steps[-2][1], steps[-1][1]
        if isinstance(source, DerivedTransformer) and isinstance(model, LinearModel):  # so the indices are sound
            return X.toarray()
    return X


def _is_fitted_map(step: Any) -> bool:
    return isinstance(step, MapStep) and "n_features_in_" in vars(step) and map_steps(step) is not None


def _composed(owner: Any, runs: dict[int, list[MapStep]]) -> dict[int, ColumnMap | None]:
    settings = {place: [(step, step._settings()) for step in run] for place, run in runs.items()}
    return planned(owner, settings, lambda: {place: chained(run, run[0].n_features_in_) for place, run in runs.items()})


def _at_once(plan: ColumnMap | None, stage: list[Any], X: Data) -> Data:
    if plan is not None and is_table(X):
        stage[0]._check_columns(X)
        if (out := apply_map(plan, Table(X))) is not None:
            return out
    return _in_turn(stage, X)


def _in_turn(transformers: list[Any], X: Data) -> Data:
    for step in transformers:
        X = step.transform(X)
    return X
