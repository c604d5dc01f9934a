"""Checks that are too large, or too much about time, for the tests: ``python -m bench.extremes huge|capped|interrupt``.

huge       over 2^31 values through least squares and k-means (it needs 10 GB)
capped     requests that cannot fit under a limit of 4 GiB
interrupt  how soon Ctrl-C stops each long fit
"""

import os
import resource
import signal
import sys
import threading
import time
import warnings
from functools import partial
from itertools import product

import numpy as np
from scipy import sparse

import fastml
from bench.workloads import data
from fastml.metrics.pairwise import rbf_kernel


def huge() -> None:
    n, d, block = 22_000_000, 100, np.random.default_rng(0).random((100_000, 100), np.float32)
    X = np.tile(block, (n // len(block), 1))
    X[-100_000:] += 10  # rows past value 2^31, so that a wrapped index would show
    slopes = np.linspace(0, 1, d)
    y = np.concatenate([rows @ slopes for rows in np.split(X, n // len(block))])
    coefficients = fastml.LinearRegression().fit(X, y).coef_
    print(f"{X.size:,} values; slopes within {abs(coefficients - slopes).max():.1g}")
    model = fastml.KMeans(2, random_state=0).fit(X)
    print("cluster sizes", np.bincount(model.labels_), "centres near", model.cluster_centers_.mean(axis=1))


def capped() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (2**32, 2**32))
    rng = np.random.default_rng(0)
    X, wide = rng.random((100_000, 10)), sparse.eye_array(60_000, format="csr")
    requests = {
        "rbf_kernel": partial(rbf_kernel, X),
        "KernelPCA": partial(fastml.KernelPCA(2).fit, X),
        "SpectralClustering": partial(fastml.SpectralClustering(affinity="rbf").fit, X[:20_000]),
        "GaussianMixture": partial(fastml.GaussianMixture().fit, wide),
        "GaussianHMM": partial(fastml.GaussianHMM(10_000).fit, X),
        "kneighbors": partial(fastml.NearestNeighbors().fit(X).kneighbors, X, 50_000),
        "MLPClassifier": partial(fastml.MLPClassifier((50_000, 50_000)).fit, X, X[:, 0] > 0.5),
    }
    for name, request in requests.items():
        start = time.perf_counter()
        try:
            request()
        except MemoryError as error:
            print(f"{name:20} {time.perf_counter() - start:.2f} s  {error}")
        else:
            raise SystemExit(f"{name} was expected not to fit")


def interrupt() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    X, y = data.clusters(200_000, 400, 50)[:2]
    pairs, few = data.ratings(2_000_000), X[:8000]
    fits = [
        *(partial(model.fit, X, y) for model in [
            fastml.SVC(), fastml.LogisticRegression(C=1e6), fastml.LassoCV(), fastml.MLPClassifier(),
            fastml.KMeans(999), fastml.SGDClassifier(), fastml.GaussianMixture(50), fastml.FastICA(),
            fastml.AdaBoostClassifier(), fastml.LabelPropagation(), fastml.SpectralClustering(),
            fastml.LocallyWeightedRegression(),
        ]),
        partial(fastml.GaussianHMM(50).fit, X),
        partial(fastml.CollaborativeFilter(200).fit, pairs.X, pairs.y),
        partial(fastml.SpectralClustering().fit, np.ascontiguousarray(X[:, :2])),
        partial(fastml.KernelPCA(kernel="rbf").fit, few[:4000]),
        *(partial(model.fit, X.reshape(-1, 4000)[:5000], y[:5000]) for model in [
            fastml.PCA(), fastml.RidgeCV(), fastml.BayesianRidge(), fastml.LinearDiscriminantAnalysis(),
            fastml.FactorAnalysis(5), fastml.LinearRegression(),
        ]),
        partial(fastml.LinearRegression().fit, X.reshape(-1, 10_000), y[:8000]),
        partial(fastml.LinearRegression().fit, X.reshape(-1, 8000), y[:10_000]),
    ]  # fmt: skip
    for fit, delay in product(fits, [1, 4]):
        timer, start = threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)), time.perf_counter()
        try:
            timer.start()
            fit()
            timer.cancel()
            outcome = "finished first"
        except KeyboardInterrupt:
            outcome = f"stopped after {time.perf_counter() - start - delay:.2f} s"
        print(f"{type(fit.func.__self__).__name__:28} at {delay} s: {outcome}", flush=True)
        for thread in set(threading.enumerate()) - {threading.current_thread()}:
            if not thread.daemon:
                thread.join()  # a factorisation that was left


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {"huge": huge, "capped": capped, "interrupt": interrupt}[sys.argv[1]]()
