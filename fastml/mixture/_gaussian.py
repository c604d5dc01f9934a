"""The Gaussian mixture estimator."""

from collections.abc import Iterator
from typing import ClassVar, Self

import numpy as np
from sklearn.base import DensityMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from fastml._backend import kernels, serial_blas
from fastml._base import rules
from fastml._base.chunks.reading import read_rows, rowwise
from fastml._base.chunks.sweep import Chunk
from fastml._base.estimator import Estimator, fitting
from fastml._base.input.columns import take_columns
from fastml._base.input.features import as_matrix, known_features, require_finite, row_blocks, to_dense
from fastml._base.input.targets import probabilities
from fastml._base.stats import covariance_types
from fastml._base.stats.gaussians import Gaussians, draw, whiteners_of
from fastml._base.stats.moments import weighted_sum
from fastml._solvers.em import EM, Acceleration
from fastml._typing import Array, Data, Matrix, Seed
from fastml.mixture._em import Mixture, MixtureFit, has_collapsed
from fastml.mixture._groupings import around, groupings
from fastml.mixture._quasi_newton import QuasiNewton

TRIAL_STEPS = 3  # that choose among the ways to group the rows
TOL = 1e-8  # of the mean log-likelihood, which is very flat where components overlap
MAX_ITER = 1000  # more components than the data has groups can take a few hundred
MAX_PLAIN_ITER = 100  # as in scikit-learn


