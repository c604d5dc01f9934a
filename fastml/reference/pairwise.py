"""Kernel matrices and kernel expansions."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist

from fastml._types.arguments import Kernel
from fastml._types.enums import Formula
from fastml._typing import Array, Matrix
from fastml.reference._twin import Claim, Run, dense, epsilon, twin


def values(X: Matrix, Y: Matrix, kernel: Kernel) -> Array:
    """k(X[i], Y[j]) for every i and j. For a precomputed kernel, Y is the indices of X's columns."""
    formula, gamma, coef0, degree = kernel
    if formula == Formula.PRECOMPUTED:
        return dense(X[:, Y])
    X, Y = dense(X), dense(Y)
    K: Array
    if formula == Formula.LINEAR:
        K = X @ Y.T
    elif formula == Formula.POLYNOMIAL:
        K = (gamma * X @ Y.T + coef0) ** degree
    elif formula == Formula.SIGMOID:
        K = np.tanh(gamma * X @ Y.T + coef0)
    elif formula == Formula.RBF:
        K = np.exp(-gamma * cdist(X, Y, "sqeuclidean"))
    else:
        K = cdist(X, Y, "euclidean" if formula == Formula.DISTANCE else "sqeuclidean")
    return K


def value_errors(X: Matrix, Y: Matrix, kernel: Kernel) -> Array:
    """How far rounding in X's dtype may take each value."""
    formula, gamma, coef0, degree = kernel
    unit = epsilon(X) * (4 + np.sqrt(X.shape[1]))
    size: Array
    if formula == Formula.PRECOMPUTED:
        size = abs(values(X, Y, kernel))
    elif formula in (Formula.LINEAR, Formula.POLYNOMIAL, Formula.SIGMOID):
        size = abs(dense(X)) @ abs(dense(Y)).T
        if formula != Formula.LINEAR:
            size = abs(gamma) * size + abs(coef0)
        if formula == Formula.POLYNOMIAL:
            size = (1 + degree) * size**degree
    else:  # the kernel takes direct differences before the expansion loses more than this
        size = values(X, Y, kernel) * (16 if X.dtype == np.float32 else 128)
        if formula == Formula.RBF:
            size *= 1 + gamma * values(X, Y, Kernel(Formula.SQUARED_DISTANCE))
    return np.asarray(unit * size + 4 * float(np.finfo(X.dtype).tiny))


def _same_matrix(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    yield Claim("out", compiled.out, expected.out, value_errors(given.X, given.Y, given.kernel))


@twin(_same_matrix, writes="out")
def kernel_matrix(X: Matrix, Y: Matrix, kernel: Kernel, out: Array) -> None:
    """out[i, j] = k(X[i], Y[j])."""
    out[:] = values(X, Y, kernel)


def _expand(K: Array, coefficients: Array, group_starts: Array, outputs: Array) -> Array:
    out = np.zeros((len(K), outputs.max() + 1))
    for group, targets in enumerate(outputs):
        members = slice(group_starts[group], group_starts[group + 1])
        for term, target in enumerate(targets):
            out[:, target] += K[:, members] @ coefficients[term, members]
    return out


def _same_sums(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    errors = value_errors(given.X, given.Y, given.kernel)
    errors += 8 * epsilon(given.X) * abs(values(given.X, given.Y, given.kernel))
    tolerance = _expand(errors, abs(given.coefficients), given.group_starts, given.outputs)
    yield Claim("sums", compiled.result, expected.result, tolerance + float(np.finfo(given.X.dtype).tiny) * errors.size)


@twin(_same_sums)
def kernel_expansion(
    X: Matrix, Y: Matrix, kernel: Kernel, coefficients: Array, group_starts: Array, outputs: Array
) -> Array:
    """Sums of coefficients[t, j] k(X[i], Y[j]) over each group g of rows j of Y, added to out[i, outputs[g, t]]."""
    return _expand(values(X, Y, kernel), coefficients, group_starts, outputs)
