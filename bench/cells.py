"""The approximate index beside faiss's, with the same number of cells: ``python -m bench.cells``."""

from functools import cache, partial
from importlib import import_module
from typing import Any

import numpy as np

import fastml
from bench.harness.worker import Worker
from bench.workloads import data
from bench.workloads.entrants import Job

CELLS = 245
NEIGHBOURS = 10
PROBES = (1, 4, 16)
ROWS = 60_000
TURNS = 2


def _build(library: str, X: Any) -> Any:
    if library == "fastml":
        return fastml.NearestNeighbors(algorithm="ivf", n_cells=CELLS, random_state=0).fit(X)
    index = import_module("faiss").index_factory(X.shape[1], f"IVF{CELLS},Flat")
    index.train(X)
    index.add(X)
    return index


def _building(library: str) -> Job:
    return partial(_build, library, data.fashion(ROWS).X)


@cache
def _built(library: str) -> tuple[Any, Any]:
    X, _, queries, _ = data.fashion(ROWS)
    return _build(library, X), queries


def _searching(library: str, probes: int) -> Job:
    index, queries = _built(library)
    if library == "fastml":
        return partial(index.set_params(n_probes=probes).kneighbors, queries, NEIGHBOURS)
    index.nprobe = probes
    return partial(index.search, queries, NEIGHBOURS)


def _recall(_: Job, found: Any, exact: Any) -> float:
    return np.mean((found[1][:, :, None] == exact[:, None]).any(axis=2))


def main() -> None:
    X, _, queries, _ = data.fashion(ROWS)
    exact = fastml.NearestNeighbors().fit(X).kneighbors(queries, NEIGHBOURS)[1]
    heads = ["Library", "Build", *(f"Probing {probes}" for probes in PROBES)]
    print("|", " | ".join(heads), "|\n|" + "---|" * len(heads))
    for library in ("fastml", "faiss"):
        with Worker() as worker:
            worker.prepare(_building, library)
            cells = [library, f"{worker.best(TURNS):.2f} s"]
            for probes in PROBES:
                worker.prepare(_searching, library, probes)
                cells.append(f"{worker.best(TURNS):.2f} s, recall {worker.inspect(_recall, exact):.3f}")
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
