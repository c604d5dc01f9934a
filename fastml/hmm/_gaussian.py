"""The hidden Markov model with Gaussian emissions."""

from typing import ClassVar

import numpy as np

from fastml._backend import kernels
from fastml._base import rules
from fastml._base.input.features import as_matrix, to_dense
from fastml._base.stats import covariance_types
from fastml._base.stats.gaussians import draw
from fastml._typing import Array, Data, Seed
from fastml.hmm._base import HiddenMarkovModel
from fastml.hmm._filtering import GaussianForecast, Scorer, require_room
from fastml.hmm._gaps import Gaps
from fastml.hmm._gaussian_emissions import GaussianEmissions, Settings, gaussians_of
from fastml.hmm._training import Emissions, Parameters


class GaussianHMM(HiddenMarkovModel):
    """A Markov chain of hidden states, each of which emits rows from its own Gaussian.

    To use a model without fitting it, set ``startprob_``, ``transmat_``, ``means_`` and ``covars_``.

    Parameters
    ----------
    n_components : int, default=1
        The number of states.
    covariance_type : {"diag", "full", "tied", "spherical"}, default="diag"
    min_covar : float, optional
        Added to the starting variances. By default, 1e-3 of each column's variance in the tightest starting state.
    startprob_prior, transmat_prior : float or array-like, default=1.0
        Dirichlet priors: 1 more than the counts to add.
    means_prior : float or array-like, default=0
    means_weight : float, default=0
        Each mean is fitted as if it had also seen ``means_prior`` this many times.
    covars_prior : float or array-like, optional
        Added to each state's scatter. By default, 1e-2 of each column's variance in the tightest starting state, so
        that units do not matter.
    covars_weight : float, default=1
        What it exceeds 1 by (for full matrices, n_features) is added to the count that divides the scatter.
    algorithm : {"viterbi", "map"}, default="viterbi"
        How ``predict`` decodes.
    random_state : int or RandomState, optional
    n_iter : int, default=100
        The most iterations.
    tol : float, default=1e-2
        Stop when an iteration adds less to the log-likelihood. With 0 or less, take ``n_iter`` iterations.
    verbose : bool, default=False
        Show a progress bar.
    params : str, default="stmc"
        What to fit: s for the start, t for the transitions, m for the means, c for the covariances.
    init_params : str, default="stmc"
        What to start afresh; the rest start from the attributes, where those are set. A start is the most promising of
        several k-means groupings, of single steps and of short windows. If ``startprob_`` or ``transmat_`` is set, as
        for a left-to-right chain, the groups are numbered to suit it.
    implementation : {"log", "scaling"}, default="log"
        Has no effect: recursions are scaled, and redone in logarithms if they come near underflow.
    n_init : int, default=1
        Starts, of which the best is kept.

    Attributes
    ----------
    startprob_ : ndarray of shape (n_components,)
    transmat_ : ndarray of shape (n_components, n_components)
    means_ : ndarray of shape (n_components, n_features)
    covars_ : ndarray of shape (n_components, n_features, n_features)
        Set it in this shape, or as (d, d), (k, d) or (k,) for "tied", "diag" or "spherical". The last may also be
        a column, or be repeated in each column.
    n_features : int
        The width of ``means_``. If it is set, X and ``means_`` must have that width.
    history_ : ndarray of shape (n_iter_,)
        The log-likelihood that each iteration began with.
    n_iter_ : int
    converged_ : bool
    monitor_ : Monitor
        Those three, as ``history``, ``iter`` and ``converged``; and ``tol``, ``n_iter`` and ``verbose``.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> import numpy as np
    >>> from fastml.hmm import GaussianHMM
    >>> X = np.repeat([0, 5, 0, 5], 500)[:, None] + np.random.default_rng(0).normal(size=(2000, 1))
    >>> states = GaussianHMM(2, random_state=0).fit(X).predict(X)
    >>> np.flatnonzero(np.diff(states)) + 1
    array([ 500, 1000, 1500])
    """

    _rules: ClassVar = HiddenMarkovModel._rules | {
        "covariance_type": covariance_types.RULE,
        "min_covar": rules.NONE | rules.NON_NEGATIVE,
        "means_prior": rules.REAL | rules.ARRAY,
        "means_weight": rules.NON_NEGATIVE,
        "covars_prior": rules.NONE | rules.NON_NEGATIVE | rules.ARRAY,
        "covars_weight": rules.NON_NEGATIVE,
    }
    _attributes: ClassVar = HiddenMarkovModel._attributes | {"m": "means_", "c": "_covars_"}
    means_: Array

    def __init__(
        self,
        n_components: int = 1,
        covariance_type: str = "diag",
        min_covar: float | None = None,
        startprob_prior: Data = 1.0,
        transmat_prior: Data = 1.0,
        means_prior: Data = 0,
        means_weight: float = 0,
        covars_prior: Data = None,
        covars_weight: float = 1,
        algorithm: str = "viterbi",
        random_state: Seed = None,
        n_iter: int = 100,
        tol: float = 1e-2,
        verbose: bool = False,
        params: str = "stmc",
        init_params: str = "stmc",
        implementation: str = "log",
        n_init: int = 1,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.min_covar = min_covar
        self.startprob_prior = startprob_prior
        self.transmat_prior = transmat_prior
        self.means_prior = means_prior
        self.means_weight = means_weight
        self.covars_prior = covars_prior
        self.covars_weight = covars_weight
        self.algorithm = algorithm
        self.random_state = random_state
        self.n_iter = n_iter
        self.tol = tol
        self.verbose = verbose
        self.params = params
        self.init_params = init_params
        self.implementation = implementation
        self.n_init = n_init

    @property
    def covars_(self) -> Array:
        return _as_matrices(self._emission_parameter("c"))

    @covars_.setter
    def covars_(self, value: Data) -> None:
        array = np.array(value, float)
        kind = self.covariance_type
        if array.ndim == 3 and kind != "full":  # as this property gives it
            whole = array
            array = covariance_types.compact(kind, whole if kind == "tied" else np.einsum("kjj->kj", whole)[:, None])
            again = covariance_types.expand(kind, array, len(whole), whole.shape[2], "covars_")
            if not np.array_equal(whole, again if kind == "tied" else again * np.eye(whole.shape[2])):
                raise ValueError(f"These covars_ are not of covariance_type={kind!r}.")
        if array.ndim == 2 and kind == "spherical":
            if not array.size or (array != array[:, :1]).any():
                raise ValueError("With covariance_type='spherical', each row of covars_ must hold one variance.")
            array = array[:, 0].copy()
        self._covars_ = array

    @property
    def n_features(self) -> int:
        return int(vars(self).get("_n_features") or np.shape(self.means_)[-1])

    @n_features.setter
    def n_features(self, value: int) -> None:
        rules.integer(1).check("n_features", value)
        self._n_features = value

    def _keep(self, model: Parameters) -> None:
        super()._keep(model | {"c": covariance_types.compact(self.covariance_type, model["c"])})

    def _emission_parameter(self, letter: str) -> Array:
        if letter == "c":
            covariances = self._covars_
            kind = self.covariance_type
            d = getattr(self, "n_features", 1) if kind == "spherical" else np.shape(covariances)[-1]
            return covariance_types.expand(kind, covariances, self.n_components, d, "covars_")
        means = to_dense(as_matrix(self.means_, "means_")).astype(float)
        if len(means) != self.n_components:
            raise ValueError(f"means_ must have a row for each of n_components={self.n_components}; got {len(means)}.")
        return means

    def _require_width(self, width: int, subject: str, given: Parameters) -> None:
        widths = {
            name: given[letter].shape[-1] for letter, name in [("m", "means_"), ("c", "covars_")] if letter in given
        }
        if vars(self).get("_n_features", width) != width:
            raise ValueError(f"{subject} has {width} features, but n_features is {self._n_features}.")
        for name, other in widths.items():
            if other != width:
                raise ValueError(f"{subject} has {width} features, but {name} has {other}.")

    def _model(self) -> Parameters:
        model = super()._model()
        self._require_width(model["m"].shape[1], "means_", model)
        return model

    def _scorer(self, model: Parameters) -> Scorer:
        gaussians = gaussians_of(model["m"], model["c"])
        k, d = model["m"].shape

        def log_likelihoods(X: Array) -> Array:
            if X.shape[1] != d:
                self._require_width(X.shape[1], "X", model)
            if kernels.columns.all_finite(X.ravel()):
                return gaussians.log_densities(X)
            return Gaps(X).log_densities(gaussians, np.empty((len(X), k)))

        return log_likelihoods

    def _forecast(self, model: Parameters, states: Array) -> GaussianForecast:
        """The covariance is the mean of the states' own, plus that of their means about the forecast's."""
        require_room((*states.shape[:-1], model["m"].shape[1], sum(model["m"].shape)))
        origins = model["m"][states.argmax(axis=-1)]  # so that an offset, or a far and unlikely state, costs no digits
        gaps = model["m"] - origins[..., None, :]
        shifts = np.einsum("...k,...kj->...j", states, gaps)
        gaps -= shifts[..., None, :]
        gaps *= np.sqrt(states)[..., None]
        within = np.einsum("...k,kij->...ij", states, _as_matrices(model["c"]))
        return GaussianForecast(states, origins + shifts, within + np.einsum("...ki,...kj->...ij", gaps, gaps))

    def _emissions(self, X: Array, given: Parameters) -> Emissions:
        if "c" in given and self.covariance_type == "spherical":
            given["c"] = given["c"][:, :, :1].repeat(X.shape[1], axis=2)
        self._require_width(X.shape[1], "X", given)
        k, d = self.n_components, X.shape[1]
        shapes = {"full": (k, d, d), "tied": (d, d)}
        self._require_shapes(means_prior=(k, d), covars_prior=shapes.get(self.covariance_type, (k, d)))
        priors = np.asarray(self.means_prior), self.means_weight, self.covars_prior, self.covars_weight
        return GaussianEmissions(X, Settings(self.n_components, self.covariance_type, self.min_covar, *priors))

    def _free_parameters(self, model: Parameters) -> int:
        return model["m"].size + covariance_types.free_parameters(self.covariance_type, *model["m"].shape)

    def _emit(self, model: Parameters, states: Array, random: np.random.RandomState) -> Array:
        return draw(model["m"], model["c"], states, random)


def _as_matrices(covariances: Array) -> Array:
    """(k, d, d), from that or from diagonals."""
    return covariances * np.eye(covariances.shape[2]) if covariances.shape[1] == 1 else covariances
