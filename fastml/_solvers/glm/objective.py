"""A linear model's cost: a loss summed over the rows, plus a penalty on the coefficients.

Coefficients W have shape (k, d + 1), with the intercepts last. They apply to X less an origin amid the data, so that a
column's offset never meets the solver; ``to_raw`` gives those for X itself.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from fastml._backend import kernels
from fastml._base.caching import cached_property
from fastml._base.chunks.sweep import Merge, add
from fastml._base.input.features import require_finite, row_blocks, to_dense
from fastml._base.rules import UnsupportedError
from fastml._base.search.rows import take_rows
from fastml._base.stats.levels import Elimination, diagonal_block
from fastml._base.stats.moments import column_spread, median_of, require_representable, sample_rows
from fastml._types.arguments import Loss
from fastml._types.enums import Family, Link
from fastml._typing import Array, Matrix

SQUARED_ERROR = Loss(Family.TWEEDIE)
JITTER = 1e-13  # added to a Hessian of unit diagonal, so that dependent columns share a step
NEAR_CURVATURE = 1.25  # while no row's curvature has changed by this factor, nor has the Hessian in any direction
COSTLY_HESSIAN = 2**21  # multiplications; fewer take less time than the rest of a step
MOST_STALE = 0.2  # of the rows; each is copied, taken out of a Hessian and put back, so for more a new one is cheaper
LEAST_LEFT = 1e-6  # of the terms that a Hessian's diagonal entry has held; in less, their rounding would show
SLIGHT_MOVE = 0.1  # of a score; a solver need not know by how much less a step moves it
SMALLEST = 1e-140  # the squares of smaller numbers, and of their differences, underflow


class Penalty(NamedTuple):
    """The sum of factors * (l1 |w| + l2 w^2 / 2), against the summed loss. ``any(penalty)`` tells if there is one."""

    l1: float = 0
    l2: float = 0
    positive: bool = False
    factors: Array | None = None  # for each column, if they are not all 1; set by ``with_factors``

    def with_factors(self, factors: Array | None) -> "Penalty":
        """A penalty that vanishes has no factors, and so takes the routes of an unpenalised fit."""
        if factors is None:
            return self
        if factors.any() and (self.l1 or self.l2):
            return self._replace(factors=factors)
        return Penalty(positive=self.positive)

    def times(self, alpha: float) -> "Penalty":
        return Penalty(alpha * self.l1, alpha * self.l2, self.positive).with_factors(self.factors)

    @property
    def spares_some(self) -> bool:
        """Whether some columns are penalised and others are not."""
        return self.factors is not None and not self.factors.all()


class Point(NamedTuple):
    """The loss at W, without the penalty."""

    W: Array
    loss: float
    gradient: Array
    curvatures: Array  # (rows, outputs), with no rows unless they are in memory
    hessian: Array | None = None  # if the pass that gave the gradient formed it too


def cholesky_solver(H: Array) -> Callable[[Array], Array]:
    """Solves H x = b for each row b, whatever the units of H's columns, and even if H is singular."""
    lengths = np.sqrt(H.diagonal())
    inverse = np.divide(1, lengths, out=np.zeros(len(H)), where=lengths > 0)
    if levels := diagonal_block(H):
        return _solver_by_elimination(H, levels, inverse)
    jitter = JITTER
    scaled = np.multiply(H, inverse, order="C")
    scaled *= inverse[:, None]
    while True:
        np.fill_diagonal(scaled, 1 + jitter)
        R, reciprocal = kernels.lapack.cholesky(scaled)
        if reciprocal > 0 or jitter > 1:
            return lambda B: kernels.lapack.cholesky_solve(R, (B * inverse).T).T * inverse
        jitter *= 100


def _solver_by_elimination(H: Array, levels: slice, inverse_lengths: Array) -> Callable[[Array], Array]:
    """Of the same system, with the same jitter."""
    jitter = JITTER
    while True:
        elimination = Elimination.of(H, levels, H.diagonal() * (1 + jitter))
        scales = inverse_lengths[elimination.rest, None]
        R, reciprocal = kernels.lapack.cholesky(elimination.complement * scales * scales.T + np.diagflat(scales == 0))
        if reciprocal > 0 or jitter > 1:
            break
        jitter *= 100
    return lambda B: elimination.solve(B.T, lambda C: kernels.lapack.cholesky_solve(R, C * scales) * scales).T


def _is_near(curvatures: Array, others: Array) -> Array:
    return np.asarray((curvatures <= NEAR_CURVATURE * others) & (others <= NEAR_CURVATURE * curvatures))


class Layout(NamedTuple):
    """How X is stored, which is all that the choice of a method needs."""

    n: int
    d: int
    size: int  # stored values
    dtype: np.dtype[np.floating]
    dense: bool

    @classmethod
    def of(cls, X: Matrix) -> Self:
        return cls(X.shape[0], X.shape[1], X.size, X.dtype, isinstance(X, np.ndarray))


