"""Linear models."""

from fastml._base.publishing import publish
from fastml._base.stats.inference import Summary
from fastml.linear_model._bayes import BayesianRidge
from fastml.linear_model._glm import GeneralizedLinearModel
from fastml.linear_model._glm_families import GammaRegressor, PoissonRegressor, TweedieRegressor
from fastml.linear_model._lasso import ElasticNet, Lasso
from fastml.linear_model._lasso_cv import ElasticNetCV, LassoCV
from fastml.linear_model._lasso_path import enet_path, lasso_path
from fastml.linear_model._least_squares import LinearRegression, Ridge
from fastml.linear_model._logistic import LogisticRegression
from fastml.linear_model._logistic_cv import LogisticRegressionCV
from fastml.linear_model._nonlinear import NonlinearRegression
from fastml.linear_model._ridge_classifier import RidgeClassifier
from fastml.linear_model._ridge_cv import RidgeCV
from fastml.linear_model._sgd_classifier import Perceptron, SGDClassifier
from fastml.linear_model._sgd_regressor import SGDRegressor

__all__ = [
    "BayesianRidge",
    "ElasticNet",
    "ElasticNetCV",
    "GammaRegressor",
    "GeneralizedLinearModel",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LogisticRegression",
    "LogisticRegressionCV",
    "NonlinearRegression",
    "Perceptron",
    "PoissonRegressor",
    "Ridge",
    "RidgeCV",
    "RidgeClassifier",
    "SGDClassifier",
    "SGDRegressor",
    "Summary",
    "TweedieRegressor",
    "enet_path",
    "lasso_path",
]

publish(__name__)
