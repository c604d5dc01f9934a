"""Transformers that are column maps, and the one map that a fitted step, or a pipeline of them, amounts to."""

from collections.abc import Callable
from copy import copy
from typing import Any, Self, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import validate_data

from fastml._base.derived import DerivedTransformer
from fastml._base.input.names import check_names
from fastml._base.maps.column_map import ColumnMap, Refill, composed
from fastml._base.maps.passes import Allocate, apply_map
from fastml._base.maps.table import Table, table_of
from fastml._typing import Data

Plan = TypeVar("Plan")
# Apart from the estimators, so that a transform changes none of them and a stored one holds only its fitted attributes.
_PLANS: WeakKeyDictionary[Any, tuple[Any, Any]] = WeakKeyDictionary()


def planned(owner: Any, settings: Any, build: Callable[[], Plan]) -> Plan:
    """What ``build`` gives. It is called again whenever the settings differ from those of the last call."""
    known = _PLANS.get(owner)
    if known is None or known[0] != settings:
        known = _PLANS[owner] = settings, build()
    plan: Plan = known[1]
    return plan


def contents(values: Any) -> tuple[Any, bytes]:
    """Something to compare that notices a change in place. For objects it holds addresses, so keep them alive."""
    array = np.asarray(values)
    return array.dtype, array.tobytes()


class MapStep(DerivedTransformer):
    _bypassed_parent = False  # by a fit on usual settings, which takes less time than the checks of scikit-learn's

    def _column_map(self) -> ColumnMap | Refill | None:
        """What ``transform`` does, from the public attributes; None if that is no column map."""
        raise NotImplementedError

    def _settings(self) -> Any:
        """All that ``_column_map`` reads, in a form that can be compared."""
        raise NotImplementedError

    def _fit_table(self, X: Data, table: Table | None) -> None:
        """Fit afresh. ``table`` has the columns of X, if that is a table, and keeps what is read for a transform."""
        raise NotImplementedError

    def _plan(self) -> ColumnMap | Refill | None:
        return planned(self, self._settings(), self._column_map)

    def _fit_parent_to_attributes(self) -> None:
        """Fit scikit-learn's class to a few rows that give the present attributes."""
        raise NotImplementedError

    def _for_parent(self) -> Self:
        """The step, or a copy of it, with the private attributes that the methods of scikit-learn's class need."""
        if not self._bypassed_parent:
            return self
        step = copy(self)
        step._fit_parent_to_attributes()
        step.__dict__.update({name: value for name, value in vars(self).items() if name.endswith("_")})
        return step

    def _check_columns(self, X: Data) -> None:
        """X is a frame, a 2-D array or a sparse matrix."""
        if not (isinstance(X, np.ndarray) or sparse.issparse(X)):
            check_names(self, X)
        elif X.shape[1] != getattr(self, "n_features_in_", None) or hasattr(self, "feature_names_in_"):
            validate_data(self, X, reset=False, skip_check_array=True)


def _is_ours(step: Any) -> bool:
    """A user's subclass may do more than its parent's map."""
    return type(step).__module__.startswith("fastml.")


def passes_through(step: Any) -> bool:
    if type(step) is FunctionTransformer:
        return step.func is None and not step.validate
    return step is None or (isinstance(step, str) and step == "passthrough")


def map_steps(step: Any) -> list[MapStep] | None:
    """The steps that do something, with nested pipelines opened; None if any is foreign, reports or gives frames."""
    if isinstance(step, MapStep):
        is_plain = step._output_container() == "default" and not getattr(step, "_has_callbacks", False)
        return [step] if _is_ours(step) and is_plain else None
    if type(step) is Pipeline or (isinstance(step, Pipeline) and _is_ours(step)):
        if step.verbose:
            return None
        found = []
        for _, inner in step.steps:
            if (steps := map_steps(inner)) is None:
                return None
            found += steps
        return found
    return [] if passes_through(step) else None


def fit_in_turn(steps: list[MapStep], X: Data, table: Table | None) -> None:
    """Fit each step to the output of the one before. The last one's output is not made."""
    for step in steps[:-1]:
        step._fit_table(X, table)
        plan = step._plan()
        out = apply_map(plan, table) if table is not None and isinstance(plan, ColumnMap) else None
        X = step.transform(X) if out is None else out
        table = table_of(X)
    steps[-1]._fit_table(X, table)


def transform_into(step: MapStep, X: Data, empty: Allocate) -> Data:
    """``step.transform(X)``. Where that is a map of numbers, ``empty`` gives the memory for it."""
    plan = chained([step], X.shape[1])
    is_plain = plan is not None and not (plan.lookups or plan.sparse)
    out = apply_map(plan, Table(X), empty) if plan is not None and is_plain else None
    return step.transform(X) if out is None else out


def chained(steps: list[MapStep], d: int) -> ColumnMap | None:
    """The one map of fitted steps that follow each other on d columns, if there is one."""
    if not steps:
        return ColumnMap.identity(d)
    plan: ColumnMap | Refill | None = None
    for step in steps:
        following = step._plan()
        if following is None or getattr(step, "n_features_in_", None) != d:
            return None
        plan = following if plan is None else composed(plan, following)
        if plan is None:
            return None
        d = plan.width if isinstance(plan, ColumnMap) else d
    return plan if isinstance(plan, ColumnMap) else None
