"""The model that an unpenalised fit tends to, and its independent parameters.

Where some rows can be fitted perfectly, such as those of a level with no claims, the likelihood rises for ever along a
direction of recession. In the limit those rows drop out, and the others have an ordinary maximum (Geyer, 2009,
"Likelihood inference in exponential families and directions of recession").
"""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from fastml._backend import serial_blas
from fastml._base.input.features import row_blocks
from fastml._base.models.linear import affine_scores
from fastml._base.search.rows import take_rows
from fastml._base.stats.estimable import Dependence, submatrix
from fastml._base.stats.inference import intercept_first, sparse_intercept_first
from fastml._base.stats.levels import FEWEST_LEVELS
from fastml._solvers.glm.newton import Fit
from fastml._solvers.glm.objective import BaseObjective, Objective, Point
from fastml._types.enums import Family, Link
from fastml._typing import Array, Matrix

CONVERGED = 2e-8  # of the loss: the squared Newton decrement at which the default tolerance ends a fit
MARGIN = 10  # on the last decrement, as a bound on a separated row's curvature
UNSEEN = 1e-11  # of the loss or of all the curvature: a Newton step may not see a row that has less
LEAST_RECESSION = 1e-3  # of a score along the direction: a separated row's is some tens, and another's only rounding
RECEDED_SCORE = -30.0  # added to a log-mean, it leaves a share of the loss that is lost in rounding
FEW_VALUES = 2**14  # of X; a pass over so few takes less time than setting BLAS's threads
FIRST_ROWS = 256  # of those with a positive y; so many rule out nearly every column of a dense X

AnyObjective = TypeVar("AnyObjective", bound=BaseObjective)


class Parameters(NamedTuple):
    """The free entries of W: a softmax's first class is the reference, and an absent intercept is no parameter."""

    shape: tuple[int, int]
    places: Array  # in W flattened
    to_raw: Matrix  # the matrix from them to a summary's terms

    @classmethod
    def of(cls, objective: BaseObjective) -> Self:
        k, width = objective.outputs, objective.layout.d + 1
        places = np.arange(k * width).reshape(k, width)[min(1, k - 1) :, : width - (not objective.intercept)]
        if width > FEWEST_LEVELS:
            to_raw = sparse_intercept_first(objective.origin, objective.intercept, len(places))
        else:
            to_raw = block_diag(*[intercept_first(objective.origin, objective.intercept)] * len(places))
        return cls((k, width), places.ravel(), to_raw)

    def values(self, W: Array) -> Array:
        return np.asarray((W if len(W) == 1 else W - W[0]).ravel()[self.places])

    def as_coefficients(self, values: Array) -> Array:
        W = np.zeros(self.shape)
        W.flat[self.places] = values
        return W

    def block(self, H: Array) -> Array:
        return H if len(H) == len(self.places) else submatrix(H, self.places)


class Limit(NamedTuple):
    dependence: Dependence  # among the parameters, on the rows that remain
    direction: Array  # of recession, in the shape of W
    aliased: Array  # the terms that have no estimate even on all the rows, since their columns are dependent


def blas_between_passes(objective: BaseObjective) -> AbstractContextManager[None]:
    """For factorisations of the information, whose idle threads would slow the next pass over the rows."""
    return serial_blas() if objective.layout.size > FEW_VALUES else nullcontext()


def altered(objective: AnyObjective, **fields: Any) -> AnyObjective:
    """A copy about the same origin, so that the same W serves it."""
    other: AnyObjective = replace(objective, **fields)  # type: ignore[type-var]
    other.origin = objective.origin
    return other


def fisher_point(objective: Objective, W: Array) -> tuple[Point, Array]:
    """The point whose Hessian is Fisher's information, and the rows' scores."""
    scores = np.empty((len(objective.y), objective.outputs))
    return altered(objective, loss=objective.loss._replace(expected=True)).evaluate(W, scores), scores


def scores_of(objective: Objective, W: Array, *, offset: bool = True) -> Array:
    """Of shape (rows, outputs)."""
    raw = objective.to_raw(W)
    scores = affine_scores(objective.X, raw[:, :-1], raw[:, -1])
    return scores + objective.offset[:, None] if offset and objective.offset is not None else scores


def remaining(objective: Objective, direction: Array | None) -> Objective:
    """With no weight on the rows that are fitted perfectly in the limit."""
    if direction is None:
        return objective
    moves = scores_of(objective, direction, offset=False)
    if objective.outputs == 1:
        stays = abs(moves[:, 0]) < LEAST_RECESSION
    else:  # a row stays while another class keeps up with its own
        stays = (moves > moves.max(axis=1, keepdims=True) - LEAST_RECESSION).sum(axis=1) > 1
    return altered(objective, weights=stays * (1.0 if objective.weights is None else objective.weights))


def _informations(objective: Objective, W: Array, negligible: float) -> tuple[Array, Array]:
    """Fisher's, without the outcomes whose chance has vanished; and the Gram matrix of the rows that had such."""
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
    vanished = may_vanish & (sizes <= negligible)
    rows = np.flatnonzero(vanished.any(axis=1) & (weights > 0))
    kept = point._replace(curvatures=np.where(vanished, 0, curvatures))
    return objective.hessian(kept), objective.scatter(weights[rows], rows=rows)


