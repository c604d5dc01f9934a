"""Standard errors, tests and intervals for a fitted model."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse, special
from scipy.sparse.linalg import LinearOperator, eigsh, splu

from fastml._backend import kernels
from fastml._base.factorisations import interruptible, svdvals
from fastml._base.input.features import to_dense
from fastml._base.stats.estimable import Covariance, Dependence
from fastml._base.tables import Report, Table
from fastml._typing import Array, Matrix

LANCZOS_VECTORS = 8  # the extreme eigenvalue of a design usually stands apart, and a longer basis would be wasted
LANCZOS_RESIDUAL = 1e-5  # relative; an eigenvalue that stands apart is then right to about its square


@dataclass(frozen=True, repr=False, eq=False)
class Summary(Report):
    """What ``summary()`` returns. It prints as a table, in a terminal and in a notebook.

    A term that has no estimate is NaN in every array, and is named in ``infinite`` or ``aliased``.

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
        Weights count as repeated rows, unless they are variance weights. Separated rows do not count.
    deviance : float
        For least squares, the sum of the squared residuals.
    dispersion : float
        Pearson's estimate; but 1 for the Bernoulli, Poisson and negative binomial families, unless it was asked for.
    log_likelihood, aic : float or None
        None for a quasi-likelihood, and for a Tweedie power whose density has no closed form. The AIC counts an
        estimated overdispersion, but not the dispersion.
    condition_number : float
        Of the design matrix in its own units, with its column of ones, and with each row weighted as in the fit's last
        step. Of dependent columns, only an independent set counts.
    cov_type : str
        The kind of standard errors.
    n_clusters : int or None
    statuses : tuple of str
        For each term: "estimated", "infinite" or "aliased".
    infinite : tuple of str
        The terms with no finite estimate, since some rows can be fitted perfectly: a level with no claims, say. The
        other terms are those of the model without such rows.
    aliased : tuple of str
        The terms that the data cannot tell apart, since their columns are linearly dependent.
    overdispersion, overdispersion_error : float or None
        For the negative binomial family: its estimate, if it was not given, and the standard error of that.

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
    cov_type: str = "nonrobust"
    n_clusters: int | None = None
    statuses: tuple[str, ...] = ()
    overdispersion: float | None = None
    overdispersion_error: float | None = None

    @property
    def infinite(self) -> tuple[str, ...]:
        """The names of the terms with no finite estimate."""
        return self._named("infinite")

    @property
    def aliased(self) -> tuple[str, ...]:
        """The names of the terms whose columns are linearly dependent."""
        return self._named("aliased")

    def _named(self, status: str) -> tuple[str, ...]:
        return tuple(name for name, own in zip(self.names, self._statuses(), strict=True) if own == status)

    def to_frame(self) -> Any:
        """A row for each term, with its name as the index. This needs pandas.

        Returns
        -------
        pandas.DataFrame
            With the columns "coefficient", "std_error", "statistic", "p_value", "lower", "upper" and "status". The
            status is "estimated", "infinite" or "aliased".
        """
        import pandas as pd

        labels = ["coefficient", "std_error", "statistic", "p_value", "lower", "upper"]
        columns = dict(zip(labels, self._figures(), strict=True)) | {"status": self._statuses()}
        return pd.DataFrame(columns, index=pd.Index(self.names, name="term"))

    def _figures(self) -> tuple[Array, ...]:
        return self.coefficients, self.standard_errors, self.statistics, self.p_values, *self.intervals.T

    def _statuses(self) -> list[str]:
        return list(self.statuses) or ["estimated"] * len(self.names)

    def _parts(self) -> Iterable[Table | str]:
        tail = (1 - self.level) / 2
        head = ["", "coefficient", "std error", self.statistic, "p", f"{100 * tail:g}%", f"{100 - 100 * tail:g}%"]
        rows = [
            [name, *figures] if status == "estimated" else [name, status, *"-" * (len(figures) - 1)]
            for name, status, *figures in zip(self.names, self._statuses(), *self._figures(), strict=True)
        ]
        return Table(self.title, head, rows), self._footer(), *self._notes()

    def _footer(self) -> str:
        figures = {"observations": self.n_observations, "residual df": self.residual_df, "deviance": self.deviance}
        figures |= {} if self.aic is None else {"AIC": self.aic}
        shown = ", ".join(f"{name} {value:.7g}" for name, value in figures.items())
        return f"{shown}, condition number {self.condition_number:.3g}"

    def _notes(self) -> Iterator[str]:
        if self.n_clusters is not None:
            yield f"errors clustered in {self.n_clusters} groups"
        elif self.cov_type != "nonrobust":
            yield f"robust errors, {self.cov_type}"
        elif self.statistic == "z" and self.dispersion != 1:
            yield f"dispersion {self.dispersion:.5g}"
        if self.overdispersion == 0:
            yield "overdispersion 0: the counts vary no more than Poisson's, whose fit this is"
        elif self.overdispersion is not None:
            yield f"overdispersion {self.overdispersion:.5g}, std error {self.overdispersion_error:.5g}"
        if self.infinite:
            yield "infinite: some rows can be fitted perfectly, and are left out. Merge their levels with others."
        if self.aliased:
            yield "aliased: these columns are linearly dependent. Drop one of each such set, such as a one-hot level."


