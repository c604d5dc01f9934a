"""The levels of a factor share no row, so their block of a Hessian is diagonal, and is eliminated in closed form.

With m levels and q other parameters, that costs m q^2 where a whole factorisation costs (m + q)^3 / 3.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from fastml._typing import Array

FEWEST_LEVELS = 128  # with fewer, a whole factorisation takes less time than finding them


def diagonal_block(H: Array) -> slice | None:
    """The longest run of mutually orthogonal columns, if it has most of them and is long enough to pay."""
    size = len(H)
    fewest = max(FEWEST_LEVELS, size // 2)
    if size - np.count_nonzero(H.diagonal(1)) < fewest:
        return None
    places = np.arange(size)
    coupled = H != 0
    coupled &= ~np.tri(size, dtype=bool)
    first_coupled = np.where(coupled.any(axis=1), coupled.argmax(axis=1), size)
    stops = np.minimum.accumulate(first_coupled[::-1])[::-1]
    start = int((stops - places).argmax())
    stop = min(int(stops[start]), size - 1)  # so that the complement is not empty
    return slice(start, stop) if stop - start >= fewest else None


class Elimination(NamedTuple):
    """A symmetric matrix, parted into a diagonal block and that block's Schur complement."""

    levels: slice
    rest: Array  # the other places
    reciprocals: Array  # of the block's diagonal; 0 for a level that is left out
    ratios: Array  # (levels, rest): the coupling, over the block's diagonal
    complement: Array

    @classmethod
    def of(cls, H: Array, levels: slice, diagonal: Array) -> Self:
        """``diagonal`` stands for H's own. A level for which it is 0 is left out."""
        rest = np.delete(np.arange(len(H)), levels)
        reciprocals = np.divide(1, diagonal[levels], out=np.zeros(len(H) - len(rest)), where=diagonal[levels] > 0)
        coupling = H[levels, rest]
        ratios = coupling * reciprocals[:, None]
        corner = H[np.ix_(rest, rest)]
        np.fill_diagonal(corner, diagonal[rest])
        return cls(levels, rest, reciprocals, ratios, corner - coupling.T @ ratios)

    def solve(self, B: Array, solve_complement: Callable[[Array], Array]) -> Array:
        """H x = b for each column b."""
        x = self.extended(solve_complement(B[self.rest] - self.ratios.T @ B[self.levels]))
        x[self.levels] += self.reciprocals[:, None] * B[self.levels]
        return x

    def extended(self, V: Array) -> Array:
        """Columns over the rest, with the levels' entries that make their products with H vanish on the levels."""
        whole = np.empty((len(self.rest) + len(self.ratios), V.shape[1]))
        whole[self.rest] = V
        whole[self.levels] = -self.ratios @ V
        return whole
