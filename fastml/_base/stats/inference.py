"""Standard errors, tests and intervals for a fitted model."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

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


def spread_from_root(R: Array, to_raw: Array) -> dict[str, Any]:
    """The variances at dispersion 1 and the condition number, for parameters ``to_raw @ theta``.

    R'R is the information about theta, and R is upper triangular.
    """
    root = interruptible(kernels.lapack.triangular_solve)(R, to_raw.T, True)
    strengths = svdvals(root)
    with np.errstate(divide="ignore"):
        return {"variances": (root**2).sum(axis=0), "condition": float(strengths[0] / strengths[-1])}


def intercept_first(origin: Array, intercept: bool) -> Array:
    """The matrix from [w, b] about an origin to the raw [b, w], or from w to w."""
    d = len(origin)
    return np.vstack([np.append(-origin, 1), np.eye(d, d + 1)]) if intercept else np.eye(d)


def parameter_names(estimator: Any) -> list[str]:
    columns = getattr(estimator, "feature_names_in_", [f"x{j}" for j in range(estimator.n_features_in_)])
    return ["intercept"] * bool(estimator.fit_intercept) + list(columns)


def gaussian_evidence(squares: float, observations: float, parameters: int) -> dict[str, Any]:
    """The figures of a least-squares fit with this sum of squared residuals."""
    with np.errstate(divide="ignore", invalid="ignore"):
        likelihood = -observations / 2 * (np.log(2 * np.pi * squares / observations) + 1)
        dispersion = np.float64(squares) / (observations - parameters)
    return {
        "n": observations,
        "deviance": squares,
        "dispersion": dispersion,
        "likelihood": likelihood,
        "statistic": "t",
    }


def summarise(title: str, names: list[str], evidence: dict[str, Any], level: float) -> Summary:
    """``evidence`` is what a fit keeps: plain numbers, or under "refusal" why it has none."""
    if "refusal" in evidence:
        raise ValueError(f"{title} has no summary: {evidence['refusal']}")
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1; got {level!r}.")
    df, coefficients, likelihood = evidence["n"] - len(names), evidence["coefficients"], evidence["likelihood"]
    if df <= 0:
        raise ValueError(
            f"{title} has no summary: its {len(names)} parameters need more than {evidence['n']:g} observations. "
            "Weights count as repeated rows, so they should average at least 1."
        )
    errors = np.sqrt(evidence["variances"] * evidence["dispersion"])
    with np.errstate(divide="ignore", invalid="ignore"):
        statistics = coefficients / errors
    if evidence["statistic"] == "t":
        tails, reach = special.stdtr(df, -abs(statistics)), special.stdtrit(df, (1 + level) / 2)
    else:
        tails, reach = special.ndtr(-abs(statistics)), special.ndtri((1 + level) / 2)
    return Summary(
        title=title,
        names=names,
        coefficients=coefficients,
        standard_errors=errors,
        statistic=evidence["statistic"],
        statistics=statistics,
        p_values=2 * tails,
        intervals=coefficients[:, None] + reach * errors[:, None] * [-1, 1],
        level=level,
        n_observations=evidence["n"],
        residual_df=df,
        deviance=evidence["deviance"],
        dispersion=evidence["dispersion"],
        log_likelihood=likelihood,
        aic=None if likelihood is None else 2 * len(names) - 2 * likelihood,
        condition_number=evidence["condition"],
    )
