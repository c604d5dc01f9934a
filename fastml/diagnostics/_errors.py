"""Where a fitted model goes wrong."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from fastml._base import rules
from fastml._base.input.columns import take_columns
from fastml._base.input.lazy import refuse_dask
from fastml._base.input.targets import class_labels
from fastml._base.tables import Report, Table
from fastml._typing import Array, Data
from fastml.diagnostics._trials import measurable_targets


class WorstRow(NamedTuple):
    """An entry of :class:`ErrorAnalysis`: a row that was predicted badly, counted from 0."""

    row: int
    true: Any
    predicted: Any
    loss: float


class Confusion(NamedTuple):
    """An entry of :class:`ErrorAnalysis`: how many rows of one class were taken for another."""

    true: Any
    predicted: Any
    rows: int
    share_of_errors: float


class GroupError(NamedTuple):
    """An entry of :class:`ErrorAnalysis`: a group's mean error, and its share of the summed errors."""

    group: Any
    rows: int
    error: float
    share_of_errors: float


@dataclass(frozen=True, repr=False, eq=False)
class ErrorAnalysis(Report):
    """What :func:`error_analysis` found.

    Attributes
    ----------
    metric : {"error rate", "mean squared error"}
    error : float
    worst : list of (row, true, predicted, loss)
        Rows are counted from 0. The loss is the squared error, or by how much the model preferred the wrong class.
    confusions : list of (true, predicted, rows, share_of_errors)
        The commonest first.
    groups : list of (group, rows, error, share_of_errors)
        First the group whose cure would gain most.

    Examples
    --------
    >>> from fastml import LinearRegression, diagnostics
    >>> model = LinearRegression().fit([[0], [1]], [0, 1])
    >>> diagnostics.error_analysis(model, [[2], [3]], [2, 7]).worst[0]
    WorstRow(row=1, true=7.0, predicted=3.0, loss=16.0)
    """

    metric: str
    error: float
    worst: list[WorstRow]
    confusions: list[Confusion]
    groups: list[GroupError]

    def _parts(self) -> Iterable[Table | str]:
        yield f"The {self.metric} is {self.error:.4g}."
        lists: dict[str, Any] = {
            "Worst rows": self.worst,
            "Commonest confusions": self.confusions,
            "By group": self.groups[:30],
        }
        for caption, rows in lists.items():
            if rows:
                yield Table(caption, [name.replace("_", " ") for name in rows[0]._fields], rows)


def error_analysis(model: Any, X: Data, y: Data, *, groups: Data = None, n: int = 10) -> ErrorAnalysis:
    """List a fitted model's worst rows, its commonest confusions, and its error in each group of rows.

    Parameters
    ----------
    model : fitted classifier, regressor or pipeline
    X, y
        Rows that it was not fitted to, with one target each. ``y`` may name a column of X.
    groups : array-like of shape (n_samples,) or column name, optional
        By default, a classifier's true classes.
    n : int, default=10
        The rows and confusions to list.

    Returns
    -------
    ErrorAnalysis

    Examples
    --------
    >>> from fastml import GaussianNB, diagnostics
    >>> model = GaussianNB().fit([[0], [1], [8], [9]], ["low", "low", "high", "high"])
    >>> diagnostics.error_analysis(model, [[1], [2], [7]], ["low", "high", "high"]).confusions
    [Confusion(true='high', predicted='low', rows=1, share_of_errors=1.0)]
    """
    rules.integer(1).check("n", n)
    refuse_dask(X)
    X, vectors = take_columns(X, y=y)
    y = vectors["y"]
    predicted = np.asarray(model.predict(X))
    classifies = is_classifier(model)
    if predicted.size != len(predicted):
        raise ValueError("error_analysis takes one target; this model predicts several.")
    predicted = predicted.ravel()
    confusions = []
    if classifies:
        true = class_labels(y, len(predicted))
        if isinstance(true[0], str) != isinstance(predicted[0], str):
            raise ValueError(f"The model's labels are like {predicted[:1].tolist()}, y's like {true[:1].tolist()}.")
        errors = (true != predicted).astype(float)
        losses = _preference(model, X, true, predicted) * errors
        pairs = Counter(zip(true[errors > 0].tolist(), predicted[errors > 0].tolist(), strict=True))
        confusions = [Confusion(*pair, count, count / pairs.total()) for pair, count in pairs.most_common(n)]
    else:
        true = measurable_targets(y, len(predicted), several=False)
        errors = losses = (true - predicted) ** 2
    rows = np.lexsort((-losses, errors == 0))[: min(n, np.count_nonzero(errors))]
    worst = list(map(WorstRow, *(column.tolist() for column in (rows, true[rows], predicted[rows], losses[rows]))))
    if isinstance(groups, str):
        if groups not in getattr(X, "columns", ()):
            raise ValueError(f"groups={groups!r} is not a column of X.")
        groups = X[groups]
    by_group = [] if groups is None and not classifies else _by_group(true if groups is None else groups, errors)
    return ErrorAnalysis(
        "error rate" if classifies else "mean squared error", float(errors.mean()), worst, confusions, by_group
    )


def _preference(model: Any, X: Data, true: Array, predicted: Array) -> Array:
    """The predicted class's score less the true one's; infinite for a class that the model does not know."""
    scorer = getattr(model, "decision_function", None) or getattr(model, "predict_proba", None)
    scores = None if scorer is None else np.asarray(scorer(X), float)
    if scores is not None and scores.ndim == 1:
        scores = np.column_stack([np.zeros_like(scores), scores])
    if scores is None or scores.shape[1] != len(model.classes_):
        return np.ones(len(true))
    places = {label: at for at, label in enumerate(model.classes_.tolist())}
    each = np.arange(len(true))
    right, chosen = (np.array([places.get(label, -1) for label in labels.tolist()]) for labels in (true, predicted))
    return np.where(right < 0, np.inf, scores[each, chosen] - scores[each, right])


def _by_group(groups: Data, errors: Array) -> list[GroupError]:
    if np.shape(groups) != errors.shape:
        raise ValueError(
            f"groups must have one entry for each of the {len(errors)} rows; got shape {np.shape(groups)}."
        )
    members: dict[Any, list[int]] = defaultdict(list)
    for row, group in enumerate(np.asarray(groups, object).tolist()):
        members[None if isinstance(group, float) and group != group else group].append(row)
    found = (
        GroupError(group, len(rows), float(errors[rows].mean()), float(errors[rows].sum() / (errors.sum() or 1)))
        for group, rows in members.items()
    )
    return sorted(found, key=lambda one: -one.share_of_errors)
