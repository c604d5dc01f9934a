"""Fits on ever more of the same rows, as along a learning curve.

The loss, its gradient and its Hessian are sums over the rows, so each fit adds only the new rows' terms to what the one
before has left. A scaler would change every row from size to size. It is therefore moved into the penalty, and the
columns stay as they are.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from fastml._solvers.glm.objective import Objective, Penalty, Point
from fastml._typing import Array


@dataclass
class GrowingObjective(Objective):
    """For a dense X. The penalty is on the coefficients that its columns would have if multiplied by ``scale``."""

    scale: Array | float = 1.0

    @classmethod
    def of(cls, objective: Objective, scale: Array | float) -> Self:
        return cls(**{one.name: getattr(objective, one.name) for one in fields(objective) if one.init}, scale=scale)

    def strengths(self, penalty: Penalty) -> tuple[Array, Array]:
        l1, l2 = super().strengths(penalty)
        l1[:-1] /= self.scale
        l2[:-1] /= self.scale**2
        return l1, l2

    def resume(self, earlier: Self, point: Point) -> Point:
        """Take over from the objective of the first rows, and give its ``point`` for all of these."""
        known = len(earlier.y)
        self.origin = earlier.origin
        added = self._part(slice(known, None))
        self._reach = np.maximum(earlier._reach, added._reach)
        if not all(map(_starts_with, self.targets, earlier.targets)):
            return self.evaluate(point.W)  # the first rows' weights have changed, as they do for balanced classes
        self._summed = earlier._summed
        more = added.evaluate(point.W)
        curvatures = np.concatenate([point.curvatures, more.curvatures])
        return Point(point.W, point.loss + more.loss, point.gradient + more.gradient, curvatures)

    def nearby_hessian(self, point: Point, form: Callable[[], Array], *, sampled: bool) -> Array:
        """Adding the new rows costs less than a sample of all, and saves a step."""
        return self._summed_hessian(point) if self.on_path else super().nearby_hessian(point, form, sampled=sampled)


def _starts_with(values: Array | None, first: Array | None) -> bool:
    if values is None or first is None:
        return values is first
    return np.array_equal(values[: len(first)], first)
