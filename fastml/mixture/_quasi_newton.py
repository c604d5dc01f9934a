"""EM, accelerated by L-BFGS (after Jamshidian and Jennrich, 1997).

An EM step is the likelihood's gradient times the inverse of the complete-data information.
So one pass gives the gradient, and that inverse is a preconditioner that has no unit.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastml._base.stats import covariance_types
from fastml._base.stats.gaussians import Gaussians
from fastml._base.stats.moments import outer_squares, per_mass
from fastml._typing import Array
from fastml.mixture._em import Mixture

MEMORY = 20  # pairs of steps and changes in the gradient
MOST_TRIALS = 8  # step lengths in one line search
STEP_FACTOR = 3  # the factor between them
WOLFE = 0.9  # Wolfe's curvature condition: a step that leaves more of the slope than this is too short


class Point(NamedTuple):
    mixture: Mixture
    position: Array  # the mixture, flat
    likelihood: float
    gradient: Array  # flat
    stepped: Mixture  # by EM


class Pair(NamedTuple):
    move: Array
    change: Array  # of the gradient, with its sign reversed
    curvature: float  # their inner product


def _flat(mixture: Mixture) -> Array:
    return np.concatenate(mixture, axis=None)


def _shaped(flat: Array, like: Mixture) -> Mixture:
    k, d = like.means.shape
    return Mixture(flat[:k], flat[k : k + k * d].reshape(k, d), flat[k + k * d :].reshape(k, -1, d))


def _product(like: Array) -> Callable[[Array, Array], Array]:
    """Of matrices that are stored as these covariances are."""
    return np.multiply if like.shape[1] == 1 else np.matmul


class QuasiNewton:
    """Called as an EM step is. It remembers the curvature for as long as it is given its own last result."""

    def __init__(self, step: Callable[[Mixture, Gaussians], tuple[float, Mixture]], kind: str) -> None:
        self.step = step
        self.kind = kind
        self.point: Point | None = None
        self.pairs: deque[Pair] = deque(maxlen=MEMORY)

    def __call__(self, mixture: Mixture) -> tuple[float, Mixture]:
        start = self.point if self.point is not None and mixture is self.point.stepped else None
        found = None if start is None else self._line_search(start)
        if start is None or found is None:
            self.pairs.clear()
            found = self._evaluate(mixture, mixture.gaussians())
        else:
            move, change = found.position - start.position, start.gradient - found.gradient
            if (curvature := float(move.dot(change))) > 0:
                self.pairs.append(Pair(move, change, curvature))
        self.point = found
        return found.likelihood, found.stepped

    def _evaluate(self, mixture: Mixture, gaussians: Gaussians) -> Point:
        likelihood, stepped = self.step(mixture, gaussians)
        whiteners = gaussians.whiteners
        times = _product(mixture.covariances)
        precisions = whiteners**2 if whiteners.shape[1] == 1 else whiteners @ whiteners.swapaxes(1, 2)
        shifts = stepped.means - mixture.means
        shares = stepped.weights[:, None, None]
        growth = stepped.covariances - mixture.covariances + outer_squares(shifts, precisions)
        gradient = Mixture(
            per_mass(stepped.weights - mixture.weights, mixture.weights),
            shares * times(shifts[:, None], precisions),
            shares / 2 * times(times(precisions, growth), precisions),
        )
        return Point(mixture, _flat(mixture), likelihood, _flat(gradient), stepped)

    def _precondition(self, gradient: Array, mixture: Mixture) -> Array:
        weights, _, covariances = mixture
        times = _product(mixture.covariances)
        slopes = _shaped(gradient, mixture)
        step = Mixture(
            weights * (slopes.weights - weights @ slopes.weights),
            per_mass(times(slopes.means[:, None], covariances), weights),
            covariance_types.estimate(
                self.kind, 2 * times(times(covariances, slopes.covariances), covariances), weights
            ),
        )
        return _flat(step)

    def _direction(self, point: Point) -> Array:
        """By L-BFGS's two-loop recursion."""
        residual = point.gradient.copy()
        alphas = []
        for move, change, curvature in reversed(self.pairs):
            alphas.append(move.dot(residual) / curvature)
            residual -= alphas[-1] * change
        direction = self._precondition(residual, point.mixture)
        for (move, change, curvature), alpha in zip(self.pairs, reversed(alphas), strict=True):
            direction += (alpha - change.dot(direction) / curvature) * move
        return direction

    def _line_search(self, start: Point) -> Point | None:
        """A likelier point along the direction, if there is one."""
        direction = self._direction(start)
        best = start
        length = 1.0
        for _ in range(MOST_TRIALS):
            trial = _shaped(start.position + length * direction, start.mixture)
            trial.weights[:] /= trial.weights.sum()
            gaussians = trial.valid_gaussians()
            found = None if gaussians is None else self._evaluate(trial, gaussians)
            if found is not None and found.likelihood > best.likelihood:
                best = found
                if length < 1 or found.gradient @ direction < WOLFE * (start.gradient @ direction):
                    break
                length *= STEP_FACTOR
            elif best is not start or not self.pairs:  # with no pairs, this was all but the EM step
                break
            else:
                length /= STEP_FACTOR
        return None if best is start else best
