"""Refits on resamples, and the percentile intervals that they give (Efron and Tibshirani 1993, chapter 13)."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.utils import check_random_state

from fastml._backend import kernels
from fastml._base import rules
from fastml._base.driver import warn
from fastml._base.input.columns import VECTORS, take_columns
from fastml._base.input.features import row_blocks
from fastml._base.models.separate_fits import Samples, SeparateFits
from fastml._base.search.metrics import Truth, accuracy, r2
from fastml._base.search.protocol import attempt
from fastml._base.search.scoring import Answering, Scorer, named_scorings, offset_key
from fastml._base.tables import Report, Table
from fastml._types.batch import Problems
from fastml._typing import Array, Data, Seed
from fastml.linear_model._batch import LinearBatch, LinearFits, coefficients_of, linear_batch
from fastml.pipeline._pipeline import coefficient_names

LEVEL = rules.number("a number between 0 and 1", lambda level: 0 < level < 1)
BLOCK_COUNTS = 2**19  # of the resamples that are drawn, fitted and scored at a time, so that memory stays bounded
FEWEST_RESAMPLES = 16  # at a time, to be shared among the threads
MOST_REASONS = 5  # in a warning


def _interval(values: Array, level: float) -> Array:
    """Over the first axis, leaving out NaN. The bounds are on a new last axis."""
    known = ~np.isnan(values).all(axis=0)
    bounds = np.nanquantile(np.where(known, values, 0), [(1 - level) / 2, (1 + level) / 2], axis=0)
    return np.moveaxis(np.where(known, bounds, np.nan), 0, -1)


def _rows_of(counts: Array) -> Array:
    return np.arange(len(counts)).repeat(counts)


@dataclass(frozen=True, repr=False, eq=False)
class Bootstrap(Report):
    """What :func:`bootstrap` returns. It prints as a table, in a terminal and in a notebook.

    Attributes
    ----------
    estimator : estimator
        Fitted on all the rows.
    coef : ndarray of shape (n_resamples, n_features) or (n_resamples, n_outputs, n_features), or None
        Of each resample, with NaN if it could not be fitted. None for a model without ``coef_``.
    intercept : ndarray of shape (n_resamples,) or (n_resamples, n_outputs), or None
    scores : ndarray of shape (n_resamples,), dict or None
        Each resample's score on the rows that it left out; by name, for several scorings.
    coef_interval, intercept_interval, score_interval
        Their percentile intervals, with the lower and the upper bound on the last axis.
    level : float
    failures : dict
        The error of each resample that could not be fitted or scored, by its number.
    n_samples : int
    seed : int
        From which ``rows`` draws a resample again.

    Examples
    --------
    >>> from fastml import Ridge
    >>> from fastml.model_selection import bootstrap
    >>> found = bootstrap(Ridge(), [[x] for x in range(30)], [x % 7 for x in range(30)], random_state=0)
    >>> found.coef.shape, found.coef_interval.shape, found.rows(0).shape
    ((1000, 1), (1, 2), (30,))
    """

    estimator: Any
    coef: Array | None
    intercept: Array | None
    scores: Any
    level: float
    failures: dict[int, str]
    n_samples: int
    seed: int

    @property
    def coef_interval(self) -> Array | None:
        return None if self.coef is None else _interval(self.coef, self.level)

    @property
    def intercept_interval(self) -> Array | None:
        return None if self.intercept is None else _interval(self.intercept, self.level)

    @property
    def score_interval(self) -> Any:
        if isinstance(self.scores, dict):
            return {name: _interval(scores, self.level) for name, scores in self.scores.items()}
        return None if self.scores is None else _interval(self.scores, self.level)

    def rows(self, resample: int) -> Array:
        """The rows of one resample, in order, each as often as it was drawn.

        Parameters
        ----------
        resample : int

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        rules.integer(0).check("resample", resample)
        return _rows_of(kernels.row_sets.draw_counts(self.seed, resample, 1, self.n_samples)[0])

    def _named_values(self) -> Iterator[tuple[str, float, Array]]:
        """Each quantity's name, its estimate and its value in each resample."""
        if self.coef is not None and self.intercept is not None:
            estimates = coefficients_of(self.estimator)
            values = np.concatenate([self.coef, self.intercept[..., None]], axis=-1).reshape(-1, *estimates.shape)
            columns = coefficient_names(self.estimator, self.coef.shape[-1])
            labels = getattr(self.estimator, "classes_", [])
            labels = labels if len(labels) == len(estimates) else range(len(estimates))
            for output in range(len(estimates)):
                prefix = f"{labels[output]}: " * (len(estimates) > 1)
                for j, name in enumerate(["intercept", *columns], -1):
                    yield prefix + name, estimates[output, j], values[:, output, j]
        for name, scores in self.scores.items() if isinstance(self.scores, dict) else [("score", self.scores)]:
            if scores is not None and not np.isnan(scores).all():
                yield f"out-of-bag {name}", float(np.nanmean(scores)), scores

    def _parts(self) -> Iterable[Table | str]:
        head = ["", "estimate", "std error", f"{(1 - self.level) / 2:.1%}", f"{(1 + self.level) / 2:.1%}"]
        rows = [
            [name, estimate, np.nanstd(values, ddof=1), *_interval(values, self.level)]
            for name, estimate, values in self._named_values()
        ]
        yield Table(f"Bootstrap of {type(self.estimator).__name__}", head, rows)
        if self.failures:
            yield f"{len(self.failures):,} resamples failed, and are left out."


