"""The headline jobs, the linear models', and a spread of other shapes that shows whether the speed is general."""

from functools import partial
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

from bench.workloads import data
from bench.workloads.data import Data
from bench.workloads.entrants import (
    PATIENT,
    RBF,
    adam_epochs,
    by_glum,
    by_skglm,
    fit,
    lloyd_steps,
    predict,
    predict_singly,
    same_call,
    to_convergence,
)
from bench.workloads.terms import Measure, Work, Workload


def _width(data: Data) -> float:
    return data.X.size / data.X.shape[0]  # of a sparse matrix, size counts the stored values


def _least_squares_work(_: Any, data: Data) -> Work:
    return Work(2 * data.X.size * data.X.shape[1], data.nbytes())


def _kernel_work(K: Any, data: Data) -> Work:
    return Work(K.nbytes / 4 * (2 * data.X.shape[1] + 22), 0, K.nbytes)  # eleven instructions make the exponential


def _prediction_work(_: Any, data: Data) -> Work:
    model = fit("fastml", "svm.SVC", {"C": 10}, data)()
    return Work(len(model.support_) * len(data.X_test) * (2 * _width(data) + 22))


def _network_work(model: Any, data: Data) -> Work:
    sizes = [weights.size for weights in model.coefs_]
    return Work(model.t_ * (6 * sum(sizes) - 2 * sizes[0]), model.n_iter_ * data.nbytes())


def _log_distortion(model: Any, data: Data) -> float:
    X = data.X if isinstance(data.X, np.ndarray) else data.X.toarray()
    return np.log(np.square(X - model.cluster_centers_[model.labels_]).sum(dtype=float))


def _kernel_error(K: Any, data: Data) -> float:
    return abs(K[::100] - np.exp(cdist(data.X[::100], data.X_test, "sqeuclidean") / -64)).max()


def _scores(model: Any, data: Data) -> Any:
    return (data.X @ np.transpose(model.coef_) + model.intercept_).squeeze()


def _logistic_cost(model: Any, data: Data) -> float:
    z = _scores(model, data)
    losses = np.logaddexp(0, z) - data.y * z if z.ndim == 1 else logsumexp(z, axis=1) - np.choose(data.y, z.T)
    return np.log(losses.sum() + np.square(model.coef_).sum() / 2)


def _poisson_cost(model: Any, data: Data) -> float:
    z = _scores(model, data)
    return np.mean(np.exp(z) - data.y * z) + 1e-4 / 2 * np.square(model.coef_).sum()


def _lasso_cost(model: Any, data: Data) -> float:
    return np.log(np.mean((_scores(model, data) - data.y) ** 2) / 2 + model.alpha * abs(model.coef_).sum())


def _hinge_cost(model: Any, data: Data) -> float:
    gaps = (1 - (2 * data.y - 1) * _scores(model, data)).clip(0) ** (1 if model.loss == "hinge" else 2)
    return np.log(model.C * gaps.sum() + (np.square(model.coef_).sum() + np.square(model.intercept_).sum()) / 2)


def _two_samples(n: int, dtype: type) -> Data:
    X = data.clusters(n + 8000, 32, 10, dtype).X
    return Data(X[8000:], None, X[:8000])


SQUARES = Measure(lambda model, data: np.log(np.mean((model.predict(data.X) - data.y) ** 2)), 1e-6, _least_squares_work)
DISTORTION = Measure(_log_distortion, 2e-3)
ERRORS = Measure(lambda model, data: np.mean(model.predict(data.X_test) != data.y_test), 2e-3)
WRONG_LABELS = Measure(lambda labels, data: np.mean(labels != data.y_test[: len(labels)]), 3e-3)
RMSE = Measure(lambda model, data: np.std(model.predict(data.X_test) - data.y_test), 1e-3)
NETWORK_ERRORS = ERRORS._replace(slack=0.02, work=_network_work)

OLS = same_call("linear_model.LinearRegression") | {
    "sklearn-cholesky": partial(fit, "sklearn", "linear_model.Ridge", {"alpha": 1e-12, "solver": "cholesky"})
}
logistic = partial(to_convergence, "linear_model.LogisticRegression", params={})
INTEL_LOGISTIC = {
    "sklearnex-newton-cg": partial(
        fit, "sklearnex", "linear_model.LogisticRegression", PATIENT | {"solver": "newton-cg"}
    )
}
svc, F32 = partial(same_call, "svm.SVC"), np.float32

