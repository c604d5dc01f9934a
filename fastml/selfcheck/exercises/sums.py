"""Exercises for single passes and factorisations."""

import numpy as np
from scipy.sparse import csr_array

from fastml._backend import kernels
from fastml._base.input.casting import Frame
from fastml._base.stats.moments import grouped
from fastml._types.enums import Answer
from fastml.selfcheck.exercises._case import Case, exercises


@exercises("frames.pack")
def _(case: Case) -> None:
    counts = case.random.integers(-100, 100, (case.n, case.d + 1), np.int16)
    arrays = counts[:, 1:], counts[::-1, :-1] > 0, np.asfortranarray(case.normal(case.n, case.d))
    first = case.n // 3
    for X in (case.frame(gaps=True), *map(Frame, arrays)):
        for rows in (None, case.random.permutation(case.n)):
            kernels.frames.pack(X, rows, first, np.empty((case.n - first, case.d), case.dtype))


@exercises("answers.of_scores")
def _(case: Case) -> None:
    scores = case.random.normal(size=(case.n, case.k)) * case.random.choice([1, 1e3], (case.n, 1))
    for kind in Answer:
        kernels.answers.of_scores(scores, kind, case.dtype == np.float32)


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
        kernels.columns.column_sums(case.matrix(), weights, None, case.origin()[None])
        kernels.columns.column_sums(case.matrix(), weights, case.labels(), case.normal(case.k, case.d))
    kernels.columns.column_sums(case.frame(), case.weights(), case.labels(), case.normal(case.k, case.d))


@exercises("moments.scatter")
def _(case: Case) -> None:
    Y = case.random.normal(size=(case.n, case.k))
    for weights in (None, case.weights()):
        kernels.moments.scatter(case.matrix(far=True), Y, weights, case.origin(), Y[0])
    kernels.moments.scatter(case.matrix(), Y, case.weights(), case.origin(), Y[0], True)
    kernels.moments.scatter(case.frame(), Y, case.weights(), case.origin(), Y[0])


@exercises("moments.scatter_within")
def _(case: Case) -> None:
    X = case.normal(case.n, case.d)
    centers = case.random.normal(size=(case.k, case.d))
    for rows, weights in [(None, None), (case.random.permutation(case.n)[: 1 + case.n // 2], case.weights())]:
        kernels.moments.scatter_within(X, rows, weights, case.labels(), centers)
        kernels.moments.scatter_within(case.frame(), rows, weights, case.labels(), centers)


@exercises("moments.row_gram")
def _(case: Case) -> None:
    for transposed in (case.normal(case.n, case.d), case.frame()):
        kernels.moments.row_gram(transposed, case.random.normal(size=case.n))


@exercises("residuals.residual_gradient")
def _(case: Case) -> None:
    X = case.matrix(far=True)
    coefficients = case.random.normal(size=case.d + 1)
    y = X @ coefficients[:-1] + coefficients[-1] + 1e-9 * case.random.normal(size=case.n)  # so that residuals cancel
    for weights, alpha in [(None, 0.0), (case.weights(), 1e-9)]:
        mean = case.random.normal(size=case.d)
        kernels.residuals.residual_gradient(X, y, weights, coefficients, mean, alpha)
    kernels.residuals.residual_gradient(case.frame(), y, None, coefficients, mean, 0.0)


@exercises("lapack.cholesky")
def _(case: Case) -> None:
    kernels.lapack.cholesky(case.positive_definite())
    kernels.lapack.cholesky(-case.positive_definite())


@exercises("lapack.cholesky_in_place")
def _(case: Case) -> None:
    for sign in (1, -1):
        kernels.lapack.cholesky_in_place(np.asfortranarray(sign * case.positive_definite(), case.dtype))


@exercises("lapack.cholesky_solve")
def _(case: Case) -> None:
    R = np.asfortranarray(np.linalg.cholesky(case.positive_definite()).T)
    kernels.lapack.cholesky_solve(R, case.random.normal(size=(case.d, case.k)))


@exercises("lapack.pivoted_cholesky")
def _(case: Case) -> None:
    few = case.random.normal(size=(case.k, case.d))
    for A in (case.positive_definite(), few.T @ few):
        kernels.lapack.pivoted_cholesky(A, 1e-9)


@exercises("lapack.triangular_solve")
def _(case: Case) -> None:
    R = np.linalg.cholesky(case.positive_definite()).T
    for transposed in (False, True):
        kernels.lapack.triangular_solve(R, case.random.normal(size=(case.d, case.k)), transposed)


@exercises("nonnegative.nonnegative_least_squares")
def _(case: Case) -> None:
    A = case.random.normal(size=(min(case.n, 2 * case.d, 60), min(case.d, 60))) + 1  # alike, so that some leave again
    A /= np.linalg.norm(A, axis=0)
    b = A @ case.random.normal(0.5, size=A.shape[1]) + case.random.normal(size=len(A)) / 10
    kernels.nonnegative.nonnegative_least_squares(A, b, 30 * case.d)


@exercises("tallies.add_by_class")
def _(case: Case) -> None:
    X = csr_array(case.matrix())
    order, class_starts = grouped(case.labels(), case.k)
    kernels.tallies.add_by_class(X, None, order, class_starts, np.ones((case.k, case.d)))
    kernels.tallies.add_by_class(abs(X), case.weights(), order, class_starts, np.zeros((case.k, case.d)))


@exercises("tallies.class_scores")
def _(case: Case) -> None:
    table = case.random.normal(size=(case.d, case.k))
    X = csr_array(case.matrix())
    for kind in (Answer.SCORES, Answer.PROBABILITIES, Answer.BEST):
        kernels.tallies.class_scores(X, table, case.random.normal(size=case.k), case.sparse, kind)
    X.data[-1:] = np.nan
    kernels.tallies.class_scores(X, table, np.zeros(case.k), False, Answer.SCORES)


@exercises("affine.scores")
def _(case: Case) -> None:
    X = case.matrix(far=True)
    W = case.random.normal(size=(case.k, case.d))
    for single in (False, True):
        kernels.affine.scores(X, W, case.random.normal(size=case.k), single)
    for kind in Answer:
        kernels.affine.scores(X, W / 100, case.random.normal(size=case.k), case.sparse, kind)
    kernels.affine.scores(case.frame(), W, np.zeros(case.k), False)
    kernels.affine.scores(X[:1], W, np.zeros(case.k), False)
    values = X.data if case.sparse else X.ravel()
    values[case.random.integers(len(values))] = np.inf
    kernels.affine.scores(X, np.zeros_like(W), np.zeros(case.k), False)


@exercises("spectrum.largest_eigenpairs")
def _(case: Case) -> None:
    few = case.random.normal(size=(case.k, case.d))
    for A in (case.positive_definite(), -few.T @ few):
        kernels.spectrum.largest_eigenpairs(A, min(case.k, case.d))


@exercises("lapack.absorb_rows")
def _(case: Case) -> None:
    R = np.zeros((case.d, case.d), order="F")
    for rows in (case.n, case.k):
        kernels.lapack.absorb_rows(R, case.random.normal(size=(rows, case.d)))


@exercises("information.mutual_information")
def _(case: Case) -> None:
    columns = case._replace(d=case.n).matrix(min(case.d, 50))
    codes = case.labels()
    values = columns.data if case.sparse else columns
    values[:] = np.round(4 * values) / 2
    for weights, most_levels in [(None, 99), (case.weights(), 12)]:
        totals = np.bincount(codes, weights, case.k).astype(float)
        kernels.information.mutual_information(columns, codes, weights, totals, most_levels)
