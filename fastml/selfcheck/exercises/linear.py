"""Exercises for the linear models."""

import numpy as np
from scipy.sparse import csr_array

from fastml._backend import kernels
from fastml._types.arguments import Loss, OnlineSettings
from fastml._types.enums import Aggression, Family, Link, RowLoss
from fastml._typing import Array
from fastml.selfcheck.exercises._case import Case, exercises


@exercises("glm.loss_and_gradient")
def _(case: Case) -> None:
    X = case.matrix()
    origin = case.origin()
    counts = case.random.poisson(1, case.n).astype(float)
    tweedie = [Loss(Family.TWEEDIE, link, power) for link in list(Link)[:3] for power in (0, 1, 1.5, 2, 3)]
    others = [
        Loss(Family.TWEEDIE, Link.LOG, 2, True),
        *(Loss(family, Link.LOGIT, 0.5) for family in list(Family)[1:-1]),
    ]
    others += [Loss(Family.NEGATIVE_BINOMIAL, Link.LOG, a, expected) for a, expected in [(0.7, False), (1e-6, True)]]
    for index, loss in enumerate(tweedie + others):
        k = case.k + 1 if loss.family == Family.MULTINOMIAL else 1
        y = counts + (loss.shape >= 2) if loss.link != Link.LOGIT else counts % max(k, 2)
        W = np.column_stack([case.random.normal(size=(k, case.d)) / (5 * case.d), np.full(k, 1.1)])
        weights, offset = (
            (case.weights(), case.random.random(case.n) if k == 1 else None) if index % 2 else (None, None)
        )
        kernels.glm.loss_and_gradient(X, origin, y, weights, offset, loss, W, *np.empty((2, case.n, k)))


@exercises("glm.hessian_product")
def _(case: Case) -> None:
    for k, weights in [(1, None), (case.k, case.weights())]:
        curvatures = case.random.random((case.n, k))
        V = case.random.normal(size=(k, case.d + 1))
        kernels.glm.hessian_product(case.matrix(), case.origin(), curvatures, weights, V)


@exercises("glm.largest_move")
def _(case: Case) -> None:
    for k, weights in [(1, None), (1, case.weights()), (case.k, case.weights())]:
        kernels.glm.largest_move(case.matrix(), case.origin(), weights, case.random.normal(size=(k, case.d + 1)))


@exercises("active_set.minimise_l1_quadratic")
def _(case: Case) -> None:
    gradient = 3 * case.random.normal(size=case.d)
    floor = case.random.choice([0, -np.inf], case.d)
    start = np.maximum(case.origin(), floor)
    l1 = case.random.choice([0, 0.5, 2], case.d)
    kernels.active_set.minimise_l1_quadratic(case.positive_definite(), gradient, start, l1, floor, 1e-20)


@exercises("active_set.duality_gap")
def _(case: Case) -> None:
    w, slopes = case.origin().astype(float), case.random.normal(size=case.d)
    for l1, positive in [(0.5, False), (0.5, True), (0, False), (0, True)]:
        kernels.active_set.duality_gap(abs(w) if positive else w, slopes, 10.0 * case.d, l1, 1, positive)
        kernels.active_set.duality_gap(abs(w), slopes, 10.0 * case.d, l1, 1, positive, np.arange(case.d) % 3 * 1.5)


def _short_path(case: Case) -> tuple[Array, Array, Array]:
    """The transpose of [Z, y], a start, and falling penalties that end with none."""
    d = min(case.d, 40)
    stacked = case.random.normal(size=(d + 1, min(case.n, 70)))
    alphas = abs(stacked[:d] @ stacked[d]).max() * np.array([0.6, 0.5, 0.1, 0])
    return stacked, case.origin()[:d].astype(float), alphas


@exercises("active_set.follow_path")
def _(case: Case) -> None:
    stacked, start, alphas = _short_path(case)
    l2 = 0.5 * case.sparse
    factors = np.arange(1, len(start) + 1) % 7 * 0.5 if case.k > 2 and case.n > case.d else None
    kernels.active_set.follow_path(stacked @ stacked.T, len(start), start, alphas, 1, l2, case.k % 2 == 0, factors)


@exercises("sparse_path.follow_path")
def _(case: Case) -> None:
    n = min(case.n, 200) + 2
    d = min(case.d, 80) + 1
    Z = case.random.normal(size=(n, d)) * (case.random.random((n, d)) < 0.2)
    Z[:, 0] = 1
    y = case.random.normal(size=n)
    alphas = (1 + abs(y @ Z).max()) * np.array([0.6, 0.2, 0.1, 0.05, 0])
    factors = 1 + np.arange(d) % 3 * 0.5
    factors[0] = not case.sparse
    start = np.append(0, case.origin()[: d - 1])
    l2 = 0.5 * (case.dtype == np.float32)
    kernels.sparse_path.follow_path(csr_array(Z), y, start, alphas, 1, l2, case.k % 2 == 0, factors, case.sparse, d * d)


@exercises("multitask.descend_blocks")
def _(case: Case) -> None:
    W, gradient = case.random.normal(size=(2, case.k, case.d))
    l1 = case.random.choice([0, 0.5, 20], case.d)
    kernels.multitask.descend_blocks(case.positive_definite(), l1, W, gradient, 2, 0)


@exercises("net_dual.follow_path")
def _(case: Case) -> None:
    stacked, start, alphas = _short_path(case)
    kernels.net_dual.follow_path(stacked[:-1], stacked[-1], start, alphas, 0.8, 0.2, case.k % 2 == 0)


@exercises("online.swap_down")
def _(case: Case) -> None:
    kernels.online.swap_down(np.arange(case.n), case.random.integers(2**32, size=case.n - 1, dtype=np.uint32))


@exercises("online.epoch")
def _(case: Case) -> None:
    X = case.matrix()
    order = case.random.permutation(case.n)[:70]
    y = case.labels() % 2.0
    for loss in RowLoss:
        kinked = loss in (RowLoss.HINGE, RowLoss.EPSILON_INSENSITIVE)
        aggression = Aggression((1 + (loss > 0)) * kinked)
        l1 = 0.1 * (loss % 2)
        l2 = [0, 0.1, 20 * case.d][loss % 3]
        power = [0, 0.25, 1][loss // 3]
        settings = OnlineSettings(loss, 0.1, l1, l2, loss != 3, 0.03 / case.d, 1, power, 2, 9, aggression)
        settings = settings._replace(curvature=40.0 * (loss % 3 == 2))
        labels = np.array([0.0, 1.0]) if loss <= RowLoss.LOG_LOSS else None
        state = np.zeros((1 if labels is None else 2, 3, case.d + 1))
        state[:, 0] = case.random.normal(size=case.d + 1) / case.d**0.5
        weights = case.weights() if loss % 2 else None
        boosts = np.full(len(state), 1.5)
        kernels.online.epoch(X, y, weights, order, labels, boosts, state, settings, case.normal(1))
