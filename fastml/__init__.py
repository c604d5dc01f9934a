"""Classical machine learning with compiled kernels, each checked against a NumPy twin."""

from importlib.metadata import version

from fastml import (
    anomaly,
    association,
    cluster,
    decomposition,
    diagnostics,
    discriminant_analysis,
    ensemble,
    feature_selection,
    hmm,
    linear_model,
    mdp,
    metrics,
    mixture,
    naive_bayes,
    neighbors,
    neural_network,
    optimize,
    preprocessing,
    recommend,
    semi_supervised,
    svm,
)
from fastml._backend import ParityError, config, show_config
from fastml._base.publishing import publish
from fastml.anomaly import GaussianAnomalyDetector
from fastml.cluster import KMeans, KMedians, MiniBatchKMeans, SpectralClustering
from fastml.decomposition import PCA, FactorAnalysis, FastICA, KernelPCA
from fastml.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from fastml.ensemble import AdaBoostClassifier
from fastml.feature_selection import StepwiseSelector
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
from fastml.neighbors import KNeighborsClassifier, KNeighborsRegressor, LocallyWeightedRegression, NearestNeighbors
from fastml.neural_network import MLPClassifier, MLPRegressor
from fastml.preprocessing import MeanNormalizer
from fastml.recommend import CollaborativeFilter
from fastml.semi_supervised import LabelPropagation, LabelSpreading
from fastml.svm import SVC, SVR, LinearSVC, OneClassSVM

__version__ = version("fastml")

__all__ = [
    "PCA",
    "SVC",
    "SVR",
    "AdaBoostClassifier",
    "BayesianRidge",
    "BernoulliNB",
    "CategoricalHMM",
    "CategoricalNB",
    "CollaborativeFilter",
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
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KernelPCA",
    "LabelPropagation",
    "LabelSpreading",
    "Lasso",
    "LassoCV",
    "LinearDiscriminantAnalysis",
    "LinearRegression",
    "LinearSVC",
    "LocallyWeightedRegression",
    "LogisticRegression",
    "LogisticRegressionCV",
    "MLPClassifier",
    "MLPRegressor",
    "MeanNormalizer",
    "MiniBatchKMeans",
    "MultinomialNB",
    "NearestNeighbors",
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
    "SpectralClustering",
    "StepwiseSelector",
    "Summary",
    "TweedieRegressor",
    "anomaly",
    "association",
    "cluster",
    "config",
    "decomposition",
    "diagnostics",
    "discriminant_analysis",
    "ensemble",
    "feature_selection",
    "hmm",
    "linear_model",
    "mdp",
    "metrics",
    "mixture",
    "naive_bayes",
    "neighbors",
    "neural_network",
    "optimize",
    "preprocessing",
    "recommend",
    "semi_supervised",
    "show_config",
    "svm",
]

publish(__name__)
