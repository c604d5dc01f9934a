"""Fitting copies of a model on folds of the data, and measuring their errors."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags, indexable

from fastml._base.folds import split
from fastml._base.input.columns import take_columns
from fastml._base.input.lazy import refuse_dask
from fastml._base.input.sparsity import check_sparse_indices
from fastml._base.input.targets import encode, real_targets
from fastml._base.search.engine import Running, evaluate
from fastml._base.stats.moments import column_spread
from fastml._base.tables import Report, Table
from fastml._typing import Array, Data, Seed
from fastml.diagnostics._oracle import best_score

FOLDS = 5
RARE = 0.3  # a class with less than this of an even share would hardly show in the error rate
METRICS = {"accuracy": "error rate", "balanced_accuracy": "balanced error rate"}


def last_step(model: Any) -> tuple[str, Any]:
    """The estimator at the end of any pipelines, and the prefix of its parameters' names."""
    prefix = ""
    while isinstance(model, Pipeline):
        name, model = model.steps[-1]
        prefix += f"{name}__"
    return prefix, model


@dataclass(frozen=True, repr=False, eq=False)
class Curve(Report):
    """Training and validation errors along some setting.

    Attributes
    ----------
    name, metric : str
        What was varied, and what was measured.
    values : ndarray of shape (n_values,)
    train, validation : ndarray of shape (n_values, n_folds)
        NaN where the model could not be fitted.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.diagnostics import Curve
    >>> Curve("C", "error rate", np.array([1, 10]), np.array([[0.2], [0.1]]), np.array([[0.3], [0.4]])).best
    1
    """

    name: str
    metric: str
    values: Array
    train: Array
    validation: Array

    @property
    def best(self) -> Any:
        """The value with the least validation error."""
        return self.values.tolist()[np.nan_to_num(self.validation.mean(axis=1), nan=np.inf).argmin()]

    def _parts(self) -> Iterable[Table | str]:
        rows = zip(self.values.tolist(), self.train.mean(axis=1), self.validation.mean(axis=1), strict=True)
        yield Table(f"{self.metric} by {self.name}", [self.name, "train", "validation"], rows)


class Outcome(NamedTuple):
    train: float
    validation: float
    unconverged: bool = False  # it warned, or took every iteration that it was allowed
    failure: Exception | None = None


class Trial(NamedTuple):
    model: Any
    rows: int | None = None  # of each training fold
    change: Callable[[Data], Data] | None = None  # of X, row by row
    settings: Mapping[str, Any] = {}  # for set_params


def measurable_targets(y: Data, n: int, *, several: bool) -> Array:
    """In float64. Those whose squared errors would overflow or underflow are refused."""
    targets = real_targets(y, n, several=several)
    column_spread(targets.reshape(n, -1), None)
    return targets


def _rows(model: Any, X: Data, y: Data) -> list[Data]:
    refuse_dask(X)
    X, vectors = take_columns(X, y=y)
    y = vectors["y"]
    y = np.asarray(y) if is_classifier(model) else measurable_targets(y, len(y), several=True)
    return list(indexable(check_sparse_indices(X), y[:, 0] if y.shape[1:] == (1,) else y))