class Targets(NamedTuple):
    """Enough to find the best constant model: the rows' own targets, or a few with the same weighted means."""

    y: Array
    weights: Array | None
    offset: Array | None


class SampledHessian(NamedTuple):
    curvatures: Array
    matrix: Array


class SummedHessian(NamedTuple):
    """Of the first rows, or all. Each has entered at a point of its own."""

    curvatures: Array
    matrix: Array
    entered: Array  # the diagonal, had nothing been taken out again


class BaseObjective(ABC):
    """What a solver may ask of a loss summed over rows, whether they are in memory or come in chunks."""

    loss: Loss
    intercept: bool
    outputs: int
    intercept_scaling: float | None  # if given, the intercept over this is penalised like a coefficient
    origin: Array
    layout: Layout
    targets: Targets
    on_path = False  # whether many fits are to come, each near the last

    @abstractmethod
    def evaluate(self, W: Array) -> Point:
        """The loss and its gradient."""

    @abstractmethod
    def hessian(self, point: Point, columns: Array | None = None) -> Array:
        """Of the loss, in W[:, [*columns, -1]] flattened."""

    @abstractmethod
    def product(self, point: Point, V: Array) -> Array:
        """The loss's Hessian times V."""

    @abstractmethod
    def largest_move(self, step: Array) -> float:
        """The most that a step changes any row's log-odds or log-mean; 0 where scores are not logarithms.

        For a slight move it may be only a bound.
        """

    @abstractmethod
    def curvature_spread(self, point: Point) -> tuple[float, Array, Array]:
        """The total weight and the columns' means and variances, with each row weighted by its curvature."""

    @abstractmethod
    def total(self, function: Callable[..., Any], *args: Any, merge: Merge = add) -> Any:
        """``function(objective, *args)`` for the ``Objective`` of each chunk, merged. Rows in memory are one chunk."""

    @abstractmethod
    def against_rest(self, label: int, loss: Loss) -> Self:
        """The binary problem of one class against the others."""

    @abstractmethod
    def require_finite_features(self) -> None:
        """Refuse NaN and infinity in X."""

    @cached_property
    def weight(self) -> float:
        y, weights, _ = self.targets
        return float(len(y) if weights is None else weights.sum())

    @property
    def is_quadratic(self) -> bool:
        return self.loss == SQUARED_ERROR

    @property
    def is_logarithmic(self) -> bool:
        return self.loss.link in (Link.LOG, Link.LOGIT)

    def to_raw(self, W: Array) -> Array:
        return np.column_stack([W[:, :-1], W[:, -1] - np.einsum("cj,j", W[:, :-1], self.origin)])

    def from_raw(self, W: Array) -> Array:
        return np.column_stack([W[:, :-1], (W[:, -1] + np.einsum("cj,j", W[:, :-1], self.origin)) * self.intercept])

    def raw_gradient(self, gradient: Array) -> Array:
        return np.asarray(gradient + gradient[:, -1:] * np.append(self.origin, 0))

    def strengths(self, penalty: Penalty) -> tuple[Array, Array]:
        """The L1 and the L2 strength of each column of W."""
        shares = np.append(np.ones(self.layout.d), 1 / self.intercept_scaling if self.intercept_scaling else 0)
        l1, l2 = penalty.l1 * shares, penalty.l2 * shares**2
        if penalty.factors is not None:
            l1[:-1] *= penalty.factors
            l2[:-1] *= penalty.factors
        return l1, l2

    def start(self) -> Array:
        """The best constant, or near it."""
        y, weights, offset = self.targets
        W = np.zeros((self.outputs, self.layout.d + 1))
        if self.loss.family == Family.MULTINOMIAL:
            level = np.log(np.bincount(y.astype(int), weights, self.outputs) / self.weight + 1e-12)
            W[:, -1] = level - level.mean()
        elif self.loss.family in (Family.TWEEDIE, Family.BERNOULLI, Family.NEGATIVE_BINOMIAL):
            mean = float(np.average(y, weights=weights))
            if offset is None:
                offset, weights = np.zeros(1), None
            if self.loss.link == Link.LOG:
                top = offset.max()
                W[:, -1] = np.log(max(mean, 1e-300) / np.average(np.exp(offset - top), weights=weights)) - top
            elif self.loss.link == Link.LOGIT:
                W[:, -1] = np.log((mean + 1e-12) / (1 - mean + 1e-12)) - offset.mean()
            elif self.is_quadratic:
                W[:, -1] = mean - np.average(offset, weights=weights)
            else:  # every mean must be positive
                W[:, -1] = (mean if self.loss.link == Link.IDENTITY else 1 / mean) - offset.min()
        return W * self.intercept

    def first_point(self, guess: Array | None = None) -> Point:
        """The guess, unless a constant is better. Clean data needs no pass of its own to show that it is."""
        point = self.evaluate(self.start())
        if not np.isfinite(point.loss + point.gradient.sum()):
            self.require_finite_features()
            raise UnsupportedError(
                "The loss is not finite at the start. Scale the data down; a link other than the log may also need "
                "an intercept, to keep every mean positive."
            )
        if point.loss < SMALLEST**2 and 0 < abs(self.targets.y).max() < SMALLEST:
            raise UnsupportedError("The targets are too small: their squares underflow float64. Rescale them.")
        warm = point if guess is None else self.evaluate(guess)
        return warm if warm.loss < point.loss else point

    def require_curvature(self, point: Point, penalty: Penalty) -> None:
        """Refuse a column whose squares underflow, unless the penalty settles its coefficient. Its slope shows it."""
        slopes = abs(point.gradient[:, :-1]).max(axis=0)
        is_tiny = slopes < SMALLEST * np.sqrt(self.weight * abs(point.loss))
        if not is_tiny.any():
            return
        l1, l2 = self.strengths(penalty)
        tiny = np.flatnonzero(is_tiny & (slopes > l1[:-1]) & (l2[:-1] == 0))
        if len(tiny) and (self.total(_largest_values, tiny, merge=np.maximum) < SMALLEST).any():
            raise UnsupportedError("A column's values are too small: their squares underflow float64. Rescale them.")

    def nearby_hessian(self, point: Point, form: Callable[[], Array], *, sampled: bool) -> Array:
        """``form()``, or an earlier result of it that is sure to be near enough to steer by."""
        return form()

    def column_scales(self, point: Point, l2: Array) -> tuple[Array, Array]:
        """A centre for each column that decouples it from the intercept, and then the Hessian's diagonal."""
        weight, mean, variance = self.curvature_spread(point)
        center = (mean - self.origin) * (self.intercept * weight / (weight + l2[-1]))
        squares = weight * (variance + (mean - self.origin - center) ** 2) + l2[-1] * center**2
        return center, np.append(squares, weight * self.intercept) + l2


