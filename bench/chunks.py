"""Fits on Dask: ``python -m bench.chunks large|overhead|dask-ml``.

large      100 million generated rows, on two worker processes of 1 GB each
overhead   one-pass fits of an array that is in memory, through Dask and directly
dask-ml    logistic regression and k-means beside dask-ml's
"""

import pickle
import resource
import sys
import time
import warnings
from functools import partial
from importlib import import_module
from timeit import repeat
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import fastml
from bench import data
from fastml._base import dask_rows

COLUMNS, CLUSTERS, CHUNK_ROWS = 20, 8, 500_000
SLOPES = np.linspace(-1, 1, COLUMNS)
CENTERS = 2 * np.random.default_rng(0).normal(size=(CLUSTERS, COLUMNS))


def _rows(grouped: bool, block_id: tuple[int, int]) -> Any:
    rng = np.random.default_rng(block_id[0])
    X = rng.random((CHUNK_ROWS, COLUMNS))
    if grouped:
        for start in range(0, CHUNK_ROWS, 10_000):
            X[start : start + 10_000] += CENTERS[rng.integers(CLUSTERS, size=10_000)]
    return X


def _noisy_scores(X: Any, block_id: tuple[int]) -> Any:
    return X @ SLOPES + np.random.default_rng([1, block_id[0]]).logistic(size=len(X))


def _generated(n: int, *, grouped: bool = False) -> Any:
    """Each chunk is made afresh for each pass, as if it were read from a file."""
    return da.map_blocks(_rows, grouped, chunks=((CHUNK_ROWS,) * (n // CHUNK_ROWS), (COLUMNS,)), meta=np.empty((0, 0)))


def _peak_mib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


class _Traffic:
    """Counts passes, and keeps the size of the last but one's summary: the last is often of another kind."""

    def __init__(self) -> None:
        self.sizes: list[int] = []
        run = dask_rows.DaskRows._run

        def counted(rows: Any, *args: Any) -> Any:
            self.sizes.append(len(pickle.dumps(summary := run(rows, *args))))
            return summary

        dask_rows.DaskRows._run = counted


def large(n: int = 100_000_000) -> None:
    X, traffic = _generated(n), _Traffic()
    y = da.map_blocks(_noisy_scores, X, drop_axis=1, meta=np.empty(0))

    def slope_error(model: Any) -> float:
        return abs(model.coef_ - SLOPES).max()

    def center_error(model: Any) -> float:
        return np.linalg.norm(model.cluster_centers_ - 0.5 - CENTERS[:, None], axis=2).min(axis=1).max()

    jobs = [
        (fastml.LinearRegression(), X, y, slope_error),
        (fastml.LogisticRegression(), X, y > 0, slope_error),
        (fastml.KMeans(CLUSTERS, random_state=0), _generated(n, grouped=True), None, center_error),
    ]
    print("| Model | Time | Passes | Summary, bytes | Peak of a worker | Of the client | Error |\n" + "|---" * 7 + "|")
    for model, rows, targets, error in jobs:
        settings = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "1GB", "dashboard_address": None}
        with LocalCluster(host="127.0.0.1", **settings) as cluster, Client(cluster) as client:
            traffic.sizes, start = [], time.perf_counter()
            model.fit(rows, targets)
            seconds, peak = time.perf_counter() - start, max(client.run(_peak_mib).values())
        figures = f"{seconds:.0f} s | {len(traffic.sizes)} | {traffic.sizes[-2:][0]:,} | "
        figures += f"{peak:.0f} MiB | {_peak_mib():.0f} MiB"
        print(f"| `{type(model).__name__}` | {figures} | {error(model):.1g} |", flush=True)


def _best(job: Any, turns: int = 7) -> float:
    return min(repeat(job, number=1, repeat=turns))


def overhead() -> None:
    print("| Model | X | In memory | On Dask's threads | Ratio |\n" + "|---" * 5 + "|")
    for n, d in [(10_000_000, 20), (2_000_000, 100)]:
        X, y = data.regression(n, d)[:2]
        rows, labels = da.from_array(X, (n // 16, d)).persist(), (y > np.median(y)).astype(int)
        for model, targets in [(fastml.LinearRegression(), y), (fastml.PCA(), None), (fastml.GaussianNB(), labels)]:
            lazy = None if targets is None else da.from_array(targets, n // 16).persist()
            direct, chunked = _best(partial(model.fit, X, targets)), _best(partial(model.fit, rows, lazy))
            ratio = chunked / direct
            print(f"| `{type(model).__name__}` | {n:,} x {d} | {direct:.2f} s | {chunked:.2f} s | {ratio:.2f} |")


def beside_dask_ml(n: int = 4_000_000) -> None:
    linear, cluster = import_module("dask_ml.linear_model"), import_module("dask_ml.cluster")
    X, y = data.outcomes(n, COLUMNS, "binary")[:2]
    points = data.clusters(n // 2, COLUMNS, CLUSTERS).X

    def log_loss(model: Any) -> float:
        scores = X @ np.ravel(model.coef_) + model.intercept_
        return np.mean(np.logaddexp(0, scores) - y * scores)

    def distortion(model: Any) -> float:
        return (
            fastml.metrics.pairwise.euclidean_distances(points, model.cluster_centers_, squared=True).min(axis=1).mean()
        )

    labelled, grouped = (X, y), (points,)
    entrants = [
        ("fastml", fastml.LogisticRegression(), labelled, log_loss),
        *(
            (f"dask-ml, {name}", linear.LogisticRegression(solver=name), labelled, log_loss)
            for name in ("lbfgs", "newton")  # its default, "admm", had not finished after nine minutes
        ),
        ("fastml", fastml.KMeans(CLUSTERS, random_state=0), grouped, distortion),
        ("dask-ml", cluster.KMeans(CLUSTERS, random_state=0), grouped, distortion),
    ]
    print("| Model | Library | Time | Loss |\n" + "|---" * 4 + "|")
    for library, model, arrays, loss in entrants:
        seconds = _best(
            partial(model.fit, *(da.from_array(one, len(one) // 8).persist() for one in arrays)),
            1 + (library == "fastml"),
        )
        print(f"| `{type(model).__name__}` | {library} | {seconds:.2f} s | {loss(model):.7g} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    {"large": large, "overhead": overhead, "dask-ml": beside_dask_ml}[sys.argv[1]]()
