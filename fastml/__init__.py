"""Classical machine learning with compiled kernels, each checked against a NumPy twin."""

from importlib.metadata import version

from fastml import cluster, linear_model, metrics, neural_network, svm
from fastml._backend import ParityError, config, show_config
from fastml.cluster import KMeans, KMedians, MiniBatchKMeans
from fastml.linear_model import LinearRegression, Ridge, RidgeCV
from fastml.neural_network import MLPClassifier, MLPRegressor
from fastml.svm import SVC, SVR, OneClassSVM

__version__ = version("fastml")

__all__ = [
    "SVC",
    "SVR",
    "KMeans",
    "KMedians",
    "LinearRegression",
    "MLPClassifier",
    "MLPRegressor",
    "MiniBatchKMeans",
    "OneClassSVM",
    "ParityError",
    "Ridge",
    "RidgeCV",
    "cluster",
    "config",
    "linear_model",
    "metrics",
    "neural_network",
    "show_config",
    "svm",
]
