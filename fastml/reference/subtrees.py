"""What depends on whole subtrees: the nodes' preorder and paths, and the strength at which pruning cuts each."""

from collections.abc import Iterator

import numpy as np

from fastml._types.trees import LEAF
from fastml._typing import Array
from fastml.reference._twin import Claim, Run, twin


def _same_places(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    yield Claim("places", compiled.result, expected.result)


@twin(_same_places)
def preorder(left: Array) -> Array:
    """Each node's place if a node is followed by its left subtree, and then its right."""
    visited, waiting = [], [0]
    while waiting:
        visited.append(node := waiting.pop())
        if left[node] != LEAF:
            waiting += [left[node] + 1, left[node]]
    return np.argsort(visited)


def _same_matrix(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    yield from map(Claim, ("data", "indices", "indptr"), compiled.result, expected.result)


@twin(_same_matrix)
def paths(parents: Array, depths: Array, ends: Array) -> tuple[Array, Array, Array]:
    """The data, indices and indptr of a CSR matrix: a row has a 1 for each node from the root to each of its ends."""
    nodes = ends.ravel()
    starts = np.append(0, (depths[nodes] + 1).cumsum())
    visited = np.empty(starts[-1], np.int32)
    firsts = starts[:-1]
    while len(nodes):
        visited[firsts + depths[nodes]] = nodes
        below_root = depths[nodes] > 0
        firsts, nodes = firsts[below_root], parents[nodes[below_root]]
    return np.ones(len(visited), np.intp), visited, starts[:: ends.shape[1]].copy()


def _same_path(given: Run, compiled: Run, expected: Run) -> Iterator[Claim]:
    """Links of equal strength may go in one step or in several."""
    tolerance = 1e-12 * abs(given.risk).max()
    yield Claim("alphas", compiled.result[0], expected.result[0], tolerance)
    yield Claim(
        "the total rise", np.nansum(compiled.result[1]), np.nansum(expected.result[1]), len(given.left) * tolerance
    )


@twin(_same_path)
def weakest_links(left: Array, risk: Array) -> tuple[Array, Array]:
    """For each node, the least alpha at which it is no split; and the rise in risk if it is ever the weakest link."""
    places = preorder(left)
    ends = places + 1  # of each subtree's places
    splits = np.flatnonzero(left != LEAF)
    for node in splits[::-1]:
        ends[node] = ends[left[node] + 1]
    alphas, rises = np.full(len(left), -np.inf), np.full(len(left), np.nan)
    while len(splits):
        falls = risk[splits] - risk[left[splits]] - risk[left[splits] + 1]
        below = (places[splits, None] <= places[splits]) & (places[splits] < ends[splits, None])
        strengths = below @ falls / below.sum(axis=1)
        weakest = strengths.argmin()
        alphas[splits[below[weakest]]] = strengths[weakest]
        rises[splits[weakest]] = below[weakest] @ falls
        splits = splits[~below[weakest]]
    return alphas, rises
