"""Models stored by each released format must keep opening, with the answers that they gave then.

To add a new class's model to the present format's folder, run this file. It never replaces a stored one.
"""

import operator
import pickle
import pickletools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.datasets import load_iris
from sklearn.preprocessing import scale

import fastml
from fastml._base.estimator import FORMAT

HERE = Path(__file__).parent
X, Y = scale(load_iris().data[::3]), load_iris().target[::3]
CLASSES = {
    name for name, member in vars(fastml).items() if isinstance(member, type) and issubclass(member, BaseEstimator)
}
SETTINGS = {
    "NonlinearRegression": {"function": operator.mul, "p0": [1]},
    **{
        name: {"n_estimators": 3, "random_state": 0}
        for name in [
            "ExtraTreesClassifier",
            "ExtraTreesRegressor",
            "RandomForestClassifier",
            "RandomForestRegressor",
            "IsolationForest",
        ]
    },
    **{name: {"random_state": 0} for name in ["DecisionTreeClassifier", "DecisionTreeRegressor"]},
    "FastICA": {"n_components": 2, "random_state": 0},
    "KernelPCA": {"n_components": 2, "kernel": "rbf"},
    "Nystroem": {"n_components": 5, "random_state": 0},
    "GaussianMixture": {"n_components": 2, "random_state": 0},
    "GaussianHMM": {"n_components": 2, "random_state": 0},
    "CategoricalHMM": {"n_components": 2, "random_state": 0},
    "LocalOutlierFactor": {"novelty": True},
    "SpectralClustering": {"n_clusters": 3},
    "NearestNeighbors": {"algorithm": "ivf"},
    **{name: {"n_factors": 2, "random_state": 0} for name in ["CollaborativeFilter", "ImplicitFilter"]},
    "StepwiseSelector": {"scoring": "neg_mean_squared_error"},
    "GroupedEstimator": {"estimator": fastml.LogisticRegression(), "by": "shop"},
    "LinearSVC": {"C": 0.1},
    "SVC": {"probability": True},
    "MLPClassifier": {"hidden_layer_sizes": (5,), "tol": 0.01},
    "MLPRegressor": {"hidden_layer_sizes": (5,), "tol": 0.01},
    "GridSearchCV": {"estimator": fastml.GaussianNB(), "param_grid": {"var_smoothing": [1e-9, 10]}, "cv": 2},
    "RandomizedSearchCV": {"estimator": fastml.Ridge(), "param_distributions": {"alpha": [1]}, "n_iter": 1, "cv": 2},
    "Pipeline": {"steps": [("scale", fastml.StandardScaler()), ("model", fastml.LogisticRegression())]},
    "ColumnTransformer": {
        "transformers": [
            ("numbers", fastml.make_pipeline(fastml.SimpleImputer(), fastml.StandardScaler()), [0, 1]),
            ("levels", fastml.OneHotEncoder(), [2]),
        ],
        "remainder": "passthrough",
    },
}
METHODS = ["predict", "predict_proba", "decision_function", "transform", "kneighbors"]


def features(name):
    if name == "GroupedEstimator":
        return pd.DataFrame(X, columns=list("abcd")).assign(shop=["north", "south"] * 25)
    if name in ("CollaborativeFilter", "ImplicitFilter"):
        return np.column_stack(np.divmod(np.arange(50), 7))
    if name in ("MultinomialNB", "CategoricalNB", "CategoricalHMM", "OneHotEncoder", "OrdinalEncoder"):
        return np.floor(X + 3)[:, : 1 if name == "CategoricalHMM" else None]
    if name == "ComplementNB":
        return abs(X)
    if name == "MixedNB":
        return pd.DataFrame({"size": np.where(X[:, 0] < 1, X[:, 0], np.nan), "shop": ["north", "south"] * 25})
    return X[:, 2:3] if name == "NonlinearRegression" else X


def fitted(name):
    y = None if name.endswith("HMM") else Y + (name == "GammaRegressor")
    return clone(getattr(fastml, name)(**SETTINGS.get(name, {}))).fit(features(name), y)


def answer(model, method):
    found = getattr(model, method)(features(type(model).__name__))
    return np.asarray(found.toarray() if sparse.issparse(found) else found)


def answers(model):
    return {method: answer(model, method).tolist() for method in METHODS if hasattr(model, method)}


@pytest.mark.parametrize("path", sorted(HERE.glob("format-*/*.pickle")), ids=lambda path: path.stem)
def test_a_stored_model_opens_whole(path):
    model, expected = pickle.loads(path.read_bytes())
    for method, values in expected.items():
        assert_allclose(answer(model, method), values, rtol=1e-9, atol=1e-9)
    assert set(vars(model)) == set(vars(fitted(path.stem)))
    if getattr(model, "_seen", True) is None:
        with pytest.raises(ValueError, match="no summary of its earlier rows"):
            model.partial_fit(X, Y)
    elif hasattr(model, "partial_fit"):
        assert all(np.isfinite(values).all() for values in answers(model.partial_fit(features(path.stem), Y)).values())


def test_every_class_has_a_stored_model():
    assert {path.stem for path in HERE.glob(f"format-{FORMAT}/*.pickle")} == CLASSES


def assert_names_nothing_private(model):
    texts = [text for _, text, _ in pickletools.genops(pickle.dumps(model)) if isinstance(text, str)]
    modules = {text for text in texts if text.startswith(("fastml", "sklearn"))}
    assert type(model).__module__ in modules
    assert not [module for module in modules if "._" in module]


@pytest.mark.parametrize("name", sorted(CLASSES))
def test_a_stored_model_names_nothing_private(name):
    assert_names_nothing_private(fitted(name))


def test_a_remainder_beside_named_columns_names_nothing_private():
    model = fastml.make_column_transformer((fastml.StandardScaler(), ["a"]), remainder="passthrough")
    assert_names_nothing_private(model.fit(pd.DataFrame(X, columns=list("abcd"))))


def test_a_parameter_that_the_storing_scikit_learn_lacked_takes_its_default():
    model = fitted("ColumnTransformer")
    del model.verbose_feature_names_out
    assert clone(pickle.loads(pickle.dumps(model))).verbose_feature_names_out is True


def test_a_newer_format_is_refused():
    with pytest.raises(ValueError, match="Upgrade fastml"):
        fastml.Ridge().__setstate__({"_format": FORMAT + 1})


if __name__ == "__main__":
    for name in CLASSES:
        if not (path := HERE / f"format-{FORMAT}/{name}.pickle").exists():
            path.parent.mkdir(exist_ok=True)
            model = fitted(name)
            path.write_bytes(pickle.dumps((model, answers(model)), protocol=5))
