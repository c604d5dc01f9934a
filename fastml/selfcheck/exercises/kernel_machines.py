"""Exercises for kernel matrices, silhouettes and the SVM solvers."""

import numpy as np

from fastml._backend import kernels
from fastml._types.arguments import Kernel, Problems, SMOSettings
from fastml._types.enums import Formula
from fastml.reference.pairwise import values
from fastml.selfcheck.exercises._case import Case, exercises

MOST_TURNS = 200  # of coordinate descent, whose twin takes them one at a time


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
    X = case.matrix(n)
    rows = case.random.permutation(n)
    zero = np.zeros(n)
    signs = np.resize([1.0, -1.0], n)
    C = case.random.uniform(0.5, 2, n)
    classes = (np.minimum(0, signs * C), np.maximum(0, signs * C), -signs, zero)
    region = (zero, C, zero, C / 4)
    lower, upper, linear, beta = np.hstack([classes, region])
    two = Problems(np.array([0, n, 2 * n]), np.tile(rows, 2), lower, upper, linear, beta, 0)
    regression = Problems(np.array([0, n]), rows, -C, C, case.random.normal(size=n), zero, 0.1)
    origin = np.zeros(case.d, case.dtype)
    rbf = case.kernel(Formula.RBF)
    exponent = rbf.gamma * float((X * X).sum()) / n  # the kernel magnifies the rounding of a distance by this
    resolution = float(np.finfo(case.dtype).eps) * (2 + np.sqrt(case.d) / 4 + exponent)
    squares = values(X, X, Kernel(Formula.SQUARED_DISTANCE)).astype(case.dtype)
    for problems, kept in [(two, n), (regression, 40)]:
        settings = SMOSettings(1e-3, 10**6, resolution, kept * (n + 16) * X.dtype.itemsize, True)
        kernels.smo.solve(X, origin, rbf, problems, settings)
        kernels.smo.solve(X, origin, rbf, problems, settings, None, squares)
    K = values(X, X, rbf).astype(case.dtype)
    kernels.smo.solve(K, zero.astype(case.dtype), Kernel(Formula.PRECOMPUTED), regression, settings)


@exercises("silhouettes.mean_distances")
def _(case: Case) -> None:
    for clusters in (case.k, case.n):
        starts = np.unique([0, case.n, *case.random.integers(case.n, size=clusters)])
        for squared in (False, True):
            kernels.silhouettes.mean_distances(case.matrix(far=True), case.random.permutation(case.n), starts, squared)


@exercises("linear_dual.descend")
def _(case: Case) -> None:
    X = case.matrix()
    targets = case.random.normal(size=case.n)
    order = case.random.integers(case.n, size=min(case.n, MOST_TURNS) * 2, dtype=np.intp)
    for bias, epsilon, upper, ridge in [(1.5, 0.3, case.weights() / case.d, 0.0), (0, 0, np.full(case.n, np.inf), 0.5)]:
        rates = 1 / ((X * X).sum(axis=1, dtype=float) + bias**2 + ridge)
        dual = targets, epsilon, -upper if epsilon else np.zeros(case.n), upper, np.full(case.n, ridge)
        kernels.linear_dual.descend(X, bias, *dual, rates, order, np.zeros(case.n), np.zeros(case.d + 1))


@exercises("linear_dual.coast")
def _(case: Case) -> None:
    upper = case.weights()
    for kinked in (False, True):
        before, beta = case.random.normal(size=(2, case.n)).clip(-upper, upper)
        kernels.linear_dual.coast(case.matrix(), 0.9, -upper, upper, kinked, before, beta, np.ones(case.d))


@exercises("linear_dual.descend_classes")
def _(case: Case) -> None:
    X = case.matrix()
    labels = case.random.integers(3, size=case.n, dtype=np.intp)
    costs = case.random.uniform(0.5, 2, case.n) / case.d
    rates = 1 / (costs * ((X * X).sum(axis=1, dtype=float) + 1))
    order = case.random.integers(case.n, size=min(case.n, MOST_TURNS), dtype=np.intp)
    kernels.linear_dual.descend_classes(X, 1, labels, costs, rates, order, np.eye(3)[labels], np.zeros((3, case.d + 1)))


@exercises("linear_dual.smooth_classes")
def _(case: Case) -> None:
    labels = case.random.integers(4, size=case.n, dtype=np.intp)
    centers = case.random.dirichlet(np.ones(4), case.n)
    kernels.linear_dual.smooth_classes(case.random.normal(size=(case.n, 4)), labels, 0.5, centers)
