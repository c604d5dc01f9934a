"""Ridge's relatives, linear support vector machines and kernel approximation."""

from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from bench.workloads import data
from bench.workloads.data import Data
from bench.workloads.entrants import Job, fit, predict, same_call
from bench.workloads.terms import Measure, Workload


def _squares(model: Any) -> float:
    return (np.square(model.coef_).sum() + np.square(model.intercept_).sum()) / 2


def _tube_cost(model: Any, data: Data) -> float:
    return np.log(model.C * (abs(data.y - model.predict(data.X)) - model.epsilon).clip(0).sum() + _squares(model))


def _joint_cost(model: Any, data: Data) -> float:
    scores = model.decision_function(data.X)
    own = np.eye(scores.shape[1])[data.y]
    return np.log(model.C * ((scores + 1 - own).max(axis=1).sum() - (scores * own).sum()) + _squares(model))


def _features(library: str, path: str, params: dict[str, Any], data: Data) -> Job:
    model = fit(library, path, params, data)
    return lambda: model().transform(data.X)


def _search(library: str, path: str, params: dict[str, Any], data: Data) -> Job:
    search = import_module(f"{library}.model_selection").GridSearchCV
    model = type(fit(library, path, params, Data(data.X[:9], data.y[:9]))())(**params)
    return lambda: search(model, {"alpha": [0.01, 0.1, 1, 10]}, cv=3).fit(data.X, data.y)


call = partial(same_call, intel=False)
RMSE = Measure(lambda model, data: np.std(model.predict(data.X_test) - data.y_test), 1e-6)
MACHINES = {
    "linear-svr": Workload("LinearSVR, 20,000 x 50", 20_000, lambda n: data.regression(n, 50),
                           call("svm.LinearSVR"), Measure(_tube_cost, 1e-4)),
    "crammer-singer": Workload("LinearSVC, Crammer-Singer, 5 classes, 5,000 x 20", 5000,
                               lambda n: data.clusters(n, 20, 5, spread=0.5),
                               call("svm.LinearSVC", multi_class="crammer_singer"), Measure(_joint_cost, 1e-4)),
    "ridge-classifier": Workload("RidgeClassifier, 10 classes, 200,000 x 50", 200_000,
                                 lambda n: data.clusters(n, 50, 10), call("linear_model.RidgeClassifier"),
                                 Measure(lambda model, data: 1 - model.score(data.X_test, data.y_test), 1e-4)),
    "kernel-ridge": Workload("KernelRidge, RBF, 5,000 x 10", 5000, lambda n: data.surface(n, 10),
                             call("kernel_ridge.KernelRidge", kernel="rbf"), RMSE, medium=1500),
    "kernel-ridge-weak": Workload("KernelRidge, RBF, alpha = 0.001, 5,000 x 10", 5000, lambda n: data.surface(n, 10),
                                  call("kernel_ridge.KernelRidge", kernel="rbf", alpha=1e-3), RMSE, medium=1500),
    "kernel-ridge-predict": Workload("KernelRidge.predict, 3,000 x 10", 3000, lambda n: data.surface(n, 10),
                                     call("kernel_ridge.KernelRidge", predict, kernel="rbf"),
                                     Measure(lambda found, data: np.std(found - data.y_test), 1e-6)),
    "kernel-ridge-search": Workload("KernelRidge, 4 alphas, 3 folds, 3,000 x 10", 3000, lambda n: data.surface(n, 10),
                                    call("kernel_ridge.KernelRidge", _search, kernel="rbf"), RMSE),
    "nystroem": Workload("Nystroem, 100 components, 200,000 x 20", 200_000, lambda n: data.surface(n, 20),
                         call("kernel_approximation.Nystroem", _features, random_state=0),
                         Measure(lambda Z, data: 1 - np.square(Z[:1000]).sum(axis=1).mean(), 1e-6)),
}  # fmt: skip
