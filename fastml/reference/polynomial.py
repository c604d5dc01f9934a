"""Products of columns."""

from collections.abc import Iterator, Sequence
from itertools import combinations, combinations_with_replacement
from math import comb, prod
from typing import Any

import numpy as np

from fastml._typing import Array
from fastml.reference._twin import Claim, Run, epsilon, twin


def _terms(size: int, lowest: int, highest: int, distinct: bool, bias: bool) -> list[tuple[int, ...]]:
    choose = combinations if distinct else combinations_with_replacement
    return [term for degree in [0] * bias + list(range(lowest, highest + 1)) for term in choose(range(size), degree)]


def _column(factors: Sequence[int], d: int, lowest: int, distinct: bool, bias: bool) -> int:
    """The place of a term among all of ``_terms(d, ...)``, which may be too many to list."""

    def count(degree: int, variables: int) -> int:
        return comb(variables if distinct else variables + degree - 1, degree)

    if not factors:
        return 0
    end = bias + sum(count(degree, d) for degree in range(lowest, len(factors) + 1))
    return end - 1 - sum(count(len(factors) - place, d - j - 1) for place, j in enumerate(factors))


def _same_products(found: Array, right: Array, highest: int) -> Claim:
    return Claim("terms", found, right, highest * epsilon(right) * abs(right) + np.finfo(right.dtype).tiny)


def _same_dense(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    yield _same_products(compiled.result, expected.result, given.highest)


def _same_sparse(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    yield Claim("row pointers", compiled.result[2], expected.result[2])
    yield Claim("columns", compiled.result[1], expected.result[1])
    yield _same_products(compiled.result[0], expected.result[0], given.highest)


@twin(_same_dense)
def dense_terms(X: Array, lowest: int, highest: int, distinct: bool, bias: bool, fortran: bool) -> Array:
    """A column of ones if ``bias``; then each product of ``lowest`` to ``highest`` columns, ``distinct`` or any."""
    terms = _terms(X.shape[1], lowest, highest, distinct, bias)
    out = np.empty((len(X), len(terms)), X.dtype, "F" if fortran else "C")
    with np.errstate(over="ignore", invalid="ignore"):
        for column, term in enumerate(terms):
            out[:, column] = X[:, list(term)].prod(axis=1, dtype=float)
    return out


@twin(_same_sparse)
def sparse_terms(X: Any, lowest: int, highest: int, distinct: bool, bias: bool) -> tuple[Array, Array, Array]:
    """The values, columns and row pointers of ``dense_terms`` for a CSR X: the products of its stored values."""
    values, columns, starts = [], [], [0]
    for first, last in zip(X.indptr[:-1], X.indptr[1:], strict=True):
        row, places = X.data[first:last].tolist(), X.indices[first:last].tolist()
        for term in _terms(len(row), lowest, highest, distinct, bias):
            values.append(prod(row[i] for i in term))
            columns.append(_column([places[i] for i in term], X.shape[1], lowest, distinct, bias))
        starts.append(len(values))
    return np.array(values, X.dtype), np.array(columns, np.int64), np.array(starts, np.int64)
