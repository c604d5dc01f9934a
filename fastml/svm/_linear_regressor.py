"""Linear support vector regression."""

from typing import ClassVar, Self

import numpy as np

from fastml._base import rules
from fastml._base.chunks.reading import rowwise
from fastml._base.estimator import fitting
from fastml._base.input.features import fit_features
from fastml._base.input.targets import real_targets, sample_weights
from fastml._base.models.linear import LinearModel, all_single, linear_scores
from fastml._base.models.scoring import Regressor
from fastml._solvers.glm.newton import Control
from fastml._solvers.glm.objective import Objective
from fastml._solvers.hinge.linear_svm import solve_regression
from fastml._types.arguments import Loss
from fastml._types.enums import Family
from fastml._typing import Array, Data, Seed

HINGES = {"epsilon_insensitive": Family.SMOOTH_HINGE, "squared_epsilon_insensitive": Family.SQUARED_HINGE}


class LinearSVR(Regressor, LinearModel):
    """Linear support vector regression for many rows. With the default loss, outlying targets have little pull.

    It minimises C times the summed loss plus ``|w|^2 / 2``. As in scikit-learn, the intercept over
    ``intercept_scaling`` counts as one of the coefficients.

    Parameters
    ----------
    epsilon : float, default=0.0
        A residual up to this size, in the target's unit, costs nothing.
    tol : float, default=1e-4
        It stops as :class:`LinearSVC` does under the hinge, or under the squared hinge.
    C : float, default=1.0
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}, default="epsilon_insensitive"
        By how much a residual's size exceeds ``epsilon``, or the square of that.
    fit_intercept : bool, default=True
    intercept_scaling : float, default=1.0
        Raise it to free the intercept from the penalty.
    verbose : int, default=0
        Show a progress bar.
    max_iter : int, default=1000
    dual, random_state
        Have no effect: small or wide data goes to coordinate descent on the dual, and the rest, or what that is slow
        on, to Newton's method on the primal.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : ndarray of shape (1,), or 0.0 without ``fit_intercept``
    n_iter_ : int
    history_ : ndarray
        The cost over C, per unit of weight after each iteration.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        The column names, if X was a data frame.

    Examples
    --------
    >>> from fastml.svm import LinearSVR
    >>> LinearSVR(C=10).fit([[0], [1], [2], [3], [4]], [0, 2, 90, 6, 8]).coef_.round(1)
    array([2.])
    """

    _rules: ClassVar = {
        "epsilon": rules.NON_NEGATIVE,
        "loss": rules.one_of(*HINGES),
        "dual": rules.FLAG | rules.one_of("auto"),
        "fit_intercept": rules.FLAG,
        "verbose": rules.VERBOSE,
        "max_iter": rules.integer(1),
        **dict.fromkeys(["tol", "C", "intercept_scaling"], rules.POSITIVE),
    }

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-4,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: bool | str = "auto",
        verbose: int = 0,
        random_state: Seed = None,
        max_iter: int = 1000,
    ) -> None:
        self.epsilon = epsilon
        self.tol = tol
        self.C = C
        self.loss = loss
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.dual = dual
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        X = fit_features(self, X, finite=False)
        n = X.shape[0]
        self._single = all_single(X, y)
        objective = Objective(
            X,
            real_targets(y, n, several=False),
            sample_weights(sample_weight, n),
            Loss(HINGES[self.loss]),
            bool(self.fit_intercept),
            intercept_scaling=self.intercept_scaling if self.fit_intercept else None,
        )
        control = Control("LinearSVR", self.tol, self.max_iter, self.verbose)
        W, history, _ = solve_regression(objective, float(self.epsilon), float(self.C), control)
        self.coef_ = W[0, :-1].copy()
        self.intercept_ = W[:, -1].copy() if self.fit_intercept else 0.0
        self.history_ = np.array(history)
        self.n_iter_ = len(history)
        return self

    @rowwise
    def predict(self, X: Data) -> Array:
        """Predict ``X @ coef_ + intercept_``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return linear_scores(self, X, narrow=True)
