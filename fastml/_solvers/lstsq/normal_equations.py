"""Least squares with more rows than columns: one pass for the moments, then the cheapest factorisation that is safe.

Columns are centred and scaled to unit length first, so neither the route nor the rank depends on their units.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack
from scipy.special import stdtr

from fastml._backend import kernels
from fastml._base.caching import cached_property
from fastml._base.driver import warn
from fastml._base.factorisations import interruptible, qr
from fastml._base.input.features import row_blocks, to_dense
from fastml._base.stats.moments import finite_scatter, median_of, pairwise_update, require_resolved, sample_rows
from fastml._typing import Array, Matrix

EPSILON = float(np.finfo(float).eps)
CHOLESKY_LIMIT = 1e-11  # the reciprocal condition below which refinement cannot be trusted to repair Cholesky
WANTED_ERROR = 1e-10  # coefficients whose estimated relative error is larger are refined
FREE_REFINEMENT = 20_000  # with fewer values in X a pass costs microseconds, so it is always made
MOST_REFINEMENTS = 10  # each gains several digits, so only a stalled refinement needs more
COARSEST = 1e-3  # a column further than this from the span of the others is never put down to rounding
FINEST = 1e-12  # and one that is closer always is
# What may be a column's rounding is kept if it explains this share of a target's error, and more than chance would.
LEAST_EXPLAINED = 0.01
SIGNIFICANCE_LEVEL = 1e-6
STEPS_PER_COLUMN = 30  # of non-negative least squares, which rarely needs over 3

Alpha = float | Array  # the ridge penalty: of all the columns, or of each


def dependence_limit(X: "Matrix | Center") -> float:
    """A unit-length column this close to the span of the others differs from them only by rounding."""
    return 4 * float(np.finfo(np.float32).eps) if X.dtype == np.float32 else FINEST


def triangular_solve(R: Array, B: Array, transposed: bool = False) -> Array:
    """W with R W = B, or with R'W = B. SciPy's own would hold the GIL, and Ctrl-C with it."""
    return np.asarray(interruptible(kernels.lapack.triangular_solve)(R, B, transposed))


def rounding_of(X: "Matrix | Center", mean: Array, weight: float, lengths: Array) -> Array:
    """How much of each centred column may be the rounding of its stored values, which grows with their offset."""
    return np.asarray(np.finfo(X.dtype).eps * abs(mean) * np.sqrt(weight) / np.where(lengths > 0, lengths, np.inf))


class DesignMoments(NamedTuple):
    weight: float
    mean: Array  # of [X, Y]; zero without an intercept
    mean_error: Array  # what rounding took from it
    scatter: Array  # of [X, Y] about the mean

    def merged(self, other: "DesignMoments") -> "DesignMoments":
        gap = (other.mean - self.mean) + (other.mean_error - self.mean_error)
        update = pairwise_update(self.weight, other.weight, gap)
        shift = self.mean_error + update.shift
        mean = self.mean + shift
        scatter = self.scatter + other.scatter + update.gap_weight * np.outer(gap, gap)
        return DesignMoments(self.weight + other.weight, mean, self.mean - mean + shift, scatter)


class Center(NamedTuple):
    """What the rows were like before any centring."""

    n: int
    weight: float
    mean: Array  # of [X, Y]
    intercept: bool
    dtype: np.dtype[np.floating]


@dataclass
class Design:
    """Minimise the sum of weights * (Y - X W - b)^2, plus a penalty."""

    X: Matrix
    Y: Array  # (n, t) float64
    weights: Array | None
    intercept: bool
    rough: bool = False  # a float32 X may be multiplied in float32
    wide: Any = field(default=None, init=False)  # the dual route's WideDesign, which then serves other penalties
    solved: dict[float, tuple["Factor", Array]] = field(default_factory=dict, init=False)  # penalties solved together

    @cached_property
    def origins(self) -> tuple[Array, Array]:
        if not self.intercept:
            return np.zeros(self.X.shape[1], self.X.dtype), np.zeros(self.Y.shape[1])
        rows = sample_rows(len(self.Y), self.weights)
        return median_of(self.X, rows), median_of(self.Y, rows)

    @cached_property
    def moments(self) -> DesignMoments:
        sums = finite_scatter(self.X, self.Y, self.weights, *self.origins, self.rough)
        weight = sums[-1, -1]
        scatter = sums[:-1, :-1]
        target_squares = scatter.diagonal()[self.X.shape[1] :]
        if target_squares.all() or self.Y.any():
            require_resolved(self.Y, self.weights, target_squares, each=True)
        shift = sums[-1, :-1] / weight * self.intercept
        for rows in row_blocks(len(shift), len(shift), values=2**15):  # a whole outer product would leave the cache
            scatter[rows] -= np.outer(weight * shift[rows], shift)
        origin = np.concatenate(self.origins)
        mean = origin + shift
        return DesignMoments(weight, mean, origin - mean + shift, scatter)

    @property
    def center(self) -> Center:
        return Center(len(self.Y), self.moments.weight, self.moments.mean, self.intercept, self.X.dtype)

    def of_columns(self, columns: Array) -> "Design":
        """The problem with these columns alone. X is an array or CSR."""
        X = self.X.take(columns, axis=1) if isinstance(self.X, np.ndarray) else self.X[:, columns].sorted_indices()
        return Design(X, self.Y, self.weights, self.intercept)

    def require_each_column(self) -> None:
        """Without a penalty a column counts whatever its unit, so none may be lost to underflow."""
        require_resolved(self.X, self.weights, self.moments.scatter.diagonal()[: self.X.shape[1]], each=True)

    def with_intercepts(self, coefficients: Array) -> Array:
        """A solver's [w, b] for each target, as they apply to the rows that were given."""
        return coefficients

    def root_weights(self, rows: slice) -> Array:
        return np.ones((len(self.Y[rows]), 1)) if self.weights is None else np.sqrt(self.weights[rows, None])

    def centered_product(self, rows: slice, W: Array) -> Array:
        """(X[rows] - mean) W."""
        block = self.X[rows]
        mean = self.moments.mean[: len(W)]
        if not isinstance(block, np.ndarray):
            return np.asarray(block @ W - mean @ W)
        return np.asarray((block - mean) @ W)


