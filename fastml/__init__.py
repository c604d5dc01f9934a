"""Classical machine learning with compiled kernels, each checked against a NumPy twin."""

from importlib.metadata import version

from fastml import cluster, linear_model, metrics, neural_network, optimize, svm
from fastml._backend import ParityError, config, show_config
from fastml.cluster import KMeans, KMedians, MiniBatchKMeans
from fastml.linear_model import (
    BayesianRidge,
    ElasticNet,
    ElasticNetCV,
    GammaRegressor,
    GeneralizedLinearModel,
    Lasso,
    LassoCV,
    LinearRegression,
    LogisticRegression,
    LogisticRegressionCV,
    NonlinearRegression,
    Perceptron,
    PoissonRegressor,
    Ridge,
    RidgeCV,
    SGDClassifier,
    SGDRegressor,
    TweedieRegressor,
)
from fastml.neural_network import MLPClassifier, MLPRegressor
from fastml.svm import SVC, SVR, LinearSVC, OneClassSVM

__version__ = version("fastml")

__all__ = [
    "SVC",
    "SVR",
    "BayesianRidge",
    "ElasticNet",
    "ElasticNetCV",
    "GammaRegressor",
    "GeneralizedLinearModel",
    "KMeans",
    "KMedians",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LinearSVC",
    "LogisticRegression",
    "LogisticRegressionCV",
    "MLPClassifier",
    "MLPRegressor",
    "MiniBatchKMeans",
    "NonlinearRegression",
    "OneClassSVM",
    "ParityError",
    "Perceptron",
    "PoissonRegressor",
    "Ridge",
    "RidgeCV",
    "SGDClassifier",
    "SGDRegressor",
    "TweedieRegressor",
    "cluster",
    "config",
    "linear_model",
    "metrics",
    "neural_network",
    "optimize",
    "show_config",
    "svm",
]
