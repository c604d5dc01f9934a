"""The groupings of the rows that a mixture starts from: the rows again, with y as each one's group."""

from collections.abc import Iterator

import numpy as np

from fastml._base.chunks.sweep import Chunk, InMemory, Rows
from fastml._base.input.features import to_dense
from fastml._base.models.projection import require_storable
from fastml._solvers.kmeans.chunked_lloyd import ChunkedLloyd, drawn_rows, parallel_seeds
from fastml._solvers.kmeans.partitions import kmeans_partitions, nearest_labels, unit_free_partitions
from fastml._solvers.kmeans.seeding import plus_plus
from fastml._types.enums import Formula
from fastml._typing import Array

MOST_COPIED = 20_000  # rows in memory that are standardised for a start
MOST_DRAWN = 5_000  # rows that are drawn from chunks, likewise
CHUNKED_STEPS = 5  # of Lloyd's algorithm, when each is a pass over chunks


def _near(chunk: Chunk, centers: Array) -> Chunk:
    return chunk._replace(y=nearest_labels(chunk.X, centers))


def _at_random(chunk: Chunk, count: int, seed: int) -> Chunk:
    return chunk._replace(y=np.random.default_rng([seed, chunk.number]).permutation(chunk.X.shape[0]) % count)


def around(rows: Rows, centers: Array) -> Rows:
    require_storable(centers.var(axis=0, dtype=float).sum(keepdims=True), rows.dtype)  # distances are in that dtype
    return rows.map(_near, centers)


def _chunked_centers(rows: Rows, count: int, random: np.random.RandomState) -> Array:
    return ChunkedLloyd(rows, 0, spherical=False).run(parallel_seeds(rows, count, random), CHUNKED_STEPS, 0).centers


def groupings(rows: Rows, count: int, method: str, random: np.random.RandomState, *, full: bool) -> Iterator[Rows]:
    if count == 1:
        yield rows
    elif method == "random":
        yield rows.map(_at_random, count, random.randint(2**31))
    elif method == "random_from_data":
        yield around(rows, drawn_rows(rows, count, random))
    elif rows.whole is not None:
        X, _, weights, _, _ = rows.whole
        if method == "k-means++":
            yield around(rows, to_dense(X[plus_plus(X, weights, count, random, Formula.SQUARED_DISTANCE)]))
            return
        for found in kmeans_partitions(X, weights, count, random, max(MOST_COPIED, 100 * count), full=full):
            yield InMemory(Chunk(found.X, found.labels, found.weights))
    elif method == "k-means++":
        yield around(rows, parallel_seeds(rows, count, random))
    else:
        yield around(rows, _chunked_centers(rows, count, random))
        sample = drawn_rows(rows, max(MOST_DRAWN, 100 * count), random)
        for found in unit_free_partitions(sample, None, count, random, full=full):
            yield InMemory(Chunk(found.X, found.labels, found.weights))