class Trials:
    def __init__(
        self,
        model: Any,
        X: Data,
        y: Data,
        validation: Any,
        cv: Any,
        groups: Data,
        scoring: Any,
        n_jobs: int | None,
        seed: Seed,
    ) -> None:
        if not (is_classifier(model) or is_regressor(model)):
            raise TypeError(f"A classifier or a regressor is needed; got {type(model).__name__}.")
        if get_tags(model).input_tags.pairwise:
            raise TypeError("Diagnostics take features, not a precomputed matrix. Give the kernel as a function.")
        self.X, self.y = _rows(model, X, y)
        self.n_jobs = n_jobs
        self.held = None if validation is None else _rows(model, *validation)
        self.codes = encode(self.y)[1] if is_classifier(model) and self.y.ndim == 1 else None
        self.scoring = scoring or self._default_scoring(model)
        self.metric = (
            "error"
            if callable(scoring)
            else METRICS.get(self.scoring)
            or (self.scoring[4:].replace("_", " ") if self.scoring.startswith("neg_") else f"1 - {self.scoring}")
        )
        self.scorer = get_scorer(self.scoring)
        self.folds: list[tuple[Array, Any]] = [(np.arange(len(self.y)), None)]
        if validation is None:
            cv = FOLDS if cv is None else cv
            splitter = self._splitter(int(cv), groups, seed) if isinstance(cv, Integral) else cv
            self.folds = [*split(splitter, self.X, self.y, None, {"groups": groups}, classifier=self.codes is not None)]

    def _splitter(self, count: int, groups: Data, seed: Seed) -> Any:
        """It makes fewer folds where that lets each be judged on every class."""
        if groups is not None and len(groups) != len(self.y):
            raise ValueError(f"groups must have one entry for each of the {len(self.y)} rows; got {len(groups)}.")
        units = np.arange(len(self.y)) if groups is None else encode(np.asarray(groups).ravel())[1]
        classes = np.zeros_like(units) if self.codes is None else self.codes
        spans = [len(np.unique(units[classes == code])) for code in range(classes.max() + 1)]
        count = min([count, *(span for span in spans if span > 1)])
        if groups is not None:
            return GroupKFold(count) if self.codes is None else StratifiedGroupKFold(count)
        kind = KFold if self.codes is None else StratifiedKFold
        return kind(count, shuffle=True, random_state=seed)  # tables often come sorted

    def _default_scoring(self, model: Any) -> str:
        if not is_classifier(model):
            return "neg_mean_squared_error"
        counts = np.ones(1) if self.codes is None else np.bincount(self.codes)
        return "balanced_accuracy" if counts.min() < RARE * counts.mean() else "accuracy"

    def sampling_margin(self, higher: float, lower: float) -> float:
        """Two standard errors: how far luck in the validation rows could set these two errors apart.

        An error rate is binomial. Any other error is taken to vary as a mean of squared Gaussian residuals does.
        """
        y = self.y if self.held is None else self.held[1]
        if self.metric not in METRICS.values():
            return float(abs(higher + lower) * np.sqrt(2 / len(y)))
        rows = float(len(y))
        if self.scoring == "balanced_accuracy":  # the rarest classes decide how sure it is
            counts = np.bincount(encode(y)[1])
            rows = len(counts) ** 2 / (1 / counts).sum()
        return 2 * float(np.sqrt(higher * (1 - higher) / rows))

    def shuffle(self, random: np.random.RandomState) -> None:
        """Order each training fold so that its first rows are a fair sample, with every class."""
        for index, (train, test) in enumerate(self.folds):
            train = random.permutation(train)
            if self.codes is not None:
                order = self.codes[train].argsort(kind="stable")
                counts = np.bincount(self.codes[train])
                ranks = np.arange(len(train)) - (counts.cumsum() - counts).repeat(counts)
                train = train[order[(ranks / counts.repeat(counts)).argsort(kind="stable")]]
            self.folds[index] = train, test

    def _outcomes(self, trials: list[Trial], folds: list[tuple[Array, Any]]) -> list[list[Outcome]]:
        """Of trials that differ only in their settings, and so share their work. Any failure is raised."""
        model, rows, change, _ = trials[0]
        X = self.X if change is None else change(self.X)
        held = self.held if self.held is None or change is None else [change(self.held[0]), self.held[1]]
        is_named = isinstance(self.scoring, str)
        scorer = self.scorer if is_named else partial(_from_best, self.scorer)
        with warnings.catch_warnings(record=True, action="always") as caught:
            found = evaluate(
                model,
                [trial.settings for trial in trials],
                X,
                self.y,
                [(train[:rows], test if held is None else train[:rows]) for train, test in folds],
                self.scoring if is_named else scorer,
                train_scores=held is None,
                keep=partial(_inspect, scorer, held),
                running=Running(self.n_jobs),
            )
        perfect = float(is_named and not self.scoring.startswith("neg_"))
        spent, held_scores = np.moveaxis(np.array(found.kept, float), 2, 0)
        scores = (found.train["score"], found.test["score"]) if held is None else (found.test["score"], held_scores)
        train, validation = (perfect - np.array(scores)).tolist()
        warned = len(trials) == 1 and any(issubclass(one.category, ConvergenceWarning) for one in caught)
        unconverged = np.logical_or(spent, warned).tolist()
        return [list(map(Outcome, *each)) for each in zip(train, validation, unconverged, strict=True)]

    def _attempt(self, trials: list[Trial], folds: list[tuple[Array, Any]]) -> list[list[Outcome]]:
        """After a failure the work is divided, until it is known which trials fail on which folds."""
        try:
            return self._outcomes(trials, folds)
        except (ValueError, TypeError, AttributeError, ArithmeticError) as failure:
            if len(trials) == len(folds) == 1:
                return [[Outcome(np.nan, np.nan, failure=failure)]]
        if len(trials) > 1:
            return [self._attempt([trial], folds)[0] for trial in trials]
        return [[self._attempt(trials, [fold])[0][0] for fold in folds]]

    def run(self, trials: list[Trial]) -> list[list[Outcome]]:
        """Each trial's outcome on each fold."""
        groups = groupby(trials, lambda trial: (id(trial.model), trial.rows, trial.change))
        return [outcomes for _, group in groups for outcomes in self._attempt(list(group), self.folds)]

    def curve(self, name: str, values: Data, outcomes: list[list[Outcome]]) -> Curve:
        errors = np.array([[one[:2] for one in folds] for folds in outcomes])
        settings = np.array(values) if all(map(np.isscalar, values)) else np.fromiter(values, object)
        return Curve(name, self.metric, settings, errors[:, :, 0], errors[:, :, 1])


def _from_best(scorer: Callable[..., float], model: Any, X: Data, y: Array) -> float:
    """The score, less that of a perfect model."""
    return float(scorer(model, X, y) - best_score(scorer, model, X, y))


def _inspect(scorer: Callable[..., float], held: list[Data] | None, model: Any) -> tuple[bool, float]:
    """Whether it took every iteration that it was allowed, and its score on the validation set if there is one."""
    last = last_step(model)[1]
    limit = getattr(last, "max_iter", None) or 0
    steps = getattr(last, "n_iter_", None)
    is_spent = limit > 0 and steps is not None and np.max(steps) >= limit
    return bool(is_spent), np.nan if held is None else scorer(model, *held)


def failure_of(outcomes: list[Outcome]) -> Exception | None:
    return next((one.failure for one in outcomes if one.failure), None)


def has_diverged(failure: Exception | None) -> bool:
    return isinstance(failure, ValueError) and any(word in str(failure) for word in ("diverge", "under-/overflow"))
