"""Joining the answers of the groups' models into one array."""

from typing import Any

import numpy as np
from scipy import sparse

from fastml._typing import Array, Data

ABSENT = {"predict_proba": 0.0, "decision_function": -np.inf}  # the answer for a class that a group never had


def for_all_classes(answer: Data, method: str, model: Any, classes: Array | None) -> Data:
    """With a column for each of ``classes``, of which the model may know only some."""
    if classes is None or method not in ABSENT or np.array_equal(model.classes_, classes):
        return answer
    if answer.ndim == 1:  # of two classes, the first scores zero
        answer = np.column_stack([np.zeros_like(answer), answer])
    if answer.shape[1] != len(model.classes_):
        raise ValueError(f"The groups have different classes, and {method} does not give a column for each class.")
    table = np.full((len(answer), len(classes)), ABSENT[method], answer.dtype)
    table[:, classes.searchsorted(model.classes_)] = answer
    return table


def joined(answers: list[Data], rows: Array) -> Data:
    """The answers are for ``rows``, end to end. They come back in the order of the rows."""
    if len({np.shape(answer)[1:] for answer in answers}) > 1:
        shapes = sorted({np.shape(answer)[1:] for answer in answers})
        raise ValueError(f"The groups' models answer a row in different shapes, {shapes}. Ask each, by estimator_for.")
    places = np.empty_like(rows)
    places[rows] = np.arange(len(rows))
    if any(map(sparse.issparse, answers)):
        return sparse.vstack([sparse.csr_array(answer) for answer in answers], format="csr")[places]
    return np.concatenate(answers)[places]


def with_gaps(answer: Data, gaps: Array) -> Array:
    """NaN in these rows; None, if the answers are not numbers."""
    answer = answer.toarray() if sparse.issparse(answer) else answer
    kind = answer.dtype.kind
    marked: Array = answer.astype(answer.dtype if kind == "f" else float if kind in "iu" else object)
    marked[gaps] = None if marked.dtype == object else np.nan
    return marked
