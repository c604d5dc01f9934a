"""Fits on Dask: ``python -m bench.chunks large|overhead|dask-ml``.

large      4 GB of Parquet files in a temporary folder (TMPDIR), on two worker processes of 1 GB each; for Linux
overhead   one-pass fits of an array that is in memory, through Dask and directly
dask-ml    logistic regression and k-means beside dask-ml's
"""

import os
import re
import resource
import sys
import tempfile
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

import fastml
from bench.harness.worker import Worker
from bench.workloads import data
from bench.workloads.entrants import Job

COLUMNS, CLUSTERS, FILE_ROWS = 20, 8, 250_000
SETTINGS = {"KMeans": {"n_clusters": CLUSTERS, "random_state": 0}}
SLOPES = np.linspace(-1, 1, COLUMNS)
FEATURES = [f"x{j}" for j in range(COLUMNS)]
TARGETS = {"LinearRegression": "score", "LogisticRegression": "label"}


def _write(folder: Path, files: int) -> None:
    rng = np.random.default_rng(0)
    for number in range(files):
        X = rng.random((COLUMNS, FILE_ROWS)).T
        score = X @ SLOPES + rng.logistic(size=FILE_ROWS)
        frame = pd.DataFrame(X, columns=FEATURES, copy=False).assign(score=score, label=score > 0)
        frame.to_parquet(folder / f"{number}.parquet", compression=None, use_dictionary=False)


def _evict(folder: Path) -> None:
    """Drop the files from the operating system's page cache."""
    for path in folder.iterdir():
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _peak_mib() -> float:
    """Of this process alone, whereas ``getrusage`` starts from its parent's peak."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def _bytes_from_disk() -> int:
    return 512 * resource.getrusage(resource.RUSAGE_SELF).ru_inblock


def _load_code() -> None:
    """So that no import is timed."""
    for module in ("fastml", "dask.dataframe", "pyarrow.parquet"):
        import_module(module)


class _ClusterFit:
    """A fit of the files in a folder, on a cluster of its own."""

    def __init__(self, name: str, folder: Path) -> None:
        self.model = getattr(fastml, name)()
        self.target = TARGETS[name]
        self.folder = folder
        self.cluster = LocalCluster(
            host="127.0.0.1", n_workers=2, threads_per_worker=1, memory_limit="1GB", dashboard_address=None
        )
        self.client = Client(self.cluster)
        self.client.run(_load_code)

    def __call__(self) -> Any:
        return self.model.fit(dd.read_parquet(self.folder, columns=[*FEATURES, self.target]), self.target)

    def close(self, model: Any) -> str:
        """Stop the cluster, and give the fit's figures."""
        with self.cluster, self.client:
            peak = max(self.client.run(_peak_mib).values())
            read = sum(self.client.run(_bytes_from_disk).values())
        return f"{read / 1e9:.1f} GB | {peak:.0f} MiB | {_peak_mib():.0f} MiB | {abs(model.coef_ - SLOPES).max():.1g}"


def large(files: int = 96) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _write(folder, files)
        size = sum(path.stat().st_size for path in folder.iterdir())
        print(f"{files * FILE_ROWS:,} x {COLUMNS} in {files} files, {size / 1e9:.1f} GB\n")
        print("| Model | Time | Read from disk | Peak of a worker | Of the client | Error |\n" + "|---" * 6 + "|")
        for model in TARGETS:
            with Worker() as worker:
                worker.prepare(_ClusterFit, model, folder)
                _evict(folder)
                print(f"| `{model}` | {worker.turn():.1f} s | {worker.inspect(_ClusterFit.close)} |", flush=True)


def _chunked(arrays: list[Any], chunks: int) -> list[Any]:
    return [da.from_array(one, (len(one) // chunks, *one.shape[1:])).persist() for one in arrays]


def _one_pass(name: str, n: int, on_dask: bool) -> Job:
    X, y = data.regression(n, COLUMNS)[:2]
    arrays = {"LinearRegression": [X, y], "PCA": [X], "GaussianNB": [X, (y > np.median(y)).astype(int)]}[name]
    return partial(getattr(fastml, name)().fit, *(_chunked(arrays, 16) if on_dask else arrays))


def overhead(n: int = 5_000_000) -> None:
    print("| Model | X | In memory | On Dask's threads | Ratio |\n" + "|---" * 5 + "|")
    with Worker() as in_memory, Worker() as on_dask:
        for name in ("LinearRegression", "PCA", "GaussianNB"):
            in_memory.start_preparing(_one_pass, name, n, False)
            on_dask.prepare(_one_pass, name, n, True)
            in_memory.wait()
            direct, chunked = np.min([(in_memory.turn(), on_dask.turn()) for _ in range(7)], axis=0)
            print(f"| `{name}` | {n:,} x {COLUMNS} | {direct:.3f} s | {chunked:.3f} s | {chunked / direct:.2f} |")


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


def beside_dask_ml(n: int = 2_000_000) -> None:
    entrants = [
        ("LogisticRegression", "fastml", "fastml", {}),
        # Its other solvers are slower: "lbfgs" twofold, and the default, "admm", by far.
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
