"""Classical machine learning with compiled kernels, each checked against a NumPy twin."""

from importlib.metadata import version

from fastml import (
    anomaly,
    cluster,
    decomposition,
    discriminant_analysis,
    hmm,
    linear_model,
    metrics,
    mixture,
    naive_bayes,
    neural_network,
    optimize,
    svm,
)
from fastml._backend import ParityError, config, show_config
from fastml.anomaly import GaussianAnomalyDetector
from fastml.cluster import KMeans, KMedians, MiniBatchKMeans
from fastml.decomposition import PCA, FactorAnalysis, FastICA, KernelPCA
from fastml.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from fastml.hmm import CategoricalHMM, GaussianHMM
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
    Summary,
    TweedieRegressor,
)
from fastml.mixture import GaussianMixture
from fastml.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB, MultinomialNB
from fastml.neural_network import MLPClassifier, MLPRegressor
from fastml.svm import SVC, SVR, LinearSVC, OneClassSVM

__version__ = version("fastml")

__all__ = [
    "PCA",
    "SVC",
    "SVR",
    "BayesianRidge",
    "BernoulliNB",
    "CategoricalHMM",
    "CategoricalNB",
    "ElasticNet",
    "ElasticNetCV",
    "FactorAnalysis",
    "FastICA",
    "GammaRegressor",
    "GaussianAnomalyDetector",
    "GaussianHMM",
    "GaussianMixture",
    "GaussianNB",
    "GeneralizedLinearModel",
    "KMeans",
    "KMedians",
    "KernelPCA",
    "Lasso",
    "LassoCV",
    "LinearDiscriminantAnalysis",
    "LinearRegression",
    "LinearSVC",
    "LogisticRegression",
    "LogisticRegressionCV",
    "MLPClassifier",
    "MLPRegressor",
    "MiniBatchKMeans",
    "MultinomialNB",
    "NonlinearRegression",
    "OneClassSVM",
    "ParityError",
    "Perceptron",
    "PoissonRegressor",
    "QuadraticDiscriminantAnalysis",
    "Ridge",
    "RidgeCV",
    "SGDClassifier",
    "SGDRegressor",
    "Summary",
    "TweedieRegressor",
    "anomaly",
    "cluster",
    "config",
    "decomposition",
    "discriminant_analysis",
    "hmm",
    "linear_model",
    "metrics",
    "mixture",
    "naive_bayes",
    "neural_network",
    "optimize",
    "show_config",
    "svm",
]
