"""Naive Bayes' scores for a table of numbers and categories, either of which may have gaps."""

from collections.abc import Iterator

import numpy as np

from fastml._typing import Array
from fastml.reference._twin import Claim, Run, twin
from fastml.reference.densities import FARTHEST
from fastml.reference.summaries import Numbers, numbers_matrix


def _same_scores(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    scores, infinite = expected.result
    yield Claim("whether a number is infinite", compiled.result[1], infinite)
    if not infinite:
        sizes = 1 + abs(given.gaussians[2]).sum(axis=0) + np.nan_to_num(abs(scores), posinf=0)
        yield Claim("scores", compiled.result[0], scores, 1e-13 * sizes)


@twin(_same_scores)
def joint_scores(
    n: int, numbers: Numbers, gaussians: Array, codes: list[Array], tables: list[Array], priors: Array
) -> tuple[Array, bool]:
    """Each row's score for each class, and whether a number was infinite. NaN, or a code out of range, adds nothing."""
    X = numbers_matrix(n, numbers)
    scores = np.tile(priors, (n, 1))
    for x, means, scales, peaks in zip(X.T, *gaussians, strict=True):
        present = ~np.isnan(x)
        with np.errstate(over="ignore", invalid="ignore"):
            scores[present] += peaks - np.fmin(((x[present, None] - means) * scales) ** 2, FARTHEST) / 2
    for column, table in zip(codes, tables, strict=True):
        known = (column >= 0) & (column < len(table))
        scores[known] += table[column[known]]
    return scores, bool(np.isinf(X).any())
