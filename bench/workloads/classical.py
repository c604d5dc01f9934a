"""The jobs of the neighbour, graph, rating, boosting, rule and selection methods."""

from functools import partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn.feature_selection import SequentialFeatureSelector, mutual_info_classif
from sklearn.linear_model import LinearRegression
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

from bench.workloads import data
from bench.workloads.data import Data
from bench.workloads.entrants import Job, fit, same_call
from bench.workloads.terms import Measure, Work, Workload

NEIGHBOURS, QUERIES, SPAN, SUPPORT = 200, 2000, 0.1, 0.002


def _search(library: str, data: Data) -> Job:
    if library == "faiss":
        return partial(import_module("faiss").knn, data.X_test[:QUERIES], data.X, NEIGHBOURS)
    index = fit(library, "neighbors.NearestNeighbors", {"n_neighbors": NEIGHBOURS}, data)
    return lambda: index().kneighbors(data.X_test[:QUERIES])


def _silhouette(library: str, data: Data) -> Job:
    return partial(import_module(f"{library}.metrics").silhouette_score, data.X, data.y)


def _smooth(library: str, data: Data) -> Job:
    x = data.X[:, 0].copy()
    if library == "statsmodels":
        lowess = import_module("statsmodels.nonparametric.smoothers_lowess").lowess
        return partial(lowess, data.y, x, SPAN, 0, return_sorted=False)
    if library == "fastlowess":
        smoother = import_module("fastlowess").Lowess
        return lambda: smoother(fraction=SPAN, iterations=0, delta=0.0, boundary_policy="noboundary").fit(x, data.y).y
    model = fit(library, "neighbors.LocallyWeightedRegression", {"span": SPAN}, data)
    return lambda: model().predict(data.X)


def _by_surprise(data: Data) -> Job:
    surprise, pd = import_module("surprise"), import_module("pandas")
    rows = surprise.Dataset.load_from_df(pd.DataFrame(data.X).assign(y=data.y), surprise.Reader()).build_full_trainset()

    def job() -> Any:
        model = surprise.SVD(n_factors=16, lr_all=0.01, reg_all=0.03, random_state=0).fit(rows)
        return SimpleNamespace(predict=lambda X: np.array([model.predict(*pair).est for pair in X.tolist()]))

    return job


def _top_ten(library: str, data: Data) -> Job:
    def job() -> Any:
        if library == "fastml":
            settings = {"alpha": 30, "confidence": 10, "max_iter": 15, "tol": 0, "random_state": 0}
            return import_module(library).ImplicitFilter(64, **settings).fit(data.X).recommend(data.X_test, 10)
        with threadpool_limits(1, "blas"):  # it threads over users, and warns of a BLAS that threads too
            model = import_module("implicit.als").AlternatingLeastSquares(64, 30, 10, iterations=15, random_state=0)
            model.fit(data.X, show_progress=False)
            return model.recommend(data.X_test, data.X[data.X_test], 10)[0]

    return job


def _rules(library: str, data: Data) -> Job:
    """From one data frame of baskets to one of rules."""
    frame = import_module("pandas").DataFrame(data.X)
    if library == "fastml":
        mine = import_module("fastml.association").association_rules
        return lambda: mine(frame, SUPPORT, min_confidence=0.6).to_frame()
    patterns = import_module("mlxtend.frequent_patterns")
    return lambda: patterns.association_rules(patterns.fpgrowth(frame, SUPPORT), min_threshold=0.6)


def _stepwise(direction: str) -> dict[str, Any]:
    return {
        "fastml": partial(fit, "fastml", "feature_selection.StepwiseSelector", {"direction": direction}),
        "sklearn": lambda data: partial(
            SequentialFeatureSelector(LinearRegression(), direction=direction).fit, data.X, data.y
        ),
    }


def _information(library: str, data: Data) -> Job:
    score = (
        mutual_info_classif if library == "sklearn" else import_module("fastml.feature_selection").mutual_information
    )
    return partial(score, data.X, data.y)


def _each(how: Any, *libraries: str) -> dict[str, Any]:
    return {library: partial(how, library) for library in ("fastml", *libraries)}


