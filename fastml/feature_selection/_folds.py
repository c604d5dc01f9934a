"""Cross-validated least squares on any columns, from the folds' Gram matrices of [X, y]."""

from collections.abc import Iterable

import numpy as np

from fastml._base.memory import require_memory
from fastml._base.statistics import finite_scatter
from fastml._solvers.normal_equations import Design
from fastml._typing import Array, Matrix

DEPENDENT = 1e-11  # of a column's sum of squares: with less left unexplained, the other columns determine it


class Folds:
    def __init__(self, X: Matrix, y: Array, splits: Iterable[tuple[Array, Array]], intercept: bool, r2: bool) -> None:
        splits, origins = list(splits), Design(X, y[:, None], None, intercept).origins
        require_memory(
            48.0 * len(splits) * X.shape[1] ** 2, "A Gram matrix for each fold", "Use fewer columns or folds."
        )

        def gram(rows: Array | slice) -> Array:
            return finite_scatter(X[rows], y[rows][:, None], None, *origins)

        whole, tests = gram(slice(None)), np.array([gram(test) for _, test in splits])
        complements = [(np.bincount(np.concatenate(split), minlength=len(y)) == 1).all() for split in splits]
        trains = np.array(
            [
                whole - test if rest else gram(split[0])
                for split, test, rest in zip(splits, tests, complements, strict=True)
            ]
        )
        means = trains[:, -1, :-1] / trains[:, -1, -1:] * intercept
        lengths = np.sqrt(_about(whole[None], whole[-1:, :-1] / len(y) * intercept)[0].diagonal().clip(0))
        lengths[lengths == 0] = 1
        self.train, self.test = (_about(grams, means) / lengths / lengths[:, None] for grams in (trains, tests))
        counts, sums, squares = tests[:, -1, -1], tests[:, -1, -2], tests[:, -2, -2]
        totals = squares - sums**2 / counts if r2 else counts
        if not (totals > 1e-14 * squares * r2).all():
            raise ValueError(
                "y is constant in a test fold, where R2 has no meaning. Use scoring='neg_mean_squared_error'."
            )
        self.perfect, self.shares = float(r2), lengths[-1] ** 2 / totals / len(totals)
        self.unit = 1.0 if r2 else lengths[-1] ** 2 / len(y)

    def _scores(self, squared_errors: Array) -> Array:
        return np.asarray(self.perfect - self.shares @ squared_errors)

    def with_each(self) -> Array:
        """The score if each column were added. The matrices hold what the added columns leave of the others."""
        left, tested = (np.einsum("fjj->fj", grams)[:, :-1] for grams in (self.train, self.test))
        slopes = self.train[:, -1, :-1] / np.where(left > DEPENDENT, left, np.inf)
        return self._scores(self.test[:, -1, -1:] - 2 * slopes * self.test[:, -1, :-1] + slopes**2 * tested)

    def add(self, column: int) -> None:
        """Take from every column, in both matrices, what this one explains of it in training."""
        for train, test in zip(self.train, self.test, strict=True):
            if train[column, column] > DEPENDENT:
                slopes = train[column] / train[column, column]
                train -= np.outer(slopes, train[column])
                half = np.outer(slopes, test[column] - test[column, column] / 2 * slopes)
                test -= half + half.T

    def without_each(self, support: Array) -> Array:
        """The score if each column were removed, which moves the coefficients along a column of the inverse."""
        kept, scores = np.flatnonzero(support), np.zeros(len(support))
        tests, crossed = self.test[:, kept][:, :, kept], self.test[:, kept, -1:]
        grams, targets = self.train[:, kept][:, :, kept] + DEPENDENT * np.eye(len(kept)), self.train[:, kept, -1:]
        inverses, w = np.linalg.inv(grams), np.linalg.solve(grams, targets)
        W = w - inverses * (w[:, :, 0] / np.einsum("fjj->fj", inverses))[:, None]
        scores[kept] = self._scores(self.test[:, -1, -1:] + (W * (tests @ W - 2 * crossed)).sum(axis=1))
        return scores


def _about(grams: Array, centers: Array) -> Array:
    """Gram matrices of [Z, 1] as those of Z less these centres."""
    half = centers[:, :, None] * (grams[:, -1:, :-1] - grams[:, -1:, -1:] / 2 * centers[:, None])
    return np.asarray(grams[:, :-1, :-1] - half - half.swapaxes(1, 2))
