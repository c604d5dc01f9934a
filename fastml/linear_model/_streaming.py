"""What lets least squares go on to more rows, exactly."""

from abc import ABCMeta, abstractmethod
from typing import Any, Self

from fastml._base.estimator import fitting
from fastml._solvers.lstsq.least_squares import Solution
from fastml._solvers.lstsq.normal_equations import Design
from fastml._solvers.lstsq.tsqr import Root, root_of_rows, tally_of
from fastml._typing import Data
from fastml.linear_model._base import LinearRegressor

MOST_KEPT = 512  # columns up to which fit keeps a summary of its rows: 2 MiB


class StreamingRegressor(LinearRegressor, metaclass=ABCMeta):
    # The method that made it, fit_intercept, whether it holds the scatter in place of its root, and a Root.
    _seen: tuple[Any, ...] | None

    def _from_format_1(self, state: dict[str, Any]) -> None:
        super()._from_format_1(state)
        if "coef_" in state:
            state.setdefault("_seen", None)

    @abstractmethod
    def _solve(self, design: Design, flat: bool) -> Solution:
        """Set the fitted attributes."""

    @fitting
    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        rows, flat = self._rows(X, y, sample_weight)
        design, root = self._condensed(rows)
        route, self._seen = self._solve(design, flat).route, None
        if rows.d <= MOST_KEPT:
            if root is None and route == "cholesky":  # its root is taken only if it is wanted
                tally = tally_of(design.weights, len(design.Y))
                self._seen = "fit", design.intercept, True, tally, *design.moments[1:]
            else:
                self._seen = "fit", bool(self.fit_intercept), False, *(root or Root.of(design))
        return self

    @fitting
    def partial_fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Add rows. The result equals a fit to all the rows so far.

        The model keeps a square matrix for this. So does ``fit``, up to 512 columns, and it is stored with the model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
        sample_weight : array-like of shape (n_samples,), optional

        Returns
        -------
        self
        """
        fresh, intercept = not hasattr(self, "coef_"), bool(self.fit_intercept)
        if getattr(self, "solver", "") == "gd":
            raise ValueError("partial_fit is exact, so it takes no solver='gd'. For steps, use SGDRegressor.")
        rows, flat = self._rows(X, y, sample_weight, fresh=fresh)
        root = root_of_rows(rows, intercept, each=True)
        if not fresh:
            if self._seen is None or self._seen[1] != intercept:
                raise ValueError(
                    "This model has no summary of its earlier rows to add to. The one that fit makes needs at most "
                    f"{MOST_KEPT} columns and the same fit_intercept, and fastml 0.2.0 did not store it. Fit again, or "
                    "use partial_fit from the start."
                )
            root = (Root.from_scatter if self._seen[2] else Root)(*self._seen[3:]).merged(root)
        self._solve(root.design(rows.d, intercept, rows.dtype), flat)
        self._seen = "partial_fit", intercept, False, *root
        return self
