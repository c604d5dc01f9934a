"""What hidden Markov models share: everything but their emissions."""

from abc import ABCMeta, abstractmethod
from copy import deepcopy
from typing import Any, ClassVar, Self

import numpy as np
from scipy.linalg import lapack
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state

from fastml._backend import kernels, serial_blas
from fastml._base import rules
from fastml._base.estimator import Estimator, fitting
from fastml._base.input.features import as_matrix, fit_features, known_features, require_finite, to_dense
from fastml._base.input.targets import probabilities
from fastml._base.stats.gaussians import log_of
from fastml._solvers.em import EM
from fastml._typing import Array, Data, Matrix, Seed
from fastml.hmm._filtering import STEPS, Scorer, Stream, states_ahead
from fastml.hmm._monitor import Monitor
from fastml.hmm._training import BaumWelch, Emissions, Parameters, Priors, require_possible

EPSILON = float(np.finfo(float).eps)
TRIAL_STEPS = 6  # that choose among the ways to start
PRIOR = rules.NON_NEGATIVE | rules.Rule(
    "an array of such", lambda value: rules.each(rules.NON_NEGATIVE).allows(np.ravel(value))
)
LETTERS = rules.Rule("letters from 'stmce'", lambda value: isinstance(value, str) and set(value) <= set("stmce"))
DECODERS = rules.one_of("viterbi", "map")