# fmt: off
HEADLINE = {
    "linreg-tall": Workload("Least squares, 1,000,000 x 100", 10**6, lambda n: data.regression(n, 100), OLS, SQUARES,
                            medium=150_000),
    "linreg-wide": Workload("Least squares, 40,000 x 1,000", 40_000, lambda n: data.regression(n, 1000), OLS, SQUARES,
                            medium=2500),
    "rbf-32": Workload("RBF matrix, 8,000 x 8,000 x 32, float32", 8000, lambda n: _two_samples(n, F32), RBF,
                       Measure(_kernel_error, 2e-6, _kernel_work), medium=4000),
    "rbf-64": Workload("RBF matrix, 8,000 x 8,000 x 32, float64", 8000, lambda n: _two_samples(n, np.float64), RBF,
                       Measure(_kernel_error, 1e-13, _kernel_work), medium=2000),
    "kmeans-pixels": Workload("k-means, 546,560 pixels, k = 16", 546_560, data.photographs, lloyd_steps(16, 30),
                              DISTORTION, medium=100_000),
    "kmeans-mid": Workload("k-means, 300,000 x 32, k = 128", 300_000, lambda n: data.clusters(n, 32, 100, F32),
                           lloyd_steps(128, 30), DISTORTION, medium=15_000),
    "kmeans-fashion": Workload("k-means, Fashion-MNIST, k = 64", 60_000, data.fashion, lloyd_steps(64, 30), DISTORTION,
                               medium=3000),
    "kmeans-defaults": Workload("k-means++ to convergence, 200,000 x 20, k = 50", 200_000,
                                lambda n: data.clusters(n, 20, 40),
                                same_call("cluster.KMeans", n_clusters=50, random_state=0),
                                DISTORTION._replace(slack=0.03), medium=10_000),
    "svc-binary": Workload("SVC, 30,000 x 20", 30_000, lambda n: data.surface(n, 20, 0.5), svc(), ERRORS, medium=5000),
    "svc-fashion": Workload("SVC, 15,000 Fashion-MNIST images", 15_000, data.fashion, svc(C=10), ERRORS, medium=1500),
    "svc-sparse": Workload("SVC, sparse 32,000 x 123", 32_000, data.survey, svc(gamma=0.05), ERRORS, medium=5000),
    "svc-predict": Workload("SVC prediction, 10,000 images", 5000, data.fashion, svc(predict, C=10),
                            WRONG_LABELS._replace(work=_prediction_work), medium=300),
    "svr": Workload("SVR, 20,000 x 10", 20_000, lambda n: data.surface(n, 10), same_call("svm.SVR"), RMSE, medium=4000),
    "mlp-small": Workload("Network 784-25-10, batch 32", 60_000, data.fashion, adam_epochs((25,), 32, 3),
                          NETWORK_ERRORS, medium=5000),
    "mlp-wide": Workload("Network 784-256-128-10, batch 200", 60_000, data.fashion, adam_epochs((256, 128), 200, 3),
                         NETWORK_ERRORS, medium=2000),
    "one-row": Workload("2,000 one-row SVC predictions", 500, lambda n: data.surface(n, 20, 0.5), svc(predict_singly),
                        WRONG_LABELS, medium=500),
}