class Factor(NamedTuple):
    """The columns X[:, order] / scale[order], stacked on the penalty, are Q [R, rest] for orthonormal Q.

    ``order`` leaves out constant columns, and starts with ``rank`` independent ones.
    """

    order: Array
    scale: Array
    R: Array  # (rank, rank) upper triangular
    rest: Array  # (rank, len(order) - rank)
    projected: Array  # Q'Y
    reciprocal_condition: float  # of R'R; 0 if it is not known

    @property
    def basis(self) -> Array:
        return self.order[: len(self.R)]

    def unscale(self, solution: Array) -> Array:
        """Coefficients for all columns, in their units, from those of the scaled basis."""
        W = np.zeros((len(self.scale), solution.shape[1]))
        W[self.basis] = solution / self.scale[self.basis, None]
        return W

    def solve(self, gradient: Array) -> Array:
        return self.unscale(kernels.lapack.cholesky_solve(self.R, gradient[self.basis] / self.scale[self.basis, None]))

    def root(self) -> Array:
        """A (rank, d) matrix whose Gram matrix is that of the centred columns, with the penalty."""
        root = np.zeros((len(self.R), len(self.scale)))
        root[:, self.order] = np.hstack([self.R, self.rest]) * self.scale[self.order]
        return root

    def inverse(self) -> Array:
        """The inverse of the Gram matrix with the penalty. All columns must be independent."""
        upper = np.triu(lapack.dpotri(self.R)[0])
        inverse: Array = upper + upper.T
        np.fill_diagonal(inverse, upper.diagonal())
        if (np.diff(self.order) < 0).any():
            places = self.order.argsort()
            inverse = inverse[np.ix_(places, places)]
        inverse /= self.scale
        inverse /= self.scale[:, None]
        return inverse

    def null_space(self) -> Array:
        """For each dependent column, the combination of columns that cancels it."""
        shares = triangular_solve(self.R, self.rest)
        # Rounding noise would grow, in the columns' own units, by the ratio of their scales.
        shares[abs(shares) < 1e-11 * abs(shares).max(axis=0)] = 0
        null = -self.unscale(shares)
        dependent = self.order[len(self.R) :]
        null[dependent, np.arange(len(dependent))] = 1 / self.scale[dependent]
        return null