class HiddenMarkovModel(Estimator, metaclass=ABCMeta):
    _rules: ClassVar = {
        "n_components": rules.integer(1),
        "startprob_prior": PRIOR,
        "transmat_prior": PRIOR,
        "algorithm": DECODERS,
        "random_state": rules.SEED,
        "n_iter": rules.integer(0),
        "tol": rules.REAL | rules.Rule("-inf", lambda value: value == -np.inf),
        "verbose": rules.VERBOSE,
        "params": LETTERS,
        "init_params": LETTERS,
        "implementation": rules.one_of("log", "scaling"),
        "n_init": rules.integer(1),
    }
    _attributes: ClassVar = {"s": "startprob_", "t": "transmat_"}
    n_components: int
    startprob_prior: Data
    transmat_prior: Data
    algorithm: str
    random_state: Seed
    n_iter: int
    tol: float
    verbose: bool
    params: str
    init_params: str
    n_init: int

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @abstractmethod
    def _emissions(self, X: Array, given: Parameters) -> Emissions:
        """It refuses observations that do not suit the given parameters."""

    @abstractmethod
    def _scorer(self, model: Parameters) -> Scorer:
        """All that does not depend on the observations is done once. It refuses those that do not suit the model."""

    @abstractmethod
    def _forecast(self, model: Parameters, states: Array) -> Any:
        """With the observations that go with these probabilities (..., k) of the states."""

    @abstractmethod
    def _emission_parameter(self, letter: str) -> Array:
        """The attribute that has this letter, checked."""

    @abstractmethod
    def _free_parameters(self, model: Parameters) -> int: ...

    @abstractmethod
    def _emit(self, model: Parameters, states: Array, random: np.random.RandomState) -> Array: ...

    def _keep(self, model: Parameters) -> None:
        for letter, name in self._attributes.items():
            setattr(self, name, model[letter])

    def _require_shapes(self, **shapes: tuple[int, ...]) -> None:
        for name, shape in shapes.items():
            given = np.shape(getattr(self, name))
            if len(given) > len(shape) or any(a not in (1, b) for a, b in zip(given[::-1], shape[::-1], strict=False)):
                raise ValueError(f"{name} must be a number, or broadcast to shape {shape}; got shape {given}.")

    def _given(self, skipped: str = "") -> Parameters:
        """The parameters that are set, by a fit or by hand."""
        given = {}
        for letter, name in self._attributes.items():
            if letter not in skipped and hasattr(self, name):
                if letter in "st":
                    given[letter] = probabilities(
                        getattr(self, name), (self.n_components,) * (1 + (letter == "t")), name
                    )
                else:
                    given[letter] = self._emission_parameter(letter)
        return given

    def _model(self) -> Parameters:
        model = self._given()
        if missing := [name.lstrip("_") for letter, name in self._attributes.items() if letter not in model]:
            raise NotFittedError(
                f"This {type(self).__name__} is not fitted yet. Call fit, or set {', '.join(missing)}."
            )
        return model

    @fitting
    def fit(self, X: Data, lengths: Data = None) -> Self:
        """Estimate the parameters by Baum-Welch.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            A row for each step. NaN is a missing observation.
        lengths : array-like of int, optional
            The lengths of the sequences that X holds end to end; by default it is one.

        Returns
        -------
        self
        """
        given = self._given(self.init_params)
        random = check_random_state(self.random_state)
        X = _observations(fit_features(self, X, finite=False))
        if np.isnan(X).all(axis=0).any():
            raise ValueError(f"Column {np.isnan(X).all(axis=0).argmax()} of X holds only NaN.")
        self._require_shapes(startprob_prior=(self.n_components,), transmat_prior=(self.n_components,) * 2)
        priors = Priors(self.startprob_prior, self.transmat_prior)
        training = BaumWelch(
            self._emissions(X, given), _bounds(lengths, len(X)), self.n_components, priors, self.params
        )
        em = EM(training.step, self.tol, self.n_iter, type(self).__name__, self.verbose)
        with serial_blas():
            starts = (em.most_promising(list(training.starts(given, random)), TRIAL_STEPS) for _ in range(self.n_init))
            result = em.best([given] if len(given) == len(self._attributes) else starts, "Raise n_iter or tol.")
        self._keep(result.model)
        self.history_ = np.array(result.history)
        self.n_iter_ = len(result.history)
        self.converged_ = result.converged
        return self

    @property
    def monitor_(self) -> Monitor:
        state = vars(self)
        history = np.asarray(state.get("history_", [])).tolist()
        monitor = Monitor(history, len(history), state.get("converged_", False))
        vars(monitor).update(tol=self.tol, n_iter=self.n_iter, verbose=self.verbose)
        return monitor

    def _read(self, X: Data) -> Array:
        is_fitted = "n_iter_" in vars(self)
        return _observations(known_features(self, X, finite=False) if is_fitted else as_matrix(X, finite=False))

    def _chain(self, X: Data, lengths: Data) -> tuple[Array, Array, Array, Array]:
        """The kernels' arguments."""
        model = self._model()
        X = self._read(X)
        return self._scorer(model)(X), _bounds(lengths, len(X)), model["s"], model["t"]

    def score(self, X: Data, lengths: Data = None) -> float:
        """The log-likelihood of all the sequences; -inf if one is impossible.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        lengths : array-like of int, optional
            The lengths of the sequences that X holds end to end; by default it is one.

        Returns
        -------
        float
        """
        return float(kernels.chains.forward_backward(*self._chain(X, lengths), None)[0].sum())

    def score_samples(self, X: Data, lengths: Data = None) -> tuple[float, Array]:
        """The log-likelihood, and each state's probability at each step given the whole sequence.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        lengths : array-like of int, optional
            The lengths of the sequences that X holds end to end; by default it is one.

        Returns
        -------
        log_likelihood : float
        posteriors : ndarray of shape (n_samples, n_components)
        """
        chain = self._chain(X, lengths)
        posteriors = np.empty_like(chain[0])
        likelihoods, _ = kernels.chains.forward_backward(*chain, posteriors)
        require_possible(likelihoods)
        return float(likelihoods.sum()), posteriors

    def predict_proba(self, X: Data, lengths: Data = None) -> Array:
        """Each state's probability at each step, given the whole sequence.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        lengths : array-like of int, optional
            The lengths of the sequences that X holds end to end; by default it is one.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        return self.score_samples(X, lengths)[1]

    def filter(self, X: Data, lengths: Data = None) -> Array:
        """Each state's probability at each step, given the sequence up to that step and nothing later.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        lengths : array-like of int, optional
            The lengths of the sequences that X holds end to end; by default it is one.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        emissions, bounds, start, transitions = self._chain(X, lengths)
        filtered = np.empty_like(emissions)
        require_possible(kernels.chains.forward(emissions, bounds, log_of(start), transitions, filtered)[0])
        return filtered

    def forecast(self, X: Data, steps: int = 1, *, lengths: Data = None) -> Any:
        """The states and the observations that follow a sequence.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        steps : int, default=1
        lengths : array-like of int, optional
            The lengths of the sequences that X holds end to end. Each array of the result then has a first axis with
            an entry for each.

        Returns
        -------
        GaussianForecast or CategoricalForecast
        """
        STEPS.check("steps", steps)
        emissions, bounds, start, transitions = self._chain(X, lengths)
        likelihoods, reached = kernels.chains.forward(emissions, bounds, log_of(start), transitions, None)
        require_possible(likelihoods)
        if lengths is None:
            log_next = reached[0]
        else:
            log_next = np.tile(log_of(start), (len(lengths), 1))  # which stays for a sequence without rows
            log_next[np.asarray(lengths) > 0] = reached
        return self._forecast(self._model(), states_ahead(log_next, transitions, steps))

    def stream(self) -> Stream:
        """Begin a sequence that is filtered as it arrives. Neither the stream nor the model changes the other.

        Returns
        -------
        Stream
        """
        return Stream(deepcopy(self), log_of(self._model()["s"]))

    def decode(self, X: Data, lengths: Data = None, algorithm: str | None = None) -> tuple[float, Array]:
        """Find the hidden states.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        lengths : array-like of int, optional
            The lengths of the sequences that X holds end to end; by default it is one.
        algorithm : {"viterbi", "map"}, optional
            The likeliest path, or the likeliest state at each step. By default, the model's.

        Returns
        -------
        score : float
            The path's log-probability or, for "map", the expected number of right states.
        states : ndarray of shape (n_samples,)
        """
        DECODERS.check("algorithm", algorithm := algorithm or self.algorithm)
        if algorithm == "map":
            posteriors = self.predict_proba(X, lengths)
            return float(posteriors.max(axis=1).sum()), posteriors.argmax(axis=1)
        scores, states = kernels.state_paths.viterbi(*self._chain(X, lengths))
        require_possible(scores)
        return float(scores.sum()), states

    def predict(self, X: Data, lengths: Data = None) -> Array:
        """The hidden state at each step, by ``algorithm``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        lengths : array-like of int, optional
            The lengths of the sequences that X holds end to end; by default it is one.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self.decode(X, lengths)[1]

    def _fitted_parameters(self) -> int:
        return self.n_components**2 - 1 + self._free_parameters(self._model())

    def aic(self, X: Data, lengths: Data = None) -> float:
        """Akaike's information criterion; lower is better.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        lengths : array-like of int, optional
            The lengths of the sequences that X holds end to end; by default it is one.

        Returns
        -------
        float
        """
        return 2 * self._fitted_parameters() - 2 * self.score(X, lengths)

    def bic(self, X: Data, lengths: Data = None) -> float:
        """The Bayesian information criterion; lower is better.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        lengths : array-like of int, optional
            The lengths of the sequences that X holds end to end; by default it is one.

        Returns
        -------
        float
        """
        return float(self._fitted_parameters() * np.log(np.shape(X)[0]) - 2 * self.score(X, lengths))

    def get_stationary_distribution(self) -> Array:
        """The share of time that the chain spends in each state, in the long run.

        Returns
        -------
        ndarray of shape (n_components,)
        """
        k = self.n_components
        transitions = self._given("smce").get("t")
        if transitions is None:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit, or set transmat_.")
        # The shares are unchanged by a step and add up to 1. Of several such, the one of least norm is given.
        balance = np.ones((k + 1, k), order="F")
        balance[:k] = transitions.T
        balance.flat[:: k + 1] -= 1
        totals = np.zeros(k + 1)
        totals[k] = 1
        return np.asarray(np.maximum(lapack.dgelss(balance, totals, (k + 1) * EPSILON)[1][:k], 0))

    def sample(
        self, n_samples: int = 1, random_state: Seed = None, currstate: int | None = None
    ) -> tuple[Array, Array]:
        """Draw one sequence.

        Parameters
        ----------
        n_samples : int, default=1
        random_state : int or RandomState, optional
            By default, the model's.
        currstate : int, optional
            The first state. By default it is drawn.

        Returns
        -------
        X : ndarray of shape (n_samples, n_features)
        states : ndarray of shape (n_samples,)
        """
        model = self._model()
        k = self.n_components
        rules.integer(1).check("n_samples", n_samples)
        if currstate is not None and currstate not in range(k):
            raise ValueError(f"currstate must be a state from 0 to {k - 1}; got {currstate!r}.")
        random = check_random_state(self.random_state if random_state is None else random_state)
        table = np.vstack([model["t"], model["s"] if currstate is None else np.arange(k) == currstate]).cumsum(axis=1)
        states = kernels.state_paths.walk(table / table[:, -1:], k, random.random_sample(n_samples))
        return self._emit(model, states, random), states


def _observations(X: Matrix) -> Array:
    X = to_dense(X)
    if not kernels.columns.all_finite(X.ravel()):
        require_finite(np.where(np.isnan(X), 0, X))
    return np.asarray(X)


def _bounds(lengths: Data, n: int) -> Array:
    if lengths is None:
        return np.array([0, n], np.intp)
    sizes = np.asarray(lengths)
    if sizes.ndim != 1 or sizes.dtype.kind not in "iuf" or (sizes % 1).any() or (sizes < 0).any() or sizes.sum() != n:
        raise ValueError(f"lengths must be whole numbers that add up to the {n} rows of X; got {sizes}.")
    return np.append(0, sizes[sizes > 0].astype(np.intp).cumsum())
