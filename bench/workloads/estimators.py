"""A fit and a prediction of every estimator, small and large. A new estimator needs one line in ``CASES``."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from bench.workloads import data
from bench.workloads.data import Data
from bench.workloads.entrants import Job
from bench.workloads.tables import encoder
from bench.workloads.terms import Workload

SMALL_ROWS = 200  # so few that the time is the Python around the kernels
COLUMNS = 20


class Case(NamedTuple):
    data: Callable[[int], Data]
    rows: int  # of the large workloads: enough for two threads, and few enough for a quick fit
    params: dict[str, Any] | Callable[[Any], dict[str, Any]] | None = None  # a function is given the fastml module
    method: str | None = "predict"  # None where the estimator has no answer for new rows


def _numbers(n: int) -> Data:
    return data.regression(n, COLUMNS)


def _classes(n: int) -> Data:
    return data.clusters(n, COLUMNS, 4, spread=2)


def _binary(n: int) -> Data:
    return data.outcomes(n, COLUMNS, "binary")


def _positive(n: int) -> Data:
    X, counts = data.outcomes(n, COLUMNS, "count")[:2]
    return Data(X, counts + 1.0)


def _codes(n: int) -> Data:
    X, y = _classes(n)[:2]
    return Data(abs(X).astype(int), y)


def _few_labels(n: int) -> Data:
    return data.moons(n, 0.1)


def _sequence(n: int) -> Data:
    return data.regimes(n, 4, 4)


def _symbols(n: int) -> Data:
    return Data(abs(_sequence(n).X[:, :1]).astype(int))


def _ratings(n: int) -> Data:
    X, y = data.ratings(max(n, 20_000))[:2]  # it holds out thousands of ratings, so it cannot make only a few
    return Data(X[:n], y[:n])


def _by_shop(fastml: Any) -> dict[str, Any]:
    return {"estimator": fastml.LinearRegression(), "by": "shop"}


def _strings(n: int) -> Data:
    return Data(data.customers(n).X[list(data.LEVELS)])


def _gaps(n: int) -> Data:
    return Data(data.customers(n).X[data.NUMBER_COLUMNS])


def _branches(fastml: Any) -> dict[str, Any]:
    return {"transformers": encoder(fastml).transformers}


def _steps(fastml: Any) -> dict[str, Any]:
    return {"steps": [("encode", encoder(fastml)), ("model", fastml.LogisticRegression())]}


def _grid(fastml: Any) -> dict[str, Any]:
    return {"estimator": fastml.Ridge(), "param_grid": {"alpha": [0.1, 1, 10, 100]}}


def _draws(fastml: Any) -> dict[str, Any]:
    return {"estimator": fastml.Ridge(), "param_distributions": {"alpha": [0.1, 1, 10, 100]}, "n_iter": 3}


def _cosine(X: Any, height: float, frequency: float) -> Any:
    return height * np.cos(frequency * X[:, 0])


CASES = {
    "AdaBoostClassifier": Case(_binary, 10_000),
    "BayesianRidge": Case(_numbers, 200_000),
    "BernoulliNB": Case(_classes, 200_000),
    "CategoricalHMM": Case(_symbols, 10_000, {"n_components": 4}),
    "CategoricalNB": Case(_codes, 100_000),
    "CollaborativeFilter": Case(_ratings, 40_000),
    "ImplicitFilter": Case(_ratings, 40_000, {"n_factors": 16}),
    "ComplementNB": Case(_codes, 200_000),
    "ColumnTransformer": Case(data.customers, 200_000, _branches, "transform"),
    "DBSCAN": Case(data.moons, 50_000, {"eps": 0.02}, None),
    "DecisionTreeClassifier": Case(_classes, 20_000),
    "DecisionTreeRegressor": Case(_numbers, 20_000),
    "ElasticNet": Case(_numbers, 200_000, {"alpha": 0.01}),
    "ElasticNetCV": Case(_numbers, 20_000),
    "ExtraTreesClassifier": Case(_classes, 10_000, {"n_estimators": 20}),
    "ExtraTreesRegressor": Case(_numbers, 5000, {"n_estimators": 20}),
    "FactorAnalysis": Case(_numbers, 200_000, {"n_components": 5}, "transform"),
    "FastICA": Case(partial(data.mixed_sources, d=COLUMNS), 50_000, method="transform"),
    "GammaRegressor": Case(_positive, 100_000),
    "GaussianAnomalyDetector": Case(_numbers, 200_000),
    "GaussianHMM": Case(_sequence, 20_000, {"n_components": 4}),
    "GaussianMixture": Case(_classes, 10_000, {"n_components": 4}),
    "GaussianNB": Case(_classes, 200_000),
    "GeneralizedLinearModel": Case(_positive, 100_000, {"family": "poisson"}),
    "GridSearchCV": Case(_numbers, 50_000, _grid),
    "GroupedEstimator": Case(partial(data.shops, d=5, rows=100, kind="real"), 200_000, _by_shop),
    "HistGradientBoostingClassifier": Case(_binary, 50_000, {"max_iter": 20, "early_stopping": False}),
    "HistGradientBoostingRegressor": Case(_numbers, 50_000, {"max_iter": 20, "early_stopping": False}),
    "IsolationForest": Case(_numbers, 100_000),
    "KMeans": Case(_classes, 50_000, {"n_clusters": 4}),
    "KMedians": Case(_classes, 5000, {"n_clusters": 4}),
    "KNeighborsClassifier": Case(_classes, 10_000),
    "KNeighborsRegressor": Case(_numbers, 10_000),
    "KernelPCA": Case(_classes, 1500, {"n_components": 5, "kernel": "rbf"}, "transform"),
    "KernelRidge": Case(_numbers, 2000, {"kernel": "rbf"}),
    "LabelPropagation": Case(_few_labels, 10_000, {"kernel": "knn"}),
    "LabelSpreading": Case(_few_labels, 10_000, {"kernel": "knn"}),
    "Lasso": Case(_numbers, 200_000, {"alpha": 0.01}),
    "LassoCV": Case(_numbers, 20_000),
    "LinearDiscriminantAnalysis": Case(_classes, 200_000),
    "LinearRegression": Case(_numbers, 200_000),
    "LinearSVC": Case(_binary, 100_000),
    "LocalOutlierFactor": Case(_classes, 10_000, {"novelty": True}),
    "LinearSVR": Case(_numbers, 20_000),
    "LocallyWeightedRegression": Case(data.wave, 5000),
    "LogisticRegression": Case(_binary, 100_000),
    "LogisticRegressionCV": Case(_binary, 10_000),
    "MLPClassifier": Case(_classes, 10_000, {"max_iter": 10}),
    "MLPRegressor": Case(_numbers, 10_000, {"max_iter": 10}),
    "MeanNormalizer": Case(_numbers, 200_000, method="transform"),
    "MinMaxScaler": Case(_numbers, 200_000, method="transform"),
    "MiniBatchKMeans": Case(_classes, 100_000, {"n_clusters": 4}),
    "MixedNB": Case(_classes, 200_000),
    "MultinomialNB": Case(_codes, 200_000),
    "NearestNeighbors": Case(_classes, 10_000, method="kneighbors"),
    "NonlinearRegression": Case(data.wave, 50_000, {"function": _cosine, "p0": [2, 1.1]}),
    "Nystroem": Case(_numbers, 50_000, method="transform"),
    "OneClassSVM": Case(_classes, 5000),
    "OneHotEncoder": Case(_strings, 200_000, method="transform"),
    "OrdinalEncoder": Case(_strings, 200_000, method="transform"),
    "PCA": Case(_numbers, 200_000, {"n_components": 5}, "transform"),
    "Perceptron": Case(_binary, 50_000),
    "Pipeline": Case(data.customers, 50_000, _steps),
    "PoissonRegressor": Case(_positive, 100_000),
    "PolynomialFeatures": Case(_numbers, 20_000, method="transform"),
    "QuadraticDiscriminantAnalysis": Case(_classes, 200_000),
    "RandomizedSearchCV": Case(_numbers, 50_000, _draws),
    "RandomForestClassifier": Case(_classes, 10_000, {"n_estimators": 20}),
    "RandomForestRegressor": Case(_numbers, 5000, {"n_estimators": 20}),
    "Ridge": Case(_numbers, 200_000),
    "RidgeCV": Case(_numbers, 100_000),
    "RidgeClassifier": Case(_classes, 200_000),
    "SGDClassifier": Case(_binary, 50_000, {"max_iter": 5, "tol": None}),
    "SGDRegressor": Case(_numbers, 50_000, {"max_iter": 5, "tol": None}),
    "SVC": Case(_classes, 5000),
    "SVR": Case(partial(data.surface, d=10), 4000),
    "SimpleImputer": Case(_gaps, 500_000, method="transform"),
    "SpectralClustering": Case(data.moons, 5000, {"n_clusters": 2, "affinity": "nearest_neighbors"}, None),
    "StandardScaler": Case(_numbers, 200_000, method="transform"),
    "StepwiseSelector": Case(_numbers, 100_000, method="transform"),
    "TruncatedSVD": Case(partial(data.texts, words=5000), 10_000, {"n_components": 20}, "transform"),
    "TweedieRegressor": Case(_positive, 100_000, {"power": 1.5}),
}


def _job(name: str, method: str, data: Data) -> Job:
    fastml = import_module("fastml")
    params = CASES[name].params or {}
    model = getattr(fastml, name)(**(params(fastml) if callable(params) else params))
    if "random_state" in model.get_params():
        model.set_params(random_state=0)
    fit = partial(model.fit, data.X, data.y)
    return fit if method == "fit" else partial(getattr(fit(), method), data.X)


def _workloads(name: str, case: Case) -> dict[str, Workload]:
    methods = filter(None, ["fit", case.method])
    sizes = {"small": SMALL_ROWS, "large": case.rows}
    return {
        f"{name}-{method}-{size}": Workload(
            f"{name}.{method}, {rows:,} rows", rows, case.data, {"fastml": partial(_job, name, method)}, medium=rows
        )
        for method, (size, rows) in product(methods, sizes.items())
    }


ESTIMATORS = {key: one for name, case in CASES.items() for key, one in _workloads(name, case).items()}
