"""Robust standard errors, from the sandwich H^-1 M H^-1.

H is the observed information. M sums the squares of the rows' gradients (White, 1980; with MacKinnon and White's
corrections, 1985), or those of the clusters' (Liang and Zeger, 1986).
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from fastml._backend import kernels
from fastml._base.input.features import as_matrix, row_blocks
from fastml._base.stats.estimable import Covariance, Dependence
from fastml._base.stats.inference import FitStatistics, RobustErrors
from fastml._solvers.glm.families import inverse_link, is_canonical, observation_count, slopes_and_curvatures
from fastml._solvers.glm.objective import Objective, Point
from fastml._solvers.inference.limit import Parameters, fisher_point, remaining
from fastml._types.enums import Family
from fastml._typing import Array

LEVERAGE_POWERS = {"HC2": 0.5, "HC3": 1.0}  # a residual is divided by 1 - leverage to this power
LEAST_FREEDOM = 1e-9  # 1 - leverage; a row with less has a parameter to itself, and its residual is only rounding
SAME_SUM = 1e-7  # the share by which a sum over the fitted rows may differ when it is taken again
SAME_VARIANCE = 1e-4  # likewise for a variance, whose rounding grows with the square of the condition number
NOT_THE_DATA = "Robust errors need the data of the fit: the same X and y, with any sample_weight and offset. "


def robust_errors(
    objective: Objective, W: Array, fit: FitStatistics, cov_type: str, clusters: Array | None, variance_weights: bool
) -> RobustErrors:
    """For the fit whose raw [coefficients, intercept] are W. ``clusters`` numbers each row's cluster, from 0."""
    if fit.recession:
        objective.origin = fit.recession.origin.astype(objective.X.dtype)
        objective = remaining(objective, fit.recession.direction)
    parameters = Parameters.of(objective)
    point, scores = fisher_point(objective, objective.from_raw(W))
    _require_same_rows(objective, point, fit, variance_weights)

    basis = fit.recession.basis if fit.recession else None
    dependence = Dependence.of_information(parameters.block(objective.hessian(point)), basis)
    if len(dependence.basis) != fit.rank:
        raise _other_columns()
    estimable = np.isfinite(fit.unscaled.variances)
    bread = classical = dependence.covariance()
    again = classical.variances(parameters.to_raw)
    if not np.allclose(again[estimable], fit.unscaled.variances[estimable], SAME_VARIANCE, atol=0):
        raise _other_columns()

    weights = np.ones(len(scores)) if objective.weights is None else objective.weights
    slopes, curvatures = _row_derivatives(objective, point, scores)
    if curvatures is not None:
        information = parameters.block(_signed_scatter(objective, weights * curvatures))
        observed = Dependence.of_information(information, dependence.basis)
        if len(observed.basis) != fit.rank:
            raise ValueError("Robust errors need a fit that has reached a maximum. Raise max_iter, or lower tol.")
        bread = observed.covariance()

    n, rank = fit.goodness.n, fit.rank
    count = None
    if clusters is not None:
        count = int(np.count_nonzero(np.bincount(clusters, weights)))
        if count < 2:
            raise ValueError("Clustered errors need at least two clusters, but the fitted rows are all in one group.")
        meat = _cluster_meat(objective, slopes * weights[:, None], clusters)
        factor = count / (count - 1) * (n - 1) / (n - rank)
    else:
        if cov_type in LEVERAGE_POWERS:
            whitening = _whitening(classical, parameters)
            slopes = _inflated(objective, point, slopes, whitening, LEVERAGE_POWERS[cov_type], variance_weights)
        meat = _row_meat(objective, slopes, weights**2 if variance_weights else weights)
        factor = n / (n - rank) if cov_type == "HC1" else 1
    variances = factor * bread.sandwich(parameters.to_raw, parameters.block(meat))
    return RobustErrors(cov_type, np.where(estimable, variances, np.nan), count)


