"""Factor analysis."""

from collections.abc import Callable, Iterator
from typing import ClassVar, NamedTuple, Self

import numpy as np

from fastml._backend import serial_blas
from fastml._base import rules
from fastml._base.chunks.reading import read_rows, rowwise
from fastml._base.estimator import fitting
from fastml._base.factorisations import eigh, solve, svd
from fastml._base.input.features import summed_features
from fastml._base.models.projection import project, scaled_columns, signs_of
from fastml._base.stats.gaussians import LOG_ROOT_TWO_PI, are_positive_definite
from fastml._base.stats.moments import column_spread
from fastml._solvers.em import EM, EMResult
from fastml._solvers.lstsq.normal_equations import Design
from fastml._solvers.lstsq.tsqr import Tally, design_of, r_factor_of
from fastml._solvers.spectral.components import is_wide_and_sparse, keep_all, principal_components, scatter_root
from fastml._solvers.spectral.eigen import top_eigenpairs
from fastml._typing import Array, Data, Seed
from fastml.decomposition._low_rank import LowRankGaussian, LowRankModel

LEAST_NOISE = 1e-7  # as a share of a column's variance; the log-likelihood's rounding grows with its reciprocal
DAMPINGS = (1e-3, 0.3, 3, 30)  # Levenberg-Marquardt factors, tried in turn until a scoring step gains
MOST_COUPLED = 500  # with more columns, each has so little leverage that the information is nearly diagonal
MOST_ROTATIONS = 1000
PLAIN_EM_STEPS = 20  # of EM from one start; scoring's long early steps can leap to a lower optimum
OTHER_OPTIMUM = 1e-6  # for each row; a smaller lead is a tie, which rounding must not decide
NOISE_MARGIN = 1.2  # over the largest variance that noise is expected to show in any direction
CLEAR_FACTOR = 2  # times that bound


