"""Standard errors, tests and intervals for a fitted model."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special

from fastml._backend import kernels
from fastml._base.factorisations import interruptible, svdvals
from fastml._base.tables import Report, Table
from fastml._typing import Array


@dataclass(frozen=True, repr=False, eq=False)
class Summary(Report):
    """What ``summary()`` returns. It prints as a table, in a terminal and in a notebook.

    Weights count as repeated rows.

    Attributes
    ----------
    names : list of str
        "intercept" first, if there is one, and then the columns' names.
    coefficients, standard_errors, statistics, p_values : ndarray of shape (n_parameters,)
        The statistic is Student's t for least squares, and otherwise Wald's z. The p-value is two-sided.
    intervals : ndarray of shape (n_parameters, 2)
        Confidence intervals at ``level``.
    level : float
    n_observations, residual_df : float
    deviance : float
        For least squares, the sum of the squared residuals.
    dispersion : float
        1 for the Bernoulli and Poisson families; otherwise Pearson's estimate.
    log_likelihood, aic : float or None
        None for a Tweedie power whose density has no closed form. The AIC does not count the dispersion.
    condition_number : float
        Of the design matrix in its own units, with its column of ones, and with each row weighted as in the fit's last
        step.

    Examples
    --------
    >>> from fastml import LinearRegression
    >>> summary = LinearRegression().fit([[0], [1], [2], [3]], [1, 3, 4, 8]).summary()
    >>> summary.names, summary.standard_errors.round(3)
    (['intercept', 'x0'], array([0.794, 0.424]))
    """

    title: str
    names: list[str]
    coefficients: Array
    standard_errors: Array
    statistic: str
    statistics: Array
    p_values: Array
    intervals: Array
    level: float
    n_observations: float
    residual_df: float
    deviance: float
    dispersion: float
    log_likelihood: float | None
    aic: float | None
    condition_number: float

    def _parts(self) -> Iterable[Table | str]:
        tail = (1 - self.level) / 2
        head = ["", "coefficient", "std error", self.statistic, "p", f"{100 * tail:g}%", f"{100 - 100 * tail:g}%"]
        columns = self.names, self.coefficients, self.standard_errors, self.statistics, self.p_values, *self.intervals.T
        return Table(self.title, head, zip(*columns, strict=True)), self._footer()

    def _footer(self) -> str:
        figures = {"observations": self.n_observations, "residual df": self.residual_df, "deviance": self.deviance}
        figures |= {} if self.aic is None else {"AIC": self.aic}
        shown = ", ".join(f"{name} {value:.7g}" for name, value in figures.items())
        return f"{shown}, condition number {self.condition_number:.3g}"


class GoodnessOfFit(NamedTuple):
    n: float  # observations: the sum of the weights
    deviance: float
    dispersion: float
    likelihood: float | None  # its logarithm; None if the density has no closed form
    statistic: str  # "t" for Student's test, or "z" for Wald's


class UnscaledVariances(NamedTuple):
    variances: Array  # of the parameters, at dispersion 1
    condition: float  # the design matrix's condition number


class FitStatistics(NamedTuple):
    """What a fit keeps for its summary. A model stores ``to_state()``, since stored state holds no class of ours."""

    coefficients: Array  # with the intercept first
    goodness: GoodnessOfFit
    unscaled: UnscaledVariances

    def to_state(self) -> dict[str, Any]:
        return {"coefficients": self.coefficients} | self.goodness._asdict() | self.unscaled._asdict()

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Self | NoStatistics":
        if "refusal" in state:
            return NoStatistics(state["refusal"])
        goodness = GoodnessOfFit(*(state[name] for name in GoodnessOfFit._fields))
        return cls(state["coefficients"], goodness, UnscaledVariances(state["variances"], state["condition"]))


class NoStatistics(NamedTuple):
    """What a fit keeps instead, if it can have no summary."""

    reason: str  # completes "The model has no summary: "

    def to_state(self) -> dict[str, Any]:
        return {"refusal": self.reason}


DEPENDENT = NoStatistics("its columns are linearly dependent. Drop one of each such set, such as a one-hot level.")


def unscaled_variances(R: Array, to_raw: Array) -> UnscaledVariances:
    """For the parameters ``to_raw @ theta``, where R is upper triangular and R'R is the information about theta."""
    covariance_factor = interruptible(kernels.lapack.triangular_solve)(R, to_raw.T, True)
    singular_values = svdvals(covariance_factor)
    with np.errstate(divide="ignore"):
        condition = float(singular_values[0] / singular_values[-1])
    return UnscaledVariances((covariance_factor**2).sum(axis=0), condition)


def intercept_first(origin: Array, intercept: bool) -> Array:
    """The matrix from [w, b] about an origin to the raw [b, w], or from w to w."""
    d = len(origin)
    return np.vstack([np.append(-origin, 1), np.eye(d, d + 1)]) if intercept else np.eye(d)


def parameter_names(estimator: Any) -> list[str]:
    columns = getattr(estimator, "feature_names_in_", [f"x{j}" for j in range(estimator.n_features_in_)])
    return ["intercept"] * bool(estimator.fit_intercept) + list(columns)


def gaussian_goodness(squares: float, observations: float, parameters: int) -> GoodnessOfFit:
    """Of a least-squares fit with this sum of squared residuals."""
    with np.errstate(divide="ignore", invalid="ignore"):
        likelihood = -observations / 2 * (np.log(2 * np.pi * squares / observations) + 1)
        dispersion = np.float64(squares) / (observations - parameters)
    return GoodnessOfFit(observations, squares, dispersion, likelihood, "t")


def summarise(title: str, names: list[str], fit: FitStatistics | NoStatistics, level: float) -> Summary:
    if isinstance(fit, NoStatistics):
        raise ValueError(f"{title} has no summary: {fit.reason}")
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1; got {level!r}.")
    goodness = fit.goodness
    df = goodness.n - len(names)
    if df <= 0:
        raise ValueError(
            f"{title} has no summary: its {len(names)} parameters need more than {goodness.n:g} observations. "
            "Weights count as repeated rows, so they should average at least 1."
        )
    errors = np.sqrt(fit.unscaled.variances * goodness.dispersion)
    with np.errstate(divide="ignore", invalid="ignore"):
        statistics = fit.coefficients / errors
    if goodness.statistic == "t":
        tails = special.stdtr(df, -abs(statistics))
        critical_value = special.stdtrit(df, (1 + level) / 2)
    else:
        tails = special.ndtr(-abs(statistics))
        critical_value = special.ndtri((1 + level) / 2)
    return Summary(
        title=title,
        names=names,
        coefficients=fit.coefficients,
        standard_errors=errors,
        statistic=goodness.statistic,
        statistics=statistics,
        p_values=2 * tails,
        intervals=fit.coefficients[:, None] + critical_value * errors[:, None] * [-1, 1],
        level=level,
        n_observations=goodness.n,
        residual_df=df,
        deviance=goodness.deviance,
        dispersion=goodness.dispersion,
        log_likelihood=goodness.likelihood,
        aic=None if goodness.likelihood is None else 2 * len(names) - 2 * goodness.likelihood,
        condition_number=fit.unscaled.condition,
    )
