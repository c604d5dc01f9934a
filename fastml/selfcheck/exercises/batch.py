"""Exercises for batches of linear models, and for Newton's stopping rules."""

import numpy as np

from fastml._backend import kernels
from fastml._types.arguments import Loss
from fastml._types.batch import LinearCost, Problems
from fastml._types.enums import Family, Link
from fastml.selfcheck.exercises._case import Case, exercises

MOST_ROWS = 150  # the twin takes milliseconds for each problem
MOST_COLUMNS = 17
LOGISTIC = Loss(Family.BERNOULLI, Link.LOGIT)
COSTS = [
    LinearCost(Loss(Family.TWEEDIE), True, closed_form=True),
    LinearCost(Loss(Family.TWEEDIE), False, l2=0.5, closed_form=True),
    LinearCost(Loss(Family.TWEEDIE), True, l1=0.2, l2=0.5, per_weight=True, positive=True),
    LinearCost(Loss(Family.TWEEDIE, Link.LOG, 1), True, l2=0.3, per_weight=True),
    LinearCost(LOGISTIC, True, l2=1, classes=2, balanced=True),
    LinearCost(LOGISTIC, True, l2=1, classes=3),
    LinearCost(Loss(Family.SQUARED_HINGE), False, l2=1, classes=2),
]


@exercises("batch.fit_linear")
def _(case: Case) -> None:
    case = case._replace(n=min(case.n, MOST_ROWS), d=min(case.d, MOST_COLUMNS))
    X = case.matrix()
    cuts = np.unique([0, case.n // 8, case.n])
    groups = Problems(cuts, case.random.permutation(case.n))
    resample = Problems(np.array([0, case.n]), None, case.random.integers(3, size=case.n, dtype=np.int32))
    for at, cost in enumerate(COSTS):
        y = case.random.integers(cost.classes or 5, size=case.n).astype(float)
        offset = case.random.normal(size=case.n) if cost.loss.link == Link.LOG else None
        weights = case.weights() if at % 2 else None
        problems = groups if (at + case.d) % 3 else resample
        history = np.zeros((len(problems.starts) - 1, cost.max_iter)) if at % 3 else None
        kernels.batch.fit_linear(X, y, weights, offset, problems, cost, None, case.n, history)


@exercises("row_sets.rank_integers")
def _(case: Case) -> None:
    for spacing in (1, 3, 2**58):
        kernels.row_sets.rank_integers((case.labels().astype(np.int64) % 16 - 5) * spacing)


@exercises("row_sets.rows_by_code")
def _(case: Case) -> None:
    kernels.row_sets.rows_by_code(case.labels(), case.k)


@exercises("row_sets.draw_counts")
def _(case: Case) -> None:
    kernels.row_sets.draw_counts(int(case.random.integers(2**63)), case.d, case.k, case.n)


@exercises("batch.own_scores")
def _(case: Case) -> None:
    for outputs in (1, 3):
        kernels.batch.own_scores(case.matrix(), case.labels(), case.random.normal(size=(case.k, outputs, case.d + 1)))


@exercises("stopping.cost_noise")
def _(case: Case) -> None:
    for quadratic in (False, True):
        kernels.stopping.cost_noise(case.random.random(), case.random.random(), quadratic)


@exercises("stopping.is_small")
def _(case: Case) -> None:
    for sizes in case.random.random((8, 4)):
        kernels.stopping.is_small(*sizes)


@exercises("stopping.judge_step")
def _(case: Case) -> None:
    for sizes in case.random.random((8, 4)) * [1, 1, 10, 0.1]:
        kernels.stopping.judge_step(*sizes)


@exercises("stopping.next_length")
def _(case: Case) -> None:
    for sizes in [*case.random.random((8, 5)) * [1, 1, 1, 1, 1e-3], [1, 1, np.inf, 1, 0]]:
        kernels.stopping.next_length(*sizes)
