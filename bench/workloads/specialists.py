"""Boosting, forests, lasso paths and many centres, against the libraries that do only that."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy as np

from bench.workloads import data, real
from bench.workloads.core import DISTORTION, WRONG_LABELS
from bench.workloads.data import Data
from bench.workloads.entrants import Entrant, Job, fit, predict, predict_singly, same_call
from bench.workloads.terms import Measure, Workload

TRAINING_ROWS = 20_000  # of the models whose predictions are timed
PENALTIES = 100
ROWS_IN_A_CELL = 60
CELL_STEPS = 10


def _boosters(kind: str, trees: int, how: Callable[..., Job] = fit) -> dict[str, Entrant]:
    """All grow that many trees, best leaf first, to 31 leaves, on 255 bins and at a rate of 0.1."""
    light = {"n_estimators": trees, "verbose": -1}
    quantised = light | {"use_quantized_grad": True, "quant_train_renew_leaf": True}
    shape = {"grow_policy": "lossguide", "max_depth": 0, "max_leaves": 31, "max_bin": 255}
    extreme = shape | {"n_estimators": trees, "learning_rate": 0.1, "enable_categorical": True}
    ours = f"ensemble.HistGradientBoosting{kind}"
    return same_call(ours, how, intel=False, max_iter=trees, early_stopping=False) | {
        "lightgbm": partial(how, "lightgbm", f"sklearn.LGBM{kind}", light),
        "lightgbm-quantised": partial(how, "lightgbm", f"sklearn.LGBM{kind}", quantised),
        "xgboost": partial(how, "xgboost", f"sklearn.XGB{kind}", extreme),
    }


def _forests(kind: str, how: Callable[..., Job] = fit) -> dict[str, Entrant]:
    return same_call(f"ensemble.RandomForest{kind}", how, n_jobs=-1, random_state=0)


def _categories(n: int) -> Data:
    X, y, X_test, y_test = real.census(n)
    X = X.astype(dict.fromkeys(real.CENSUS_STRINGS, "category"))
    known = {
        name: X_test[name].astype("category").cat.set_categories(X[name].cat.categories) for name in real.CENSUS_STRINGS
    }
    return Data(X, y, X_test.assign(**known), y_test)


def _queries(n: int) -> Data:
    training = min(n, TRAINING_ROWS)
    X, y = data.surface(training + n, 28, 0.5)[:2]
    return Data(X[:training], y[:training], X[training:], y[training:])


def _standardised(n: int) -> Data:
    """X_test holds the penalties, down to a hundredth of the one that leaves every column out."""
    X, y = data.few_causes(n, 20 * n)[:2]
    X = np.asfortranarray((X - X.mean(axis=0)) / X.std(axis=0))
    y = y - y.mean()
    return Data(X, y, abs(y @ X).max() / n * np.geomspace(1, 0.01, PENALTIES))


def _path(library: str, data: Data) -> Job:
    lasso_path = import_module(f"{library}.linear_model").lasso_path
    return lambda: lasso_path(data.X, data.y, alphas=data.X_test)[1]


def _path_by_adelie(data: Data) -> Job:
    adelie = import_module("adelie")
    solve = partial(adelie.grpnet, lmda_path=data.X_test, intercept=False, early_exit=False, progress_bar=False)
    # Its default tolerance stops short of the others' cost.
    return lambda: solve(data.X, adelie.glm.gaussian(data.y), tol=1e-10, n_threads=2).betas.T.toarray()


def _path_cost(coef: Any, data: Data) -> float:
    residuals = data.y[:, None] - data.X @ coef
    return np.mean(np.log(np.mean(residuals**2, axis=0) / 2 + data.X_test * abs(coef).sum(axis=0)))


def _cells(library: str, data: Data) -> Job:
    steps = {"init": "random", "n_init": 1, "max_iter": CELL_STEPS, "tol": 0, "random_state": 0}
    return fit(library, "cluster.KMeans", steps | {"n_clusters": len(data.X) // ROWS_IN_A_CELL}, data)


def _cells_by_superkmeans(data: Data) -> Job:
    kind = import_module("superkmeans").SuperKMeans
    rows, columns = data.X.shape

    def job() -> Any:
        model = kind(rows // ROWS_IN_A_CELL, columns, iters=CELL_STEPS, sampling_fraction=1.0, hierarchical=False)
        centers = model.train(data.X)
        return SimpleNamespace(cluster_centers_=centers, labels_=model.assign(data.X, centers))

    return job


def _log_loss(model: Any, data: Data) -> float:
    chances = model.predict_proba(data.X_test)[:, 1]
    return -np.mean(np.log(np.where(data.y_test, chances, 1 - chances)))


# The slacks are what a change of seed or of bin edges does to one library's score.
LOG_LOSS = Measure(_log_loss, 5e-3)
RMSE = Measure(lambda model, data: np.sqrt(np.mean((model.predict(data.X_test) - data.y_test) ** 2)), 1e-2)
VOTES = WRONG_LABELS._replace(slack=1e-2)

# fmt: off
SPECIALISTS = {
    "boost-tall": Workload("Boosting, 100 trees, 1,000,000 x 28", 10**6, lambda n: data.surface(n, 28, 0.5),
                           _boosters("Classifier", 100), LOG_LOSS, medium=20_000),
    "boost-housing": Workload("Boosting, 300 trees, California housing", real.DISTRICTS, real.housing,
                              _boosters("Regressor", 300), RMSE),
    "boost-census": Workload("Boosting, 100 trees, the census with its categories and gaps", real.ADULTS, _categories,
                             _boosters("Classifier", 100), LOG_LOSS),
    "boost-predict": Workload("200,000 rows through 300 boosted trees", 200_000, _queries,
                              _boosters("Classifier", 300, predict), VOTES),
    "boost-one-row": Workload("2,000 single rows through 100 boosted trees", TRAINING_ROWS,
                              lambda n: data.surface(n, 28, 0.5), _boosters("Classifier", 100, predict_singly),
                              VOTES._replace(slack=2e-2)),
    "forest-housing": Workload("Random forest, 100 trees, California housing", real.DISTRICTS, real.housing,
                               _forests("Regressor"), RMSE),
    "forest-predict": Workload("200,000 rows through a forest of 100 trees", 200_000, _queries,
                               _forests("Classifier", predict), VOTES),
    "lasso-path": Workload("Lasso path, 100 penalties, 500 x 10,000", 500, _standardised,
                           {"fastml": partial(_path, "fastml"), "sklearn": partial(_path, "sklearn"),
                            "adelie": _path_by_adelie}, Measure(_path_cost, 1e-4), medium=150, fewest=50),
    "kmeans-cells": Workload("k-means, Fashion-MNIST, k = 1,000, 10 steps", 60_000, data.fashion,
                             {name: partial(_cells, name) for name in ("fastml", "sklearn", "sklearnex")}
                             | {"superkmeans": _cells_by_superkmeans}, DISTORTION._replace(slack=5e-3)),
}
# fmt: on
