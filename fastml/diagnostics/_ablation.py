"""What each part of a model is worth."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from fastml._base.input.features import take_rows
from fastml._base.tables import Report, Table
from fastml._typing import Data, Seed
from fastml.diagnostics._trials import Trial, Trials, failure_of

MOST_COLUMNS = 100  # that are taken out one at a time without being asked


class Part(NamedTuple):
    """An entry of :class:`Ablation`: the error without a part, how much higher that is, and its uncertainty."""

    name: str
    error: float
    worth: float
    standard_error: float


@dataclass(frozen=True, repr=False, eq=False)
class Ablation(Report):
    """What :func:`ablation` found.

    Attributes
    ----------
    metric : str
    error : float
        Of the whole model.
    parts : list of (name, error, worth, standard_error)
        The validation error without the part, how much higher that is, and that figure's uncertainty over the folds.
    essential : dict
        The parts without which the model cannot be fitted, and why.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from fastml import Ridge, diagnostics
    >>> diagnostics.ablation(Ridge(), *load_diabetes(return_X_y=True, as_frame=True, scaled=False)).parts[0].name
    'bmi'
    """

    metric: str
    error: float
    parts: list[Part]
    essential: dict[str, str]

    def _parts(self) -> Iterable[Table | str]:
        caption = f"With every part, the {self.metric} is {self.error:.4g}"
        yield Table(caption, ["without", "error", "worth", "standard error"], self.parts)
        yield from (f"It cannot be fitted without {name}: {reason}" for name, reason in self.essential.items())


def ablation(
    model: Any,
    X: Data,
    y: Data,
    *,
    features: Mapping[Any, Data] | None = None,
    steps: Iterable[str] | None = None,
    cumulative: bool = False,
    validation: tuple[Data, Data] | None = None,
    cv: Any = 5,
    groups: Data = None,
    scoring: Any = None,
    n_jobs: int | None = None,
    random_state: Seed = 0,
) -> Ablation:
    """Refit a model without each of its parts, and see how much the validation error rises.

    By default the parts are a pipeline's steps before the last, with each branch of a ColumnTransformer by itself; or,
    for any other model, the columns (up to 100).

    Parameters
    ----------
    model, X, y, validation, cv, groups, scoring, n_jobs, random_state
        As for :func:`diagnose`.
    features : dict, optional
        From a name to its columns, by label, position or mask. They are made constant, so later steps still find them.
    steps : list of str, optional
        Names of steps, nested ones included, such as ``"columntransformer__text"``.
    cumulative : bool, default=False
        Leave each part out for good, in order, so that its worth is measured after those before it have gone.

    Returns
    -------
    Ablation
        With the most valuable part first, unless ``cumulative``.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastml import LogisticRegression, diagnostics
    >>> X, y = load_iris(return_X_y=True)
    >>> found = diagnostics.ablation(LogisticRegression(), X, y, features={"sepal": [0, 1], "petal": [2, 3]})
    >>> [(part.name, round(part.worth, 1)) for part in found.parts]
    [('petal', 0.1), ('sepal', 0.0)]
    """
    trials = Trials(model, X, y, validation, cv, groups, scoring, n_jobs, random_state)
    if features is None and steps is None:
        if isinstance(model, Pipeline) and len(model) > 1:
            steps = [part for name, step in model.steps[:-1] for part in _branches(name, step)]
        elif len(labels := _labels(trials.X)) > MOST_COLUMNS:
            raise ValueError(f"X has {len(labels):,} columns, and each needs its own fits. Group them with features=.")
        else:
            features = {label: [label] for label in labels}
    steps = [steps] if isinstance(steps, str) else steps
    removals: list[tuple[Any, list[str], list[int]]] = [(step, [step], []) for step in steps or ()]
    removals += [(name, [], _positions(_labels(trials.X), columns)) for name, columns in (features or {}).items()]

    def trial(skipped: list[str], columns: list[int]) -> Trial:
        blank = partial(_blanked, columns=columns, first=take_rows(trials.X, np.arange(1))) if columns else None
        return Trial(clone(model).set_params(**{name: _stand_in(model, name) for name in skipped}), None, blank)

    (whole,) = trials.run([Trial(model)])
    if failure := failure_of(whole):
        raise failure
    before = np.array([one.validation for one in whole])
    parts = []
    essential = {}
    error = float(before.mean())
    gone_steps = list[str]()
    gone_columns = list[int]()
    for name, skipped, columns in removals:
        (outcomes,) = trials.run([trial(gone_steps + skipped, gone_columns + columns)])
        if failure := failure_of(outcomes):
            essential[str(name)] = str(failure).partition("\n")[0]
            continue
        after = np.array([one.validation for one in outcomes])
        spread = np.std(after - before, ddof=1) / np.sqrt(len(after)) if len(after) > 1 else np.nan
        parts.append(Part(str(name), float(after.mean()), float((after - before).mean()), float(spread)))
        if cumulative:
            before = after
            gone_steps = gone_steps + skipped
            gone_columns = gone_columns + columns
    return Ablation(trials.metric, error, parts if cumulative else sorted(parts, key=lambda one: -one.worth), essential)


def _branches(name: str, step: Any) -> list[str]:
    """The parts of a ColumnTransformer or a FeatureUnion; any other step is one part."""
    branches = getattr(step, "transformers", None) or getattr(step, "transformer_list", ())
    return [f"{name}__{branch[0]}" for branch in branches] or [name]


def _stand_in(model: Any, name: str) -> str:
    """A step is skipped, but a branch is dropped."""
    return "passthrough" if isinstance(model.get_params().get(name.rpartition("__")[0], model), Pipeline) else "drop"


def _labels(X: Data) -> list[Any]:
    if len(np.shape(X)) != 2:
        raise ValueError("X has no columns to take out. Name the pipeline's steps instead.")
    return list(getattr(X, "columns", range(np.shape(X)[1])))


def _positions(labels: list[Any], columns: Data) -> list[int]:
    columns = [columns] if np.isscalar(columns) else list(columns)
    if columns and all(isinstance(column, bool | np.bool_) for column in columns):
        if len(columns) != len(labels):
            raise ValueError(f"A mask needs an entry for each of X's {len(labels)} columns; got {len(columns)}.")
        return [at for at, chosen in enumerate(columns) if chosen]
    if unknown := [column for column in columns if column not in labels and column not in range(len(labels))]:
        raise ValueError(f"X has no columns {unknown}.")
    return [labels.index(column) if column in labels else int(column) for column in columns]


def _blanked(X: Data, columns: list[int], first: Data) -> Data:
    """A copy in which those columns repeat one row's values, or if X is sparse, are zero."""
    if sparse.issparse(X):
        return X @ sparse.diags_array(~np.isin(np.arange(X.shape[1]), columns), dtype=X.dtype, format="csr")
    repeated = take_rows(first, np.zeros(len(X), int))
    if hasattr(X, "with_columns"):
        return X.with_columns(repeated[:, columns])
    if not hasattr(X, "iloc"):
        return np.where(np.isin(np.arange(len(first[0])), columns), repeated, X)
    X = X.copy()
    X.isetitem(columns, repeated.iloc[:, columns].set_axis(X.index))
    return X
