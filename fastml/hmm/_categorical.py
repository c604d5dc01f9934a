"""The hidden Markov model whose states emit symbols."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array

from fastml._backend.threads import blas_for
from fastml._base import rules
from fastml._base.input.features import unit_rows
from fastml._base.input.targets import probabilities
from fastml._base.stats.gaussians import log_of, members
from fastml._base.stats.moments import group_totals
from fastml._solvers.kmeans.partitions import kmeans_labels
from fastml._typing import Array, Data, Matrix, Seed
from fastml.hmm._base import PRIOR, HiddenMarkovModel
from fastml.hmm._filtering import CategoricalForecast, Scorer, require_room
from fastml.hmm._ordering import Ordering
from fastml.hmm._training import (
    LABEL_SMOOTHING,
    WINDOW,
    Emissions,
    Parameters,
    dirichlet_mode,
    smoothed_labels,
    window_labels,
)

MOST_SYMBOLS = 10**7
DENSE_SYMBOLS = 64  # up to which a window's dense tally is no larger than a few of its posteriors
RANDOM_STARTS = 4


class CategoricalHMM(HiddenMarkovModel):
    """A Markov chain of hidden states, each of which emits symbols from its own distribution.

    X is one column of symbols, numbered from 0, with NaN for a missing one. To use a model without fitting it, set
    ``startprob_``, ``transmat_`` and ``emissionprob_``.

    Parameters
    ----------
    n_components : int, default=1
        The number of states.
    startprob_prior, transmat_prior, emissionprob_prior : float or array-like, default=1.0
        Dirichlet priors: 1 more than the counts to add.
    n_features : int, optional
        The number of symbols, up to ten million. By default, one more than the largest in X; the attribute then gives
        that number, while ``get_params`` still gives None.
    algorithm : {"viterbi", "map"}, default="viterbi"
        How ``predict`` decodes.
    random_state : int or RandomState, optional
    n_iter : int, default=100
        The most iterations.
    tol : float, default=1e-2
        Stop when an iteration adds less to the log-likelihood. With 0 or less, take ``n_iter`` iterations.
    verbose : bool, default=False
        Show a progress bar.
    params : str, default="ste"
        What to fit: s for the start, t for the transitions, e for the emissions.
    init_params : str, default="ste"
        What to start afresh; the rest start from the attributes, where those are set. A start is the most promising of
        several groupings: of short windows, of the symbols by their neighbours, and at random. If ``startprob_`` or
        ``transmat_`` is set, as for a left-to-right chain, the groups are numbered to suit it.
    implementation : {"log", "scaling"}, default="log"
        Has no effect: recursions are scaled, and redone in logarithms if they come near underflow.
    n_init : int, default=1
        Starts, of which the best is kept.

    Attributes
    ----------
    startprob_ : ndarray of shape (n_components,)
    transmat_ : ndarray of shape (n_components, n_components)
    emissionprob_ : ndarray of shape (n_components, n_symbols)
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
    >>> from fastml.hmm import CategoricalHMM
    >>> model = CategoricalHMM(2)
    >>> model.startprob_, model.transmat_ = [0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]]
    >>> model.emissionprob_ = [[0.8, 0.2], [0.2, 0.8]]
    >>> model.predict([[0], [0], [1], [0], [0], [1], [1], [1]])
    array([0, 0, 0, 0, 0, 1, 1, 1])
    """

    _rules: ClassVar = HiddenMarkovModel._rules | {
        "emissionprob_prior": PRIOR,
        "n_features": rules.NONE | rules.integer(1),
    }
    _attributes: ClassVar = HiddenMarkovModel._attributes | {"e": "emissionprob_"}
    emissionprob_: Array

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: Data = 1.0,
        transmat_prior: Data = 1.0,
        *,
        emissionprob_prior: Data = 1.0,
        n_features: int | None = None,
        algorithm: str = "viterbi",
        random_state: Seed = None,
        n_iter: int = 100,
        tol: float = 1e-2,
        verbose: bool = False,
        params: str = "ste",
        init_params: str = "ste",
        implementation: str = "log",
        n_init: int = 1,
    ) -> None:
        self.n_components = n_components
        self.startprob_prior = startprob_prior
        self.transmat_prior = transmat_prior
        self.emissionprob_prior = emissionprob_prior
        self.n_features = n_features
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
    def n_features(self) -> int | None:
        if self._given_symbols is None and np.ndim(getattr(self, "emissionprob_", 0)):
            return int(np.shape(self.emissionprob_)[-1])
        return self._given_symbols

    @n_features.setter
    def n_features(self, value: int | None) -> None:
        self.__dict__["n_features"] = value

    @property
    def _given_symbols(self) -> int | None:
        given: int | None = vars(self)["n_features"]
        return given

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters as they were given, so that a clone is not tied to the symbols of this model's fit.

        Parameters
        ----------
        deep : bool, default=True

        Returns
        -------
        dict
        """
        return dict(super().get_params(deep), n_features=self._given_symbols)

    def _emission_parameter(self, letter: str) -> Array:
        return probabilities(self.emissionprob_, (self.n_components, self.n_features or 1), "emissionprob_")

    def _emissions(self, X: Array, given: Parameters) -> Emissions:
        codes, symbols = _codes(X, given["e"].shape[1] if "e" in given else self._given_symbols)
        self._require_shapes(emissionprob_prior=(self.n_components, symbols))
        return CategoricalEmissions(codes, symbols, self.n_components, self.emissionprob_prior)

    def _scorer(self, model: Parameters) -> Scorer:
        table = _log_table(model["e"])
        return lambda X: table.take(_codes(X, len(table) - 1)[0], axis=0)

    def _forecast(self, model: Parameters, states: Array) -> CategoricalForecast:
        symbols = model["e"].shape[1]
        require_room((*states.shape[:-1], symbols))
        with blas_for(states.size * symbols):
            return CategoricalForecast(states, states @ model["e"])

    def _free_parameters(self, model: Parameters) -> int:
        return model["e"].size - len(model["e"])

    def _emit(self, model: Parameters, states: Array, random: np.random.RandomState) -> Array:
        X = np.empty((len(states), 1), np.intp)
        for rows, shares in zip(members(states, self.n_components), model["e"], strict=True):
            X[rows, 0] = random.choice(len(shares), len(rows), p=shares / shares.sum())
        return X