def factorise(design: Design, alpha: Alpha) -> Factor:
    """By Cholesky; if that is unsafe, by Cholesky of the independent columns; and if that is too, by QR."""
    d = design.X.shape[1]
    scatter = design.moments.scatter
    if not (alpha.all() if isinstance(alpha, np.ndarray) else alpha):
        design.require_each_column()
    scale = np.sqrt(np.maximum(scatter.diagonal()[:d], 0) + alpha)
    varying = np.flatnonzero(scale)
    if not len(varying):
        return Factor(varying, scale, np.zeros((0, 0)), np.zeros((0, 0)), np.zeros((0, design.Y.shape[1])), 1)
    gram = (scatter[:d, :d] if len(varying) == d else scatter[np.ix_(varying, varying)]) / scale[varying]
    gram /= scale[varying, None]
    np.fill_diagonal(gram, 1)

    def from_cholesky(R: Array, order: Array, rest: Array, reciprocal: float) -> Factor:
        basis = order[: len(R)]
        projected = triangular_solve(R, scatter[basis, d:] / scale[basis, None], transposed=True)
        return Factor(order, scale, R, rest, projected, reciprocal)

    rounding = rounding_of(design.center, design.center.mean[:d], design.center.weight, scale)
    limit = max(CHOLESKY_LIMIT, min(float(rounding @ rounding), COARSEST**2))
    R, reciprocal = interruptible(kernels.lapack.cholesky)(gram)
    if reciprocal > limit:
        return from_cholesky(R, varying, R[:, :0], reciprocal)

    pivoted, order = interruptible(kernels.lapack.pivoted_cholesky)(gram, limit)
    rank = len(pivoted)
    R = np.asfortranarray(pivoted[:, :rank])
    reciprocal = lapack.dpocon(R, abs(gram).sum(axis=0).max())[0]
    if rank < len(varying) and reciprocal > CHOLESKY_LIMIT:
        factor = from_cholesky(R, varying[order], pivoted[:, rank:], reciprocal)
        if _confirms_dependence(design, alpha, factor, rounding):
            return factor
    return _factorise_by_qr(design, alpha, varying, scale, rounding)


def _explains_targets(design: Design, factor: Factor, rounding: Array, parts: Array, errors: Array) -> bool:
    """Whether the targets depend, by a t test, on directions that the factor leaves out.

    X alone cannot show whether a difference in its last digits is rounding, as in a rounded total, or exact, as between
    two timestamps. ``parts`` (directions, targets) are the residuals' components along those directions, and ``errors``
    their squared lengths. The rounding of the columns that are kept accounts for some of each part.
    """
    weightless = 0 if design.weights is None else np.count_nonzero(design.weights == 0)
    residual_df = design.center.n - weightless - len(factor.R) - design.center.intercept - 1
    if residual_df < 1 or not len(parts):
        return False
    noise = (rounding[factor.basis] + np.finfo(design.center.dtype).eps) / 2
    is_large = abs(parts) > noise @ abs(triangular_solve(factor.R, factor.projected))
    is_large &= parts**2 > LEAST_EXPLAINED * errors
    with np.errstate(divide="ignore", invalid="ignore"):
        statistics = abs(parts) / np.sqrt((errors - parts**2).clip(0) / residual_df)
    return bool((is_large & (2 * stdtr(residual_df, -statistics) < SIGNIFICANCE_LEVEL)).any())