class _Resampling:
    """The work of one call, a block of resamples at a time."""

    def __init__(self, estimator: Any, whole: Any, samples: Samples, scorings: Mapping[Any, Any], count: int) -> None:
        self.estimator = estimator
        self.whole = whole
        self.samples = samples
        self.separate = SeparateFits(estimator, samples)
        self.batch = linear_batch(estimator, samples.X, samples.y, samples.params)
        classes = getattr(whole, "classes_", None) if is_classifier(whole) else None
        if self.batch is not None and classes is not None and len(classes) != self.batch.cost.classes:
            self.batch = None  # it has a row for a class without any weight, which the whole fit lacks
        self.offset_key = offset_key(samples.params)
        given = _weighting(samples.params)
        self.scorers = {name: Scorer(whole, scoring, given) for name, scoring in scorings.items()}
        self.scores = {name: np.full(count, np.nan) for name in scorings}
        self.table = None
        if not isinstance(attempt(coefficients_of, whole), AttributeError | ValueError):
            self.table = LinearFits.like(whole, count, classes)

    def run(self, first: int, counts: Array) -> None:
        declined = np.arange(len(counts)) if self.batch is None else self._run_batch(self.batch, first, counts)
        for number, model in self.separate.fit((first + b, _rows_of(counts[b])) for b in declined.tolist()):
            if self.table is not None and isinstance(error := attempt(self.table.put, number, model), Exception):
                self.separate.fail([number], ValueError(f"Its coefficients are not those of the whole fit ({error})."))
            self._score(number, model, counts[number - first], self.scorers)

    def _run_batch(self, batch: LinearBatch, first: int, counts: Array) -> Array:
        """Gives the resamples that it declines."""
        assert self.table is not None
        problems = Problems(np.arange(len(counts) + 1) * self.samples.n, None, counts.ravel())
        fits = batch.fit(problems, coefficients_of(self.whole))
        self.table.W[first : first + len(counts)] = fits.W
        others = {}
        for name, scorer in self.scorers.items():
            is_plain = self.offset_key is None
            if is_plain and scorer.metric(self.whole) is (r2 if batch.classes is None else accuracy):
                self.scores[name][first : first + len(counts)] = batch.scores(self.estimator, fits, counts == 0)
            else:
                others[name] = scorer
        for b in np.flatnonzero(fits.iterations).tolist() if others else []:
            model = fits.model(b, self.estimator, getattr(self.whole, "feature_names_in_", None))
            self._score(first + b, model, counts[b], others)
        return np.flatnonzero(fits.iterations == 0)

    def _score(self, number: int, model: Any, counts: Array, scorers: Mapping[Any, Scorer]) -> None:
        if counts.all() or not scorers:
            return
        X, y, params = self.samples.take(np.flatnonzero(counts == 0))
        offset = {} if self.offset_key is None else {"offset": params[self.offset_key]}
        for name, scorer in scorers.items():
            with self.separate.watching(number):
                self.scores[name][number] = _score_of(scorer, model, X, y, _weighting(params), offset)