def _whitening(covariance: Covariance, parameters: Parameters) -> Array:
    """The matrix to W, from coordinates in which the information is the identity."""
    own, root = covariance
    if own is not None:
        root = np.hstack([np.diag(np.sqrt(own))[:, own > 0], root])
    whitening = np.zeros((np.prod(parameters.shape), root.shape[1]))
    whitening[parameters.places] = root
    return whitening


def _other_columns() -> ValueError:
    return ValueError(
        f"{NOT_THE_DATA}These give other classical errors than the fit did. If they are its data, then the columns are "
        "too nearly dependent for robust errors: drop some, or centre them before taking powers."
    )


def _require_same_rows(objective: Objective, point: Point, fit: FitStatistics, variance_weights: bool) -> None:
    goodness = fit.goodness
    if not np.isfinite(point.gradient).all():
        objective.require_finite_features()
    n = observation_count(objective.weights, len(objective.y), variance_weights)
    if abs(n - goodness.n) > SAME_SUM * n:
        raise ValueError(f"{NOT_THE_DATA}The fit had {goodness.n:.10g} observations, but these make {n:.10g}.")
    is_classes = objective.loss.family in (Family.BERNOULLI, Family.MULTINOMIAL)
    loss = -goodness.likelihood if is_classes and goodness.likelihood is not None else goodness.deviance / 2
    excess = abs(point.loss - loss) - SAME_SUM * loss
    # A perfect fit's loss is only rounding, on the scale of the constant model's.
    if not (excess <= 0 or excess <= SAME_SUM**2 * objective.evaluate(objective.start()).loss):
        raise ValueError(f"{NOT_THE_DATA}The fit's loss was {loss:.9g}, but on these it is {point.loss:.9g}.")


def _row_derivatives(objective: Objective, point: Point, scores: Array) -> tuple[Array, Array | None]:
    """Of each row's unweighted loss: its slopes, and its curvature where that is not Fisher's."""
    if objective.outputs > 1:
        return point.curvatures - (objective.y[:, None] == np.arange(objective.outputs)), None
    present = slice(None) if objective.weights is None else objective.weights > 0
    y, scores = objective.y[present], scores[:, 0][present]
    slopes = np.zeros(len(objective.y))
    if is_canonical(objective.loss):
        slopes[present] = inverse_link(scores, objective.loss.link) - y  # the inverse link's sign cancels
        return slopes[:, None], None
    curvatures = np.zeros(len(slopes))
    slopes[present], curvatures[present] = slopes_and_curvatures(y, scores, objective.loss)
    return slopes[:, None], curvatures


def _signed_scatter(objective: Objective, weights: Array) -> Array:
    total = objective.scatter(weights.clip(0))
    return total - objective.scatter((-weights).clip(0)) if weights.min() < 0 else total


def _row_meat(objective: Objective, slopes: Array, weights: Array) -> Array:
    k, width = objective.outputs, objective.layout.d + 1
    if k == 1:
        return objective.scatter(weights * slopes[:, 0] ** 2)
    meat = np.zeros((k, width, k, width))
    for a in range(1, k):
        for b in range(1, a + 1):
            meat[a, :, b] = meat[b, :, a] = _signed_scatter(objective, weights * slopes[:, a] * slopes[:, b])
    return meat.reshape(k * width, k * width)


def _cluster_meat(objective: Objective, slopes: Array, clusters: Array) -> Array:
    X = objective.X
    count = clusters.max() + 1
    if isinstance(X, np.ndarray) or count * X.shape[1] <= X.nnz:
        gradients = np.hstack([_cluster_sums(objective, column, clusters) for column in slopes.T])
        return np.asarray(gradients.T @ gradients)

    parts = []  # small clusters of sparse rows have sparse sums
    for column in slopes.T:
        summing = sparse.csr_array((column, (clusters, np.arange(len(clusters)))))
        totals = sparse.csr_array(np.bincount(clusters, column)[:, None])
        parts += [summing @ X - totals @ sparse.csr_array(objective.origin[None]), totals]
    stacked = as_matrix(sparse.hstack(parts, format="csr"))
    return Objective(stacked, np.zeros(count), None, objective.loss, False).scatter(np.ones(count))[:-1, :-1]