class GoodnessOfFit(NamedTuple):
    n: float  # observations
    deviance: float
    dispersion: float
    likelihood: float | None  # its logarithm; None if the density has no closed form
    statistic: str  # "t" for Student's test, or "z" for Wald's
    pearson: float | None = None  # Pearson's chi-squared, where it can estimate a dispersion
    overdispersion: float | None = None  # if it was estimated
    overdispersion_error: float | None = None


class UnscaledVariances(NamedTuple):
    variances: Array  # of the terms, at dispersion 1; NaN for one that has no estimate
    condition: float  # the design matrix's condition number
    dependent: int = 0  # the number of parameters, less the rank
    aliased: Array | None = None  # which terms have dependent columns


class Recession(NamedTuple):
    """Enough to make the limiting model again, from the rows of a fit that has no maximum."""

    origin: Array  # of the columns, about which the other two are given
    direction: Array  # along which the likelihood rises for ever
    basis: Array  # the parameters that are independent on the rows that remain


class RobustErrors(NamedTuple):
    cov_type: str
    variances: Array
    n_clusters: int | None


class FitStatistics(NamedTuple):
    """What a fit keeps for its summary. A model stores ``to_state()``, since stored state holds no class of ours."""

    coefficients: Array  # with the intercept first
    goodness: GoodnessOfFit
    unscaled: UnscaledVariances
    recession: Recession | None = None  # if some rows are separated

    @property
    def rank(self) -> int:
        return len(self.coefficients) - self.unscaled.dependent

    def to_state(self) -> dict[str, Any]:
        own = {"coefficients": self.coefficients, "recession": self.recession and tuple(self.recession)}
        return own | self.goodness._asdict() | self.unscaled._asdict()

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Self | NoStatistics":
        """A field that has a default may be absent, as it is in a model of format 1."""
        if "refusal" in state:
            return NoStatistics(state["refusal"])
        goodness = GoodnessOfFit(**{name: state[name] for name in GoodnessOfFit._fields if name in state})
        unscaled = UnscaledVariances(**{name: state[name] for name in UnscaledVariances._fields if name in state})
        recession = Recession(*state["recession"]) if state.get("recession") else None
        return cls(state["coefficients"], goodness, unscaled, recession)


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


def _largest_eigenvalue(product: Callable[[Array], Array], size: int) -> float:
    operator = LinearOperator((size, size), product, dtype=float)
    start = np.random.default_rng(0).random(size)
    return float(eigsh(operator, 1, v0=start, ncv=LANCZOS_VECTORS, tol=LANCZOS_RESIDUAL, return_eigenvectors=False)[0])


def _condition_by_products(dependence: Dependence, covariance: Covariance, to_raw: Matrix) -> float:
    """From the largest eigenvalues of the terms' covariance and of their information, neither of which is formed."""
    assert dependence.elimination is not None
    levels, rest, reciprocals, ratios, _ = dependence.elimination
    diagonal = np.divide(1, reciprocals, out=np.zeros(len(reciprocals)), where=reciprocals > 0)
    R, factorised = dependence.R, dependence.factorised
    ratios = ratios[:, rest.searchsorted(factorised)]
    to_raw = sparse.csc_array(to_raw)
    transposed = to_raw.T
    from_raw = splu(to_raw, permc_spec="NATURAL").solve

    def by_covariance(terms: Array) -> Array:
        v = transposed @ terms
        return np.asarray(to_raw @ (covariance.own * v + covariance.shared @ (v @ covariance.shared)))

    def by_information(terms: Array) -> Array:
        v = from_raw(terms)
        product = np.zeros(len(v))
        product[levels] = diagonal * (v[levels] + ratios @ v[factorised])
        product[factorised] = product[levels] @ ratios + R @ v[factorised] @ R
        return np.asarray(from_raw(product, "T"))

    size = to_raw.shape[0]
    return float(np.sqrt(_largest_eigenvalue(by_covariance, size) * _largest_eigenvalue(by_information, size)))


def estimable_variances(dependence: Dependence, to_raw: Matrix) -> UnscaledVariances:
    """``unscaled_variances`` where the information may be singular."""
    if dependence.elimination is None:
        variances, condition, *_ = unscaled_variances(dependence.R, to_dense(to_raw)[:, dependence.basis])
    else:
        covariance = dependence.covariance()
        variances = covariance.variances(to_raw)
        condition = _condition_by_products(dependence, covariance, to_raw)
    if not len(dependence.others):
        return UnscaledVariances(variances, condition)
    aliased = ~dependence.is_estimable(to_raw)
    return UnscaledVariances(np.where(aliased, np.nan, variances), condition, len(dependence.others), aliased)


