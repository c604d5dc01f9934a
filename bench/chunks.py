"""Fits on Dask: ``python -m bench.chunks large|overhead|dask-ml``.

large      100 million generated rows, on two worker processes of 1 GB each
overhead   one-pass fits of an array that is in memory, through Dask and directly
dask-ml    logistic regression and k-means beside dask-ml's
"""

import pickle
import resource
import sys
from functools import partial
from importlib import import_module
from itertools import product
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import fastml
from bench.harness.worker import Worker
from bench.workloads import data
from bench.workloads.entrants import Job
from fastml._base.chunks import dask_rows

COLUMNS, CLUSTERS, CHUNK_ROWS = 20, 8, 500_000
SETTINGS = {"KMeans": {"n_clusters": CLUSTERS, "random_state": 0}}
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


class _ClusterFit:
    """A fit of generated rows, on a cluster of its own."""

    def __init__(self, name: str, n: int) -> None:
        self.model = getattr(fastml, name)(**SETTINGS.get(name, {}))
        self.X = _generated(n, grouped=name == "KMeans")
        scores = da.map_blocks(_noisy_scores, self.X, drop_axis=1, meta=np.empty(0))
        self.y = {"LinearRegression": scores, "LogisticRegression": scores > 0, "KMeans": None}[name]
        self.traffic = _Traffic()
        self.cluster = LocalCluster(
            host="127.0.0.1", n_workers=2, threads_per_worker=1, memory_limit="1GB", dashboard_address=None
        )
        self.client = Client(self.cluster)

    def __call__(self) -> Any:
        return self.model.fit(self.X, self.y)

    def close(self, model: Any) -> str:
        """Stop the cluster, and give the fit's figures."""
        with self.cluster, self.client:
            peak = max(self.client.run(_peak_mib).values())
        if self.y is None:
            error = np.linalg.norm(model.cluster_centers_ - 0.5 - CENTERS[:, None], axis=2).min(axis=1).max()
        else:
            error = abs(model.coef_ - SLOPES).max()
        sizes = self.traffic.sizes
        return f"{len(sizes)} | {sizes[-2:][0]:,} | {peak:.0f} MiB | {_peak_mib():.0f} MiB | {error:.1g}"


def large(n: int = 100_000_000) -> None:
    print("| Model | Time | Passes | Summary, bytes | Peak of a worker | Of the client | Error |\n" + "|---" * 7 + "|")
    for name in ("LinearRegression", "LogisticRegression", "KMeans"):
        with Worker() as worker:
            worker.prepare(_ClusterFit, name, n)
            print(f"| `{name}` | {worker.turn():.0f} s | {worker.inspect(_ClusterFit.close)} |", flush=True)


def _chunked(arrays: list[Any], chunks: int) -> list[Any]:
    return [da.from_array(one, (len(one) // chunks, *one.shape[1:])).persist() for one in arrays]


def _one_pass(name: str, n: int, d: int, on_dask: bool) -> Job:
    X, y = data.regression(n, d)[:2]
    arrays = {"LinearRegression": [X, y], "PCA": [X], "GaussianNB": [X, (y > np.median(y)).astype(int)]}[name]
    return partial(getattr(fastml, name)().fit, *(_chunked(arrays, 16) if on_dask else arrays))


def overhead(values: int = 200_000_000) -> None:
    print("| Model | X | In memory | On Dask's threads | Ratio |\n" + "|---" * 5 + "|")
    with Worker() as in_memory, Worker() as on_dask:
        for d, name in product([20, 100], ["LinearRegression", "PCA", "GaussianNB"]):
            n = values // d
            in_memory.prepare(_one_pass, name, n, d, False)
            on_dask.prepare(_one_pass, name, n, d, True)
            direct, chunked = np.min([(in_memory.turn(), on_dask.turn()) for _ in range(7)], axis=0)
            print(f"| `{name}` | {n:,} x {d} | {direct:.2f} s | {chunked:.2f} s | {chunked / direct:.2f} |", flush=True)


class _ChunkedFit:
    def __init__(self, name: str, module: str, settings: dict[str, Any], n: int) -> None:
        self.model = getattr(import_module(module), name)(**SETTINGS.get(name, {}), **settings)
        if name == "KMeans":
            self.arrays = [data.clusters(n // 2, COLUMNS, CLUSTERS).X]
        else:
            self.arrays = list(data.outcomes(n, COLUMNS, "binary")[:2])
        self.chunks = _chunked(self.arrays, 8)

    def __call__(self) -> Any:
        return self.model.fit(*self.chunks)

    def loss(self, model: Any) -> float:
        X = self.arrays[0]
        if hasattr(model, "cluster_centers_"):
            return fastml.metrics.euclidean_distances(X, model.cluster_centers_, squared=True).min(axis=1).mean()
        scores = X @ np.ravel(model.coef_) + model.intercept_
        return np.mean(np.logaddexp(0, scores) - self.arrays[1] * scores)


def beside_dask_ml(n: int = 4_000_000) -> None:
    entrants = [
        ("LogisticRegression", "fastml", "fastml", {}),
        # Its default solver, "admm", had not finished after nine minutes.
        ("LogisticRegression", "dask-ml, lbfgs", "dask_ml.linear_model", {"solver": "lbfgs"}),
        ("LogisticRegression", "dask-ml, newton", "dask_ml.linear_model", {"solver": "newton"}),
        ("KMeans", "fastml", "fastml", {}),
        ("KMeans", "dask-ml", "dask_ml.cluster", {}),
    ]
    print("| Model | Library | Time | Loss |\n" + "|---" * 4 + "|")
    for name, library, module, settings in entrants:
        with Worker() as worker:
            worker.prepare(_ChunkedFit, name, module, settings, n)
            print(f"| `{name}` | {library} | {worker.best(2):.2f} s | {worker.inspect(_ChunkedFit.loss):.7g} |")


if __name__ == "__main__":
    {"large": large, "overhead": overhead, "dask-ml": beside_dask_ml}[sys.argv[1]]()
