"""Whole searches. The answer is every candidate's mean score, so none can be skipped."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from bench.workloads import data, real
from bench.workloads.data import Data
from bench.workloads.entrants import Entrant, Job
from bench.workloads.tables import classifier
from bench.workloads.terms import Measure, Workload

Script = Callable[[Any, Data, int | None], Job]


def _scaled(library: Any, *steps: Any) -> Any:
    return library.pipeline.make_pipeline(library.preprocessing.StandardScaler(), *steps)


def _grid(build: Callable[[Any], Any], grid: dict[str, Any], scoring: str | None = None) -> Script:
    def script(library: Any, table: Data, n_jobs: int | None) -> Job:
        search = library.model_selection.GridSearchCV(build(library), grid, scoring=scoring, n_jobs=n_jobs)
        return lambda: search.fit(table.X, table.y).cv_results_["mean_test_score"]

    return script


def _logistic(library: Any) -> Any:
    return _scaled(library, library.linear_model.LogisticRegression(solver="newton-cholesky"))


def _polynomial(library: Any) -> Any:
    return _scaled(library, library.preprocessing.PolynomialFeatures(), library.linear_model.Ridge())


def _support_vectors(library: Any) -> Any:
    return _scaled(library, library.svm.SVC())


def _neighbours(library: Any) -> Any:
    return _scaled(library, library.neighbors.KNeighborsClassifier())


def _encoded(library: Any, table: Data, n_jobs: int | None) -> Job:
    return _grid(partial(classifier, X=table.X), STRENGTHS)(library, table, n_jobs)


def _spam_filter(library: Any) -> Any:
    return library.pipeline.Pipeline([("words", TfidfVectorizer()), ("svm", library.svm.LinearSVC())])


def _text_by_dask_ml(table: Data) -> Job:
    """It too fits each distinct prefix once."""
    search = import_module("dask_ml.model_selection").GridSearchCV(_spam_filter(import_module("sklearn")), TERMS, cv=5)
    return lambda: search.fit(table.X, table.y).cv_results_["mean_test_score"]


def _curve(library: Any, table: Data, n_jobs: int | None) -> Job:
    options = {"train_sizes": np.linspace(0.1, 1, 8), "n_jobs": n_jobs}
    return lambda: library.model_selection.learning_curve(_logistic(library), table.X, table.y, **options)[2]


def _entrant(name: str, n_jobs: int | None, script: Script, table: Data) -> Job:
    if name == "sklearnex":
        import_module(name).patch_sklearn(verbose=False)
    return script(import_module("sklearn" if name == "sklearnex" else name), table, n_jobs)


def _each(script: Script, *, intel: bool = False) -> dict[str, Entrant]:
    """Each peer runs with a process for each core, and without."""
    entrants: dict[str, Entrant] = {"fastml": partial(_entrant, "fastml", None, script)}
    for name in [*["sklearnex"] * intel, "sklearn"]:
        entrants[f"{name}-n_jobs"] = partial(_entrant, name, -1, script)
        entrants[name] = partial(_entrant, name, None, script)
    return entrants


def _classes(d: int) -> Callable[[int], Data]:
    return lambda n: data.surface(n, d, 0.5)


SCORES = Measure(lambda scores, _: -np.mean(scores), 1e-3)
STRENGTHS = {"logisticregression__C": np.logspace(-4, 1, 6)}
POLYNOMIALS = {"polynomialfeatures__degree": [1, 2, 3], "ridge__alpha": np.logspace(1, 5, 10)}
KERNELS = {"svc__C": [0.3, 3, 30], "svc__gamma": [0.003, 0.03]}
TERMS = {"words__ngram_range": [(1, 1), (1, 2)], "svm__C": [0.1, 0.3, 1, 3, 10]}
VOTES = {"kneighborsclassifier__n_neighbors": range(1, 20, 2)}

# fmt: off
SEARCHES = {
    "search-logistic": Workload("Logistic, 6 values of C x 5 folds by ROC AUC, 100,000 x 50", 100_000,
                                _classes(50), _each(_grid(_logistic, STRENGTHS, "roc_auc")), SCORES),
    "search-ridge": Workload("Polynomial ridge, 3 degrees x 10 penalties x 5 folds, 20,000 x 8", 20_000,
                             lambda n: data.surface(n, 8), _each(_grid(_polynomial, POLYNOMIALS)), SCORES),
    "search-svc": Workload("6 RBF SVMs x 5 folds, 5,000 x 20", 5000, _classes(20),
                           _each(_grid(_support_vectors, KERNELS), intel=True), SCORES),
    "search-neighbours": Workload("Neighbours, 10 values of k x 5 folds, 15,000 x 20", 15_000, _classes(20),
                                  _each(_grid(_neighbours, VOTES), intel=True), SCORES),
    "search-table": Workload("6 values of C x 5 folds from a raw table, 30,000 rows", 30_000, data.customers,
                             _each(_encoded), SCORES),
    "search-census": Workload("The census's pipeline, 6 values of C x 5 folds", real.ADULTS, real.census,
                              _each(_encoded), SCORES),
    "search-text": Workload("TF-IDF and LinearSVC, 10 candidates x 5 folds, 5,574 text messages", real.MESSAGES,
                            real.messages, _each(_grid(_spam_filter, TERMS)) | {"dask-ml": _text_by_dask_ml}, SCORES),
    "search-curve": Workload("A learning curve of 8 sizes x 5 folds, 100,000 x 50", 100_000, _classes(50),
                             _each(_curve), SCORES),
}
# fmt: on
