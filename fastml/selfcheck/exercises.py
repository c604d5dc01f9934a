"""For each kernel, calls with random arguments of a given shape. Under the checked backend, they test it."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from fastml._backend import kernels
from fastml._typing import Array, Matrix
from fastml.reference import online
from fastml.reference.backprop import Activation, Architecture, Method, Optimizer
from fastml.reference.glm import Family, Link, Loss
from fastml.reference.pairwise import Formula, Kernel, values
from fastml.reference.seeding import stretch_sums
from fastml.reference.smo import Problems, Settings


class Case(NamedTuple):
    n: int  # rows
    d: int  # columns
    k: int  # centres, targets, units or other rows
    dtype: type[np.floating]
    sparse: bool
    random: np.random.Generator

    def normal(self, *shape: int) -> Array:
        return self.random.normal(size=shape).astype(self.dtype)

    def matrix(self, rows: int = 0, *, far: bool = False) -> Matrix:
        """``far`` puts half the rows in a tight and distant group, where expanded distances cancel."""
        X = self.normal(rows or self.n, self.d)
        if self.sparse:
            X *= self.random.random(X.shape) < 0.4
        if far:
            X[::2, 0] += 3000
        return csr_array(X) if self.sparse else X

    def weights(self) -> Array:
        """Some are zero, but never the first."""
        return np.append(1, self.random.choice([0, 0.5, 1, 3], self.n - 1))

    def labels(self) -> Array:
        return self.random.integers(self.k, size=self.n, dtype=np.int32)

    def origin(self) -> Array:
        return self.normal(self.d) * (self.random.random(self.d) < 0.5)

    def kernel(self, formula: Formula) -> Kernel:
        return Kernel(formula, 0.7 / self.d, 0.5, 3)


EXERCISES: dict[str, Callable[[Case], None]] = {}


def exercises(name: str) -> Callable[[Callable[[Case], None]], None]:
    return lambda function: EXERCISES.update({name: function})


@exercises("columns.all_finite")
def _(case: Case) -> None:
    flat = case.normal(case.n * case.d)
    for value in (1, np.nan, np.inf, -np.inf):
        flat[case.random.integers(len(flat))] = value
        kernels.columns.all_finite(flat)
        flat[~np.isfinite(flat)] = 0


@exercises("columns.column_sums")
def _(case: Case) -> None:
    for weights in (None, case.weights()):
        kernels.columns.column_sums(case.matrix(), weights, case.origin())


@exercises("moments.scatter")
def _(case: Case) -> None:
    Y = case.random.normal(size=(case.n, case.k))
    for weights in (None, case.weights()):
        kernels.moments.scatter(case.matrix(far=True), Y, weights, case.origin(), Y[0])


@exercises("residuals.residual_gradient")
def _(case: Case) -> None:
    X, coefficients = case.matrix(far=True), case.random.normal(size=case.d + 1)
    y = X @ coefficients[:-1] + coefficients[-1] + 1e-9 * case.random.normal(size=case.n)  # so that residuals cancel
    for weights, alpha in [(None, 0.0), (case.weights(), 1e-9)]:
        mean = case.random.normal(size=case.d)
        kernels.residuals.residual_gradient(X, y, weights, coefficients, mean, alpha, case.normal(1))


def _positive_definite(case: Case) -> Array:
    A = case.random.normal(size=(case.n, case.d))
    return np.asarray(A.T @ A + np.eye(case.d))


@exercises("lapack.cholesky")
def _(case: Case) -> None:
    kernels.lapack.cholesky(_positive_definite(case))
    kernels.lapack.cholesky(-_positive_definite(case))


@exercises("lapack.cholesky_solve")
def _(case: Case) -> None:
    R = np.asfortranarray(np.linalg.cholesky(_positive_definite(case)).T)
    kernels.lapack.cholesky_solve(R, case.random.normal(size=(case.d, case.k)))


@exercises("lapack.absorb_rows")
def _(case: Case) -> None:
    R = np.zeros((case.d, case.d), order="F")
    for rows in (case.n, case.k):
        kernels.lapack.absorb_rows(R, case.random.normal(size=(rows, case.d)))


@exercises("pairwise.kernel_matrix")
def _(case: Case) -> None:
    out = np.empty((case.n, case.k), case.dtype)
    for formula in list(Formula)[:-1]:
        for far in (False, True) if formula != Formula.POLYNOMIAL else (False,):
            kernels.pairwise.kernel_matrix(
                case.matrix(far=far), case.matrix(case.k, far=far), case.kernel(formula), out
            )


@exercises("pairwise.kernel_expansion")
def _(case: Case) -> None:
    starts = np.array([0, case.n // 3, case.n // 3, case.n])
    terms = case.normal(2, case.n), starts, np.array([[0, 1], [0, 2], [1, 2]])
    for formula in (Formula.RBF, Formula.POLYNOMIAL):
        kernels.pairwise.kernel_expansion(case.matrix(case.k), case.matrix(), case.kernel(formula), *terms)
    columns = case.random.integers(case.d, size=case.n)
    kernels.pairwise.kernel_expansion(case.normal(case.k, case.d), columns, Kernel(Formula.PRECOMPUTED), *terms)


@exercises("smo.solve")
def _(case: Case) -> None:
    """A classification, a one-class problem and a regression, on a cache that holds 40 rows or all."""
    n = max(case.n, 2)
    X, rows, zero = case.matrix(n), case.random.permutation(n), np.zeros(n)
    signs, C = np.resize([1.0, -1.0], n), case.random.uniform(0.5, 2, n)
    classes, region = (np.minimum(0, signs * C), np.maximum(0, signs * C), -signs, zero), (zero, C, zero, C / 4)
    lower, upper, linear, beta = np.hstack([classes, region])
    two = Problems(np.array([0, n, 2 * n]), np.tile(rows, 2), lower, upper, linear, beta, 0)
    regression = Problems(np.array([0, n]), rows, -C, C, case.random.normal(size=n), zero, 0.1)
    resolution = float(np.finfo(case.dtype).eps) * (2 + np.sqrt(case.d) / 4)
    origin, rbf = np.zeros(case.d, case.dtype), case.kernel(Formula.RBF)
    for problems, kept in [(two, n), (regression, 40)]:
        settings = Settings(1e-3, 10**6, resolution, kept * (n + 16) * X.dtype.itemsize, True)
        kernels.smo.solve(X, origin, rbf, problems, settings)
    K = values(X, X, rbf).astype(case.dtype)
    kernels.smo.solve(K, zero.astype(case.dtype), Kernel(Formula.PRECOMPUTED), regression, settings)


@exercises("assignment.nearest")
def _(case: Case) -> None:
    for far in (False, True):
        kernels.assignment.nearest(case.matrix(far=far), case._replace(sparse=False).matrix(case.k, far=far))


@exercises("assignment.reassign")
def _(case: Case) -> None:
    X, centers = case.matrix(far=True), case._replace(sparse=False).matrix(case.k, far=True)
    for groups in {1, -(-case.k // 3), case.k}:
        state = np.empty(case.n, np.int32), np.empty(case.n, case.dtype), np.empty((case.n, groups), case.dtype)
        kernels.assignment.reassign(X, centers, None, *state)
        for step in (0.5, 0.05, 0.005):
            before, centers = centers, centers + step * case.normal(case.k, case.d) * case.normal(case.k, 1)
            kernels.assignment.reassign(X, centers, np.linalg.norm(centers - before, axis=1), *state)


@exercises("centers.transfer")
def _(case: Case) -> None:
    X, origin = case.matrix(), case.origin() * (not case.sparse)
    for weights in (None, case.weights()):
        previous, totals = np.full(case.n, -1, np.int32), np.zeros((case.k, case.d + 2))
        for _ in range(2):
            kernels.centers.transfer(X, weights, origin, previous, case.labels(), totals)


@exercises("centers.own_distances")
def _(case: Case) -> None:
    kernels.centers.own_distances(
        case.matrix(far=True), case._replace(sparse=False).matrix(case.k, far=True), case.labels()
    )


@exercises("seeding.try_centers")
def _(case: Case) -> None:
    candidates = case.random.integers(case.n, size=min(case.k, 20))
    weights, closest = case.weights().astype(case.dtype), 3 * case.d * abs(case.normal(case.n))
    trials = np.empty((len(candidates), case.n), case.dtype)
    for formula in (Formula.SQUARED_DISTANCE, Formula.DISTANCE):
        kernels.seeding.try_centers(case.matrix(far=True), weights, closest, candidates, Kernel(formula), trials)


@exercises("seeding.draw_rows")
def _(case: Case) -> None:
    weights, closest = case.weights().astype(case.dtype), abs(case.normal(case.n))
    kernels.seeding.draw_rows(weights, closest, stretch_sums(weights * closest), case.random.random(case.k))


@exercises("medians.nearest_manhattan")
def _(case: Case) -> None:
    for table in (None, np.empty((case.n, case.k), case.dtype)):
        kernels.medians.nearest_manhattan(case.normal(case.n, case.d), case.normal(case.k, case.d), table)


@exercises("medians.cluster_medians")
def _(case: Case) -> None:
    X = case.normal(case.n, case.d).round(1)
    for weights in (2 * case.weights(), case.random.random(case.n)):
        kernels.medians.cluster_medians(X, weights, case.labels(), case.normal(case.k, case.d))


def _networks(case: Case) -> list[tuple[Architecture, Array, Array]]:
    """Every activation and several depths, each with parameters and targets."""
    networks = []
    for hidden, output, middle in [
        (Activation.RELU, Activation.SOFTMAX, (case.k + 15, 5)),
        (Activation.TANH, Activation.LOGISTIC, (case.k,)),
        (Activation.LOGISTIC, Activation.EXP, (3, 49)),
        (Activation.IDENTITY, Activation.IDENTITY, (16,) * (case.k % 2)),
    ]:
        sizes = (case.d, *middle, case.k)
        parameters = np.concatenate([case.normal((a + 1) * b) / (a + 1) ** 0.5 for a, b in pairwise(sizes)])
        Y = case.labels()[:, None] if output == Activation.SOFTMAX else case.normal(case.n, case.k) > 0
        networks.append((Architecture(sizes, hidden, output), parameters, Y.astype(case.dtype)))
    return networks


@exercises("backprop.forward")
def _(case: Case) -> None:
    for net, parameters, _ in _networks(case):
        kernels.backprop.forward(case.matrix(), net, parameters)


@exercises("backprop.loss_gradient")
def _(case: Case) -> None:
    for (net, parameters, Y), weights in zip(_networks(case), [None, case.weights()] * 2, strict=True):
        kernels.backprop.loss_gradient(case.matrix(), Y, weights, net, parameters, 0.3)


@exercises("backprop.train")
def _(case: Case) -> None:
    order, size = case.random.permutation(case.n), case.n // 2 + 1
    for index, (net, parameters, Y) in enumerate(_networks(case)):
        method = [Method.MOMENTUM, Method.ADAM, Method.NESTEROV, Method.ADAM][index]
        optimizer = Optimizer(method, size, 1e-3, 0.3, 0.9, 0.99, 1e-6, 3, dropout=0.25 * (index < 2), seed=case.n)
        state, weights = 1e-3 * abs(case.normal(2, len(parameters))), 1 + case.weights() if index % 2 else None
        kernels.backprop.train(case.matrix(), Y, weights, order, net, parameters, state, optimizer)


@exercises("glm.loss_and_gradient")
def _(case: Case) -> None:
    X, origin, counts = case.matrix(), case.origin(), case.random.poisson(1, case.n).astype(float)
    tweedie = [Loss(Family.TWEEDIE, link, power) for link in list(Link)[:3] for power in (0, 1, 1.5, 2, 3)]
    others = [Loss(Family.TWEEDIE, Link.LOG, 2, True), *(Loss(family, Link.LOGIT, 0.5) for family in list(Family)[1:])]
    for index, loss in enumerate(tweedie + others):
        k = case.k + 1 if loss.family == Family.MULTINOMIAL else 1
        y = counts + (loss.shape >= 2) if loss.family == Family.TWEEDIE else counts % max(k, 2)
        W = np.column_stack([case.random.normal(size=(k, case.d)) / (5 * case.d), np.full(k, 1.1)])
        weights, offset = (
            (case.weights(), case.random.random(case.n) if k == 1 else None) if index % 2 else (None, None)
        )
        kernels.glm.loss_and_gradient(X, origin, y, weights, offset, loss, W, *np.empty((2, case.n, k)))


@exercises("glm.hessian_product")
def _(case: Case) -> None:
    for k, weights in [(1, None), (case.k, case.weights())]:
        curvatures, V = case.random.random((case.n, k)), case.random.normal(size=(k, case.d + 1))
        kernels.glm.hessian_product(case.matrix(), case.origin(), curvatures, weights, V)


@exercises("descent.sweep_coordinates")
def _(case: Case) -> None:
    w, gradient, l1 = *case.random.normal(size=(2, case.d)), case.random.random(case.d)
    floor = case.random.choice([0, -np.inf], case.d)
    kernels.descent.sweep_coordinates(_positive_definite(case), l1, floor, w, 3 * gradient, 3, 1e-20)


@exercises("online.epoch")
def _(case: Case) -> None:
    X, order, y = case.matrix(), case.random.permutation(case.n)[:70], case.labels() % 2.0
    for loss in online.RowLoss:
        kinked = loss in (online.RowLoss.HINGE, online.RowLoss.EPSILON_INSENSITIVE)
        aggression = online.Aggression((1 + (loss > 0)) * kinked)
        l1, l2, power = 0.1 * (loss % 2), [0, 0.1, 20 * case.d][loss % 3], [0, 0.25, 1][loss // 3]
        settings = online.Settings(loss, 0.1, l1, l2, loss != 3, 0.03 / case.d, 1, power, 2, 9, aggression)
        labels = np.array([0.0, 1.0]) if loss <= online.RowLoss.LOG_LOSS else None
        state = np.zeros((1 if labels is None else 2, 3, case.d + 1))
        state[:, 0] = case.random.normal(size=case.d + 1) / case.d**0.5
        weights, boosts = case.weights() if loss % 2 else None, np.full(len(state), 1.5)
        kernels.online.epoch(X, y, weights, order, labels, boosts, state, settings, case.normal(1))
