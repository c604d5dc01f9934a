"""Principal component analysis."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import gammaln
from sklearn.utils.validation import check_is_fitted

from fastml._base import rules
from fastml._base.chunks.reading import read_rows, rowwise
from fastml._base.chunks.sweep import Rows
from fastml._base.estimator import fitting
from fastml._base.input.features import summed_features
from fastml._base.models.projection import project, reconstruct, require_storable, signs_of
from fastml._solvers.lstsq.tsqr import RFactor, Tally, r_factor_of
from fastml._solvers.spectral.components import (
    Components,
    components_by_svd,
    condensed_components,
    principal_components,
)
from fastml._typing import Array, Data, Seed
from fastml.decomposition._low_rank import LowRankGaussian, LowRankModel

MOST_SUMMARISED = 256  # columns, for which fit keeps what partial_fit needs: up to half a megabyte


class PCA(LowRankGaussian):
    """Principal component analysis: the orthogonal directions of greatest variance.

    The route follows the data. Tall X goes through its covariance and wide X through its rows' products; a few
    components of a large or sparse X come from Lanczos iterations, run to convergence. If the smallest variance kept is
    lost in the rounding of the largest, an SVD takes over. X is not copied, and an offset costs no digits.

    Parameters
    ----------
    n_components : int, float or "mle", optional
        A count; a share of the variance to exceed, between 0 and 1; or Minka's estimate of the dimension. By default,
        min(n_samples, n_features). With 0, the model is a spherical Gaussian.
    whiten : bool, default=False
        Scale the output to unit variance. A component with no variance gives zeros.
    copy, svd_solver, tol, iterated_power, n_oversamples, power_iteration_normalizer, random_state
        Have no effect: they choose among routes to the same answer.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features)
        Unit vectors, each with its largest entry positive.
    explained_variance_, explained_variance_ratio_, singular_values_ : ndarray of shape (n_components_,)
    mean_ : ndarray of shape (n_features,)
    noise_variance_ : float
        The mean variance of the components left out.
    n_components_, n_samples_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.decomposition import PCA
    >>> model = PCA(n_components=0.9).fit([[0, 0], [3, 4], [6, 8]])
    >>> model.components_, model.explained_variance_
    (array([[0.6, 0.8]]), array([25.]))
    """

    _rules: ClassVar = {
        "n_components": rules.NONE
        | rules.integer(0)
        | rules.number("a share between 0 and 1", lambda value: 0 < value < 1)
        | rules.one_of("mle"),
        "whiten": rules.FLAG,
        "svd_solver": rules.one_of("auto", "full", "covariance_eigh", "arpack", "randomized"),
    }
    _tally: Array  # the fields of Tally
    _root: tuple[Array, Array, Array] | None  # the other fields of RFactor

    def __init__(
        self,
        n_components: int | float | str | None = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.copy = copy
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state

    def _from_format_1(self, state: dict[str, Any]) -> None:
        state.pop("_total", None)

    @fitting
    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Find the components.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        rows = read_rows(self, X, None, sample_weight, in_place=True)
        self._root = None
        r_factor = None
        if rows.whole is None:
            r_factor = r_factor_of(rows, True)
            found = condensed_components(
                r_factor.design(rows.d, True, rows.dtype), self._count(r_factor.tally), self._choose
            )
        else:
            X = rows.whole.X
            weights = rows.whole.weights
            found = principal_components(X, weights, self._count(Tally.of(weights, X.shape[0])), self._choose)
        self._keep(found, rows.dtype)
        if rows.d <= MOST_SUMMARISED and not self._is_complete():
            self._store(r_factor or self._r_factor(rows, found))
        return self

    def _r_factor(self, rows: Rows, found: Components) -> RFactor:
        if found.scatter is None:
            return r_factor_of(rows, True)
        return RFactor.from_scatter(
            Tally(*self._tally), np.append(found.mean, 0), np.zeros(rows.d + 1), np.pad(found.scatter, (0, 1))
        )

    def _store(self, r_factor: RFactor) -> None:
        self._root = r_factor.mean, r_factor.mean_error, r_factor.R

    def _earlier_rows(self) -> RFactor:
        """The stored R factor; or, if the components span the rows, the one that they make."""
        tally = Tally(*self._tally)
        if self._root is not None:
            return RFactor(tally, *self._root)
        R = self.singular_values_[:, None] * self.components_
        R = np.pad(R, ((0, 0), (0, 1))).astype(float)  # an R factor has a column for the target, here zero
        return RFactor(tally, np.append(self._mean, 0), np.zeros(R.shape[1]), R)

    def _count(self, tally: Tally) -> int:
        """The components to find in rows with this tally, which must be enough for those asked for."""
        self._tally = np.array(tally)
        if isinstance(self.n_components, Integral) and self._most_components() < self.n_components:
            raise ValueError(
                f"n_components={self.n_components} must be at most min(n_samples={tally.rows:.0f}, n_features="
                f"{self.n_features_in_}), and rows without weight do not count."
            )
        return self._most_components()

    @fitting
    def partial_fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Add rows. The result equals a fit to all the rows so far, with fewer components until there are enough.

        The model keeps a square root of the scatter for this, of up to n_features rows. With over 256 columns
        ``fit`` does not, so adding rows after it is an error unless it kept every component.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        fresh = not hasattr(self, "components_")
        if not (fresh or self._root or self._is_complete()):
            raise ValueError(
                f"The model holds only {self.n_components_} components, and no summary of its earlier rows. Use "
                "partial_fit from the first batch on."
            )
        rows = read_rows(self, X, None, sample_weight, fresh=fresh, in_place=True)
        if isinstance(self.n_components, Integral) and rows.d < self.n_components:
            raise ValueError(f"n_components={self.n_components} must be at most n_features={rows.d}.")
        r_factor = r_factor_of(rows, True)
        dtype = rows.dtype
        if not fresh:
            r_factor = self._earlier_rows().merged(r_factor)
            dtype = np.result_type(dtype, self.components_)
        self._tally = np.array(r_factor.tally)
        self._store(r_factor)
        mean = (r_factor.mean + r_factor.mean_error)[:-1]
        self._keep(components_by_svd(mean, r_factor.R[:, :-1], self._most_components(), self._choose), dtype)
        return self

    def _is_complete(self) -> bool:
        """Whether the components span the rows."""
        return self.n_components_ >= min(self.n_samples_ - 1, self.n_features_in_) or not self.singular_values_.all()

    def _full_count(self) -> int:
        """min(n_samples, n_features), where whole weights stand for repeated rows."""
        tally = Tally(*self._tally)
        return int(min(max(tally.rows, tally.weight), self.n_features_in_))

    def _most_components(self) -> int:
        most = self._full_count()
        return min(most, max(1, int(self.n_components))) if isinstance(self.n_components, Integral) else most

    def _choose(self, squares: Array, total: float) -> int:
        if self.n_components == "mle":
            if len(squares) < self.n_features_in_:
                raise ValueError("n_components='mle' needs at least as many rows as columns.")
            return _likeliest_dimension(squares, Tally(*self._tally).weight)
        if isinstance(self.n_components, Integral | None):
            return len(squares)
        return min(len(squares), 1 + int(np.sum(squares.cumsum() <= float(self.n_components) * total)))

    def _keep(self, found: Components, dtype: np.dtype[np.floating]) -> None:
        if self.n_components == 0:  # one was found, for the mean and the total that come with it
            found = found._replace(squares=found.squares[:0], vectors=found.vectors[:0])
        tally = Tally(*self._tally)
        # This is n - 1, also for weights that add up to 1.
        degrees_of_freedom = tally.weight - min(1, tally.squared_weight / tally.weight) or np.inf
        require_storable(found.squares / degrees_of_freedom, dtype)
        self.n_samples_ = int(tally.rows)
        count = len(found.squares)
        self.n_components_: Any = np.intp(count) if self.n_components == "mle" else count  # scikit-learn's types
        self._mean, self.mean_ = found.mean, found.mean.astype(dtype)
        self.components_ = (found.vectors * signs_of(found.vectors)[:, None]).astype(dtype, order="C")
        self.singular_values_ = np.sqrt(found.squares).astype(dtype)
        self.explained_variance_ = (found.squares / degrees_of_freedom).astype(dtype)
        self.explained_variance_ratio_ = (found.squares / (found.total or np.inf)).astype(dtype)
        left_out = self._full_count() - self.n_components_
        self.noise_variance_ = float(
            max(0, found.total - found.squares.sum()) / degrees_of_freedom / (left_out or np.inf)
        )

    def _low_rank_model(self) -> LowRankModel:
        variances = self.explained_variance_.astype(float)
        largest = variances.max(initial=self.noise_variance_)
        least = largest * float(np.finfo(self.components_.dtype).eps) ** 2 or 1  # for data that lies in a plane
        noise = max(self.noise_variance_, least)
        directions = self.components_.astype(float)
        return LowRankModel(
            self._mean, np.full(directions.shape[1], np.sqrt(noise)), directions, np.maximum(variances / noise, 1)
        )

    def _output_scales(self) -> Array:
        return np.sqrt(self.explained_variance_) if self.whiten else np.ones_like(self.explained_variance_)

    @rowwise
    def transform(self, X: Data) -> Array:
        """Each row's coordinates along the components.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_components_)
        """
        X = summed_features(self, X)
        scales = self._output_scales()
        scores = project(X, self._mean, self.components_.T)
        return np.divide(scores, np.where(scales > 0, scales, np.inf), out=scores) if self.whiten else scores

    @rowwise
    def inverse_transform(self, X: Data) -> Array:
        """The rows that have these coordinates.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components)

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        check_is_fitted(self)
        return reconstruct(self._coordinates(X), self._output_scales()[:, None] * self.components_, self._mean)


def _likeliest_dimension(squares: Array, n: float) -> int:
    """The rank with the greatest evidence under Laplace's approximation (Minka, 2000)."""
    d = len(squares)
    rank = np.count_nonzero(squares > 1e-14 * squares[0])
    if rank < d or d == 1:
        return max(1, int(rank))
    spectrum = squares / squares[0]
    evidence = []
    halves = np.arange(d, 0, -1) / 2
    for k in range(1, d):
        fitted = np.append(spectrum[:k], np.full(d - k, spectrum[k:].mean()))
        i, j = np.triu_indices(k, 1, d)
        curvatures = n * (spectrum[i] - spectrum[j]) * (1 / fitted[j] - 1 / fitted[i])
        prior = (gammaln(halves[:k]) - halves[:k] * np.log(np.pi) - np.log(2)).sum()
        volume = (len(i) + k) * np.log(2 * np.pi) - np.log(curvatures.clip(1e-300)).sum() - k * np.log(n)
        evidence.append(prior + (volume - n * np.log(fitted).sum()) / 2)
    return 1 + int(np.argmax(evidence))
