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
    root_degrees = np.sqrt(np.where(degrees > 0, degrees, 1))
    if isinstance(W, np.ndarray):
        W /= root_degrees
        W /= root_degrees[:, None]
    else:
        W.data /= root_degrees[W.indices] * root_degrees.repeat(np.diff(W.indptr))
    return W, root_degrees


def is_thin(S: Matrix) -> bool:
    """Whether sparse LU, whose cost follows the widest cut, beats iterations, whose cost follows the diameter."""
    components = csgraph.connected_components(S, False)[1]
    starts = np.unique(components, return_index=True)[1]
    hops = csgraph.dijkstra(S, False, starts, unweighted=True, min_only=True).astype(np.intp)
    widths = (
        sparse.csr_array((np.ones(len(hops)), (components, hops))).max(axis=1).data
    )  # each component's widest level
    return bool((widths**3).sum() < 100.0 * (hops.max() + 1) * S.nnz)


def with_laplacian_solver(S: Matrix, shift: float, use: Callable[[Operator], Array]) -> Array:
    """``use(solve)``, where ``solve`` inverts (1 + shift) I - S. A normalised graph S needs no pivoting."""
    laplacian = sparse.csc_array((1 + shift) * sparse.eye_array(S.shape[0]) - S)
    options = {"permc_spec": "MMD_AT_PLUS_A", "diag_pivot_thresh": 0, "options": {"SymmetricMode": True}}
    return np.asarray(with_sparse_lu(laplacian, use, **options))


def _deflated_eigenvectors(S: Matrix, known: Array, count: int) -> Array:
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
    """Each node's values under the ``count`` smoothest functions, and which connected component it is in.

    Each component's indicator is one of those functions, exactly. Of too many, the largest are taken.
    """
    S, root_degrees = normalized(W)
    whole = isinstance(S, np.ndarray) and np.count_nonzero(S[0]) == len(S) - 1
    if whole:  # the first node is joined to every other
        components = 1
        labels = np.zeros(len(S), int)
    else:
        components, labels = csgraph.connected_components(sparse.csr_array(S), False)
    largest = np.argsort(-np.bincount(labels), kind="stable")[:count]
    vectors = (labels[:, None] == largest) * root_degrees[:, None]
    vectors /= np.linalg.norm(vectors, axis=0)
    if components < count:
        vectors = np.hstack([vectors, _deflated_eigenvectors(S, vectors, count - components)])
    return vectors / root_degrees[:, None], labels
