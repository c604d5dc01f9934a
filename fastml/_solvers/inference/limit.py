"""The model that an unpenalised fit tends to, and its independent parameters.

Where some rows can be fitted perfectly, such as those of a level with no claims, the likelihood rises for ever along a
direction of recession. In the limit those rows drop out, and the others have an ordinary maximum (Geyer, 2009,
"Likelihood inference in exponential families and directions of recession").
"""

from dataclasses import replace
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from fastml._base.stats.estimable import Dependence
from fastml._base.stats.inference import intercept_first
from fastml._solvers.glm.objective import SQUARED_ERROR, BaseObjective, Objective, Point
from fastml._types.enums import Family
from fastml._typing import Array

LEAST_RECESSION = 1e-3  # of a score along the direction: a separated row's is some tens, and another's only rounding
CANCELLED = 1e-12  # of a column's spread over all rows; with less left, it is constant on the rows that remain

AnyObjective = TypeVar("AnyObjective", bound=BaseObjective)


class Parameters(NamedTuple):
    """The free entries of W: a softmax's first class is the reference, and an absent intercept is no parameter."""

    shape: tuple[int, int]
    places: Array  # in W flattened
    to_raw: Array  # the matrix from them to a summary's terms

    @classmethod
    def of(cls, objective: BaseObjective) -> Self:
        k, width = objective.outputs, objective.layout.d + 1
        places = np.arange(k * width).reshape(k, width)[min(1, k - 1) :, : width - (not objective.intercept)]
        to_raw = np.kron(np.eye(len(places)), intercept_first(objective.origin, objective.intercept))
        return cls((k, width), places.ravel(), to_raw)

    def values(self, W: Array) -> Array:
        return np.asarray((W if len(W) == 1 else W - W[0]).ravel()[self.places])

    def as_coefficients(self, values: Array) -> Array:
        W = np.zeros(self.shape)
        W.flat[self.places] = values
        return W

    def block(self, H: Array) -> Array:
        return np.asarray(H[np.ix_(self.places, self.places)])


class Limit(NamedTuple):
    dependence: Dependence  # among the parameters, on the rows that remain
    direction: Array  # of recession, in the shape of W
    aliased: Array  # the terms that have no estimate even on all the rows, since their columns are dependent


def altered(objective: AnyObjective, **fields: Any) -> AnyObjective:
    """A copy about the same origin, so that the same W serves it."""
    other: AnyObjective = replace(objective, **fields)  # type: ignore[type-var]
    other.origin = objective.origin
    return other


def fisher_point(objective: Objective, W: Array) -> tuple[Point, Array]:
    """The point whose Hessian is Fisher's information, and the rows' scores."""
    scores = np.empty((len(objective.y), objective.outputs))
    return altered(objective, loss=objective.loss._replace(expected=True)).evaluate(W, scores), scores


def remaining(objective: Objective, direction: Array | None) -> Objective:
    """With no weight on the rows that are fitted perfectly in the limit."""
    if direction is None:
        return objective
    moves = np.empty((len(objective.y), objective.outputs))
    loss = objective.loss if objective.outputs > 1 else SQUARED_ERROR
    altered(objective, offset=None, loss=loss).evaluate(direction, moves)
    if objective.outputs == 1:
        stays = abs(moves[:, 0]) < LEAST_RECESSION
    else:  # a row stays while another class keeps up with its own
        stays = (moves > moves.max(axis=1, keepdims=True) - LEAST_RECESSION).sum(axis=1) > 1
    return altered(objective, weights=stays * (1.0 if objective.weights is None else objective.weights))


def _informations(objective: Objective, W: Array, negligible: float) -> tuple[Array, Array]:
    """Fisher's, without the outcomes whose chance has vanished; and the weighted Gram matrix of all rows."""
    y = objective.y
    weights = np.ones(len(y)) if objective.weights is None else objective.weights
    point, scores = fisher_point(objective, W)
    curvatures = point.curvatures
    if objective.loss.family == Family.MULTINOMIAL:
        sizes = curvatures * weights[:, None]
        may_vanish = (y[:, None] != np.arange(objective.outputs)) & (curvatures < 0.5)
    else:
        sizes = curvatures
        is_bernoulli = objective.loss.family == Family.BERNOULLI
        may_vanish = y[:, None] == (scores > 0) if is_bernoulli else y[:, None] <= 0
    kept = np.where(may_vanish & (sizes <= negligible), 0, curvatures)
    return objective.hessian(point._replace(curvatures=kept)), objective.scatter(weights)


def limit_of(objective: BaseObjective, parameters: Parameters, W: Array, negligible: float) -> Limit | None:
    """For a fit that has gone so far that no separated row has more than a ``negligible`` curvature.

    None if no row is found to be separated.
    """
    information, gram = objective.total(_informations, W, negligible)
    gram = np.kron(np.eye(objective.outputs), gram)
    total_curvature = information.diagonal().reshape(W.shape)[:, -1].max()
    varies = information.diagonal() > CANCELLED * gram.diagonal() * (total_curvature / objective.weight)
    dependence = Dependence.of_information(parameters.block(information * varies * varies[:, None]))
    structural = Dependence.of_information(parameters.block(gram))
    if len(dependence.basis) >= len(structural.basis):
        return None
    direction = parameters.as_coefficients(dependence.null @ parameters.values(W)[dependence.others])
    return Limit(dependence, direction, ~structural.is_estimable(parameters.to_raw))
