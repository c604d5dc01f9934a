"""Exact ``partial_fit`` for least squares, from an R factor of the rows so far."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple, Self

import numpy as np

from fastml._base.estimator import fitting
from fastml._base.search.sharing import fit_each
from fastml._solvers.lstsq.least_squares import ITERATIVE, SMALL_GRAM, Solution
from fastml._solvers.lstsq.normal_equations import Design
from fastml._solvers.lstsq.tsqr import RFactor, Tally, r_factor_of
from fastml._typing import Array, Data
from fastml.linear_model._sharing import SharesMoments

MOST_KEPT = 512  # columns up to which fit keeps a summary of its rows: 2 MiB


class SeenRows(NamedTuple):
    """A summary of the rows so far. It is stored as a plain tuple, so the fields' order must stay."""

    method: str  # "fit" or "partial_fit", whichever made it
    intercept: bool
    is_scatter: bool  # whether ``matrix`` is the scatter, and not yet its R factor
    tally: Array
    mean: Array
    mean_error: Array
    matrix: Array

    @classmethod
    def from_r_factor(cls, method: str, intercept: bool, r_factor: RFactor) -> "SeenRows":
        return cls(method, intercept, False, np.array(r_factor.tally), r_factor.mean, r_factor.mean_error, r_factor.R)

    @classmethod
    def from_moments(cls, design: Design) -> "SeenRows":
        """Few fits are followed by ``partial_fit``, so the factorisation waits until one is."""
        tally = np.array(Tally.of(design.weights, len(design.Y)))
        moments = design.moments
        return cls("fit", design.intercept, True, tally, moments.mean, moments.mean_error, moments.scatter)

    def r_factor(self) -> RFactor:
        if self.is_scatter:
            return RFactor.from_scatter(Tally(*self.tally), self.mean, self.mean_error, self.matrix)
        return RFactor(Tally(*self.tally), self.mean, self.mean_error, self.matrix)


def _summary(design: Design, r_factor: RFactor | None, intercept: bool, by_cholesky: bool) -> tuple[Any, ...] | None:
    """What ``fit`` keeps for ``partial_fit``."""
    if design.X.shape[1] > MOST_KEPT:
        return None
    if r_factor is None and by_cholesky:
        return tuple(SeenRows.from_moments(design))
    return tuple(SeenRows.from_r_factor("fit", intercept, r_factor or RFactor.of(design)))


class StreamingRegressor(SharesMoments):
    solver: str
    _reads_in_place = True
    _seen: tuple[Any, ...] | None  # the fields of SeenRows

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
        rows, flat = self._rows(X, y, sample_weight, in_place=True)
        design, r_factor = self._condensed(rows)
        self._finish(design, flat, partial(_summary, design, r_factor, bool(self.fit_intercept)))
        return self

    def _finish(self, design: Design, flat: bool, summary: Callable[[bool], tuple[Any, ...] | None]) -> None:
        self._seen = summary(self._solve(design, flat).route == "cholesky")

    @classmethod
    def _use_moments(cls, models: Sequence[Self], columns: int) -> bool:
        return columns <= SMALL_GRAM and not any(model.solver in ITERATIVE for model in models)

    @classmethod
    def _fit_design(
        cls, models: Sequence[Self], reader: Self, design: Design, r_factor: RFactor | None, flat: bool
    ) -> Sequence[Self | Exception]:
        summary = cache(partial(_summary, design, r_factor, bool(reader.fit_intercept)))
        return fit_each(models, reader, lambda model: model._finish(design, flat, summary))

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
        fresh = not hasattr(self, "coef_")
        intercept = bool(self.fit_intercept)
        if getattr(self, "solver", "") == "gd":
            raise ValueError("partial_fit is exact, so it takes no solver='gd'. For steps, use SGDRegressor.")
        rows, flat = self._rows(X, y, sample_weight, fresh=fresh, in_place=True)
        r_factor = r_factor_of(rows, intercept, each=True)
        if not fresh:
            r_factor = self._earlier_rows().merged(r_factor)
        self._solve(r_factor.design(rows.d, intercept, rows.dtype), flat)
        self._seen = tuple(SeenRows.from_r_factor("partial_fit", intercept, r_factor))
        return self

    def _earlier_rows(self) -> RFactor:
        seen = None if self._seen is None else SeenRows(*self._seen)
        if seen is None or seen.intercept != bool(self.fit_intercept):
            raise ValueError(
                "This model has no summary of its earlier rows to add to. The one that fit makes needs at most "
                f"{MOST_KEPT} columns and the same fit_intercept, and fastml 0.2.0 did not store it. Fit again, or "
                "use partial_fit from the start."
            )
        return seen.r_factor()
