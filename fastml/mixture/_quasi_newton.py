"""EM, accelerated by L-BFGS (after Jamshidian and Jennrich, 1997).

An EM step is the likelihood's gradient times the inverse of the information that the rows would hold if their
components were known. So one pass gives the gradient, and that inverse is a preconditioner that has no unit.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastml._base.stats import covariance_types
from fastml._base.stats.gaussians import are_positive_definite, outer_squares, per_mass
from fastml._typing import Array
from fastml.mixture._em import Mixture

MEMORY = 20  # pairs of steps and changes in the gradient
MOST_TRIALS = 8  # step lengths in one line search
STRETCH = 3  # the factor between them
WOLFE = 0.9  # a step that leaves more of the slope than this is too short to show the curvature


class Point(NamedTuple):
    mixture: Mixture
    likelihood: float
    gradient: Array  # flat
    stepped: Mixture  # by EM


def _flat(mixture: Mixture) -> Array:
    return np.concatenate([part.ravel() for part in mixture])


def _shaped(flat: Array, like: Mixture) -> Mixture:
    parts = np.split(flat, np.cumsum([part.size for part in like])[:-1])
    return Mixture(*(part.reshape(one.shape) for part, one in zip(parts, like, strict=True)))


def _product(like: Array) -> Callable[[Array, Array], Array]:
    """Of matrices that are stored as these covariances are."""
    return np.multiply if like.shape[1] == 1 else np.matmul


class QuasiNewton:
    """Called as an EM step is. It remembers the curvature for as long as it is given its own last result."""

    def __init__(self, step: Callable[[Mixture], tuple[float, Mixture]], kind: str) -> None:
        self.step, self.kind = step, kind
        self.point: Point | None = None
        self.pairs: deque[tuple[Array, Array]] = deque(maxlen=MEMORY)

    def __call__(self, mixture: Mixture) -> tuple[float, Mixture]:
        start = self.point if self.point is not None and mixture is self.point.stepped else None
        found = None if start is None else self._search(start)
        if start is None or found is None:
            self.pairs.clear()
            found = self._evaluate(mixture)
        else:
            move, change = _flat(found.mixture) - _flat(start.mixture), start.gradient - found.gradient
            if move @ change > 0:
                self.pairs.append((move, change))
        self.point = found
        return found.likelihood, found.stepped

    def _evaluate(self, mixture: Mixture) -> Point:
        likelihood, stepped = self.step(mixture)
        whiteners, times = mixture.gaussians().whiteners, _product(mixture.covariances)
        precisions = whiteners**2 if whiteners.shape[1] == 1 else whiteners @ whiteners.swapaxes(1, 2)
        shifts, shares = stepped.means - mixture.means, stepped.weights[:, None, None]
        growth = stepped.covariances - mixture.covariances + outer_squares(shifts, precisions)
        gradient = Mixture(
            per_mass(stepped.weights - mixture.weights, mixture.weights),
            shares * times(shifts[:, None], precisions),
            shares / 2 * times(times(precisions, growth), precisions),
        )
        return Point(mixture, likelihood, _flat(gradient), stepped)

    def _precondition(self, gradient: Array, mixture: Mixture) -> Array:
        (weights, _, covariances), times = mixture, _product(mixture.covariances)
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
        """By the two-loop recursion."""
        residual, shares = point.gradient.copy(), []
        for move, change in reversed(self.pairs):
            shares.append(move @ residual / (move @ change))
            residual -= shares[-1] * change
        direction = self._precondition(residual, point.mixture)
        for (move, change), share in zip(self.pairs, reversed(shares), strict=True):
            direction += (share - change @ direction / (move @ change)) * move
        return direction

    def _search(self, start: Point) -> Point | None:
        """A likelier point along the direction, if there is one."""
        origin, direction = _flat(start.mixture), self._direction(start)
        best, length = start, 1.0
        for _ in range(MOST_TRIALS):
            trial = _shaped(origin + length * direction, start.mixture)
            found = None
            if (trial.weights >= 0).all() and are_positive_definite(trial.covariances):
                found = self._evaluate(trial._replace(weights=trial.weights / trial.weights.sum()))
            if found is not None and found.likelihood > best.likelihood:
                best = found
                if length < 1 or found.gradient @ direction < WOLFE * (start.gradient @ direction):
                    break
                length *= STRETCH
            elif best is not start or not self.pairs:  # with no pairs, this was all but the EM step
                break
            else:
                length /= STRETCH
        return None if best is start else best
