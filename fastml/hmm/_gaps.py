"""Gaussian densities and moments of rows with missing values, which are integrated out.

Given the rest of its row, the missing part m is Gaussian with precision P[m, m]. Putting its mean in the gaps gives a
whole row for the usual kernels, and its covariance supplies the correction.
"""

from collections.abc import Iterator

import numpy as np

from fastml._backend import kernels
from fastml._base.input.features import row_blocks
from fastml._base.stats.gaussians import LOG_ROOT_TWO_PI, Gaussians, members
from fastml._typing import Array


class Gaps:
    def __init__(self, X: Array) -> None:
        self.X = X
        self.missing = np.isnan(X)
        d = X.shape[1]
        groups = members(self.missing.sum(axis=1), d + 1)[:d]  # a row with nothing at all does not count
        self.whole = groups[0]
        self.wholes = X[groups[0]]
        self.partial = [
            rows[block] for m, rows in enumerate(groups) if m for block in row_blocks(len(rows), max(d, m * m))
        ]

    def _filled(self, gaussians: Gaussians) -> Iterator[tuple[int, Array, Array, Array, Array]]:
        """For a state and some rows: those rows filled in, their missing columns, and the covariances of those."""
        for state, (mean, whitener) in enumerate(zip(gaussians.means, gaussians.whiteners, strict=True)):
            precision = whitener @ whitener.T
            for rows in self.partial:
                missing = self.missing[rows]
                columns = missing.nonzero()[1].reshape(len(rows), -1)
                filled = np.where(missing, mean, self.X[rows])
                if len(whitener) == 1:
                    yield state, rows, filled, columns, whitener[0, columns] ** -2
                    continue
                covariances = np.linalg.inv(precision[columns[:, :, None], columns[:, None]])
                pulls = ((filled - mean) @ precision)[missing].reshape(columns.shape)
                filled[missing] -= np.einsum("nij,nj->ni", covariances, pulls).ravel()
                yield state, rows, filled, columns, covariances

    def log_densities(self, gaussians: Gaussians, out: Array) -> Array:
        out[:] = 0
        if len(self.whole):
            out[self.whole] = gaussians.log_densities(self.wholes)
        for state, rows, filled, columns, spread in self._filled(gaussians):
            volumes = np.log(spread).sum(axis=1) if spread.ndim == 2 else np.linalg.slogdet(spread)[1]
            peaks = Gaussians(*(part[state : state + 1] for part in gaussians)).log_densities(filled)[:, 0]
            out[rows, state] = peaks + volumes / 2 + columns.shape[1] * LOG_ROOT_TWO_PI
        return out

    def soft_moments(self, gaussians: Gaussians, shares: Array) -> tuple[Array, Array, Array]:
        """The kernel's sums, in expectation over the missing values."""
        means = gaussians.means
        full = gaussians.whiteners.shape[1] > 1
        d = self.X.shape[1]
        sums = np.zeros(len(means)), np.zeros_like(means), np.zeros_like(gaussians.whiteners)
        if len(self.whole):
            sums = kernels.mixtures.soft_moments(self.wholes, shares[self.whole], means, full)
        for state, rows, filled, columns, spread in self._filled(gaussians):
            own = shares[rows, state]
            found = kernels.mixtures.soft_moments(filled, own.reshape(-1, 1), means[state : state + 1], full)
            for total, part in zip(sums, found, strict=True):
                total[state] += part[0]
            places = columns[:, :, None] * d + columns[:, None] if full else columns
            sums[2][state] += np.bincount(places.ravel(), (spread.T * own).T.ravel(), sums[2][0].size).reshape(-1, d)
        return sums
