"""The loss of a linear model, its gradient and its Hessian.

Coefficients W have shape (k, d + 1), with the intercepts last, and apply to Z = [X - origin, 1].
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit, logsumexp, softmax, xlogy

from fastml._types.arguments import Loss
from fastml._types.enums import Family, Link
from fastml._typing import Array, Matrix
from fastml.reference._twin import Claim, Run, dense, twin, weights_or_ones


def mean_of(z: Array, link: Link) -> Array:
    if link == Link.IDENTITY:
        return z
    return np.asarray(np.exp(z) if link == Link.LOG else 1 / z if link == Link.INVERSE else expit(z))


def half_deviance(y: Array, mean: Array, p: float) -> Array:
    """Of the Tweedie family, whose variance is the mean to the power p."""
    if p == 0:
        return np.asarray((y - mean) ** 2 / 2)
    if p == 1:
        value = xlogy(y, y / mean) - y + mean
    elif p == 2:
        value = np.log(mean / y) + y / mean - 1
    else:
        value = y.clip(0) ** (2 - p) / ((1 - p) * (2 - p)) - y * mean ** (1 - p) / (1 - p) + mean ** (2 - p) / (2 - p)
    return np.where(mean > 0, value, np.inf)


def terms(loss: Loss, z: Array, y: Array) -> tuple[Array, Array, Array]:
    """Each row's loss, with its slope and curvature in z. Labels are 0 and 1."""
    sign = 2 * y - 1
    gap = np.maximum(0, 1 - sign * z)
    if loss.family == Family.BERNOULLI:
        return np.logaddexp(0, z) - y * z, expit(z) - y, expit(z) * expit(-z)
    if loss.family == Family.PINBALL:
        slope = (y < z) - loss.shape
        return slope * (z - y), slope, np.ones_like(z)
    if loss.family == Family.SQUARED_HINGE:
        return gap**2, -2 * sign * gap, 2.0 * (gap > 0)
    if loss.family == Family.SMOOTH_HINGE:
        share = np.minimum(1, gap / loss.shape)
        return share * (gap - loss.shape * share / 2), -sign * share, ((gap > 0) & (share < 1)) / loss.shape
    if loss.family == Family.NEGATIVE_BINOMIAL:  # its variance is mean + a mean^2
        mean, a = np.exp(z), loss.shape
        value = xlogy(y, y) - y * z + (y + 1 / a) * (np.log1p(a * mean) - np.log1p(a * y))
        return value, (mean - y) / (1 + a * mean), mean * (1 + a * (mean if loss.expected else y)) / (1 + a * mean) ** 2
    mean, p = mean_of(z, loss.link), loss.shape
    rate = {Link.IDENTITY: np.ones_like(z), Link.LOG: mean, Link.INVERSE: -(mean**2)}[loss.link]
    curvature = rate**2 / mean**p
    if loss.link == Link.LOG and 1 <= p <= 2 and not loss.expected:
        curvature = (2 - p) * mean ** (2 - p) + (p - 1) * y * mean ** (1 - p)
    return half_deviance(y, mean, p), (mean - y) * rate / mean**p, curvature


def _design(X: Matrix, origin: Array) -> Array:
    return np.column_stack([dense(X) - origin, np.ones(X.shape[0])])


def _sizes(given: Run) -> Array:
    """Of Z's entries as they are rounded: a sparse X has its origin subtracted only after the products."""
    return abs(
        _design(given.X, given.origin) if isinstance(given.X, np.ndarray) else _design(abs(given.X), -abs(given.origin))
    )


def _same_loss(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    (loss, gradient), Z, w = expected.result, _sizes(given), weights_or_ones(given.weights, given.X)
    if not np.isfinite(loss):  # a trial step left the loss's domain
        yield Claim("finite loss", np.isfinite(compiled.result[0]), False)
        return
    blur = 1e-13 * (1 + (Z @ abs(given.W).T).max(axis=1) + (0 if given.offset is None else abs(given.offset)))
    size = w * (1 + abs(given.y)) + expected.curvatures.max(axis=1)
    yield Claim("loss", compiled.result[0], loss, 1e-13 * abs(loss) + 100 * blur @ size)
    yield Claim("gradient", compiled.result[1], gradient, 1e-12 * abs(gradient) + 100 * (blur * size) @ Z)
    if given.loss.family not in (Family.SQUARED_HINGE, Family.SMOOTH_HINGE):  # a row at the kink may have either
        yield Claim("curvatures", compiled.curvatures, expected.curvatures, 100 * (blur * size)[:, None])
    if given.scores is not None:
        yield Claim("scores", compiled.scores, expected.scores, blur[:, None])


@twin(_same_loss, writes="curvatures scores")
def loss_and_gradient(
    X: Matrix,
    origin: Array,
    y: Array,
    weights: Array | None,
    offset: Array | None,
    loss: Loss,
    W: Array,
    curvatures: Array,
    scores: Array | None = None,
) -> tuple[float, Array]:
    """The sum of weights * loss(Z W' + offset, y), and its gradient in W.

    ``curvatures`` gets each row's weighted second derivative, or under the multinomial loss its probabilities.
    """
    Z, w = _design(X, origin), weights_or_ones(weights, X)
    z = Z @ W.T + (0 if offset is None else offset[:, None])
    if scores is not None:
        scores[:] = z
    if loss.family == Family.MULTINOMIAL:
        curvatures[:], chosen = softmax(z, axis=1), np.eye(len(W))[y.astype(int)]
        return float(w @ (logsumexp(z, axis=1) - (chosen * z).sum(axis=1))), (curvatures - chosen).T * w @ Z
    with np.errstate(all="ignore"):
        values, slopes, curvatures[:, 0] = (np.where(w > 0, w * term, 0) for term in terms(loss, z[:, 0], y))
        return float(values.sum()), (slopes @ Z)[None]


def _same_product(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    Z, w = _sizes(given), weights_or_ones(given.weights if len(given.V) > 1 else None, given.X)
    size = (w * (Z @ abs(given.V).T).max(axis=1) * given.curvatures.T) @ Z
    yield Claim("product", compiled.result, expected.result, 1e-12 * size)


@twin(_same_product)
def hessian_product(X: Matrix, origin: Array, curvatures: Array, weights: Array | None, V: Array) -> Array:
    """The loss's Hessian times V, from what ``loss_and_gradient`` wrote."""
    Z = _design(X, origin)
    z = Z @ V.T
    if len(V) > 1:  # a row's Hessian in its scores is weight * (diag(p) - p p')
        z = weights_or_ones(weights, X)[:, None] * (z - (curvatures * z).sum(axis=1, keepdims=True))
    return np.asarray((curvatures * z).T @ Z)


def _same_move(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    yield Claim("move", compiled.result, expected.result, 1e-12 * (_sizes(given) @ abs(given.step).T).max())


@twin(_same_move)
def largest_move(X: Matrix, origin: Array, weights: Array | None, step: Array) -> float:
    """The largest |Z step'| among the rows that have weight; with several scores, the largest range of a row's."""
    moves = (_design(X, origin) @ step.T)[weights_or_ones(weights, X) > 0]
    return float((abs(moves) if len(step) == 1 else np.ptp(moves, axis=1)).max(initial=0))