def limit_of(objective: BaseObjective, parameters: Parameters, fit: Fit) -> Limit | None:
    """For a fit that has gone far towards its limit. None if no row is found to be separated."""
    point = fit.point
    if isinstance(objective, Objective):
        curvature = float(objective.typical_curvatures(point).sum())
    else:
        curvature = objective.curvature_spread(point)[0]
    # The last decrement is about the sum of the separated rows' curvatures, if the steps still saw them.
    negligible = max(MARGIN * min(fit.decrement, CONVERGED * point.loss), UNSEEN * max(point.loss, curvature))
    information, gram = objective.total(_informations, fit.W, negligible)
    dependence = Dependence.of_information(parameters.block(information))
    restored = information + block_diag(*[gram * (curvature / objective.weight)] * objective.outputs)
    structural = Dependence.of_information(parameters.block(restored))
    if len(dependence.basis) >= len(structural.basis):
        return None
    direction = parameters.as_coefficients(dependence.null @ parameters.values(fit.W)[dependence.others])
    return Limit(dependence, direction, ~structural.is_estimable(parameters.to_raw))


def _unused_columns(X: Matrix, rows: Array) -> Array:
    """Those that are zero in all these rows."""
    if not isinstance(X, np.ndarray):
        some = take_rows(X, rows)
        return np.flatnonzero(np.bincount(some.indices, some.data != 0, X.shape[1]) == 0)
    columns = np.flatnonzero(~X[rows[:FIRST_ROWS]].any(axis=0))
    for block in row_blocks(len(rows), len(columns)):
        columns = columns[~X[np.ix_(rows[block], columns)].any(axis=0)]
    return columns


def _entries(X: Matrix, columns: Array) -> tuple[Array, Array, Array]:
    """Those that these columns store: their rows, their places among the columns, and their values."""
    if isinstance(X, np.ndarray):
        entries = sparse.coo_array(X[:, columns])
        return entries.row, entries.col, entries.data
    is_wanted = np.zeros(X.shape[1], bool)
    is_wanted[columns] = True
    found = np.flatnonzero(is_wanted[X.indices])
    rows = X.indptr.searchsorted(found.astype(X.indptr.dtype), "right") - 1
    return rows, columns.searchsorted(X.indices[found]), X.data[found]


class EmptyLevels(NamedTuple):
    """The levels whose y is always 0. Newton's method would take some twenty steps of length 1 to find them."""

    columns: Array
    direction: Array  # of recession, in the shape of W
    rows: Array  # theirs
    remaining: Objective  # with no weight on those

    def receded(self, W: Array) -> Array:
        """W, so far along the direction that the mean of each of these rows is lost beside the mean of y."""
        W = W.copy()
        W[:, self.columns] = 0
        X, y, offset = self.remaining.X, self.remaining.y, self.remaining.offset
        raw = self.remaining.to_raw(W)
        scores = affine_scores(take_rows(X, self.rows), raw[0, :-1], raw[0, -1])
        excess = (scores if offset is None else scores + offset[self.rows]).max() - np.log(y.mean())
        return np.asarray(W + self.direction * (1 - max(excess, 0) / RECEDED_SCORE))


def empty_levels(objective: BaseObjective) -> EmptyLevels | None:
    """Those that the counts show. None if there is none, or if only a fit can tell them from dependent columns."""
    family, link, shape, _ = objective.loss
    is_counts = family == Family.NEGATIVE_BINOMIAL or (family == Family.TWEEDIE and 1 <= shape < 2)
    if not (is_counts and link == Link.LOG and isinstance(objective, Objective)):
        return None
    X, weights = objective.X, objective.weights
    present = np.ones(len(objective.y), bool) if weights is None else weights > 0
    columns = _unused_columns(X, np.flatnonzero(present & (objective.y > 0)))
    if not len(columns):
        return None
    rows, places, values = _entries(X, columns)
    stored = present[rows] & (values != 0)
    rows, places, values = rows[stored], places[stored], values[stored]
    lowest, highest = np.full((2, len(columns)), [[np.inf], [-np.inf]])
    np.minimum.at(lowest, places, values)
    np.maximum.at(highest, places, values)
    is_level = (lowest == highest) & np.isfinite(highest) & (objective.origin[columns] == 0)
    rows, places = rows[is_level[places]], places[is_level[places]]
    is_alone = np.bincount(rows)[rows] == 1
    if not is_level.any() or len(np.unique(places[is_alone])) < is_level.sum():
        return None
    direction = np.zeros((1, X.shape[1] + 1))
    direction[0, columns[is_level]] = RECEDED_SCORE / highest[is_level]
    weights = np.ones(len(present)) if weights is None else weights.copy()
    weights[rows] = 0
    return EmptyLevels(columns[is_level], direction, rows, altered(objective, weights=weights))
