"""The smoothest functions on a graph: the leading eigenvectors of D^-1/2 W D^-1/2."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import LinearOperator, eigsh

from fastml._backend import kernels, serial_blas
from fastml._base.factorisations import with_sparse_lu
from fastml._base.input.features import to_dense
from fastml._solvers.spectral.eigen import top_eigenpairs
from fastml._typing import Array, Matrix

Operator = Callable[[Array], Array]
DENSE_NODES = 300  # up to which LAPACK is quickest
SHIFT = 1e-9  # makes the Laplacian invertible
TOLERANCE = 1e-7


def normalized(W: Matrix) -> tuple[Matrix, Array]:
    """D^-1/2 W D^-1/2 without W's diagonal, in float64, and the roots of the degrees D (1 for a lone node)."""
    if isinstance(W, np.ndarray):
        W = W.astype(float)
        np.fill_diagonal(W, 0)
    else:
        W = sparse.csr_array(W - sparse.diags_array(W.diagonal()), dtype=float)
        W.eliminate_zeros()
    degrees = W.sum(axis=0)
    roots = np.sqrt(np.where(degrees > 0, degrees, 1))
    if isinstance(W, np.ndarray):
        W /= roots
        W /= roots[:, None]
    else:
        W.data /= roots[W.indices] * roots.repeat(np.diff(W.indptr))
    return W, roots


def is_thin(S: Matrix) -> bool:
    """Whether a factorisation beats iterations. One's cost follows the widest cut, and the other's the diameter."""
    pieces = csgraph.connected_components(S, False)[1]
    starts = np.unique(pieces, return_index=True)[1]
    hops = csgraph.dijkstra(S, False, starts, unweighted=True, min_only=True).astype(np.intp)
    widths = sparse.csr_array((np.ones(len(hops)), (pieces, hops))).max(axis=1).data  # each piece's widest level
    return bool((widths**3).sum() < 100.0 * (hops.max() + 1) * S.nnz)


def with_laplacian_solver(S: Matrix, shift: float, use: Callable[[Operator], Array]) -> Array:
    """``use(solve)``, where ``solve`` inverts (1 + shift) I - S. A normalised graph S needs no pivoting."""
    laplacian = sparse.csc_array((1 + shift) * sparse.eye_array(S.shape[0]) - S)
    options = {"permc_spec": "MMD_AT_PLUS_A", "diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
    return np.asarray(with_sparse_lu(laplacian, use, **options))


def _beyond(S: Matrix, known: Array, count: int) -> Array:
    """The leading eigenvectors that are orthogonal to those known, whose eigenvalue is 1."""
    n = len(known)
    if isinstance(S, np.ndarray) or n <= max(DENSE_NODES, 5 * count):
        S = to_dense(S)
        S -= 3 * known @ known.T
        return top_eigenpairs(S, count)[1]

    def deflate(v: Array) -> Array:
        return np.asarray(v - known @ (v @ known))

    def lanczos(apply: Operator) -> Array:
        operator = LinearOperator((n, n), lambda v: deflate(apply(v)), dtype=float)
        start = deflate(np.random.default_rng(0).standard_normal(n))
        return np.asarray(eigsh(operator, count, which="LA", v0=start, tol=TOLERANCE)[1][:, ::-1])

    with serial_blas():
        if is_thin(S):
            return with_laplacian_solver(S, SHIFT, lambda solve: lanczos(lambda v: solve(deflate(v))))
        return lanczos(lambda v: kernels.graphs.gather(S, v) + v)


def spectral_embedding(W: Matrix, count: int) -> tuple[Array, Array]:
    """Each node's values under the ``count`` smoothest functions, and which separate piece it is in.

    Each piece's indicator is one of those functions, exactly. If there are too many, the largest pieces' are taken.
    """
    S, roots = normalized(W)
    whole = isinstance(S, np.ndarray) and np.count_nonzero(S[0]) == len(S) - 1
    pieces, labels = (1, np.zeros(len(S), int)) if whole else csgraph.connected_components(sparse.csr_array(S), False)
    largest = np.argsort(-np.bincount(labels), kind="stable")[:count]
    vectors = (labels[:, None] == largest) * roots[:, None]
    vectors /= np.linalg.norm(vectors, axis=0)
    if pieces < count:
        vectors = np.hstack([vectors, _beyond(S, vectors, count - pieces)])
    return vectors / roots[:, None], labels