def _cluster_sums(objective: Objective, factors: Array, clusters: Array) -> Array:
    """Of each cluster's rows of [X - origin, 1] times their factors. The kernel takes the negative ones apart."""
    X, origin = objective.X, objective.origin
    is_dense = isinstance(X, np.ndarray)
    labels = (2 * clusters + (factors < 0)).astype(np.int32)
    totals = np.zeros((2 * clusters.max() + 2, len(origin) + 2))
    kernels.centers.transfer(X, abs(factors), origin * is_dense, np.full_like(labels, -1), labels, totals)
    sums = totals[::2, :-1] - totals[1::2, :-1]
    if not is_dense:
        sums[:, :-1] -= sums[:, -1:] * origin
    return sums


def _design(X: Array, origin: Array) -> Array:
    Z = np.ones((len(X), len(origin) + 1))
    np.subtract(X, origin, out=Z[:, :-1], dtype=float)
    return Z


def _score_covariances(objective: Objective, whitening: Array) -> Iterator[tuple[slice, Array]]:
    """For blocks of rows, the covariance of each row's scores at dispersion 1, of shape (rows, outputs, outputs)."""
    X, origin, k = objective.X, objective.origin, objective.outputs
    by_column = np.hstack(np.split(whitening, k))
    for block in row_blocks(X.shape[0], by_column.shape[1]):
        if isinstance(X, np.ndarray):
            whitened = _design(X[block], origin) @ by_column
        else:
            whitened = X[block] @ by_column[:-1]
            whitened += by_column[-1] - origin @ by_column[:-1]
        whitened = whitened.reshape(len(whitened), k, -1)
        yield block, np.einsum("iaj,ibj->iab", whitened, whitened)


def _inflation(leverages: Array, power: float) -> Array:
    freedom = 1 - leverages
    return np.where(freedom > LEAST_FREEDOM, freedom.clip(LEAST_FREEDOM) ** -power, 0)


def _inflated(
    objective: Objective, point: Point, slopes: Array, whitening: Array, power: float, variance_weights: bool
) -> Array:
    """The slopes times (1 - leverage) ** -power. The leverage is one observation's, where a row stands for several."""
    weights = np.ones(len(slopes)) if objective.weights is None else objective.weights
    repeats = np.ones(len(slopes)) if variance_weights else weights.clip(1)
    inflated = np.empty_like(slopes)
    for block, covariances in _score_covariances(objective, whitening):
        curvatures = point.curvatures[block]
        if objective.outputs == 1:
            inflated[block] = slopes[block] * _inflation(curvatures * covariances[:, 0] / repeats[block, None], power)
        else:
            covariances *= (weights[block] / repeats[block])[:, None, None]
            inflated[block] = _inflated_for_classes(slopes[block], curvatures, covariances, power)
    return inflated


def _inflated_for_classes(slopes: Array, chances: Array, covariances: Array, power: float) -> Array:
    """A softmax's leverage is the matrix L L' Q, for its curvature L L' = diag(p) - p p' and the scores' covariance Q.

    With L'QL = U diag(h) U', (I - L L' Q) ** -power is I + L U diag(((1 - h) ** -power - 1) / h) U' L' Q.
    """
    L = (np.eye(chances.shape[1]) - chances[:, :, None]) * np.sqrt(chances)[:, None]
    leverages, U = np.linalg.eigh(L.mT @ covariances @ L)
    leverages = leverages.clip(LEAST_FREEDOM)
    gains = (_inflation(leverages, power) - 1) / leverages
    axes = L @ U
    return np.asarray(slopes + (axes @ (gains[..., None] * (axes.mT @ (covariances @ slopes[..., None]))))[..., 0])