def intercept_first(origin: Array, intercept: bool) -> Array:
    """The matrix from [w, b] about an origin to the raw [b, w], or from w to w."""
    d = len(origin)
    return np.vstack([np.append(-origin, 1), np.eye(d, d + 1)]) if intercept else np.eye(d)


def sparse_intercept_first(origin: Array, intercept: bool, outputs: int) -> Matrix:
    """``intercept_first`` for each output, down the diagonal."""
    d = len(origin)
    first = np.append(-origin, 1.0) if intercept else np.zeros(0)
    used = np.flatnonzero(first)
    starts = np.append(np.zeros(int(intercept), int), len(used) + np.arange(d + 1))
    block = sparse.csr_array((np.append(first[used], np.ones(d)), np.append(used, np.arange(d)), starts))
    return block if outputs == 1 else sparse.block_diag([block] * outputs, format="csr")


def parameter_names(estimator: Any) -> list[str]:
    """A pipeline gives its model ``_encoded_names``."""
    columns = getattr(estimator, "feature_names_in_", [f"x{j}" for j in range(estimator.n_features_in_)])
    columns = getattr(estimator, "_encoded_names", columns)
    return ["intercept"] * bool(estimator.fit_intercept) + list(columns)


def gaussian_goodness(squares: float, observations: float, parameters: int) -> GoodnessOfFit:
    """Of a least-squares fit with this sum of squared residuals."""
    with np.errstate(divide="ignore", invalid="ignore"):
        likelihood = -observations / 2 * (np.log(2 * np.pi * squares / observations) + 1)
        dispersion = np.float64(squares) / (observations - parameters)
    return GoodnessOfFit(observations, squares, dispersion, likelihood, "t")


def with_pearson_dispersion(fit: FitStatistics) -> FitStatistics:
    """The quasi-likelihood's statistics, for a family whose dispersion is otherwise 1."""
    goodness = fit.goodness
    if goodness.dispersion != 1:
        return fit
    if goodness.pearson is None:
        raise ValueError(
            "dispersion='pearson' needs counts or shares, since zeros and ones say nothing of a dispersion. A model "
            "that fastml 0.2.0 stored must be fitted again for it."
        )
    dispersion = goodness.pearson / (goodness.n - fit.rank)
    return fit._replace(goodness=goodness._replace(dispersion=dispersion, likelihood=None))


def require_statistics(title: str, fit: FitStatistics | NoStatistics, level: float) -> FitStatistics:
    if isinstance(fit, NoStatistics):
        raise ValueError(f"{title} has no summary: {fit.reason}")
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1; got {level!r}.")
    if fit.goodness.n <= fit.rank:
        raise ValueError(
            f"{title} has no summary: its {fit.rank} parameters need more than {fit.goodness.n:g} observations. "
            "Weights count as repeated rows, unless a generalised model has weight_type='variance'."
        )
    return fit


def summarise(
    title: str, names: list[str], fit: FitStatistics | NoStatistics, level: float, robust: RobustErrors | None = None
) -> Summary:
    fit = require_statistics(title, fit, level)
    goodness = fit.goodness
    df = goodness.n - fit.rank
    cov_type, variances, n_clusters = robust or ("nonrobust", fit.unscaled.variances * goodness.dispersion, None)
    errors = np.sqrt(variances)
    lacking = np.isnan(fit.unscaled.variances)
    aliased = np.zeros(len(names), bool) if fit.unscaled.aliased is None else fit.unscaled.aliased & lacking
    coefficients = np.where(lacking, np.nan, fit.coefficients)
    with np.errstate(divide="ignore", invalid="ignore"):
        statistics = coefficients / errors
    if goodness.statistic == "t":
        test_df = df if n_clusters is None else n_clusters - 1
        tails = special.stdtr(test_df, -abs(statistics))
        critical_value = special.stdtrit(test_df, (1 + level) / 2)
    else:
        tails = special.ndtr(-abs(statistics))
        critical_value = special.ndtri((1 + level) / 2)
    estimated = fit.rank + (goodness.overdispersion is not None)
    return Summary(
        title=title,
        names=names,
        coefficients=coefficients,
        standard_errors=errors,
        statistic=goodness.statistic,
        statistics=statistics,
        p_values=2 * tails,
        intervals=coefficients[:, None] + critical_value * errors[:, None] * [-1, 1],
        level=level,
        n_observations=goodness.n,
        residual_df=df,
        deviance=goodness.deviance,
        dispersion=goodness.dispersion,
        log_likelihood=goodness.likelihood,
        aic=None if goodness.likelihood is None else 2 * estimated - 2 * goodness.likelihood,
        condition_number=fit.unscaled.condition,
        cov_type=cov_type,
        n_clusters=n_clusters,
        statuses=tuple(np.select([aliased, lacking], ["aliased", "infinite"], "estimated").tolist()),
        overdispersion=goodness.overdispersion,
        overdispersion_error=goodness.overdispersion_error,
    )
