"""Exercises for products of columns."""

from scipy.sparse import csr_array

from fastml._backend import kernels
from fastml.selfcheck.exercises._case import Case, exercises

# The most columns to take, which bounds the output; then the degrees, and the flags for distinct factors and a bias.
SETTINGS = [(20, 1, 2, False, True), (7, 2, 3, True, False), (3, 3, 4, False, True), (6, 4, 5, True, True)]
SPARSE_ROWS = 40  # the twin lists every term of every row


@exercises("polynomial.dense_terms")
def _(case: Case) -> None:
    for columns, lowest, highest, distinct, bias in SETTINGS:
        X = case.normal(case.n, min(case.d, columns))
        for fortran in (False, True):
            kernels.polynomial.dense_terms(X, lowest, highest, distinct, bias, fortran)


@exercises("polynomial.sparse_terms")
def _(case: Case) -> None:
    for columns, lowest, highest, distinct, bias in SETTINGS:
        X = case.normal(min(case.n, SPARSE_ROWS), min(case.d, columns))
        kernels.polynomial.sparse_terms(csr_array(X * (X > -0.3)), lowest, highest, distinct, bias)
