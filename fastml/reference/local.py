"""A weighted polynomial fit around each query."""

from collections.abc import Iterator

import numpy as np

from fastml._typing import Array
from fastml.reference._twin import Claim, Run, twin

RIDGE = 1e-12  # a slope that rests on less weight than this fades to zero


def _terms(U: Array, degree: int) -> Array:
    i, j = np.tril_indices(U.shape[1])
    return np.hstack([np.ones((len(U), 1)), U, U[:, i] * U[:, j]][: degree + 1])


def _problems(given: Run) -> Iterator[tuple[Array, Array, Array]]:
    """For each query: the weighted terms over the ridge's rows, the targets to match, and the query's terms."""
    X, degree = given.columns.T, given.degree
    for query, anchor, reach in zip(given.queries, given.anchors, given.reaches, strict=True):
        U, v = X - X[anchor], query - X[anchor]
        if given.tau:  # the squared distances less the anchor's, so that not all weights underflow
            closeness = np.exp(-(U * (U - 2 * v)).sum(axis=1).clip(0) / (2 * given.tau**2))
        else:
            closeness = (1 - (np.linalg.norm(X - query, axis=1).clip(0, reach) / reach) ** 3) ** 3
        roots = np.sqrt(given.weights * closeness)
        A = roots[:, None] * _terms(U, degree)
        ridge = RIDGE * ((A**2).sum(axis=0) + roots @ roots * _terms(given.scales.clip(0, reach)[None], degree)[0] ** 2)
        A, b = (
            np.vstack([A, np.diag(np.sqrt(ridge))[1:]]),
            np.append(roots * (given.y - given.y[anchor]), 0 * ridge[1:]),
        )
        lengths = np.where(A.any(axis=0), np.linalg.norm(A, axis=0), 1)
        yield A / lengths, b, _terms(v[None], degree)[0] / lengths


def _same_fits(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    """Normal equations lose digits by the square of the condition."""
    errors = []
    for A, b, terms in _problems(given):
        inverse = np.linalg.pinv(A)
        errors.append(np.linalg.norm(inverse @ inverse.T @ terms) * (np.linalg.norm(inverse @ b) + np.linalg.norm(b)))
    yield Claim("fits", compiled.result, expected.result, 1e-13 * np.array(errors) + 1e-9 * abs(given.y).max())


@twin(_same_fits)
def local_fits(
    columns: Array,
    y: Array,
    weights: Array,
    scales: Array,
    queries: Array,
    anchors: Array,
    reaches: Array,
    tau: float,
    degree: int,
) -> Array:
    """The value at each query of the least-squares polynomial, under Gaussian weights or, if tau is 0, tricube ones."""
    problems = _problems(Run(**locals()))
    return np.asarray(y[anchors] + [terms @ np.linalg.lstsq(A, b)[0] for A, b, terms in problems])
