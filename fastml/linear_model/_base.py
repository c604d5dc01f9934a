"""What the linear regressors share."""

from typing import Any

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin

from fastml._base.estimator import Estimator
from fastml._base.features import fit_features, known_features
from fastml._base.targets import real_targets, sample_weights
from fastml._solvers.normal_equations import Design
from fastml._typing import Array, Data


class LinearRegressor(MultiOutputMixin, RegressorMixin, Estimator):
    fit_intercept: bool
    coef_: Array
    intercept_: Any

    def _design(self, X: Data, y: Data, sample_weight: Data) -> tuple[Design, bool]:
        """The problem, and whether y was a vector."""
        X = fit_features(self, X, finite=False)
        n = X.shape[0]
        y = real_targets(y, n, several=True)
        return Design(X, y.reshape(n, -1), sample_weights(sample_weight, n), bool(self.fit_intercept)), y.ndim == 1

    def _keep(self, design: Design, coefficients: Array, *, flat_coef: bool, flat_intercept: bool) -> None:
        coefficients = coefficients.astype(design.X.dtype)
        self.coef_ = np.ascontiguousarray(coefficients[0 if flat_coef else slice(None), :-1])
        self.intercept_ = coefficients[0, -1] if flat_intercept else coefficients[:, -1].copy()
        if not self.fit_intercept:
            self.intercept_ = 0.0

    def predict(self, X: Data) -> Array:
        """Predict ``X @ coef_.T + intercept_``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
        """
        return np.asarray(known_features(self, X) @ self.coef_.T + self.intercept_)