class GaussianMixture(DensityMixin, Estimator):
    """A mixture of Gaussians, fitted by EM. Each step is one pass over X that stores no responsibilities.

    Parameters
    ----------
    n_components : int, default=1
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
        Each component has its own matrix, all share one, each has a variance for each column, or one for all columns.
    tol : float, optional
        Take plain EM steps, and stop when one adds less to the mean log-likelihood; with 0, take ``max_iter`` of them.
        Where components overlap, such steps are small while the optimum is still far. So by default L-BFGS takes
        over from slow steps, until five iterations together add less than 1e-8. If that only shrinks a component
        onto tied values or a few rows, where the likelihood has no bound, the fit is that of ``tol=1e-3``.
    reg_covar : float, optional
        Added to every variance. By default each column gets 1e-6 of its own variance in the tightest starting group,
        so that units do not matter; or if it is constant in a group, at least 1e-6 of its smallest step squared.
    max_iter : int, optional
        By default 100 if ``tol`` is given, and otherwise 1,000.
    n_init : int, default=1
        Starts, of which the best is kept.
    init_params : {"kmeans", "k-means++", "random", "random_from_data"}, default="kmeans"
        How rows are grouped for a start. "kmeans" also tries standardised columns and, for "full" and "tied", whitened
        ones (of up to 20,000 rows), and goes on from the likeliest grouping.
    weights_init : array-like of shape (n_components,), optional
    means_init : array-like of shape (n_components, n_features), optional
        If given, rows are grouped by the nearest of these.
    precisions_init : array-like, optional
        Inverse covariances, in the shape of ``covariances_``.
    random_state : int or RandomState, optional
    warm_start : bool, default=False
        Go on from the last fit.
    verbose : int, default=0
        Show a progress bar.
    verbose_interval : int, default=10
        Has no effect.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
    means_ : ndarray of shape (n_components, n_features)
    covariances_, precisions_, precisions_cholesky_ : ndarray
        For k components and d columns, of shape (k, d, d), (d, d), (k, d) or (k,), by ``covariance_type``.
    converged_ : bool
    n_iter_ : int
    lower_bounds_ : list of float
        The mean log-likelihood that each step began with.
    lower_bound_ : float
        The last of them.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.mixture import GaussianMixture
    >>> model = GaussianMixture(2, random_state=0).fit([[0], [2], [100], [104]])
    >>> sorted(model.means_.ravel().tolist()), sorted(model.covariances_.ravel().round(3).tolist())
    ([1.0, 102.0], [1.0, 4.0])
    """

    _rules: ClassVar = {
        "n_components": rules.integer(1),
        "covariance_type": covariance_types.RULE,
        "tol": rules.NONE | rules.NON_NEGATIVE,
        "reg_covar": rules.NONE | rules.NON_NEGATIVE,
        "max_iter": rules.NONE | rules.integer(0),
        "n_init": rules.integer(1),
        "init_params": rules.one_of("kmeans", "k-means++", "random", "random_from_data"),
        "weights_init": rules.NONE | rules.ARRAY,
        "means_init": rules.NONE | rules.ARRAY,
        "precisions_init": rules.NONE | rules.ARRAY,
        "random_state": rules.SEED,
        "warm_start": rules.FLAG,
        "verbose": rules.VERBOSE,
    }
    weights_: Array
    means_: Array
    covariances_: Array
    lower_bound_: float

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float | None = None,
        reg_covar: float | None = None,
        max_iter: int | None = None,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: Data = None,
        means_init: Data = None,
        precisions_init: Data = None,
        random_state: Seed = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval

    @fitting
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Find a mixture of high likelihood.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        warm = self.warm_start and hasattr(self, "converged_")
        rows = read_rows(self, X, None, sample_weight, fresh=not warm)
        kind = self.covariance_type
        if (n := rows.sweep(_finite_rows)) < max(2, self.n_components):
            raise ValueError(f"Expected n_samples >= max(2, n_components={self.n_components}); got n_samples={n}.")
        problem = MixtureFit(rows, n, self.n_components, kind, self.reg_covar)
        if self.tol is None:
            acceleration = Acceleration(QuasiNewton(problem.step, kind), has_collapsed)
            em = EM(problem.step, TOL, MAX_ITER, "GaussianMixture", self.verbose, acceleration)
        else:
            em = EM(problem.step, self.tol, MAX_PLAIN_ITER, "GaussianMixture", self.verbose)
        if self.max_iter is not None:
            em = em._replace(max_iter=self.max_iter)
        with serial_blas():
            if warm:
                starts = iter([self._given(problem, self.weights_, self.means_, self._expand("covariances_"))])
            else:
                starts = self._starts(problem, em)
            result = em.best(starts, "Raise max_iter, or lower n_components.", self.lower_bound_ if warm else -np.inf)
            whiteners = result.model.gaussians().whiteners
            precisions = whiteners**2 if whiteners.shape[1] == 1 else whiteners @ whiteners.swapaxes(1, 2)
        self.weights_, self.means_ = result.model.weights, result.model.means
        self.covariances_, self.precisions_, self.precisions_cholesky_ = (
            covariance_types.compact(kind, matrices) for matrices in (result.model.covariances, precisions, whiteners)
        )
        self.converged_ = bool(result.converged)
        self.n_iter_ = len(result.history)
        self.lower_bounds_ = result.history
        self.lower_bound_ = result.history[-1] if result.history else -np.inf
        return self

    def _expand(self, name: str) -> Array:
        d = self.means_.shape[1] if name.endswith("_") else self.n_features_in_
        return covariance_types.expand(self.covariance_type, getattr(self, name), self.n_components, d, name)

    def _given(self, problem: MixtureFit, weights: Data, means: Data, covariances: Array | None) -> Mixture:
        """A start at these means. The rows nearest to each supply what is not given."""
        means = to_dense(as_matrix(means, "means_init")).astype(float)
        shape = (self.n_components, self.n_features_in_)
        if means.shape != shape:
            raise ValueError(f"means_init must have shape {shape}; got {means.shape}.")
        (found,) = problem.starts([around(problem.rows, means)], covariances)
        if covariances is None:  # a mean that is nearest to few rows, or none, must still be able to attract some
            pooled = np.einsum("k,kij->ij", found.weights, found.covariances)
            found.covariances[found.weights * problem.n <= shape[1]] = pooled
        shares = found.weights + 1 / problem.n * (found.weights == 0)
        return Mixture(shares / shares.sum() if weights is None else weights, means, found.covariances)

    def _starts(self, problem: MixtureFit, em: EM[Mixture]) -> Iterator[Mixture]:
        random = check_random_state(self.random_state)
        weights = self.weights_init
        covariances = None
        if weights is not None:
            weights = probabilities(weights, (self.n_components,), "weights_init")
        if self.precisions_init is not None:
            roots = whiteners_of(self._expand("precisions_init"), "It is the inverse of one in precisions_init.")
            covariances = roots**2 if roots.shape[1] == 1 else roots @ roots.swapaxes(1, 2)
        if self.means_init is not None:
            yield self._given(problem, weights, self.means_init, covariances)
            return
        full = covariance_types.is_full(self.covariance_type)
        for _ in range(self.n_init):
            grouped = groupings(problem.rows, self.n_components, self.init_params, random, full=full)
            start = em.most_promising(problem.starts(grouped, covariances), TRIAL_STEPS)
            yield start if weights is None else start._replace(weights=weights)

    def _scores(self, X: Matrix) -> Iterator[Array]:
        """log p(x, component), a block of rows at a time."""
        whiteners = (
            self.precisions_cholesky_ if self.covariance_type == "full" else self._expand("precisions_cholesky_")
        )
        gaussians = Gaussians.of(self.means_, whiteners, self.weights_)
        return (gaussians.log_densities(X[rows]) for rows in row_blocks(X.shape[0], self.n_components))

    def _densities(self, X: Matrix) -> Array:
        return np.concatenate([kernels.densities.normalize(scores) for scores in self._scores(X)])

    def fit_predict(self, X: Data, y: Data = None, sample_weight: Data = None) -> Array:
        """Fit, and give each row's most probable component.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self.fit(X, y, sample_weight).predict(X)

    @rowwise
    def predict(self, X: Data) -> Array:
        """Each row's most probable component.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return np.concatenate(
            [scores.argmax(axis=1) for scores in self._scores(known_features(self, X, in_place=True))]
        )

    @rowwise
    def predict_proba(self, X: Data) -> Array:
        """The responsibilities: each component's probability, given each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        X = known_features(self, X, in_place=True)
        out = np.empty((X.shape[0], self.n_components), X.dtype)
        for rows, scores in zip(row_blocks(*out.shape), self._scores(X), strict=True):
            kernels.densities.normalize(scores)
            np.exp(scores, out=out[rows], casting="same_kind")
        return out

    @rowwise
    def score_samples(self, X: Data) -> Array:
        """Each row's log-density.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._densities(known_features(self, X, in_place=True))

    def score(self, X: Data, y: Data = None, sample_weight: Data = None) -> float:
        """The rows' mean log-density.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        float
        """
        deviance, weight, _ = self._deviance(X, sample_weight)
        return -deviance / (2 * weight)

    def _deviance(self, X: Data, sample_weight: Data) -> tuple[float, float, int]:
        """-2 log L, the rows' weight, and the free parameters."""
        X, vectors = take_columns(X, sample_weight=sample_weight)
        likelihood, weight = read_rows(self, X, None, vectors["sample_weight"], fresh=False).sweep(self._likelihood)
        k, d = self.means_.shape
        return -2 * likelihood, weight, k - 1 + k * d + covariance_types.free_parameters(self.covariance_type, k, d)

    def _likelihood(self, chunk: Chunk) -> tuple[float, float]:
        require_finite(chunk.X)
        return weighted_sum(self._densities(chunk.X), chunk.weights), chunk.weight

    def bic(self, X: Data, sample_weight: Data = None) -> float:
        """The Bayesian information criterion; lower is better.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        float
        """
        deviance, weight, parameters = self._deviance(X, sample_weight)
        return float(deviance + parameters * np.log(weight))

    def aic(self, X: Data, sample_weight: Data = None) -> float:
        """Akaike's information criterion; lower is better.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        float
        """
        deviance, _, parameters = self._deviance(X, sample_weight)
        return float(deviance + 2 * parameters)

    def sample(self, n_samples: int = 1) -> tuple[Array, Array]:
        """Draw rows from the mixture, in the order of their components.

        Parameters
        ----------
        n_samples : int, default=1

        Returns
        -------
        X : ndarray of shape (n_samples, n_features)
        y : ndarray of shape (n_samples,)
            Each row's component.
        """
        check_is_fitted(self)
        rules.integer(1).check("n_samples", n_samples)
        random = check_random_state(self.random_state)
        codes = np.arange(self.n_components).repeat(random.multinomial(n_samples, self.weights_))
        return draw(self.means_, self._expand("covariances_"), codes, random), codes


def _finite_rows(chunk: Chunk) -> int:
    """How many have weight."""
    require_finite(chunk.X)
    return int(chunk.X.shape[0] if chunk.weights is None else np.count_nonzero(chunk.weights))
