"""The mutual information between each discrete column and the classes."""

from collections.abc import Iterator

import numpy as np
from scipy.special import rel_entr

from fastml._typing import Array, Matrix
from fastml.reference._twin import Claim, Run, dense, twin


def _same_information(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    yield Claim("information", compiled.result[0], expected.result[0], 1e-11)
    yield Claim("levels", compiled.result[1], expected.result[1])


@twin(_same_information)
def mutual_information(
    columns: Matrix, codes: Array, weights: Array | None, totals: Array, most_levels: int
) -> tuple[Array, Array]:
    """For each row of ``columns``: sum p(x, y) log(p(x, y) / p(x) p(y)), and its number of values, counting 0."""
    information, levels, k = [], [], len(totals)
    for column in dense(columns):
        values = np.union1d(column, 0)
        joint = (
            np.bincount(values.searchsorted(column) * k + codes, weights, len(values) * k).reshape(-1, k) / totals.sum()
        )
        information.append(rel_entr(joint, np.outer(joint.sum(axis=1), joint.sum(axis=0))).sum())
        levels.append(min(len(values), most_levels + 1))
    return np.where(np.greater(levels, most_levels), 0, information), np.array(levels, np.intp)
