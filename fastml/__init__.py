"""Classical machine learning with compiled kernels, each checked against a NumPy twin."""

from importlib import import_module
from importlib.metadata import version
from types import ModuleType

from fastml import (
    anomaly,
    association,
    cluster,
    compose,
    decomposition,
    diagnostics,
    discriminant_analysis,
    ensemble,
    export,
    feature_selection,
    grouped,
    hmm,
    impute,
    kernel_approximation,
    kernel_ridge,
    linear_model,
    mdp,
    metrics,
    mixture,
    model_selection,
    naive_bayes,
    neighbors,
    neural_network,
    optimize,
    pipeline,
    preprocessing,
    recommend,
    semi_supervised,
    svm,
    tree,
)
from fastml._backend import ParityError, config, show_config
from fastml._base.publishing import publish
from fastml._base.rules import UnsupportedError
from fastml.anomaly import GaussianAnomalyDetector
from fastml.cluster import DBSCAN, KMeans, KMedians, MiniBatchKMeans, SpectralClustering
from fastml.compose import ColumnTransformer, make_column_transformer
from fastml.decomposition import PCA, FactorAnalysis, FastICA, KernelPCA, TruncatedSVD
from fastml.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from fastml.ensemble import (
    AdaBoostClassifier,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    IsolationForest,
    RandomForestClassifier,
    RandomForestRegressor,
)
from fastml.feature_selection import StepwiseSelector
from fastml.grouped import GroupedEstimator
from fastml.hmm import CategoricalHMM, GaussianHMM
from fastml.impute import SimpleImputer
from fastml.kernel_approximation import Nystroem
from fastml.kernel_ridge import KernelRidge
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
    RidgeClassifier,
    RidgeCV,
    SGDClassifier,
    SGDRegressor,
    Summary,
    TweedieRegressor,
)
from fastml.mixture import GaussianMixture
from fastml.model_selection import GridSearchCV, RandomizedSearchCV
from fastml.naive_bayes import BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MixedNB, MultinomialNB
from fastml.neighbors import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    LocallyWeightedRegression,
    LocalOutlierFactor,
    NearestNeighbors,
)
from fastml.neural_network import MLPClassifier, MLPRegressor
from fastml.pipeline import Pipeline, make_pipeline
from fastml.preprocessing import (
    MeanNormalizer,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    StandardScaler,
)
from fastml.recommend import CollaborativeFilter, ImplicitFilter
from fastml.semi_supervised import LabelPropagation, LabelSpreading
from fastml.svm import SVC, SVR, LinearSVC, LinearSVR, OneClassSVM
from fastml.switch import accelerate
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor

__version__ = version("fastml")

__all__ = [
    "DBSCAN",
    "PCA",
    "SVC",
    "SVR",
    "AdaBoostClassifier",
    "BayesianRidge",
    "BernoulliNB",
    "CategoricalHMM",
    "CategoricalNB",
    "CollaborativeFilter",
    "ColumnTransformer",
    "ComplementNB",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ElasticNet",
    "ElasticNetCV",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "FactorAnalysis",
    "FastICA",
    "GammaRegressor",
    "GaussianAnomalyDetector",
    "GaussianHMM",
    "GaussianMixture",
    "GaussianNB",
    "GeneralizedLinearModel",
    "GridSearchCV",
    "GroupedEstimator",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
    "ImplicitFilter",
    "IsolationForest",
    "KMeans",
    "KMedians",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KernelPCA",
    "KernelRidge",
    "LabelPropagation",
    "LabelSpreading",
    "Lasso",
    "LassoCV",
    "LinearDiscriminantAnalysis",
    "LinearRegression",
    "LinearSVC",
    "LinearSVR",
    "LocalOutlierFactor",
    "LocallyWeightedRegression",
    "LogisticRegression",
    "LogisticRegressionCV",
    "MLPClassifier",
    "MLPRegressor",
    "MeanNormalizer",
    "MinMaxScaler",
    "MiniBatchKMeans",
    "MixedNB",
    "MultinomialNB",
    "NearestNeighbors",
    "NonlinearRegression",
    "Nystroem",
    "OneClassSVM",
    "OneHotEncoder",
    "OrdinalEncoder",
    "ParityError",
    "Perceptron",
    "Pipeline",
    "PoissonRegressor",
    "PolynomialFeatures",
    "QuadraticDiscriminantAnalysis",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "RandomizedSearchCV",
    "Ridge",
    "RidgeCV",
    "RidgeClassifier",
    "SGDClassifier",
    "SGDRegressor",
    "SimpleImputer",
    "SpectralClustering",
    "StandardScaler",
    "StepwiseSelector",
    "Summary",
    "TruncatedSVD",
    "TweedieRegressor",
    "UnsupportedError",
    "accelerate",
    "anomaly",
    "association",
    "cluster",
    "compose",
    "config",
    "decomposition",
    "diagnostics",
    "discriminant_analysis",
    "ensemble",
    "export",
    "feature_selection",
    "grouped",
    "hmm",
    "impute",
    "kernel_approximation",
    "kernel_ridge",
    "linear_model",
    "make_column_transformer",
    "make_pipeline",
    "mdp",
    "metrics",
    "mixture",
    "model_selection",
    "naive_bayes",
    "neighbors",
    "neural_network",
    "optimize",
    "pipeline",
    "preprocessing",
    "recommend",
    "semi_supervised",
    "show_config",
    "svm",
    "tree",
]


def __getattr__(name: str) -> ModuleType:
    """``fastml.plot`` needs matplotlib, so it is imported when it is first used."""
    if name != "plot":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module("fastml.plot")


def load_ipython_extension(shell: object) -> None:
    """What ``%load_ext fastml`` calls."""
    accelerate()


publish(__name__)
