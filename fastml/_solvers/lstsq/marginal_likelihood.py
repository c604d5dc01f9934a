"""The marginal likelihood of Bayesian ridge regression (MacKay, 1992, Bayesian interpolation).

In the basis of X's singular vectors, it takes a few operations for each column.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastml._base.factorisations import svd
from fastml._solvers.lstsq.normal_equations import Design, basic_solution, factorise, residual_squares
from fastml._solvers.lstsq.wide import DUAL_LIMIT, WideDesign
from fastml._typing import Array

VAGUE = 1e-6  # a default prior's rate, as a share of the variance that it concerns
TINY = 1e-100  # in the same terms; it keeps a precision finite when its prior is flat and the fit is perfect
MARGIN = 1e12  # a penalty this far beyond all the squared singular values does nothing, or leaves nothing
WIDE = 2  # columns for each row, from which the rows' Gram matrix is the quicker way
SPACING = 0.25  # of the log penalties that are compared; each term of the evidence bends over a width of about 1
ZOOMS = 3  # finer grids about the best penalty, after which a parabola finds the peak to rounding
ZOOM = np.linspace(-1, 1, 17)  # each one's points, in steps of the grid before


class Gamma(NamedTuple):
    """A prior on a precision."""

    shape: float
    rate: float

    def log_density(self, precision: float) -> float:
        """In the precision's logarithm, and up to a constant."""
        return float(self.shape * np.log(precision) - self.rate * precision)


class Posterior(NamedTuple):
    """The ridge fit under one penalty."""

    effective_parameters: float
    squared_norm: float  # of the weights
    squared_error: float


def through_rows(design: Design) -> WideDesign | None:
    """The design by way of its rows' Gram matrix, if that is the smaller one and resolves every direction."""
    n, d = design.X.shape
    if WIDE * n > d:
        return None
    wide = WideDesign.of(design)
    squares, _ = wide.eigenpairs
    return wide if len(squares) and squares[-1] > DUAL_LIMIT * squares.sum() else None


class Spectrum(NamedTuple):
    """All that the evidence needs of the rows."""

    n: float  # their weight
    squares: Array  # the squared singular values of the centred X
    explained: Array  # the squares of y's components along the singular vectors
    unexplained: float  # the squared length of the rest of y

    @classmethod
    def of(cls, design: Design) -> "Spectrum":
        if wide := through_rows(design):
            squares, U = wide.eigenpairs
            weight = len(design.Y) if design.weights is None else design.weights.sum()
            return cls(float(weight), squares, (U.T @ wide.targets[:, 0]) ** 2, 0.0)
        factor = factorise(design, 0)
        U, singular_values, _ = svd(factor.root(), full_matrices=False)
        unexplained = residual_squares(design, factor, 0, basic_solution(design, factor, 0, 0, False))
        return cls(design.moments.weight, singular_values**2, (U.T @ factor.projected[:, 0]) ** 2, unexplained)

    @property
    def target_variance(self) -> float:
        return float((self.unexplained + self.explained.sum()) / self.n) or 1.0

    @property
    def weight_variance(self) -> float:
        """That of weights which would explain all of y."""
        return self.target_variance / (float(self.squares.sum() / self.n) or 1.0)

    def posterior(self, penalty: float) -> Posterior:
        totals = self.squares + penalty
        kept = self.squares / totals
        error = self.unexplained + (self.explained * (penalty / totals) ** 2).sum()
        return Posterior(kept.sum(), (self.explained * kept / totals).sum(), error)


@dataclass
class Evidence:
    """A function of the noise's precision alpha and the weights' lambda, whose ratio is ridge regression's penalty."""

    spectrum: Spectrum
    noise_prior: Gamma
    weight_prior: Gamma

    def log(self, alpha: float, lambda_: float) -> float:
        n = self.spectrum.n
        squares = self.spectrum.squares
        _, norm, error = self.spectrum.posterior(lambda_ / alpha)
        fit = n * np.log(alpha / (2 * np.pi)) - alpha * error - lambda_ * norm
        volume = np.log1p(squares / (lambda_ / alpha)).sum()
        return float((fit - volume) / 2 + self.noise_prior.log_density(alpha) + self.weight_prior.log_density(lambda_))

    def update(self, alpha: float, lambda_: float) -> tuple[float, float]:
        """MacKay's fixed-point update of alpha and lambda."""
        spectrum = self.spectrum
        noise = self.noise_prior
        weight = self.weight_prior
        count, norm, error = spectrum.posterior(lambda_ / alpha)
        alpha = max(spectrum.n - count + 2 * noise.shape, TINY)
        alpha /= max(error + 2 * noise.rate, TINY * spectrum.target_variance)
        lambda_ = max(count + 2 * weight.shape, TINY)
        lambda_ /= max(norm + 2 * weight.rate, TINY * spectrum.weight_variance)
        return alpha, lambda_

    def _profile(self, penalties: Array, n: float) -> tuple[Array, Array]:
        """For each penalty the best alpha, and the log evidence there up to a constant, as if from n rows."""
        spectrum = self.spectrum
        noise = self.noise_prior
        weight = self.weight_prior
        ratios = spectrum.squares / penalties[:, None]
        cost = spectrum.unexplained + (spectrum.explained / (1 + ratios)).sum(axis=1)
        rates = np.maximum(cost / 2 + noise.rate + weight.rate * penalties, TINY * spectrum.target_variance)
        shape = n / 2 + noise.shape + weight.shape
        log_evidence = weight.shape * np.log(penalties) - shape * np.log(rates) - np.log1p(ratios).sum(axis=1) / 2
        return shape / rates, log_evidence

    def _peak_near(self, center: float) -> float:
        """The best log penalty within about a ``SPACING`` of this one. A grid costs little more than one point."""
        step = SPACING
        for _ in range(ZOOMS):
            grid = center + step * ZOOM
            heights = self._profile(np.exp(grid), self.spectrum.n)[1]
            at = int(heights.argmax())
            center = float(grid[at])
            step = grid[1] - grid[0]
        if not 0 < at < len(grid) - 1:
            return center
        rise, fall = heights[at] - heights[[at - 1, at + 1]]
        return float(center + step / 2 * (rise - fall) / (rise + fall))

    def global_maximum(self, intercept: bool) -> tuple[float, float]:
        """Alpha and lambda. Columns in unlike units give several maxima, and MacKay's updates find only the nearest."""
        n = self.spectrum.n
        squares = self.spectrum.squares[self.spectrum.squares > 0]
        ends = np.log([squares.min(), squares.max()] if len(squares) else [1, 1])
        grid = np.arange(ends[0] - np.log(MARGIN), ends[1] + np.log(MARGIN), SPACING)
        # The row that centring uses up would pass for a perfect fit, and raise a false peak where X interpolates y.
        at = int(self._profile(np.exp(grid), max(n - intercept, n / 2))[1].argmax())
        log_evidence = np.pad(self._profile(np.exp(grid), n)[1], 1, constant_values=-np.inf)
        # Walk uphill to the true evidence's nearest maximum. The padding puts grid[at] at index at + 1.
        while step := int(log_evidence[[at + 1, at, at + 2]].argmax()):
            at += -1 if step == 1 else 1
        penalty = np.exp([self._peak_near(grid[at])])
        alpha = float(self._profile(penalty, n)[0][0])
        return alpha, alpha * float(penalty[0])
