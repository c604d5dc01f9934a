"""Generalised linear models of one family each, under scikit-learn's names."""

from typing import ClassVar

from fastml._base import rules
from fastml._typing import Data
from fastml.linear_model._glm import POWER, SHARED_RULES, GeneralizedLinearModel


class PoissonRegressor(GeneralizedLinearModel):
    """Poisson regression with the log link, for counts and rates.

    A form of :class:`GeneralizedLinearModel`, which describes the other parameters and the attributes.

    Parameters
    ----------
    alpha : float, default=1.0
        The L2 penalty.

    Examples
    --------
    >>> from fastml.linear_model import PoissonRegressor
    >>> PoissonRegressor(alpha=0).fit([[0], [1], [2]], [1, 2, 4]).predict([[3]]).round(6)
    array([8.])
    """

    _rules: ClassVar = SHARED_RULES
    family = "poisson"

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        solver: str = "auto",
        max_iter: int = 100,
        tol: float = 1e-4,
        warm_start: bool = False,
        verbose: int = 0,
        weight_type: str = "frequency",
        penalty_factor: Data = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.verbose = verbose
        self.weight_type = weight_type
        self.penalty_factor = penalty_factor


class GammaRegressor(GeneralizedLinearModel):
    """Gamma regression with the log link, for positive amounts.

    A form of :class:`GeneralizedLinearModel`, which describes the other parameters and the attributes.

    Parameters
    ----------
    alpha : float, default=1.0
        The L2 penalty.

    Examples
    --------
    >>> from fastml.linear_model import GammaRegressor
    >>> GammaRegressor(alpha=0).fit([[0], [1], [2]], [1, 2, 4]).predict([[3]]).round(6)
    array([8.])
    """

    _rules: ClassVar = SHARED_RULES
    family = "gamma"

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        solver: str = "auto",
        max_iter: int = 100,
        tol: float = 1e-4,
        warm_start: bool = False,
        verbose: int = 0,
        weight_type: str = "frequency",
        penalty_factor: Data = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.verbose = verbose
        self.weight_type = weight_type
        self.penalty_factor = penalty_factor


class TweedieRegressor(GeneralizedLinearModel):
    """Regression in which y's variance is a power of its mean.

    A form of :class:`GeneralizedLinearModel`, which describes the other parameters and the attributes.

    Parameters
    ----------
    power : float, default=0.0
        0 is Gaussian, 1 Poisson, 2 gamma and 3 inverse Gaussian. Between 1 and 2 it suits amounts that are often zero.
    link : {"auto", "identity", "log"}, default="auto"
        "auto" is the log for a positive power.
    alpha : float, default=1.0
        The L2 penalty.

    Examples
    --------
    >>> from fastml.linear_model import TweedieRegressor
    >>> TweedieRegressor(power=1.5, alpha=0).fit([[0], [1], [2]], [1, 2, 4]).predict([[3]]).round(6)
    array([8.])
    """

    _rules: ClassVar = SHARED_RULES | {"power": POWER, "link": rules.one_of("auto", "identity", "log")}
    family = "tweedie"

    def __init__(
        self,
        *,
        power: float = 0.0,
        link: str = "auto",
        alpha: float = 1.0,
        fit_intercept: bool = True,
        solver: str = "auto",
        max_iter: int = 100,
        tol: float = 1e-4,
        warm_start: bool = False,
        verbose: int = 0,
        weight_type: str = "frequency",
        penalty_factor: Data = None,
    ) -> None:
        self.power = power
        self.link = link
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.verbose = verbose
        self.weight_type = weight_type
        self.penalty_factor = penalty_factor
