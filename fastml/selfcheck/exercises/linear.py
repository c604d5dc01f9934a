"""Exercises for the linear models."""

import numpy as np

from fastml._backend import kernels
from fastml._types.arguments import Loss, OnlineSettings
from fastml._types.enums import Aggression, Family, Link, RowLoss
from fastml.selfcheck.exercises._case import Case, exercises


@exercises("glm.loss_and_gradient")
def _(case: Case) -> None:
    X = case.matrix()
    origin = case.origin()
    counts = case.random.poisson(1, case.n).astype(float)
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
        curvatures = case.random.random((case.n, k))
        V = case.random.normal(size=(k, case.d + 1))
        kernels.glm.hessian_product(case.matrix(), case.origin(), curvatures, weights, V)


@exercises("glm.largest_move")
def _(case: Case) -> None:
    for k, weights in [(1, None), (1, case.weights()), (case.k, case.weights())]:
        kernels.glm.largest_move(case.matrix(), case.origin(), weights, case.random.normal(size=(k, case.d + 1)))


@exercises("descent.sweep_coordinates")
def _(case: Case) -> None:
    w, gradient, l1 = *case.random.normal(size=(2, case.d)), case.random.random(case.d)
    floor = case.random.choice([0, -np.inf], case.d)
    kernels.descent.sweep_coordinates(case.positive_definite(), l1, floor, w, 3 * gradient, 3, 1e-20)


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
