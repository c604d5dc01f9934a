"""Independent component analysis."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import check_random_state

from fastml._backend import kernels, serial_blas
from fastml._base import rules
from fastml._base.chunks.reading import rowwise
from fastml._base.driver import Step, iterate, warn
from fastml._base.estimator import fitting
from fastml._base.factorisations import svd
from fastml._base.input.features import fit_features, summed_features, to_dense
from fastml._base.models.projection import Projector, project, reconstruct, signs_of
from fastml._solvers.lstsq.normal_equations import dependence_limit
from fastml._solvers.spectral.components import (
    Components,
    centered,
    is_wide_and_sparse,
    keep_all,
    principal_components,
    scatter_root,
)
from fastml._types.enums import Contrast
from fastml._typing import Array, Data, Matrix, Seed

CONTRASTS = {"logcosh": Contrast.LOG_COSH, "exp": Contrast.GAUSSIAN, "cube": Contrast.QUARTIC}
ALPHA = rules.number("between 1 and 2", lambda value: 1 <= value <= 2)
CLEAR_SHARE = 1e-6  # of the largest variance: a component with more is independent of the others in any units
MIXED_UNITS = 1e4  # columns whose spreads differ by more are standardised before they are whitened
LEAST_SIGNED = 1e-8  # a smaller entry of a unit vector may owe its sign to rounding
CURE = "Raise max_iter or tol. Sources that are nearly Gaussian cannot be told apart; if so, lower n_components."


class FastICA(Projector):
    """Independent component analysis, by Hyvärinen's fixed-point iteration on a whitened copy of X.

    Parameters
    ----------
    n_components : int, optional
        By default, the rank of X: constant and redundant columns add no source. Without whitening it is n_features.
    algorithm : {"parallel", "deflation"}, default="parallel"
        Find the sources together, or one after another.
    whiten : {"unit-variance", "arbitrary-variance"} or False, default="unit-variance"
        The sources have variance 1, or a sum of squares of 1. False says that X is white already.
    fun : {"logcosh", "exp", "cube"} or callable, default="logcosh"
        The contrast. A callable takes sources of shape (n_components, n_samples), and returns the contrast's slope at
        each and the mean of its second derivative along each row.
    fun_args : dict, optional
        Keywords for a callable; or for "logcosh", ``alpha`` between 1 and 2.
    max_iter : int, default=200
    tol : float, default=1e-4
        Stop when every direction's cosine with its last value is this close to 1.
    w_init : array-like of shape (n_components, n_components), optional
        The first unmixing matrix; by default, a random one.
    whiten_solver : {"svd", "eigh"}, default="svd"
        Has no effect: the condition of X chooses the route.
    random_state : int or RandomState, optional

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Maps centred rows to sources.
    mixing_ : ndarray of shape (n_features, n_components)
        Maps sources back.
    mean_ : ndarray of shape (n_features,)
        Zero if ``whiten=False``.
    whitening_ : ndarray of shape (n_components, n_features)
        Absent if ``whiten=False``.
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.decomposition import FastICA
    >>> sources = np.random.default_rng(0).uniform(size=(20_000, 2))
    >>> found = FastICA(random_state=0).fit_transform(sources @ [[1, 1], [0.5, 2]])
    >>> abs(np.corrcoef(sources.T, found.T)[:2, 2:]).max(axis=1).round(2)
    array([1., 1.])
    """

    _rules: ClassVar = {
        "n_components": rules.NONE | rules.integer(1),
        "algorithm": rules.one_of("parallel", "deflation"),
        "whiten": rules.one_of("unit-variance", "arbitrary-variance") | rules.Rule("False", lambda flag: flag is False),
        "fun": rules.one_of(*CONTRASTS) | rules.CALLABLE,
        "fun_args": rules.NONE | rules.instance("a dict", Mapping),
        "max_iter": rules.integer(1),
        "tol": rules.NON_NEGATIVE,
        "w_init": rules.NONE | rules.ARRAY,
        "whiten_solver": rules.one_of("svd", "eigh"),
        "random_state": rules.SEED,
    }

    def __init__(
        self,
        n_components: int | None = None,
        *,
        algorithm: str = "parallel",
        whiten: str | bool = "unit-variance",
        fun: str | Callable[..., tuple[Array, Array]] = "logcosh",
        fun_args: Mapping[str, Any] | None = None,
        max_iter: int = 200,
        tol: float = 1e-4,
        w_init: Data = None,
        whiten_solver: str = "svd",
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.algorithm = algorithm
        self.whiten = whiten
        self.fun = fun
        self.fun_args = fun_args
        self.max_iter = max_iter
        self.tol = tol
        self.w_init = w_init
        self.whiten_solver = whiten_solver
        self.random_state = random_state

    @fitting
    def fit(self, X: Data, y: Data = None) -> Self:
        """Find the unmixing matrix.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self
        """
        X = fit_features(self, X, finite=not self.whiten)
        n, d = X.shape
        with serial_blas():
            if self.whiten:
                mean, whitening, dewhitening = _whitening(X, self.n_components)
                Z = project(X, mean, np.sqrt(n) * whitening.T, X.dtype)
                self.whitening_ = whitening.astype(X.dtype)
            else:
                if self.n_components not in (None, d):
                    warn("n_components has no effect with whiten=False, since only whitening drops any.", UserWarning)
                Z = to_dense(X)
                mean = np.zeros(d)
                whitening = np.eye(d)
                dewhitening = np.eye(d)
            W = self._unmix(Z, self._start(Z.shape[1]))
        scale = np.sqrt(n) if self.whiten == "unit-variance" else 1
        self.mean_ = mean
        self.components_ = (scale * W @ whitening).astype(X.dtype)
        self.mixing_ = (dewhitening @ W.T / scale).astype(X.dtype)
        return self

    def _start(self, count: int) -> Array:
        if self.w_init is None:
            return np.asarray(check_random_state(self.random_state).normal(size=(count, count)))
        W = np.array(self.w_init, float)
        if W.shape != (count, count) or not (np.isfinite(W).all() and W.any(axis=1).all()):
            raise ValueError(f"w_init must have shape {(count, count)}, and finite rows that are not zero.")
        return W

    def _newton(self, Z: Array, W: Array) -> Array:
        """mean(g(W z) z) - mean(g'(W z)) W, up to a factor."""
        options = self.fun_args or {}
        if callable(self.fun):
            g, g_prime = self.fun(W @ Z.T, **options)
            return np.asarray(g @ Z - len(Z) * np.reshape(g_prime, (-1, 1)) * W)
        ALPHA.check("alpha", alpha := options.get("alpha", 1))
        origin = np.zeros(Z.shape[1], Z.dtype)
        directions = np.ascontiguousarray(W.T, Z.dtype)
        products, _, g_prime = kernels.projections.contrast_sums(
            Z, None, origin, directions, CONTRASTS[self.fun], alpha
        )
        return np.asarray(products - g_prime[:, None] * W)

    def _unmix(self, Z: Array, W: Array) -> Array:
        def steps(rows: slice) -> Iterator[Step]:
            complement = svd(W[: rows.start])[2][rows.start :] if rows.start else None
            W[rows] = _orthonormal(W[rows], complement)
            while True:
                new = _orthonormal(self._newton(Z, W[rows]), complement)
                change = max(abs(abs(cosine) - 1) for cosine in (new @ W[rows].T).diagonal().tolist())
                W[rows] = new
                yield Step(change, change < self.tol)

        size = len(W) if self.algorithm == "parallel" else 1
        self.n_iter_ = max(
            len(iterate(steps(slice(top, top + size)), max_iter=self.max_iter, label="FastICA", verbose=0, cure=CURE))
            for top in range(0, len(W), size)
        )
        return W

    @rowwise
    def transform(self, X: Data, copy: bool = True) -> Array:
        """The sources in each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        copy : bool, default=True
            Has no effect: X is neither copied nor changed.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        return project(summed_features(self, X), self.mean_, self.components_.T)

    @rowwise
    def inverse_transform(self, X: Data, copy: bool = True) -> Array:
        """Mix sources into rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components)
        copy : bool, default=True
            Has no effect.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        self._require_fitted()
        return reconstruct(self._coordinates(X), self.mixing_.T, self.mean_)


