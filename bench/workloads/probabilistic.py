"""The jobs of the probabilistic models and the decompositions."""

from copy import copy
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.impute import SimpleImputer
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from sklearn.preprocessing import OrdinalEncoder

from bench.workloads import data
from bench.workloads.data import Data
from bench.workloads.entrants import Entrant, Job, fit, same_call
from bench.workloads.tables import BRIER
from bench.workloads.terms import Measure, Work, Workload

STEPS = 20
LDA = "discriminant_analysis.LinearDiscriminantAnalysis"


def _em_steps(library: str, kind: str, k: int, data: Data) -> Job:
    d = data.X.shape[1]
    start = {"weights_init": np.full(k, 1 / k), "means_init": data.X[:k], "init_params": "random_from_data"}
    start["precisions_init"] = np.array([np.eye(d)] * k) if kind == "full" else np.ones((k, d))
    settings = {"n_components": k, "covariance_type": kind, "max_iter": STEPS, "tol": 0}
    return fit(library, "mixture.GaussianMixture", settings | start, data)


def mixture(kind: str, k: int) -> dict[str, Entrant]:
    return {library: partial(_em_steps, library, kind, k) for library in ("fastml", "sklearn")}


def _baum_welch(library: str, data: Data) -> Job:
    kind, k = import_module(f"{library}.hmm").GaussianHMM, len(data.X_test)

    def job() -> Any:
        model = kind(k, n_iter=10, tol=-np.inf, init_params="", implementation="scaling")
        model.startprob_, model.transmat_ = np.full(k, 1 / k), np.full((k, k), 1 / k)
        model.means_, model.covars_ = data.X_test.copy(), np.ones_like(data.X_test)
        return model.fit(data.X)

    return job


def _online(library: str, data: Data) -> Job:
    """The log-likelihood, a row at a time. hmmlearn has no filter, so each row starts from the last one's posterior."""
    model = _baum_welch(library, data._replace(X=data.X[:500]))()
    rows = data.X[:, None]

    def by_stream() -> float:
        stream = model.stream()
        for row in rows:
            stream.update(row)
        return stream.log_likelihood

    def by_restarts() -> float:
        chain = copy(model)
        total = 0.0
        for row in rows:
            likelihood, posteriors = chain.score_samples(row)
            chain.startprob_ = posteriors[0] @ chain.transmat_
            total += likelihood
        return total

    return by_stream if library == "fastml" else by_restarts


def _mixed_bayes(table: Data) -> Job:
    model = import_module("fastml").MixedNB()
    return lambda: model.fit(table.X, table.y).predict_proba(table.X_test)[:, 1]


def _assembled_bayes(table: Data) -> Job:
    """scikit-learn's models take no gaps, so the numbers are imputed."""
    numbers, strings = data.NUMBER_COLUMNS, list(data.LEVELS)

    def job() -> Any:
        imputer = SimpleImputer()
        encoder = OrdinalEncoder()
        gaussian = GaussianNB().fit(imputer.fit_transform(table.X[numbers]), table.y)
        categorical = CategoricalNB(fit_prior=False).fit(encoder.fit_transform(table.X[strings]), table.y)
        joint = gaussian.predict_joint_log_proba(imputer.transform(table.X_test[numbers]))
        joint += categorical.predict_joint_log_proba(encoder.transform(table.X_test[strings]))
        return softmax(joint, axis=1)[:, 1]

    return job


def _crosstalk(model: Any, data: Data) -> float:
    gains = abs(model.components_ @ data.X_test)
    return np.mean(gains.sum(axis=1) / gains.max(axis=1)) - 1


def _variance_missed(model: Any, data: Data) -> float:
    """From the components' span and in float64, since each library rounds its own figure differently."""
    basis = np.linalg.qr(model.components_.T.astype(float))[0]
    return -np.log((data.X @ basis).var(axis=0).sum())


def _topics(n: int) -> Data:
    X = data.texts(n, 50_000).X
    return Data(X, (X @ np.arange(50_000) % 20).astype(int))


