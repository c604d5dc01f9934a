"""Label propagation and label spreading."""

from collections.abc import Callable, Iterator
from typing import ClassVar

import numpy as np
from scipy import sparse
from scipy.linalg import lu_solve
from scipy.sparse.linalg import LinearOperator, bicgstab

from fastml._backend import kernels, serial_blas
from fastml._backend.threads import blas_for
from fastml._base import rules
from fastml._base.driver import Step, iterate, warn
from fastml._base.factorisations import lu_factor
from fastml._base.input.features import to_dense
from fastml._solvers.spectral.laplacian import is_thin, normalized, with_laplacian_solver
from fastml._typing import Array, Matrix
from fastml.semi_supervised._base import GraphLearner

LEAK = 1e-12  # the probability that a random walk ends at any step, so that one that meets no label ends too
SMALL_GRAPH = 300  # nodes, up to which a dense factorisation takes less time than preparing a sparse one
LEAST_ABSORBED = 1e-3  # a row whose probability of absorption at a label is below this is lost in the solver's error


class LabelPropagation(GraphLearner):
    """Give each row the chance that a random walk from it first meets a label of each class (Zhu and Ghahramani).

    That is a linear system, solved directly on a small, a dense or a long, thin graph, and otherwise by BiCGSTAB.
    A row that no label reaches follows the nearest that one does.

    Parameters
    ----------
    kernel : {"knn", "rbf"} or callable, optional
        By default, a sparse graph of the distinct rows' neighbours, whose edges are weaker where the rows lie thinly;
        or "rbf" if ``gamma`` is given. "knn" has equal edges from each row to its nearest. "rbf" is dense. A callable
        maps two matrices to their similarities, which must not be negative.
    gamma : float, optional
        For "rbf"; by default, 20.
    n_neighbors : int, default=7
        Counting the row itself.
    max_iter : int, default=1000
        For each class.
    tol : float, default=1e-3
        Stop when one more step of the walks would change a class's chances by less, in total.
    n_jobs : int, optional
        Has no effect.

    Attributes
    ----------
    transduction_ : ndarray of shape (n_samples,)
        The label that each row was given.
    label_distributions_ : ndarray of shape (n_samples, n_classes)
    classes_ : ndarray of shape (n_classes,)
    X_ : {ndarray, sparse matrix} of shape (n_samples, n_features)
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.semi_supervised import LabelPropagation
    >>> X = [[0], [1], [2], [3], [10], [11], [12]]
    >>> LabelPropagation(n_neighbors=3).fit(X, [0, -1, -1, -1, -1, -1, 1]).transduction_
    array([0, 0, 0, 0, 1, 1, 1])
    """

    def __init__(
        self,
        kernel: str | Callable[..., Matrix] | None = None,
        *,
        gamma: float | None = None,
        n_neighbors: int = 7,
        max_iter: int = 1000,
        tol: float = 1e-3,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.n_neighbors = n_neighbors
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs

    def _spread(self, W: Matrix, seeds: Array) -> Array:
        free = seeds.sum(axis=0) == 0
        self.n_iter_ = 1
        if len(free) <= SMALL_GRAPH:
            W = to_dense(W).astype(float, copy=False)
        if isinstance(W, np.ndarray):
            np.fill_diagonal(W := W.copy() if callable(self.kernel) else W, 0)
        else:
            W = sparse.csr_array(W - sparse.diags_array(W.diagonal()))
        degrees = W.sum(axis=1)
        rates = np.divide(free, degrees, out=np.zeros(len(free)), where=degrees > 1e-300)
        if isinstance(W, np.ndarray):
            W *= -rates[:, None]
            np.fill_diagonal(W, 1 + LEAK)
            with blas_for(float(len(W)) ** 3):
                factors = lu_factor(W.T, overwrite_a=True, check_finite=False)
                strengths = lu_solve(factors, seeds.T, trans=1).T.clip(0)
        elif free.any() and is_thin(among := W[free][:, free]):  # iterations would carry a label only a few edges each
            walk = sparse.diags_array(rates[free]) @ among
            inflow = (rates[:, None] * (W @ seeds.T))[free]
            strengths = seeds.copy()
            strengths[:, free] = with_laplacian_solver(walk, LEAK, lambda solve: solve(inflow)).T.clip(0)
        else:
            strengths = self._solve(W, rates, seeds.copy()).clip(0)
        return np.asarray(strengths * (strengths.sum(axis=0) > LEAST_ABSORBED))

    def _solve(self, W: Matrix, rates: Array, strengths: Array) -> Array:
        n = len(rates)
        free = ~strengths.any(axis=0)
        products = 0

        def residual(chances: Array) -> Array:
            nonlocal products
            products += 1
            return np.asarray(chances - rates * kernels.graphs.gather(W, chances))

        operator = LinearOperator((n, n), residual, dtype=float)
        settings = {"rtol": 1e-14, "atol": self.tol / np.sqrt(n)}
        with serial_blas():
            for chances in strengths:
                products = 0
                status = -1
                while status < 0 and products < 2 * self.max_iter:  # a breakdown needs only a fresh start
                    change, status = bicgstab(operator, -residual(chances) * free, maxiter=self.max_iter, **settings)
                    chances += change
                self.n_iter_ = max(self.n_iter_, min(products // 2, self.max_iter))
                if status:
                    warn(f"LabelPropagation had not converged after max_iter={self.max_iter}. Raise max_iter or tol.")
        return strengths


class LabelSpreading(GraphLearner):
    """Diffuse the labels over the graph, and let the neighbours overrule a wrong one (Zhou and others).

    The strengths solve F = alpha S F + (1 - alpha) Y, where S is the normalised graph. A row that no label reaches
    follows the nearest that one does; on the default graph, so does a row whose strength is below ``tol``.

    Parameters
    ----------
    kernel, gamma, n_neighbors, n_jobs
        As for :class:`LabelPropagation`.
    alpha : float, default=0.2
        How much a row listens to its neighbours, not to its own label.
    max_iter : int, default=1000
    tol : float, default=1e-3
        Stop when a step changes the strengths by less, in total.

    Attributes
    ----------
    transduction_ : ndarray of shape (n_samples,)
        The label that each row was given.
    label_distributions_ : ndarray of shape (n_samples, n_classes)
    classes_ : ndarray of shape (n_classes,)
    X_ : {ndarray, sparse matrix} of shape (n_samples, n_features)
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.semi_supervised import LabelSpreading
    >>> X = [[0], [1], [2], [3], [10], [11], [12]]
    >>> LabelSpreading(n_neighbors=3).fit(X, [0, -1, -1, -1, -1, -1, 1]).predict([[4], [9]])
    array([0, 1])
    """

    _rules: ClassVar = GraphLearner._rules | {"alpha": rules.number("in (0, 1)", lambda value: 0 < value < 1)}

    def __init__(
        self,
        kernel: str | Callable[..., Matrix] | None = None,
        *,
        gamma: float | None = None,
        n_neighbors: int = 7,
        alpha: float = 0.2,
        max_iter: int = 1000,
        tol: float = 1e-3,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.n_neighbors = n_neighbors
        self.alpha = alpha
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs

    @property
    def _hold(self) -> float:
        return 1 - self.alpha

    def _spread(self, W: Matrix, seeds: Array) -> Array:
        S = normalized(W)[0]
        strengths = seeds

        def steps() -> Iterator[Step]:
            """Every term is positive, so even a faint strength keeps its digits."""
            nonlocal strengths
            while True:
                before = strengths
                propagated = np.array([kernels.graphs.gather(S, row) for row in strengths])
                strengths = self.alpha * propagated + (1 - self.alpha) * seeds
                change = abs(strengths - before).sum()
                yield Step(change, change < self.tol)

        cure = "Raise max_iter or tol, or lower alpha."
        self.n_iter_ = len(iterate(steps(), max_iter=self.max_iter, label="LabelSpreading", verbose=0, cure=cure))
        if self._automatic:  # what leaked over a weak edge must not count just because it came first
            strengths *= strengths.sum(axis=0) >= min(self.tol, self._hold / 2)
        return strengths
