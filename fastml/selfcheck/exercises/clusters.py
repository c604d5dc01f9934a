"""Exercises for k-means and k-medians."""

import numpy as np

from fastml._backend import kernels
from fastml._types.arguments import Kernel
from fastml._types.enums import Formula
from fastml.reference.seeding import stretch_sums
from fastml.selfcheck.exercises._case import Case, exercises


@exercises("assignment.nearest")
def _(case: Case) -> None:
    for far in (False, True):
        X = case.matrix(far=far)
        centers = case._replace(sparse=False).matrix(case.k, far=far)
        for unordered in {False, case.sparse}:
            kernels.assignment.nearest(X, centers, unordered)


@exercises("compact_rows.compact")
def _(case: Case) -> None:
    X = case._replace(sparse=False).matrix(far=True)
    kernels.compact_rows.compact(X, X[0])


@exercises("compact_rows.can_round")
def _(case: Case) -> None:
    for d in (case.d, 1000 * case.d):
        kernels.compact_rows.can_round(d)


@exercises("assignment.nearest_by_copy")
def _(case: Case) -> None:
    case = case._replace(sparse=False)
    for far in (False, True):
        X = case.matrix(far=far)
        labels = np.empty(case.n, np.int32)
        copy = kernels.compact_rows.compact(X, X[0])
        centers = case.matrix(case.k, far=far)
        for rounded in (False, True):
            kernels.assignment.nearest_by_copy(X, centers, X[0], *copy, labels, rounded)


@exercises("assignment.reassign")
def _(case: Case) -> None:
    X = case.matrix(far=True)
    centers = case._replace(sparse=False).matrix(case.k, far=True)
    for groups in {1, -(-case.k // 3), case.k}:
        state = np.empty(case.n, np.int32), np.empty(case.n, case.dtype), np.empty((case.n, groups), case.dtype)
        kernels.assignment.reassign(X, centers, None, *state)
        for step in (0.5, 0.05, 0.005):
            before = centers
            centers = centers + step * case.normal(case.k, case.d) * case.normal(case.k, 1)
            kernels.assignment.reassign(X, centers, np.linalg.norm(centers - before, axis=1), *state)


@exercises("centers.transfer")
def _(case: Case) -> None:
    X = case.matrix()
    origin = case.origin() * (not case.sparse)
    for weights in (None, case.weights()):
        previous = np.full(case.n, -1, np.int32)
        totals = np.zeros((case.k, case.d + 2))
        for _ in range(2):
            kernels.centers.transfer(X, weights, origin, previous, case.labels(), totals)


@exercises("centers.move_to_means")
def _(case: Case) -> None:
    counts = case.random.integers(3, size=case.k)
    totals = np.column_stack([case.normal(case.k, case.d), counts * 0.7, counts]).astype(float)
    for spherical in (False, True):
        kernels.centers.move_to_means(totals, case.origin(), case.normal(case.k, case.d), spherical)


@exercises("centers.squared_moves")
def _(case: Case) -> None:
    kernels.centers.squared_moves(case.normal(case.k, case.d), case.normal(case.k, case.d))


@exercises("centers.own_distances")
def _(case: Case) -> None:
    kernels.centers.own_distances(
        case.matrix(far=True), case._replace(sparse=False).matrix(case.k, far=True), case.labels()
    )


@exercises("seeding.try_centers")
def _(case: Case) -> None:
    candidates = case.random.integers(case.n, size=min(case.k, 20))
    weights = case.weights().astype(case.dtype)
    closest = 3 * case.d * abs(case.normal(case.n))
    trials = np.empty((len(candidates), case.n), case.dtype)
    for formula in (Formula.SQUARED_DISTANCE, Formula.DISTANCE):
        kernels.seeding.try_centers(case.matrix(far=True), weights, closest, candidates, Kernel(formula), trials)


@exercises("seeding.draw_rows")
def _(case: Case) -> None:
    weights = case.weights().astype(case.dtype)
    closest = abs(case.normal(case.n))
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