def _confirms_dependence(design: Design, alpha: Alpha, factor: Factor, rounding: Array) -> bool:
    """Whether X maps the factor's null space to zero. The Gram matrix cannot tell that from nearly zero."""
    null = factor.null_space()
    W = factor.unscale(triangular_solve(factor.R, factor.projected))
    d, count = null.shape
    directions = np.hstack([null, W])
    squares = (alpha * directions.T**2).sum(axis=1)
    products = -alpha * null.T @ W
    for rows in row_blocks(len(design.Y), d, values=2**17):
        block = design.centered_product(rows, directions)
        block[:, count:] = design.Y[rows] - design.moments.mean[d:] - block[:, count:]  # the residuals
        block *= design.root_weights(rows)
        squares += np.einsum("ij,ij->j", block, block)
        products += block[:, :count].T @ block[:, count:]
    lengths = np.sqrt(squares[:count])
    if not (lengths < (rounding * factor.scale @ abs(null)).clip(dependence_limit(design.center), COARSEST)).all():
        return False
    doubtful = lengths > FINEST
    return not _explains_targets(
        design, factor, rounding, products[doubtful] / lengths[doubtful, None], squares[count:]
    )


def householder_r(design: Design, varying: Array, scale: Array) -> Array:
    """The R factor of the centred [X[:, varying] / scale[varying], Y]. A column of ones does the centring."""
    n, t = design.Y.shape
    ones = int(design.intercept)
    origin, target_origin = design.origins
    triangle = np.zeros((ones + len(varying) + t,) * 2, order="F")
    for rows in row_blocks(n, len(triangle), values=max(2**16, len(triangle) ** 2)):
        columns = (to_dense(design.X[rows])[:, varying].astype(float) - origin[varying]) / scale[varying]
        block = np.hstack([np.ones((len(columns), ones)), columns, design.Y[rows] - target_origin])
        interruptible(kernels.lapack.absorb_rows)(triangle, design.root_weights(rows) * block)
    return np.asfortranarray(triangle[ones:, ones:])


def _factorise_by_qr(design: Design, alpha: Alpha, varying: Array, scale: Array, rounding: Array) -> Factor:
    d = len(varying)
    triangle = householder_r(design, varying, scale)
    if np.any(alpha):
        penalty = (
            np.eye(d, len(triangle))
            * np.sqrt(np.broadcast_to(alpha, len(scale))[varying])[:, None]
            / scale[varying, None]
        )
        interruptible(kernels.lapack.absorb_rows)(triangle, penalty)
    Q, R, pivots = qr(triangle[:d, :d], pivoting=True, check_finite=False)
    order = varying[pivots]
    projected = Q.T @ triangle[:d, d:]
    distances = abs(R.diagonal())

    def leading(rank: int) -> Factor:
        return Factor(order, scale, np.asfortranarray(R[:rank, :rank]), R[:rank, rank:], projected[:rank], 0)

    rank = int(np.count_nonzero(distances > dependence_limit(design.center)))
    # Column i of R's inverse combines the first columns into a unit vector. Their rounding may account for all of it.
    explained = rounding[order[:rank]] @ abs(triangular_solve(R[:rank, :rank], np.eye(rank))) >= 1
    rank = int(np.append(explained & (distances[:rank] < COARSEST), True).argmax())
    most = int(np.count_nonzero(distances > FINEST))
    errors = (triangle[d:, d:] ** 2).sum(axis=0) + (projected[rank:] ** 2).sum(axis=0)
    if _explains_targets(design, leading(rank), rounding, projected[rank:most], errors):
        return leading(most)
    return leading(rank)


def refine(design: Design, factor: Factor, alpha: Alpha, y: Array, coefficients: Array) -> None:
    """Iterative refinement of [w, b] in place, with residuals in extra precision, until the steps stop shrinking."""
    d = design.X.shape[1]
    previous = np.inf
    mean, mean_error = design.moments.mean[:d], design.moments.mean_error[:d]
    shared = 0.0 if isinstance(alpha, np.ndarray) else alpha
    for _ in range(MOST_REFINEMENTS):
        gradient = kernels.residuals.residual_gradient(design.X, y, design.weights, coefficients, mean, shared)[:-1]
        if isinstance(alpha, np.ndarray):  # this rounds no more than a change in each penalty's last digit would
            gradient[:-1] -= alpha * coefficients[:-1]
        step = factor.solve((gradient[:-1] - gradient[-1] * mean_error)[:, None])[:, 0]
        size = abs(step * factor.scale).max()
        if not size < previous:
            return
        coefficients[:-1] += step
        coefficients[-1] += (gradient[-1] / design.moments.weight - mean @ step) * design.intercept
        # Each correction shrinks the error by about EPSILON times the condition number.
        if size <= max(factor.reciprocal_condition, EPSILON) * abs(coefficients[:-1] * factor.scale).max():
            return
        previous = size