def _few_labels(n: int) -> Data:
    X, y = data.clusters(n, 20, 10)[:2]
    return Data(X, np.where(np.arange(n) < n // 100, y, -1), X, y)


REACH = Measure(
    lambda found, data: np.log(np.square(data.X[found[1][::20]] - data.X_test[:QUERIES:20, None], dtype=float).sum()),
    1e-6,
    lambda _, data: Work(2 * QUERIES * data.X.size),
)
CLUSTERS = Measure(lambda model, data: -adjusted_rand_score(data.y, model.labels_), 0.01)
SPREAD_LABELS = Measure(lambda model, data: np.mean(model.transduction_ != data.y_test), 2e-3)
PICKS = Measure(lambda model, _: model.get_support() @ np.sqrt(np.arange(50)), 1e-9)  # equal only for the same picks
SAME_LABELS = Measure(lambda model, _: np.sqrt(np.arange(len(model.labels_))) @ model.labels_, 1e-6)
FACTORS = Measure(lambda model, _: -model.negative_outlier_factor_.mean(dtype=float), 1e-5)
CAPTURED = Measure(lambda model, data: -np.log(np.square(data.X @ model.components_.T, dtype=float).sum()), 1e-4)
dbscan = partial(same_call, "cluster.DBSCAN", n_jobs=-1)
outlier_factors = same_call("neighbors.LocalOutlierFactor", n_jobs=-1)
truncated_svd = partial(same_call, "decomposition.TruncatedSVD", intel=False, random_state=0)
spectral = partial(same_call, "cluster.SpectralClustering", intel=False, affinity="nearest_neighbors", random_state=0)
propagation = same_call("semi_supervised.LabelPropagation", intel=False, kernel="knn")

# fmt: off
CLASSICAL = {
    "nearest": Workload("200 nearest of 200,000 x 128, 2,000 queries", 200_000,
                        lambda n: data.clusters(n, 128, 50, np.float32, 3),
                        _each(_search, "sklearn", "sklearnex", "faiss"), REACH),
    "lowess": Workload("LOWESS, 30,000 points, span 0.1", 30_000, data.wave,
                       _each(_smooth, "statsmodels", "fastlowess"),
                       Measure(lambda fits, data: np.std(fits - np.cos(data.X[:, 0])), 1e-4)),
    "ratings": Workload("16 factors of a million ratings", 10**6, data.ratings,
                        {"fastml": partial(fit, "fastml", "recommend.CollaborativeFilter", {"random_state": 0}),
                         "surprise": _by_surprise},
                        Measure(lambda model, data: np.std(model.predict(data.X_test) - data.y_test), 0.05),
                        fewest=20_000),
    "clicks": Workload("64 factors of a million clicks, and each user's top ten", 10**6, data.clicks,
                       _each(_top_ten, "implicit"),
                       Measure(lambda lists, data: 1 - (lists == data.y_test[:, None]).any(axis=1).mean(), 0.01),
                       fewest=30_000),
    "rules": Workload("Rules, 100,000 baskets of 500 items", 100_000, data.baskets, _each(_rules, "mlxtend"),
                      Measure(lambda rules, _: -np.log(len(rules)), 1e-3), fewest=10_000),
    "adaboost": Workload("AdaBoost, 50 stumps, 50,000 x 20", 50_000, lambda n: data.surface(n, 20, 0.5),
                         same_call("ensemble.AdaBoostClassifier", intel=False),
                         Measure(lambda model, data: 1 - model.score(data.X_test, data.y_test), 2e-3)),
    "tree": Workload("One full tree, 100,000 x 20", 100_000, lambda n: data.surface(n, 20, 0.5),
                     same_call("tree.DecisionTreeClassifier", intel=False, random_state=0),
                     Measure(lambda model, data: 1 - model.score(data.X_test, data.y_test), 2e-2)),
    "forest": Workload("Random forest, 50 trees, 50,000 x 20", 50_000, lambda n: data.surface(n, 20, 0.5),
                       same_call("ensemble.RandomForestClassifier", n_estimators=50, n_jobs=-1, random_state=0),
                       Measure(lambda model, data: 1 - model.score(data.X_test, data.y_test), 2e-2)),
    "spectral": Workload("Spectral clustering, 100,000 x 2", 100_000, data.moons, spectral(n_clusters=2), CLUSTERS),
    "spectral-20": Workload("Spectral clustering, 8,000 x 20", 8000, lambda n: data.clusters(n, 20, 10),
                            spectral(n_clusters=10), CLUSTERS),
    "dbscan": Workload("DBSCAN, 50,000 x 2", 50_000, data.moons, dbscan(eps=0.02, min_samples=10), SAME_LABELS),
    "dbscan-50": Workload("DBSCAN, 20,000 x 50", 20_000, lambda n: data.clusters(n, 50, 10), dbscan(eps=7.0),
                          SAME_LABELS),
    "outlier-factor": Workload("Local outlier factors, 100,000 x 3", 100_000, lambda n: data.clusters(n, 3, 10),
                               outlier_factors, FACTORS),
    "outlier-factor-50": Workload("Local outlier factors, 20,000 x 50", 20_000, lambda n: data.clusters(n, 50, 10),
                                  outlier_factors, FACTORS),
    "svd-text": Workload("100 singular vectors, sparse 20,000 x 30,000", 20_000, lambda n: data.texts(n, 30_000),
                         truncated_svd(n_components=100), CAPTURED),
    "svd-dense": Workload("50 singular vectors, Fashion-MNIST 20,000 x 784", 20_000, data.fashion,
                          truncated_svd(n_components=50), CAPTURED),
    "propagation": Workload("Label propagation, 100,000 x 2", 100_000, lambda n: data.moons(n, 0.01), propagation,
                            SPREAD_LABELS),
    "propagation-20": Workload("Label propagation, 30,000 x 20", 30_000, _few_labels, propagation, SPREAD_LABELS),
    "spreading": Workload("Label spreading, 100,000 x 2", 100_000, lambda n: data.moons(n, 0.01),
                          same_call("semi_supervised.LabelSpreading", intel=False, kernel="knn"),
                          SPREAD_LABELS._replace(slack=1)),  # scikit-learn's labels do not reach most rows
    "forward": Workload("Forward selection, 25 of 20,000 x 50", 20_000, lambda n: data.regression(n, 50),
                        _stepwise("forward"), PICKS),
    "backward": Workload("Backward selection, 25 of 20,000 x 50", 20_000, lambda n: data.regression(n, 50),
                         _stepwise("backward"), PICKS),
    "silhouette": Workload("Silhouette, 15,000 x 20", 15_000, lambda n: data.clusters(n, 20, 5),
                           _each(_silhouette, "sklearn"), Measure(lambda score, _: score, 1e-9), medium=8000),
    "information": Workload("Mutual information, sparse 20,000 x 3,000", 20_000, lambda n: data.texts(n, 3000),
                            _each(_information, "sklearn"), Measure(lambda scores, _: scores.sum(), 1e-9)),
}
# fmt: on
