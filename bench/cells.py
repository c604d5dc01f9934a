"""The approximate index beside faiss's, with the same number of cells: ``python -m bench.cells``."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from timeit import repeat
from typing import Any

import numpy as np

import fastml
from bench import data

CELLS, NEIGHBOURS, PROBES = 245, 10, (1, 4, 16)


def _measure(library: str) -> tuple[float, list[tuple[float, Any]]]:
    """The seconds to build; and for each number of probes, the seconds to search and the neighbours."""
    X, _, queries, _ = data.fashion(60_000)
    indexes: list[Any] = []

    def build() -> None:
        if library == "fastml":
            indexes.append(fastml.NearestNeighbors(algorithm="ivf", n_cells=CELLS, random_state=0).fit(X))
            return
        indexes.append(import_module("faiss").index_factory(X.shape[1], f"IVF{CELLS},Flat"))
        indexes[-1].train(X)
        indexes[-1].add(X)

    building, searches = min(repeat(build, number=1, repeat=2)), []
    for probes in PROBES:
        setattr(indexes[0], "n_probes" if library == "fastml" else "nprobe", probes)
        search = partial(getattr(indexes[0], "kneighbors" if library == "fastml" else "search"), queries, NEIGHBOURS)
        searches.append((min(repeat(search, number=1, repeat=2)), search()[1]))
    return building, searches


def main() -> None:
    X, _, queries, _ = data.fashion(60_000)
    exact = fastml.NearestNeighbors().fit(X).kneighbors(queries, NEIGHBOURS)[1]
    print(
        "| Library | Build |", " | ".join(f"Probing {probes}" for probes in PROBES), "|\n|" + "---|" * (2 + len(PROBES))
    )
    for library in ("fastml", "faiss"):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            building, searches = pool.submit(_measure, library).result()
        cells = [
            f"{seconds:.2f} s, recall {np.mean((found[:, :, None] == exact[:, None]).any(axis=2)):.3f}"
            for seconds, found in searches
        ]
        print(f"| {library} | {building:.2f} s |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