@dataclass
class Objective(BaseObjective):
    """For rows in memory. A point has each row's curvature, so rows can be sampled by it."""

    X: Matrix  # not yet known to be finite
    y: Array
    weights: Array | None
    loss: Loss
    intercept: bool
    outputs: int = 1
    offset: Array | None = None
    intercept_scaling: float | None = None
    _sampled: SampledHessian | None = field(default=None, init=False)
    _summed: SummedHessian | None = field(default=None, init=False)

    @cached_property
    def origin(self) -> Array:
        if not self.intercept or self.intercept_scaling:
            return np.zeros(self.X.shape[1], self.X.dtype)
        return median_of(self.X, sample_rows(len(self.y), self.weights))

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.X)

    @cached_property
    def targets(self) -> Targets:
        return Targets(self.y, self.weights, self.offset)

    def require_finite_features(self) -> None:
        require_finite(self.X)

    def against_rest(self, label: int, loss: Loss) -> Self:
        return replace(self, y=(self.y == label).astype(float), loss=loss, outputs=1)

    def total(self, function: Callable[..., Any], *args: Any, merge: Merge = add) -> Any:
        return function(self, *args)

    def evaluate(self, W: Array, scores: Array | None = None) -> Point:
        curvatures = np.empty((len(self.y), self.outputs))
        loss, gradient = kernels.glm.loss_and_gradient(
            self.X, self.origin, self.y, self.weights, self.offset, self.loss, W, curvatures, scores
        )
        if not self.intercept:
            gradient[:, -1] = 0
        return Point(W, loss, gradient, curvatures)

    @cached_property
    def _reach(self) -> Array:
        """A bound on the size of each column of Z."""
        values = self.X if isinstance(self.X, np.ndarray) else self.X.data
        return np.append(max(values.max(initial=0), -values.min(initial=0)) + abs(self.origin.astype(float)), 1)

    def largest_move(self, step: Array) -> float:
        if not self.is_logarithmic:
            return 0
        if self.on_path and (bound := 2 * float((abs(step) @ self._reach).max())) < SLIGHT_MOVE:
            return bound
        return kernels.glm.largest_move(self.X, self.origin, self.weights, step)

    def product(self, point: Point, V: Array) -> Array:
        product = kernels.glm.hessian_product(self.X, self.origin, point.curvatures, self.weights, V)
        product[:, -1] *= self.intercept
        return product

    def scatter(self, weights: Array, columns: Array | None = None, rows: Array | None = None) -> Array:
        """Z' diag(weights) Z for some columns of X and the ones; ``weights`` are those of ``rows``, if given."""
        origin = self.origin if columns is None else self.origin[columns]
        if columns is None and rows is None:
            total = _scatter(self.X, weights, origin)
        else:
            total = np.zeros((len(origin) + 1, len(origin) + 1))
            width = len(origin) if isinstance(self.X, np.ndarray) else self.X.nnz // len(self.y)
            for block in row_blocks(len(weights), width, max(2**19, 4 * total.size)):
                X = self.X[block] if rows is None else take_rows(self.X, rows[block])
                if columns is not None:
                    X = X.take(columns, axis=1) if isinstance(X, np.ndarray) else X[:, columns].sorted_indices()
                total += _scatter(X, weights[block], origin)
        if not np.isfinite(total.trace()):  # a row without weight shows its infinity only here
            self.require_finite_features()
        require_representable(total.diagonal(), np.float64)
        total[-1] = total[:, -1] = total[-1] * self.intercept
        return total

    def hessian(self, point: Point, columns: Array | None = None) -> Array:
        P = point.curvatures
        k = self.outputs
        if k == 1:
            return self.scatter(P[:, 0], columns)
        width = 1 + (self.X.shape[1] if columns is None else len(columns))
        H = np.zeros((k, width, k, width))
        for a in range(k):
            for b in range(a):  # each row of diag(p) - p p' sums to zero, which gives the diagonal blocks
                block = self.scatter(P[:, a] * P[:, b] * (1 if self.weights is None else self.weights), columns)
                H[a, :, b] = H[b, :, a] = -block
                H[a, :, a] += block
                H[b, :, b] += block
        return H.reshape(k * width, k * width)

    def nearby_hessian(self, point: Point, form: Callable[[], Array], *, sampled: bool) -> Array:
        """A lone fit keeps only a sampled one, since exact ones give it its quadratic convergence."""
        if not sampled:
            is_costly = self.layout.size**2 > COSTLY_HESSIAN * self.layout.n
            return self._summed_hessian(point) if self.on_path and is_costly else form()
        if self._sampled is None or not _is_near(point.curvatures, self._sampled.curvatures).all():
            self._sampled = SampledHessian(point.curvatures, form())
        return self._sampled.matrix.copy()

    def _summed_hessian(self, point: Point) -> Array:
        """With every row, at a curvature near the one that it has at this point."""
        summed = None if self._summed is None else self._updated(self._summed, point)
        if summed is None:
            matrix = self.hessian(point)
            summed = SummedHessian(point.curvatures, matrix, abs(matrix.diagonal()))
        self._summed = summed
        return summed.matrix.copy()

    def _updated(self, summed: SummedHessian, point: Point) -> SummedHessian | None:
        """With the rows that it lacks, and with those anew whose curvature has changed. None if a new sum is better."""
        curvatures, matrix, entered = summed
        now = point.curvatures
        known = len(curvatures)
        stale = np.flatnonzero(~_is_near(now[:known], curvatures).all(axis=1))
        if len(stale) > MOST_STALE * len(now):
            return None
        curvatures = np.concatenate([curvatures, now[known:]])
        terms = []
        if known < len(now):
            terms.append(self._part(slice(known, None)).hessian(point._replace(curvatures=now[known:])))
        if len(stale):
            part = self._part(stale)
            matrix = matrix - part.hessian(point._replace(curvatures=curvatures[stale]))
            terms.append(part.hessian(point._replace(curvatures=now[stale])))
            curvatures[stale] = now[stale]
        for term in terms:
            matrix = matrix + term
            entered = entered + abs(term.diagonal())
        return SummedHessian(curvatures, matrix, entered) if (matrix.diagonal() >= LEAST_LEFT * entered).all() else None

    def _part(self, rows: slice | Array) -> Self:
        """Of some rows, for the same origin."""
        X = self.X[rows] if isinstance(rows, slice) else take_rows(self.X, rows)
        weights, offset = (None if values is None else values[rows] for values in (self.weights, self.offset))
        part = replace(self, X=X, y=self.y[rows], weights=weights, offset=offset)
        part.origin = self.origin
        return part

    def typical_curvatures(self, point: Point) -> Array:
        """One for each row, whatever the class."""
        P = point.curvatures
        if self.outputs == 1:
            return P[:, 0]
        shares = (1 - np.einsum("ic,ic->i", P, P)).clip(0) / self.outputs
        return np.asarray(shares if self.weights is None else shares * self.weights)

    def curvature_spread(self, point: Point) -> tuple[float, Array, Array]:
        return column_spread(self.X, self.typical_curvatures(point) + 1e-300)


def _scatter(X: Matrix, weights: Array, origin: Array) -> Array:
    return kernels.moments.scatter(X, np.empty((X.shape[0], 0)), weights, origin, np.empty(0))


def _largest_values(objective: Objective, columns: Array) -> Array:
    return np.ravel(to_dense(abs(objective.X[:, columns]).max(axis=0))).astype(float)