def _weighting(params: Mapping[str, Data]) -> dict[str, Data]:
    return {name: value for name, value in params.items() if name == "sample_weight"}


def _score_of(scorer: Scorer, model: Any, X: Data, y: Data, params: dict[str, Data], offset: dict[str, Data]) -> float:
    def answer(method: str) -> Any:
        return getattr(model, method)(X, **offset)

    metric = None if y is None else scorer.metric(model)
    score = metric and metric(model, answer, Truth(y, params.get("sample_weight")))
    if score is not None:
        return score
    if scorer.scoring is None:
        return float(model.score(X, y, **params, **offset))
    if scorer.needs_whole:
        return float(scorer.call(model, X, y, **params, **offset))
    return float(scorer.call(Answering(model, answer), X, y, **params))


def _report(separate: SeparateFits, count: int) -> dict[int, str]:
    for (category, message), numbers in separate.warnings.items():
        warn(f"In {len(set(numbers)):,} of {count:,} resamples: {message}", category)
    failures = {number: error for error, numbers in separate.errors.items() for number in numbers}
    if failures:
        summary = f"{len(failures):,} of {count:,} resamples could not be fitted or scored, and are left out:"
        warn("\n".join([summary, *list(separate.errors)[:MOST_REASONS]]), FitFailedWarning)
    return failures


def bootstrap(
    estimator: Any,
    X: Data,
    y: Data = None,
    *,
    n_resamples: int = 1000,
    level: float = 0.95,
    scoring: Any = None,
    random_state: Seed = None,
    **params: Data,
) -> Bootstrap:
    """Refit an estimator on resamples of the rows, for intervals of its coefficients and its score.

    A resample draws as many rows as there are, with replacement. Its model is scored on the rows that it left out.
    For least squares, ridge, lasso, the elastic net, logistic regression and the generalised linear models, resamples
    are only weights in one batch. Any other estimator is fitted on each resample's rows in turn.

    Parameters
    ----------
    estimator : estimator
        It is cloned, and so stays unfitted.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
    y : array-like of shape (n_samples,) or (n_samples, n_targets), or the name of a column, optional
    n_resamples : int, default=1000
    level : float, default=0.95
        Of the intervals.
    scoring : str, callable, list or dict, optional
        As in :func:`cross_validate`. By default, the estimator's ``score``, if it has one.
    random_state : int or RandomState, optional
    **params
        For the estimator's ``fit``. One with an entry for each row stays with its rows. The scores also get
        ``sample_weight`` and ``offset``.

    Returns
    -------
    Bootstrap

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from fastml import LinearRegression
    >>> from fastml.model_selection import bootstrap
    >>> found = bootstrap(LinearRegression(), *load_diabetes(return_X_y=True), random_state=0)
    >>> found.coef_interval[2].round(-1)  # of the body mass index
    array([380., 650.])
    """
    rules.integer(2).check("n_resamples", n_resamples)
    LEVEL.check("level", level)
    rules.SEED.check("random_state", random_state)
    X, vectors = take_columns(X, y=y, **{name: params[name] for name in VECTORS if name in params})
    samples = Samples(X, vectors.pop("y"), params | vectors)
    seed = int(check_random_state(random_state).randint(2**63, dtype=np.uint64))
    whole = clone(estimator).fit(samples.X, samples.y, **samples.params)
    scorings = named_scorings(whole, scoring) if scoring is not None or hasattr(whole, "score") else {}

    resampling = _Resampling(estimator, whole, samples, scorings, n_resamples)
    for block in row_blocks(n_resamples, samples.n, max(BLOCK_COUNTS, FEWEST_RESAMPLES * samples.n)):
        count = min(block.stop, n_resamples) - block.start
        resampling.run(block.start, kernels.row_sets.draw_counts(seed, block.start, count, samples.n))
    failures = _report(resampling.separate, n_resamples)
    coef, intercept = (None, None) if resampling.table is None else resampling.table.coefficients()
    scores = resampling.scores.get(None, resampling.scores or None)
    return Bootstrap(whole, coef, intercept, scores, level, failures, samples.n, seed)