class FactorAnalysis(LowRankGaussian):
    """Factor analysis: x = mean + z W + noise, with z standard normal and a noise variance for each column.

    One pass gives the correlations, and the iterations use only those, so no column's unit or offset matters.

    Parameters
    ----------
    n_components : int, optional
        By default, n_features. With 0, the columns are independent.
    tol : float, default=1e-2
        Stop when an iteration adds less to the log-likelihood of all rows.
    max_iter : int, default=1000
    noise_variance_init : array-like of shape (n_features,), optional
        By default, the columns' variances. Unless the factors found then stand clear of all that is left, the
        likelihood may have several optima, so two more starts are tried.
    rotation : {"varimax", "quartimax"}, optional
        Rotate the factors so that each loads on few columns, or each column on few factors.
    copy, svd_method, iterated_power, random_state
        Have no effect: every iteration is exact.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The loadings W.
    noise_variance_, mean_ : ndarray of shape (n_features,)
    loglike_ : list of float
        The log-likelihood at each iteration.
    n_iter_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.decomposition import FactorAnalysis
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(50_000, 1)) * [3, 2, 1, 0.5] + rng.normal(size=(50_000, 4))
    >>> FactorAnalysis(n_components=1).fit(X).components_.round(1)
    array([[3. , 2. , 1. , 0.5]])
    """

    _rules: ClassVar = {
        "n_components": rules.NONE | rules.integer(0),
        "tol": rules.NON_NEGATIVE,
        "max_iter": rules.integer(1),
        "noise_variance_init": rules.NONE | rules.each(rules.POSITIVE),
        "svd_method": rules.one_of("randomized", "lapack"),
        "rotation": rules.NONE | rules.one_of("varimax", "quartimax"),
    }

    def __init__(
        self,
        n_components: int | None = None,
        *,
        tol: float = 1e-2,
        copy: bool = True,
        max_iter: int = 1000,
        noise_variance_init: Data = None,
        svd_method: str = "randomized",
        iterated_power: int = 3,
        rotation: str | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.n_components = n_components
        self.tol = tol
        self.copy = copy
        self.max_iter = max_iter
        self.noise_variance_init = noise_variance_init
        self.svd_method = svd_method
        self.iterated_power = iterated_power
        self.rotation = rotation
        self.random_state = random_state

    @fitting
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Find the loadings and noise variances of greatest likelihood.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        rows = read_rows(self, X, None, sample_weight)
        d = rows.d
        count = d if self.n_components is None else self.n_components
        if count > d:
            raise rules.UnsupportedError(f"n_components={count} must be at most n_features={d}.")
        if self.noise_variance_init is not None and len(self.noise_variance_init) != d:
            raise ValueError(f"noise_variance_init must have {d} entries; got {len(self.noise_variance_init)}.")
        design: Design
        if rows.whole is None:
            r_factor = r_factor_of(rows, True)
            design = r_factor.design(d, True, rows.dtype)
            tally = r_factor.tally
        else:
            design = design_of(rows.whole, True)
            tally = Tally.of(rows.whole.weights, rows.whole.X.shape[0])
        problem = _Problem(design, count, int(tally.rows))
        with serial_blas():
            tol = self.tol * problem.weight / max(problem.weight, problem.n)  # small weights do not make fewer rows
            em = EM(problem.step, tol, self.max_iter, "FactorAnalysis")
            result = em.checked(self._best_of_starts(problem, em), "Raise max_iter or tol.")
        W = result.model.loadings * np.sqrt(problem.units)
        if self.rotation is not None:
            W = _rotate(W, 1.0 if self.rotation == "varimax" else 0.0)
        self.components_ = W * signs_of(W / np.sqrt(problem.units))[:, None]
        self.mean_ = problem.mean
        self.noise_variance_ = np.exp(result.model.log_noise) * problem.units
        self.loglike_ = [*result.history[1:], result.model.likelihood]
        self.n_iter_ = len(result.history)
        return self

    def _best_of_starts(self, problem: "_Problem", em: "EM[_Factors]") -> "EMResult[_Factors]":
        given = problem.units if self.noise_variance_init is None else np.asarray(self.noise_variance_init, float)
        start = problem.fit_loadings(np.log(given / problem.units))
        best = em.run(start)
        if self.noise_variance_init is None and not problem.is_well_separated(best.model):
            for other in map(em.run, problem.other_starts(start)):
                if other.model.likelihood > best.model.likelihood + OTHER_OPTIMUM * problem.weight:
                    best = other
        return best

    def _covariance(self) -> Array:
        matrix: Array = self.components_.T @ self.components_.copy()  # a copy, or NumPy mirrors a triangle slowly
        matrix.flat[:: len(matrix) + 1] += self.noise_variance_
        return matrix

    def _regression(self) -> tuple[Array, Array]:
        """The loadings over the noise variances; and the coefficients of the expected factors on a centred row."""
        weighted = self.components_ / self.noise_variance_
        information = weighted @ self.components_.T
        information.flat[:: len(information) + 1] += 1
        return weighted, solve(information, weighted)

    def _precision(self) -> Array:
        """By Woodbury's identity."""
        weighted, coefficients = self._regression()
        matrix: Array = weighted.T @ -coefficients
        matrix.flat[:: len(matrix) + 1] += 1 / self.noise_variance_
        return matrix

    def _low_rank_model(self) -> LowRankModel:
        noise = np.sqrt(self.noise_variance_)
        _, singular_values, directions = svd(self.components_ / noise, full_matrices=False)
        return LowRankModel(self.mean_, noise, directions, 1 + singular_values**2)

    @rowwise
    def transform(self, X: Data) -> Array:
        """The expected factors, given each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        X = summed_features(self, X)
        return project(X, self.mean_, self._regression()[1].T, X.dtype)


class _Factors(NamedTuple):
    log_noise: Array
    loadings: Array  # the best for that noise
    directions: Array  # their directions, in units of the noise; zero for a factor with no loadings
    likelihood: float


class _Problem:
    """The likelihood of standardised columns, as a function of the noise alone."""

    def __init__(self, design: Design, count: int, rows: int) -> None:
        n, d = design.X.shape
        weights = design.weights
        self.count = count
        self.weight = float(n if weights is None else weights.sum())
        self.n = rows
        self.tall = n > d
        self.eigenpairs: Callable[[Array, int], tuple[Array, Array]]
        if self.tall:
            self.mean = design.center.mean[:d]
            self.table = design.moments.scatter[:d, :d] / self.weight
            variances = self.table.diagonal()
            self.eigenpairs = self._of_covariance
        elif is_wide_and_sparse(design.X):
            _, self.mean, variances = column_spread(design.X, weights)
            self.design = design
            self.eigenpairs = self._of_sparse_rows
        else:
            self.mean, root = scatter_root(design)
            self.table = root / np.sqrt(self.weight)
            variances = (self.table**2).sum(axis=0)
            self.eigenpairs = self._of_rows
        self.varying = variances > 0
        self.units = np.where(variances > 0, variances, 1)

    def _of_covariance(self, scale: Array, count: int) -> tuple[Array, Array]:
        values, vectors = top_eigenpairs(self.table / scale / scale[:, None], count)
        return values, vectors.T

    def _of_rows(self, scale: Array, count: int) -> tuple[Array, Array]:
        Z = self.table / scale
        values, left = top_eigenpairs(Z @ Z.T, min(count, len(Z)))
        return values, (left / np.sqrt(values.clip(1))).T @ Z

    def _of_sparse_rows(self, scale: Array, count: int) -> tuple[Array, Array]:
        Z = scaled_columns(self.design.X, self.mean, self.varying / scale)
        found = principal_components(Z, self.design.weights, min(count, max(1, self.n - 1)), keep_all)
        return found.squares / self.weight, found.vectors

    def _spectrum(self, noise: Array, count: int) -> tuple[Array, Array]:
        """The largest variances in units of the noise, and their directions. Those beyond the rows' rank are zero."""
        if not count:
            return np.empty(0), np.empty((0, len(noise)))
        values, directions = self.eigenpairs(np.sqrt(noise * self.units), count)
        if len(values) == count:
            return values, directions
        missing = (0, count - len(values))
        return np.pad(values, missing), np.pad(directions, (missing, (0, 0)))

    def is_well_separated(self, factors: _Factors) -> bool:
        """Whether every factor stands out, and leaves only noise, so that no other choice of factors competes."""
        if not 0 < self.count < self.varying.sum() - 1:  # so many reproduce any covariance
            return True
        noise = np.exp(factors.log_noise)
        edge = (1 + np.sqrt(self.varying.sum() / max(self.weight, self.n))) ** 2  # of the Marchenko-Pastur law
        loadings = factors.loadings / np.sqrt(noise)
        if 1 + loadings[-1] @ loadings[-1] < CLEAR_FACTOR * edge:
            return False
        if not self.tall:
            return bool(self._spectrum(noise, self.count + 1)[0][-1] < NOISE_MARGIN * edge)
        scale = np.sqrt(noise * self.units)
        left = self.table / scale / scale[:, None] - loadings.T @ loadings
        room = NOISE_MARGIN * edge * np.eye(len(left)) - left
        return are_positive_definite(room[None])  # which is quicker to learn than the largest eigenvalue

    def other_starts(self, factors: _Factors) -> Iterator[_Factors]:
        """The result of plain EM from these factors; and Jöreskog's start, from each column's partial variance."""
        for _ in range(PLAIN_EM_STEPS):
            factors = self.fit_loadings(np.log(self._unexplained(factors).clip(LEAST_NOISE)))
        yield factors
        if self.tall:
            values, vectors = eigh(self.table / np.sqrt(self.units) / np.sqrt(self.units)[:, None])
            precisions = vectors**2 @ (1 / values.clip(LEAST_NOISE))
            yield self.fit_loadings(np.log((1 - self.count / (2 * self.varying.sum())) / precisions))

    def _unexplained(self, factors: _Factors) -> Array:
        return np.asarray(np.maximum(self.varying - (factors.loadings**2).sum(axis=0), 0))

    def fit_loadings(self, log_noise: Array) -> _Factors:
        """Given the noise, they are the directions along which the data varies more than it."""
        log_noise = np.where(self.varying, log_noise, -np.inf).clip(np.log(LEAST_NOISE))
        noise = np.exp(log_noise)
        values, directions = self._spectrum(noise, self.count)
        values = values.clip(1)
        cost = (np.log(values) + 1 - values).sum() + (log_noise + np.log(self.units) + self.varying / noise).sum()
        likelihood = -self.weight * (cost / 2 + len(noise) * LOG_ROOT_TWO_PI)
        excess = np.sqrt(values - 1)[:, None]
        return _Factors(
            log_noise, excess * directions * np.sqrt(noise), directions * (excess > 1e-6), float(likelihood)
        )

    def _scoring_steps(self, factors: _Factors, gradient: Array) -> Iterator[Array]:
        """Ever more damped Fisher scoring steps, in the log noise. The information is (I - V'V)^2, entry by entry."""
        free = self.varying & ((factors.log_noise > np.log(LEAST_NOISE)) | (gradient > 0))
        directions = factors.directions[:, free]
        step = np.zeros_like(gradient)
        size = directions.shape[1]
        for damping in DAMPINGS:
            if size <= MOST_COUPLED:
                information = (np.eye(size) - directions.T @ directions) ** 2
                information.flat[:: size + 1] = information.diagonal() * (1 + damping) + 1e-14
                step[free] = solve(information, gradient[free])
            else:
                step[free] = gradient[free] / ((1 + damping) * (1 - (directions**2).sum(axis=0)) ** 2 + 1e-14)
            yield np.log1p(step.clip(-0.95, 20))

    def step(self, factors: _Factors) -> tuple[float, _Factors]:
        """Fisher scoring if it gains. If not, the noise becomes the variance that the loadings leave, as in EM."""
        left = self._unexplained(factors)
        for step in self._scoring_steps(factors, left / np.exp(factors.log_noise) - 1):
            better = self.fit_loadings(factors.log_noise + step)
            if better.likelihood >= factors.likelihood:
                return factors.likelihood, better
        better = self.fit_loadings(np.log(left.clip(LEAST_NOISE)))
        return factors.likelihood, max(better, factors, key=lambda one: one.likelihood)


def _rotate(W: Array, gamma: float) -> Array:
    """The rotation of the loadings that maximises sum W^4 - gamma / d sum (sum W^2)^2, by repeated polar steps."""
    rotated = W
    reached = 0.0
    for _ in range(MOST_ROTATIONS):
        gradient = rotated * (rotated**2 - gamma * (rotated**2).mean(axis=1, keepdims=True))
        left, values, right = svd(gradient @ W.T)
        if values.sum() <= reached * (1 + 1e-12):
            break
        rotated = left @ right @ W
        reached = values.sum()
    return rotated