LINEAR = {
    "logistic-tall": Workload("Logistic, 500,000 x 100", 500_000, lambda n: data.outcomes(n, 100, "binary"),
                              logistic(["newton-cholesky"], glum=partial(by_glum, "binomial", 1 / 500_000))
                              | INTEL_LOGISTIC,
                              Measure(_logistic_cost, 1e-5)),
    "logistic-fashion": Workload("Softmax, 10,000 Fashion-MNIST images", 10_000,
                                 lambda n: Data(data.fashion(n).X.astype(float), data.fashion(n).y),
                                 logistic(["newton-cg"]) | INTEL_LOGISTIC, Measure(_logistic_cost, 1e-3)),
    "logistic-text": Workload("Logistic, sparse 100,000 x 50,000", 100_000, lambda n: data.texts(n, 50_000),
                              logistic(["newton-cg", "liblinear"]), Measure(_logistic_cost, 1e-3)),
    "poisson": Workload("Poisson, 500,000 x 50", 500_000, lambda n: data.outcomes(n, 50, "count"),
                        to_convergence("linear_model.PoissonRegressor", ["newton-cholesky"], {"alpha": 1e-4},
                                       glum=partial(by_glum, "poisson", 1e-4)),
                        Measure(_poisson_cost, 1e-6)),
    "lasso": Workload("Lasso, 2,000 x 10,000", 2000, lambda n: data.few_causes(n, 10_000),
                      same_call("linear_model.Lasso", intel=False, alpha=0.05, max_iter=10_000)
                      | {"skglm": partial(by_skglm, 0.05)}, Measure(_lasso_cost, 1e-4)),
    "linear-svc": Workload("LinearSVC, 200,000 x 100", 200_000, lambda n: data.outcomes(n, 100, "binary"),
                           same_call("svm.LinearSVC", intel=False), Measure(_hinge_cost, 1e-4)),
}