def _codes(X: Array, symbols: int | None) -> tuple[Array, int]:
    """The symbols as integers, and how many there may be. That number is also the code of a missing one."""
    missing = np.isnan(X)
    seen = np.where(missing, 0, X)
    if X.shape[1] != 1 or np.count_nonzero(seen != abs(np.floor(seen))):
        raise ValueError("X must be one column of symbols: whole numbers from 0, or NaN for a missing one.")
    highest = int(seen.max())
    symbols = symbols or highest + 1
    if not highest < symbols <= MOST_SYMBOLS:
        raise ValueError(
            f"X has the symbol {highest}, but the model has {min(symbols, MOST_SYMBOLS):,} symbols at most. Number "
            "them from 0, and set n_features if some are absent from the training data."
        )
    seen[missing] = symbols
    return seen[:, 0].astype(np.int32), symbols


def _log_table(emissions: Array) -> Array:
    """Each code's log-likelihood in each state."""
    table = np.zeros((emissions.shape[1] + 1, len(emissions)))
    table[:-1] = log_of(emissions.T)
    return table


class CategoricalEmissions(Emissions):
    """A missing symbol has the code ``symbols``."""

    def __init__(self, codes: Array, symbols: int, count: int, prior: Any) -> None:
        self.codes = codes
        self.n = len(codes)
        self.symbols = symbols
        self.count = count
        self.prior = prior

    def log_likelihoods(self, model: Parameters, out: Array) -> Array:
        return _log_table(model["e"]).take(self.codes, axis=0, out=out, mode="clip")

    def _counts(self, posteriors: Array) -> Array:
        return group_totals(posteriors, None, np.zeros(self.count), self.codes, self.symbols + 1)[:-1, :-2].T

    def maximise(self, model: Parameters, posteriors: Array, letters: str) -> Parameters:
        return {"e": dirichlet_mode(self._counts(posteriors), self.prior, model["e"])}

    def _tallies(self, rows: Array, codes: Array) -> Matrix:
        """Each row's shares of the symbols, as square roots, so that k-means uses the Hellinger distance."""
        height, width = int(rows.max()) + 1, self.symbols + 1
        if width <= DENSE_SYMBOLS:
            table = np.bincount(rows * width + codes, minlength=height * width).reshape(height, width)
            return unit_rows(np.sqrt(table))
        counts = csr_array((np.ones(len(rows)), (rows, codes)), (height, width))
        counts.data = np.sqrt(counts.data)
        return unit_rows(counts)

    def _labelings(self, random: np.random.RandomState) -> Iterator[Array]:
        for _ in range(2 * (self.n >= 2 * WINDOW * self.count)):  # states that last
            yield window_labels(self._tallies(np.arange(self.n) // WINDOW, self.codes), self.n, self.count, random)
        if self.symbols >= self.count:  # states that have symbols of their own
            followers = self._tallies(self.codes, np.roll(self.codes, -1))
            sizes = np.bincount(self.codes).astype(float)
            yield kmeans_labels(followers, sizes, self.count, random)[self.codes]
        for _ in range(RANDOM_STARTS):
            usual = random.randint(self.count, size=self.symbols + 1)[self.codes]
            yield np.where(random.random_sample(self.n) < 0.5, usual, random.randint(self.count, size=self.n))

    def guesses(
        self, given: Parameters, ordering: Ordering, random: np.random.RandomState
    ) -> Iterator[tuple[Array, Parameters]]:
        if "e" in given:
            yield self.log_likelihoods(given, np.empty((self.n, self.count))).argmax(axis=1), {}
            return
        for labels in ordering.arranged(self._labelings(random)):
            counts = self._counts(smoothed_labels(labels, self.count)) + LABEL_SMOOTHING / self.symbols
            yield labels, {"e": counts / counts.sum(axis=1, keepdims=True)}
