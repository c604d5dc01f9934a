"""Every exported estimator, with settings and data that suit it. A new one is tested as soon as it is exported."""

import warnings

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold

import fastml

NAMES = sorted(name for name, one in vars(fastml).items() if isinstance(one, type) and issubclass(one, BaseEstimator))
NAMES.remove("GroupedEstimator")  # every call needs its groups, so tests/grouped has these tests
METHODS = ["predict", "predict_proba", "decision_function", "transform", "score_samples", "kneighbors"]
CENTERS = [[4.3, 2, 2, 2], [2, 4.1, 2, 2], [2, 2, 4.2, 2]]
RECOMMENDERS = ["CollaborativeFilter", "ImplicitFilter"]
CATEGORICAL = {"CategoricalNB", "CategoricalHMM", *RECOMMENDERS, "OneHotEncoder", "OrdinalEncoder"}
FORESTS = ["ExtraTreesClassifier", "ExtraTreesRegressor", "RandomForestClassifier", "RandomForestRegressor"]
TREES = ["DecisionTreeClassifier", "DecisionTreeRegressor"]
TIGHT = {"tol": 1e-9}


def line(X, slope, level):
    return slope * X[:, 0] + level


SETTINGS = {
    **dict.fromkeys(["SVC", "SVR", "OneClassSVM", "Lasso", "ElasticNet"], TIGHT),
    **{name: {"n_clusters": 3, "init": CENTERS} for name in ["KMeans", "KMedians", "MiniBatchKMeans"]},
    **{name: {"hidden_layer_sizes": 6, "max_iter": 5} for name in ["MLPClassifier", "MLPRegressor"]},
    **{name: {"max_iter": 5, "tol": None} for name in ["SGDClassifier", "SGDRegressor", "Perceptron"]},
    **{name: {"n_components": 2, "n_iter": 3, "tol": 0} for name in ["GaussianHMM", "CategoricalHMM"]},
    **{name: {"alphas": 4, "cv": KFold(3)} for name in ["LassoCV", "ElasticNetCV"]},
    "LogisticRegressionCV": {"Cs": 3, "cv": 3, "use_legacy_attributes": False},
    "NonlinearRegression": {"function": line},
    "GaussianMixture": {"n_components": 3, "means_init": CENTERS},
    "KernelPCA": {"n_components": 2, "kernel": "rbf"},
    "KernelRidge": {"kernel": "rbf"},
    "LinearSVR": {"tol": 1e-12},
    "Nystroem": {"n_components": 5},
    "FactorAnalysis": {"n_components": 1, "tol": 1e-9},
    "FastICA": {"n_components": 2, "tol": 1e-9},
    "DBSCAN": {"eps": 1.0},
    "LocalOutlierFactor": {"n_neighbors": 5, "novelty": True},
    "SpectralClustering": {"n_clusters": 3},
    "LocallyWeightedRegression": {"span": 0.5},
    "CollaborativeFilter": {"n_factors": 2, "alpha": 3, "tol": 1e-13, "max_iter": 1000},
    "ImplicitFilter": {"n_factors": 2, "max_iter": 5},
    **{name: {"n_estimators": 3} for name in [*FORESTS, "IsolationForest"]},
    **{
        f"HistGradientBoosting{kind}": {"max_iter": 5, "min_samples_leaf": 1, "max_depth": 2}
        for kind in ["Classifier", "Regressor"]
    },
    "AdaBoostClassifier": {"n_estimators": 8},
    "GridSearchCV": {"estimator": fastml.Ridge(), "param_grid": {"alpha": [0.1, 100]}, "cv": 2},
    "RandomizedSearchCV": {
        "estimator": fastml.Ridge(),
        "param_distributions": {"alpha": [0.1, 100, 1000]},
        "n_iter": 2,
        "cv": 2,
    },
    "Pipeline": {"steps": [("scale", fastml.StandardScaler()), ("model", fastml.Ridge())]},
    "ColumnTransformer": {
        "transformers": [("standard", fastml.StandardScaler(), [2, 0]), ("range", fastml.MinMaxScaler(), [1, 3])]
    },
}


def make(name):
    model = clone(getattr(fastml, name)(**SETTINGS.get(name, {})))  # a pipeline fits the steps that it is given
    return model.set_params(random_state=0) if "random_state" in model.get_params() else model


def data(name, seed, n=120):
    """Three groups, in values that float32 holds exactly and to which a large whole number can be added."""
    rng = np.random.default_rng(seed)
    classes = rng.permutation(n) % 3
    X = np.round(4096 * abs(2 + 2 * np.eye(3, 4)[classes] + rng.normal(size=(n, 4)) + rng.normal(size=(n, 1)))) / 4096
    y = classes if is_classifier(make(name)) else 1 + X[:, 0] + np.round(64 * rng.random(n)) / 64
    if name in CATEGORICAL:
        X = np.floor(X)[:, : {"CategoricalHMM": 1, **dict.fromkeys(RECOMMENDERS, 2)}.get(name)]
    return X - 2 * (name == "BernoulliNB"), None if name.endswith("HMM") else y


def fit(name, X, y, **extras):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return make(name).fit(X, y, **extras)


def answers(model, X):
    """All that it says about these rows, as one vector."""
    found = [getattr(model, method)(X) for method in METHODS if hasattr(model, method)]
    parts = [part for one in found for part in (one if isinstance(one, tuple) else [one])] or [model.labels_]
    return np.concatenate([np.ravel(part.toarray() if sparse.issparse(part) else part).astype(float) for part in parts])
