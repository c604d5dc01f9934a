"""The scores of a fitted linear model."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import issparse

from fastml._types.enums import Answer
from fastml._typing import Array, Matrix
from fastml.reference import answers
from fastml.reference._twin import Claim, Run, dense, epsilon, twin


def _same_scores(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    (found, finite), (right, is_finite) = compiled.result, expected.result
    yield Claim("finite", finite, is_finite)
    if is_finite:
        X = _operand(given.X)
        terms = abs(X.copy()) @ abs(given.W.T) + abs(given.intercepts)  # SciPy would sort a sparse X in place
        summing = epsilon(given.W) * (4 + np.sqrt(X.shape[1])) * terms
        yield answers.same_answers(found, right, given.kind, X @ given.W.T + given.intercepts, summing)


def _operand(X: Matrix) -> Matrix:
    return X if issparse(X) else dense(X)


@twin(_same_scores)
def scores(X: Matrix, W: Array, intercepts: Array, single: bool, kind: int = Answer.SCORES) -> tuple[Array, bool]:
    """This kind of answer to the scores X W' + intercepts, in float32 if ``single``; and whether X W' is finite."""
    with np.errstate(invalid="ignore", over="ignore"):
        products = _operand(X) @ W.T
        return answers.of_scores(products + intercepts, kind, single), bool(np.isfinite(products).all())