def _orthonormal(W: Array, basis: Array | None = None) -> Array:
    """The nearest matrix with orthonormal rows, within the span of any orthonormal basis."""
    if basis is not None:
        return np.asarray(_orthonormal(W @ basis.T) @ basis)
    left, _, right = svd(W, full_matrices=False)
    return np.asarray(left @ right)


def _leading_components(X: Matrix, wanted: int) -> Components | None:
    """Of wide rows, whose whole SVD is dear. None if the rank of dense ones may be no more than is wanted."""
    n, d = X.shape
    if is_wide_and_sparse(X):
        return principal_components(X, None, min(wanted, n), keep_all)
    if not wanted + 1 < n <= d:
        return None
    found = principal_components(X, None, wanted + 1, keep_all)
    return found if found.squares[-1] > CLEAR_SHARE * found.squares[0] else None


def _whitening(X: Matrix, wanted: int | None) -> tuple[Array, Array, Array]:
    """The mean; K, whose rows give (X - mean) K' orthonormal columns; and K's pseudo-inverse."""
    if wanted is not None and (found := _leading_components(X, wanted)) is not None:
        mean = found.mean
        components = found.vectors
        singular_values = np.sqrt(found.squares)
        scale = np.ones(len(mean))
        count = _count_sources(X, singular_values, wanted)[0]
    else:
        mean, root = scatter_root(centered(X, None))
        spreads = np.linalg.norm(root, axis=0)
        scale = np.where(spreads > 0, spreads, 1)
        count, rank = _count_sources(X, svd(root / scale, compute_uv=False), wanted)
        if count < rank or spreads.max() < MIXED_UNITS * spreads[spreads > 0].min():
            scale = np.ones_like(scale)
        _, singular_values, components = svd(root / scale, full_matrices=False)
    singular_values = singular_values[:count, None]
    components = components[:count]
    # The signs decide where a seed starts. They follow the first column, as in scikit-learn, unless that is rounding.
    components = (
        components
        * np.where(abs(components[:, 0]) > LEAST_SIGNED, np.sign(components[:, 0]), signs_of(components))[:, None]
    )
    return mean, components / singular_values / scale, (components * singular_values * scale).T


def _count_sources(X: Matrix, singular_values: Array, wanted: int | None) -> tuple[int, int]:
    """How many to find, and the rank that these singular values show."""
    if not singular_values.any():
        raise ValueError(f"The rows of X are all the same (n_samples={X.shape[0]}), so there are no sources to find.")
    rank = min(int(np.sum(singular_values > dependence_limit(X) * singular_values[0])), X.shape[0] - 1)
    if wanted is not None and wanted > rank:
        warn(f"X has only {rank} independent directions, so n_components={wanted} is lowered to that.", UserWarning)
    return min(wanted or rank, rank), rank
