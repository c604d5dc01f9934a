"""The groupings of the rows that a mixture starts from: the rows again, with y as each one's group."""

from collections.abc import Iterator

import numpy as np

from fastml._base.features import to_dense
from fastml._base.gaussians import Moments, chunk_spread
from fastml._base.sweep import Chunk, InMemory, Rows
from fastml._solvers.chunked_lloyd import ChunkedLloyd, drawn_rows, parallel_seeds
from fastml._solvers.partitions import differ_in_spread, kmeans_partitions, nearest_labels
from fastml._solvers.seeding import plus_plus
from fastml._typing import Array
from fastml.reference.pairwise import Formula

MOST_COPIED = 20_000  # rows in memory that are standardised for a start
CHUNKED_STEPS = 5  # of Lloyd's algorithm, when each is a pass over chunks


def _standardised(chunk: Chunk, mean: Array, spread: Array) -> Chunk:
    return chunk._replace(X=((to_dense(chunk.X) - mean) / spread).astype(chunk.X.dtype))


def _near(chunk: Chunk, centers: Array, *units: Array) -> Chunk:
    return chunk._replace(y=nearest_labels((_standardised(chunk, *units) if units else chunk).X, centers))


def _at_random(chunk: Chunk, count: int, seed: int) -> Chunk:
    return chunk._replace(y=np.random.default_rng([seed, chunk.number]).permutation(chunk.X.shape[0]) % count)


def around(rows: Rows, centers: Array) -> Rows:
    return rows.map(_near, centers)


def _chunked_centers(rows: Rows, count: int, random: np.random.RandomState) -> Array:
    return ChunkedLloyd(rows, 0, spherical=False).run(parallel_seeds(rows, count, random), CHUNKED_STEPS, 0).centers


def groupings(rows: Rows, count: int, method: str, random: np.random.RandomState) -> Iterator[Rows]:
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
        for found in kmeans_partitions(X, weights, count, random, max(MOST_COPIED, 100 * count)):
            yield InMemory(Chunk(found.X, found.labels, found.weights))
    elif method == "k-means++":
        yield around(rows, parallel_seeds(rows, count, random))
    else:
        yield around(rows, _chunked_centers(rows, count, random))
        _, mean, variances = rows.sweep(chunk_spread, merge=Moments.merged).spread()
        if differ_in_spread(variances):
            units = mean, np.sqrt(np.where(variances > 0, variances, 1))
            yield rows.map(_near, _chunked_centers(rows.map(_standardised, *units), count, random), *units)
