"""EM, accelerated by L-BFGS (after Jamshidian and Jennrich, 1997).

An EM step is the likelihood's gradient times the inverse of the complete-data information.
So one pass gives the gradient, and that inverse is a preconditioner that has no unit.
"""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastml._base.stats import covariance_types
from fastml._base.stats.gaussians import are_positive_definite
from fastml._base.stats.moments import outer_squares, per_mass
from fastml._typing import Array
from fastml.mixture._em import Mixture

MEMORY = 20  # pairs of steps and changes in the gradient
MOST_TRIALS = 8  # step lengths in one line search
STEP_FACTOR = 3  # the factor between them
WOLFE = 0.9  # Wolfe's curvature condition: a step that leaves more of the slope than this is too short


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
        self.step = step
        self.kind = kind
        self.point: Point | None = None
        self.pairs: deque[tuple[Array, Array]] = deque(maxlen=MEMORY)

    def __call__(self, mixture: Mixture) -> tuple[float, Mixture]:
        start = self.point if self.point is not None and mixture is self.point.stepped else None
        found = None if start is None else self._line_search(start)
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
        whiteners = mixture.gaussians().whiteners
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
        return Point(mixture, likelihood, _flat(gradient), stepped)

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
        for move, change in reversed(self.pairs):
            alphas.append(move @ residual / (move @ change))
            residual -= alphas[-1] * change
        direction = self._precondition(residual, point.mixture)
        for (move, change), alpha in zip(self.pairs, reversed(alphas), strict=True):
            direction += (alpha - change @ direction / (move @ change)) * move
        return direction

    def _line_search(self, start: Point) -> Point | None:
        """A likelier point along the direction, if there is one."""
        origin = _flat(start.mixture)
        direction = self._direction(start)
        best = start
        length = 1.0
        for _ in range(MOST_TRIALS):
            trial = _shaped(origin + length * direction, start.mixture)
            found = None
            if (trial.weights >= 0).all() and are_positive_definite(trial.covariances):
                found = self._evaluate(trial._replace(weights=trial.weights / trial.weights.sum()))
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