SPREAD = {
    "svc-26-classes": Workload("SVC, 26 classes, 16,000 x 16", 16_000, lambda n: data.clusters(n, 16, 26), svc(C=10),
                               ERRORS),
    "svc-imbalanced": Workload("SVC, 1% positives, 40,000 x 20", 40_000, lambda n: data.surface(n, 20, 0.01), svc(),
                               ERRORS),
    "svc-C-0.1": Workload("SVC, C = 0.1, 15,000 x 20", 15_000, lambda n: data.surface(n, 20, 0.5), svc(C=0.1), ERRORS),
    "svc-C-1000": Workload("SVC, C = 1,000, 8,000 x 10", 8000, lambda n: data.surface(n, 10, 0.5), svc(C=1000), ERRORS),
    "svc-3-columns": Workload("SVC, C = 100, 20,000 x 3", 20_000, lambda n: data.surface(n, 3, 0.5), svc(C=100),
                              ERRORS),
    "svc-1000-columns": Workload("SVC, 5,000 x 1,000", 5000, lambda n: data.clusters(n, 1000, 2, spread=10), svc(),
                                 ERRORS),
    "svc-separable": Workload("SVC, few support vectors, 50,000 x 50", 50_000, lambda n: data.clusters(n, 50, 2), svc(),
                              ERRORS),
    "svc-linear": Workload("SVC, linear kernel, 8,000 x 50", 8000, lambda n: data.clusters(n, 50, 2, spread=4),
                           svc(kernel="linear", C=0.1), ERRORS),
    "svc-text": Workload("SVC, sparse 8,000 x 40,000", 8000, lambda n: data.survey(n, (1000,) * 40), svc(), ERRORS),
    "kmeans-k-2": Workload("k-means, 500,000 x 20, k = 2", 500_000, lambda n: data.clusters(n, 20, 9, F32, spread=4),
                           lloyd_steps(2, 10), DISTORTION),
    "kmeans-k-1000": Workload("k-means, 100,000 x 64, k = 1,000", 100_000, lambda n: data.clusters(n, 64, 300, F32),
                              lloyd_steps(1000, 10), DISTORTION),
    "kmeans-3-columns": Workload("k-means, 200,000 x 3, k = 1,000", 200_000, lambda n: data.clusters(n, 3, 30),
                                 lloyd_steps(1000, 20), DISTORTION),
    "kmeans-1000-columns": Workload("k-means, 20,000 x 1,000, k = 10", 20_000,
                                    lambda n: data.clusters(n, 1000, 30, spread=6), lloyd_steps(10, 20), DISTORTION),
    "kmeans-sparse": Workload("k-means, sparse 30,000 x 2,000, k = 20", 30_000, lambda n: data.survey(n, (50,) * 40),
                              lloyd_steps(20, 20), DISTORTION),
    "minibatch": Workload("Mini-batch k-means, 500,000 x 20, k = 50", 500_000, lambda n: data.clusters(n, 20, 40),
                          same_call("cluster.MiniBatchKMeans", intel=False, n_clusters=50, random_state=0),
                          Measure(_log_distortion, 0.05)),
    "linreg-3-columns": Workload("Least squares, 5,000,000 x 3", 5 * 10**6, lambda n: data.regression(n, 3), OLS,
                                 SQUARES),
    "linreg-float32": Workload("Least squares, 500,000 x 200, float32", 500_000, lambda n: data.regression(n, 200, F32),
                               OLS, SQUARES),
    "linreg-one-hot": Workload("Least squares, sparse one-hot 300,000 x 123", 300_000, data.survey,
                               same_call("linear_model.LinearRegression", intel=False), SQUARES),
    "ridge-wide": Workload("Ridge, 1,000 x 20,000", 1000, lambda n: data.regression(n, 20_000),
                           same_call("linear_model.Ridge", intel=False, alpha=1e4), SQUARES),
    "ridge-text": Workload("Ridge, sparse 100,000 x 40,000", 100_000, lambda n: data.survey(n, (1000,) * 40),
                           same_call("linear_model.Ridge", intel=False), SQUARES._replace(slack=1e-3)),
    "ridge-cv": Workload("RidgeCV, 100,000 x 100, 20 penalties", 100_000, lambda n: data.regression(n, 100),
                         same_call("linear_model.RidgeCV", intel=False, alphas=np.geomspace(0.1, 1e5, 20)), SQUARES),
    "mlp-narrow": Workload("Network 20-100-26, batch 200", 100_000, lambda n: data.clusters(n, 20, 26, F32),
                           adam_epochs((100,), 200, 5), NETWORK_ERRORS),
    "mlp-lbfgs": Workload("Network 784-50-10, 30 L-BFGS steps", 10_000, data.fashion,
                          same_call("neural_network.MLPClassifier", intel=False, hidden_layer_sizes=50, solver="lbfgs",
                                    max_iter=30, random_state=0), NETWORK_ERRORS),
    "hinge": Workload("LinearSVC, hinge, 50,000 x 50", 50_000, lambda n: data.outcomes(n, 50, "binary"),
                      same_call("svm.LinearSVC", intel=False, loss="hinge"), Measure(_hinge_cost, 1e-3)),
    "hinge-text": Workload("LinearSVC, sparse 50,000 x 50,000", 50_000, lambda n: data.texts(n, 50_000),
                           same_call("svm.LinearSVC", intel=False), Measure(_hinge_cost, 1e-3)),
    "hinge-messages": Workload("LinearSVC, C = 10, word pairs of 20,000 short texts", 20_000, data.messages,
                               same_call("svm.LinearSVC", intel=False, C=10), Measure(_hinge_cost, 1e-4),
                               medium=10_000),
    "path": Workload("LassoCV, 5,000 x 500", 5000, lambda n: data.few_causes(n, 500),
                     same_call("linear_model.LassoCV", intel=False), Measure(SQUARES.loss, 1e-3), fewest=2000),
    "sgd": Workload("SGD, 10 classes, 200,000 x 50, 5 epochs", 200_000, lambda n: data.clusters(n, 50, 10),
                    same_call("linear_model.SGDClassifier", intel=False, max_iter=5, tol=None, n_jobs=2),
                    Measure(ERRORS.loss, 0.01)),
    "small-logistic": Workload("Softmax, 150 x 4", 150, data.iris, logistic(["newton-cholesky"]),
                               Measure(_logistic_cost, 1e-5)),
    "small-lasso": Workload("Lasso, 150 x 4", 150, data.iris, same_call("linear_model.Lasso", intel=False, alpha=0.01),
                            Measure(_lasso_cost, 1e-4)),
    "small-linreg": Workload("Least squares, 150 x 4", 150, data.iris, OLS, SQUARES),
    "small-ridge-cv": Workload("RidgeCV, 150 x 4", 150, data.iris, same_call("linear_model.RidgeCV", intel=False),
                               SQUARES),
    "small-svc": Workload("SVC, 150 x 4", 150, data.iris, svc(), ERRORS),
    "small-svr": Workload("SVR, 150 x 4", 150, data.iris, same_call("svm.SVR"), RMSE),
    "small-kmeans": Workload("k-means, 150 x 4", 150, data.iris,
                             same_call("cluster.KMeans", n_clusters=3, random_state=0), DISTORTION),
    "small-mlp": Workload("Network, 150 x 4", 150, data.iris,
                          same_call("neural_network.MLPClassifier", intel=False, random_state=0), NETWORK_ERRORS),
}
# fmt: on