def with_intercept(design: Design, w: Array, target: int) -> Array:
    mean = design.moments.mean
    return np.append(w, mean[len(w) + target] - mean[: len(w)] @ w)


def unrefined(design: Design, factor: Factor, target: int) -> Array:
    """[w, b] from the factor alone."""
    w = factor.unscale(triangular_solve(factor.R, factor.projected[:, [target]]))[:, 0]
    return with_intercept(design, w, target)


def cancellation(design: Design, target: int, coefficients: Array) -> float:
    """How many times the intercept's relative error exceeds w's. It matters down to the size of the target's spread."""
    d = design.X.shape[1]
    moments = design.moments
    spread = np.sqrt(max(moments.scatter[d + target, d + target], 0) / moments.weight)
    terms = np.linalg.norm(moments.mean[:d] * coefficients[:-1])
    return max(1, float(terms / max(abs(coefficients[-1]), spread, np.finfo(float).tiny)))


def needs_refinement(design: Design, factor: Factor, target: int, coefficients: Array) -> bool:
    return EPSILON * cancellation(design, target, coefficients) > WANTED_ERROR * factor.reciprocal_condition


def basic_solution(design: Design, factor: Factor, alpha: Alpha, target: int, positive: bool) -> Array:
    """[w, b] for one target. Without ``positive``, w is zero in the dependent columns."""
    n, d = design.X.shape
    w = np.zeros(d)
    if not len(factor.R):
        return np.append(w, design.moments.mean[d + target])
    if positive:
        columns = np.hstack([factor.R, factor.rest])
        steps = STEPS_PER_COLUMN * d
        projected = factor.projected[:, target].copy()
        shares, converged = kernels.nonnegative.nonnegative_least_squares(columns, projected, steps)
        if not converged:
            warn(f"Non-negative least squares had not converged after {steps} steps. Add a penalty with Ridge.")
        w[factor.order] = shares / factor.scale[factor.order]
        return with_intercept(design, w, target)

    coefficients = unrefined(design, factor, target)
    if n * d < FREE_REFINEMENT or needs_refinement(design, factor, target, coefficients):
        refine(design, factor, alpha, np.ascontiguousarray(design.Y[:, target]), coefficients)
    return coefficients


def solve(design: Design, factor: Factor, alpha: Alpha, target: int, positive: bool) -> Array:
    """[w, b] for one target. Among equally good answers, the w of least norm."""
    coefficients = basic_solution(design, factor, alpha, target, positive)
    if factor.rest.size and not positive:  # the answer of least norm has no component in the null space
        mean = design.moments.mean[: design.X.shape[1]]
        null = factor.null_space()
        null /= np.linalg.norm(null, axis=0)
        excess = null @ interruptible(np.linalg.lstsq)(null, coefficients[:-1])[0]
        coefficients -= np.append(excess, -mean @ excess)
    return coefficients


def residual_squares(design: Design, factor: Factor, target: int, coefficients: Array) -> float:
    """The unpenalised fit's sum of squared residuals: from the moments, unless the fit is so close that they cancel."""
    d = design.X.shape[1]
    total = design.moments.scatter[d + target, d + target]
    squares = total - factor.projected[:, target] @ factor.projected[:, target]
    if squares * WANTED_ERROR > 100 * EPSILON * total and factor.reciprocal_condition > np.sqrt(CHOLESKY_LIMIT):
        return float(squares)
    y = np.ascontiguousarray(design.Y[:, target])
    sums = kernels.residuals.residual_gradient(design.X, y, design.weights, coefficients, design.moments.mean[:d], 0)
    return float(sums[-1])
