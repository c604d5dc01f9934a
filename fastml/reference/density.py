"""DBSCAN's clusters. Each is known by its first core row, its leader; noise has the leader -1."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components

from fastml._typing import Array
from fastml.reference import kdtree
from fastml.reference._twin import Claim, Run, twin


def _same_leaders(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    yield Claim("leaders", compiled.result, expected.result)


@twin(_same_leaders)
def graph_leaders(starts: Array, found: Array, core: Array) -> Array:
    """The first core row from which a path of core rows leads to each row."""
    graph = csr_array((core.repeat(np.diff(starts)).astype(float), found.copy(), starts.copy()), (len(core), len(core)))
    graph.eliminate_zeros()
    leaders = np.full(len(core), -1)
    for first in np.flatnonzero(core):
        if leaders[first] < 0:
            reached = breadth_first_order(graph, first, return_predecessors=False)
            leaders[reached[leaders[reached] < 0]] = first
    return leaders


def _same_clusters(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    yield from map(Claim, ("core", "leaders"), compiled.result, expected.result)


@twin(_same_clusters)
def tree_leaders(
    leaves: Array, boxes: Array, weights: Array, power: float, radius: float, least: float
) -> tuple[Array, Array]:
    """Whether the weight within the radius of each row is at least ``least``; and each row's leader."""
    X = kdtree.rows_of(leaves)
    gaps = (abs(column[:, None] - column) for column in X.T)
    near = np.max(list(gaps), axis=0) <= radius if power == np.inf else sum(gap**power for gap in gaps) <= radius**power
    core = near @ weights >= least
    graph = csr_array(near)
    return core, graph_leaders(graph.indptr, graph.indices, core)


def _same_masses(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    yield Claim("pairs", compiled.result, expected.result)
    yield Claim("masses", compiled.masses, expected.masses, 1e-13 * abs(given.weights).sum())


@twin(_same_masses, writes="masses")
def weigh_pairs(starts: Array, found: Array, top: int, left: int, weights: Array, masses: Array) -> Array:
    """The pairs of a row and an earlier neighbour. Each has the other's weight added to its mass."""
    pairs = np.column_stack([top + np.arange(len(starts) - 1).repeat(np.diff(starts)), left + found])
    pairs = pairs[pairs[:, 1] < pairs[:, 0]]
    np.add.at(masses, pairs, weights[pairs[:, ::-1]])
    return pairs


def _same_unions(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    yield Claim("other pairs", compiled.result, expected.result)
    yield Claim("leaders", compiled.leaders, expected.leaders)


@twin(_same_unions, writes="leaders")
def join_pairs(pairs: Array, core: Array, leaders: Array) -> Array:
    """Merge the clusters of each pair of core rows, and return the other pairs."""
    n = len(core)
    both = core[pairs].all(axis=1)
    links = np.vstack([pairs[both], np.column_stack([np.arange(n), leaders])])
    clusters = connected_components(csr_array((np.ones(len(links)), links.T), (n, n)), directed=False)[1]
    leaders[:] = np.unique(clusters, return_index=True)[1][clusters]
    return np.asarray(pairs[~both])
