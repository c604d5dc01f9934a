"""What the linear regressors share."""

from typing import Any

import numpy as np
from sklearn.base import MultiOutputMixin

from fastml._base import rules
from fastml._base.chunks.reading import read_rows, rowwise, with_targets
from fastml._base.chunks.sweep import Rows
from fastml._base.input.features import fit_features
from fastml._base.input.targets import real_targets, sample_weights
from fastml._base.models.linear import LinearModel, all_single, linear_scores, padded_history
from fastml._base.models.scoring import Regressor
from fastml._solvers.glm.newton import Control
from fastml._solvers.glm.objective import Objective
from fastml._solvers.lstsq.iterative import target_objective
from fastml._solvers.lstsq.normal_equations import Design
from fastml._solvers.lstsq.tsqr import RFactor, design_of, r_factor_of
from fastml._typing import Array, Data

SOLVERS = ("auto", "newton", "newton-cholesky", "newton-cg", "lbfgs", "bfgs", "cg", "gd")
SOLVER_RULES = {
    "fit_intercept": rules.FLAG,
    "solver": rules.one_of(*SOLVERS),
    "learning_rate": rules.POSITIVE,
    "max_iter": rules.integer(1),
    "tol": rules.NON_NEGATIVE,
    "verbose": rules.VERBOSE,
}


class LinearRegressor(MultiOutputMixin, Regressor, LinearModel):
    fit_intercept: bool

    def _design(self, X: Data, y: Data, sample_weight: Data) -> tuple[Design, bool]:
        """The problem in memory, and whether y was a vector."""
        X = fit_features(self, X, finite=False)
        self._single = all_single(X, y)
        n = X.shape[0]
        y = real_targets(y, n, several=True)
        return Design(X, y.reshape(n, -1), sample_weights(sample_weight, n), bool(self.fit_intercept)), y.ndim == 1

    def _rows(
        self, X: Data, y: Data, sample_weight: Data = None, *, fresh: bool = True, in_place: bool = False
    ) -> tuple[Rows, bool]:
        """The rows, in memory or in chunks, and whether y is a vector."""
        unchunked = "solver='gd'" * (getattr(self, "solver", "") == "gd")
        rows = read_rows(self, X, y, sample_weight, fresh=fresh, unchunked=unchunked, in_place=in_place)
        rows = rows.map(with_targets, True)
        self._single = all_single(rows, y) and (fresh or self._single)
        return rows, np.ndim(y if rows.whole is None else rows.whole.y) == 1

    def _condensed(self, rows: Rows) -> tuple[Design, RFactor | None]:
        """The problem to solve. Rows in memory are used as they are; chunks are reduced to their R factor."""
        if rows.whole is not None:
            return design_of(rows.whole, bool(self.fit_intercept)), None
        r_factor = r_factor_of(rows, bool(self.fit_intercept), each=True)
        return r_factor.design(rows.d, bool(self.fit_intercept), rows.dtype), r_factor

    def _one_target(self, X: Data, y: Data, sample_weight: Data) -> Objective:
        design = self._design(X, y, sample_weight)[0]
        if design.Y.shape[1] > 1:
            raise ValueError(f"y must be a single target here; got {design.Y.shape[1]}.")
        return target_objective(design, 0)

    def _keep(self, design: Design, coefficients: Array, *, flat_coef: bool, flat_intercept: bool) -> None:
        coefficients = design.with_intercepts(coefficients)
        self.coef_ = coefficients[0 if flat_coef else slice(None), :-1].copy()
        self.intercept_ = coefficients[0, -1] if flat_intercept else coefficients[:, -1].copy()
        if not self.fit_intercept:
            self.intercept_ = 0.0

    def _keep_histories(self, histories: list[list[float]] | None) -> None:
        if histories is not None:
            self.history_ = padded_history(histories)

    @rowwise
    def predict(self, X: Data) -> Array:
        """Predict ``X @ coef_.T + intercept_``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
        """
        return linear_scores(self, X, narrow=True)


def control_of(model: Any, *, solver: str | None = None) -> Control:
    """The solver's settings, from the parameters that the model has."""
    name = solver or getattr(model, "solver", "auto")
    return Control(
        type(model).__name__,
        model.tol,
        model.max_iter or 0,
        getattr(model, "verbose", 0),
        "newton" if name == "newton-cholesky" else name,
        getattr(model, "learning_rate", 0),
    )