def _triangle(_: Any, data: Data) -> Work:
    return Work(data.nbytes() / 4 * data.X.shape[1], data.nbytes())


def _mixture_work(model: Any, data: Data) -> Work:
    return Work(STEPS * model.n_components * 4 * data.X.size * (data.X.shape[1] + 2))


SURPRISAL = Measure(lambda model, data: -model.score(data.X), 1e-3)
LOG_LOSS = Measure(lambda model, data: -model.predict_log_proba(data.X)[np.arange(len(data.y)), data.y].mean(), 1e-4)
MISSED = Measure(_variance_missed, 1e-5)
alone = partial(same_call, intel=False)

# fmt: off
PROBABILISTIC = {
    "gmm": Workload("Mixture, 200,000 x 16, k = 16, 20 steps", 200_000, lambda n: data.clusters(n, 16, 16),
                    mixture("full", 16), SURPRISAL._replace(work=_mixture_work)),
    "gmm-diag": Workload("Mixture, diagonal, 100,000 x 50, k = 32", 100_000, lambda n: data.clusters(n, 50, 32),
                         mixture("diag", 32), SURPRISAL),
    "hmm": Workload("HMM, 300,000 x 4, 8 states, 10 steps", 300_000, lambda n: data.regimes(n, 4, 8),
                    {one: partial(_baum_welch, one) for one in ("fastml", "hmmlearn")},
                    Measure(lambda model, data: -model.score(data.X) / len(data.X), 1e-4)),
    "hmm-stream": Workload("HMM filtering, 3,000 rows one at a time", 3000, lambda n: data.regimes(n, 4, 8),
                           {one: partial(_online, one) for one in ("fastml", "hmmlearn")},
                           Measure(lambda likelihood, data: -likelihood / len(data.X), 1e-2)),
    "pca": Workload("PCA, 50 components of Fashion-MNIST", 60_000, data.fashion,
                    same_call("decomposition.PCA", n_components=50), MISSED._replace(work=_triangle)),
    "pca-text": Workload("PCA, 20 components of sparse 30,000 x 50,000", 30_000, lambda n: data.texts(n, 50_000),
                         alone("decomposition.PCA", n_components=20), MISSED),
    "kernel-pca": Workload("Kernel PCA, 5 components of 5,000 x 20", 5000, lambda n: data.clusters(n, 20, 10),
                           alone("decomposition.KernelPCA", n_components=5, kernel="rbf"),
                           Measure(lambda model, _: -np.log(model.eigenvalues_.sum()), 1e-9)),
    "ica": Workload("ICA, 200,000 x 32", 200_000, lambda n: data.mixed_sources(n, 32),
                    alone("decomposition.FastICA", whiten_solver="eigh", random_state=0), Measure(_crosstalk, 5e-3)),
    "factor": Workload("Factor analysis, 5 factors of 50,000 x 200", 50_000, lambda n: data.regression(n, 200),
                       alone("decomposition.FactorAnalysis", n_components=5), SURPRISAL._replace(work=_triangle)),
    "gda": Workload("Linear discriminant, 300,000 x 100", 300_000, lambda n: data.clusters(n, 100, 10, spread=5),
                    alone(LDA) | {"sklearn-lsqr": partial(fit, "sklearn", LDA, {"solver": "lsqr"})},
                    LOG_LOSS._replace(work=_triangle)),
    "bayes": Workload("Multinomial naive Bayes, sparse 200,000 x 50,000", 200_000, _topics,
                      alone("naive_bayes.MultinomialNB"),
                      LOG_LOSS._replace(work=lambda _, data: Work(0, data.nbytes()))),
    "bayes-complement": Workload("Complement naive Bayes, sparse 200,000 x 50,000", 200_000, _topics,
                                 alone("naive_bayes.ComplementNB"), LOG_LOSS),
    "bayes-mixed": Workload("Naive Bayes on a frame of numbers and strings, 300,000 rows", 300_000, data.customers,
                            {"fastml": _mixed_bayes, "sklearn": _assembled_bayes}, BRIER),
}
# fmt: on
