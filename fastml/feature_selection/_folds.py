"""Cross-validated least squares on any columns, from the folds' Gram matrices of [X, y]."""

import numpy as np

from fastml._base.chunks.sweep import add
from fastml._base.folds import Fold
from fastml._base.input.features import row_blocks, to_dense
from fastml._base.memory import require_memory
from fastml._base.search.sharing import merged_summaries
from fastml._base.stats.moments import finite_scatter, require_resolved
from fastml._solvers.lstsq.normal_equations import Design
from fastml._typing import Array, Matrix

DEPENDENT = 1e-11  # of a column's sum of squares: with less left unexplained, the other columns determine it
CONSTANT = 1e-14  # of y's sum of squares: a smaller spread is rounding
TIED = 1e-12  # losses this near, as a share of the target's own, are equal
NEARLY_EXACT = 1e-7  # a loss below this share of the target's own keeps too few digits to rank the other columns


class Folds:
    """A loss is how far the score is below ``perfect``: a weighted sum of the folds' squared test errors.

    The matrices' last row is the target: y less what each fold's ``base`` coefficients predict. Those are zero unless
    some columns explain nearly all of y, whose rounding would hide what the others add.
    """

    def __init__(self, X: Matrix, y: Array, splits: list[Fold], intercept: bool, r2: bool) -> None:
        require_memory(
            64.0 * len(splits) * X.shape[1] ** 2, "A Gram matrix for each fold", "Use fewer columns or folds."
        )
        self.X = X
        self.splits = splits
        self.intercept = intercept
        self.origin, level = Design(X, y[:, None], None, intercept).origins
        self.y = y - level
        self.base = np.zeros((len(splits), X.shape[1]))
        self.added: list[int] = []

        sets = [np.arange(len(y)), *(side for split in splits for side in split)]
        merged = merged_summaries(sets, len(y), None, lambda rows: self._gram(rows, self.y), add, 0)
        grams = np.array([merged(at) if merged else self._gram(rows, self.y) for at, rows in enumerate(sets)])
        whole, trains, tests = grams[0], grams[1::2], grams[2::2]
        require_resolved(X, None, whole.diagonal()[:-2], each=True)
        require_resolved(y[:, None], None, whole.diagonal()[-2:-1])
        self.lengths = np.sqrt(_about(whole[None], whole[-1:, :-1] / len(y) * intercept)[0].diagonal().clip(0))
        self.lengths[self.lengths == 0] = 1

        counts, sums, squares = tests[:, -1, -1], tests[:, -1, -2], tests[:, -2, -2]
        totals = squares - sums**2 / counts if r2 else counts
        scored = totals > CONSTANT * squares * r2  # a fold in which y is constant has no R2, and is left out
        if not scored.any():
            raise ValueError(
                "y is constant in every test fold, where R2 has no meaning. Use scoring='neg_mean_squared_error'."
            )
        self.perfect = float(r2)
        self.shares = self.lengths[-1] ** 2 / np.where(scored, totals, np.inf) / scored.sum()
        self._standardise(trains, tests)
        self.least_size = TIED * self.size  # what y's own rounding leaves is no reason to prefer a column

    def _gram(self, rows: Array, target: Array) -> Array:
        return finite_scatter(self.X[rows], target[rows][:, None], None, self.origin, np.zeros(1))

    def _standardise(self, trains: Array, tests: Array) -> None:
        means = trains[:, -1, :-1] / trains[:, -1, -1:] * self.intercept
        self.train = _about(trains, means) / self.lengths / self.lengths[:, None]
        self.test = _about(tests, means) / self.lengths / self.lengths[:, None]
        self.size = float(self.shares @ self.test[:, -1, -1])  # the target's own loss

    def _measure(self) -> None:
        """Form the matrices anew, with each fold's own target."""
        slopes = self.base * self.lengths[-1] / self.lengths[:-1]
        blocks = (np.subtract(to_dense(self.X[rows]), self.origin, dtype=float) for rows in row_blocks(*self.X.shape))
        targets = self.y - np.hstack([slopes @ block.T for block in blocks])
        targets -= targets.mean(axis=1, keepdims=True) * self.intercept
        pairs = list(zip(self.splits, targets, strict=True))
        self._standardise(
            np.array([self._gram(split.train, target) for split, target in pairs]),
            np.array([self._gram(split.test, target) for split, target in pairs]),
        )

    def refine(self, support: Array, loss: float) -> None:
        """If these columns, which have this loss, fit the target nearly exactly, make their residuals the target."""
        if loss >= NEARLY_EXACT * self.size or self.size <= self.least_size:
            return
        if self.added:
            self._measure()
        kept = np.flatnonzero(support)
        self.base[:, kept] += self._fit(kept)[1][:, :, 0]
        self._measure()
        for column in self.added:
            self._sweep(column)

    def first_least(self, losses: Array) -> int:
        return int((losses <= losses.min() + TIED * max(self.size, self.least_size)).argmax())

    def with_each(self) -> Array:
        """The loss if each column were added. The matrices hold what the added columns leave of the others."""
        left, tested = (np.einsum("fjj->fj", grams)[:, :-1] for grams in (self.train, self.test))
        slopes = self.train[:, -1, :-1] / np.where(left > DEPENDENT, left, np.inf)
        errors = self.test[:, -1, -1:] - 2 * slopes * self.test[:, -1, :-1] + slopes**2 * tested
        return np.asarray(self.shares @ errors)

    def add(self, column: int) -> None:
        self.added.append(column)
        self._sweep(column)

    def _sweep(self, column: int) -> None:
        """The sweep operator: take from every column, in both matrices, what this one explains of it in training."""
        for train, test in zip(self.train, self.test, strict=True):
            if train[column, column] > DEPENDENT:
                slopes = train[column] / train[column, column]
                train -= np.outer(slopes, train[column])
                half = np.outer(slopes, test[column] - test[column, column] / 2 * slopes)
                test -= half + half.T

    def _fit(self, kept: Array) -> tuple[Array, Array]:
        """Each fold's Gram matrix of these columns, and their coefficients for the target."""
        grams = self.train[:, kept][:, :, kept] + DEPENDENT * np.eye(len(kept))
        return grams, np.linalg.solve(grams, self.train[:, kept, -1:])

    def _losses(self, kept: Array, W: Array) -> Array:
        """Of coefficients of shape (folds, kept, candidates)."""
        tests = self.test[:, kept][:, :, kept]
        crossed = self.test[:, kept, -1:]
        return np.asarray(self.shares @ (self.test[:, -1, -1:] + (W * (tests @ W - 2 * crossed)).sum(axis=1)))

    def with_all(self) -> float:
        """The loss of the model that has every column."""
        kept = np.arange(self.X.shape[1])
        return float(self._losses(kept, self._fit(kept)[1])[0])

    def without_each(self, support: Array) -> Array:
        """The loss if each column were removed, which moves the coefficients along a column of the inverse."""
        kept = np.flatnonzero(support)
        grams, w = self._fit(kept)
        inverses = np.linalg.inv(grams)
        moves = (self.base[:, kept] + w[:, :, 0]) / np.einsum("fjj->fj", inverses)
        losses = np.zeros(len(support))
        losses[kept] = self._losses(kept, w - inverses * moves[:, None])
        return losses

    def remove(self, column: int) -> None:
        """Give the target back what the base took from it by this column."""
        for grams in (self.train, self.test):
            grams[:, -1] += self.base[:, [column]] * grams[:, column]
            grams[:, :, -1] += self.base[:, [column]] * grams[:, :, column]
        self.base[:, column] = 0
        self.size = float(self.shares @ self.test[:, -1, -1])


def _about(grams: Array, centers: Array) -> Array:
    """Gram matrices of [Z, 1] as those of Z less these centres."""
    half = centers[:, :, None] * (grams[:, -1:, :-1] - grams[:, -1:, -1:] / 2 * centers[:, None])
    return np.asarray(grams[:, :-1, :-1] - half - half.swapaxes(1, 2))
