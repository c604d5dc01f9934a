"""The default graph of spectral clustering and of the label spreaders, which no unit and no repeated row affects."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from fastml._solvers.search import Search, edges
from fastml._typing import Array, Matrix

CORE = 3  # the neighbour whose distance measures the density at a row, so that a stray pair is no cluster
WIDTH = 1.5  # the bandwidth, in median distances to that neighbour: ordinary edges count about equally
DECAY_POWER = 3  # the power of its length by which a long edge's weight falls; a higher one loses widely spread groups
LONGEST = 500  # in bandwidths: a weaker edge would be lost in a solver's rounding
BRIDGE = 3  # a gap within this many neighbourhoods' radii is chance, and is bridged


class Graph(NamedTuple):
    weights: Matrix  # symmetric, without loops
    bandwidth: float


def distinct_rows(X: Matrix) -> tuple[Matrix, Array]:
    """The distinct rows in the order in which they first appear, and each row's place among them."""
    if isinstance(X, np.ndarray):
        if len(np.unique(X[:, 0])) == len(X):
            return X, np.arange(len(X))
        keys = (X + 0).view(f"V{X[0].nbytes}").ravel()  # adding 0 drops the sign of a zero
    else:
        stored = X.copy()
        stored.eliminate_zeros()
        rows = zip(*(np.split(part, stored.indptr[1:-1]) for part in (stored.indices, stored.data)), strict=True)
        keys = np.array([columns.tobytes() + values.tobytes() for columns, values in rows], object)
    _, firsts, codes = np.unique(keys, return_index=True, return_inverse=True)
    firsts, places = np.unique(firsts[codes], return_inverse=True)
    return X if len(firsts) == X.shape[0] else X[firsts], places


def closeness(lengths: Array, bandwidth: float) -> Array:
    """An edge's weight. It falls as a power, since a Gaussian would cut every outlier off as a component."""
    return np.asarray(1 / (1 + np.minimum(lengths / bandwidth, LONGEST) ** DECAY_POWER))


def neighbour_graph(X: Matrix, copies: Array, count: int) -> Graph:
    """Join each of these distinct rows to its ``count`` nearest, of which it is one. Row i stands for copies[i] rows.

    Equal weights would hide the valleys between groups: in one column, entirely. So an edge is weighted by its mutual
    reachability distance (Campello, Moulavi and Sander, 2013), against the median distance to a near neighbour.
    Connected components whose gap is small enough to be chance are joined by one weak edge.
    """
    n = X.shape[0]
    if n == 1 or count == 1:
        return Graph(sparse.csr_array((n, n)), np.inf)
    order = _canonical_order(X)
    search = Search(X[order])
    wider = min(BRIDGE * count, n)
    count = min(count, n)
    distances, found = search.nearest(search.X, wider if search.tree is None else count)  # a scan gives more for free
    cores = distances[:, min(CORE, (count + 1) // 3)]
    bandwidth = WIDTH * float(np.median(cores)) or np.inf

    def weight(rows: Array, others: Array, lengths: Array) -> Array:
        return closeness(np.maximum(lengths, np.maximum(cores[rows], cores[others])), bandwidth)

    rows = np.arange(n).repeat(count)
    others = found[:, :count].ravel()
    weights = weight(rows, others, distances[:, :count].ravel())
    W = edges(found[:, :count], weights.reshape(n, count), n)
    if (components := csgraph.connected_components(W, False)[1]).any():
        if found.shape[1] < wider:
            distances, found = search.nearest(search.X, wider)
        near, far, gaps = _bridges(distances, found, components, distances[:, count - 1])
        rows = np.append(rows, near)
        others = np.append(others, far)
        weights = np.append(weights, weight(near, far, gaps) / count)
    apart = rows != others
    rows, others = order[rows[apart]], order[others[apart]]
    halves = weights[apart] * copies[rows] * copies[others] / 2  # one for each direction
    ends = np.append(rows, others), np.append(others, rows)
    return Graph(sparse.csr_array((np.append(halves, halves), ends), (n, n)), bandwidth)


def nearest_by_hops(X: Matrix, components: Array, gaps: Array, count: int) -> Array:
    """For rows that are ``gaps`` from the rest of a graph: the row from which each one's component best crosses over.

    A component may hop to its ``count`` nearest on the way, and several short hops cost less than one long one.
    """
    by_gap = gaps.argsort(kind="stable")
    closest = by_gap[np.unique(components[by_gap], return_index=True)[1]]
    n = len(closest)
    lengths, found = Search(X[closest]).nearest(X[closest], min(count, n))
    lengths, found = np.column_stack([lengths, gaps[closest]]), np.column_stack([found, n + np.arange(n)])
    costs = edges(found, (lengths / (lengths.max() or 1)) ** DECAY_POWER, 2 * n)  # node n + i is the far side of gap i
    costs.resize((2 * n, 2 * n))
    crossings = csgraph.dijkstra(costs, False, n + np.arange(n), min_only=True, return_predecessors=True)[2]
    return np.asarray(closest[crossings[components] - n])


def _canonical_order(X: Matrix) -> Array:
    """Along a fixed direction, so that ties between neighbours are settled alike however the rows are ordered."""
    direction = np.random.default_rng(0).random(X.shape[1])
    places = np.einsum("ij,j->i", X, direction) if isinstance(X, np.ndarray) else X @ direction
    return np.asarray(places.argsort(kind="stable"))


def _bridges(distances: Array, found: Array, components: Array, radii: Array) -> tuple[Array, Array, Array]:
    """The two ends and the length of the shortest edge from each component to each component near it."""
    near = distances <= BRIDGE * np.maximum(radii[:, None], radii[found])
    crossing = near & (components[found] != components[:, None])
    rows, others, gaps = crossing.nonzero()[0], found[crossing], distances[crossing]
    by_length = gaps.argsort(kind="stable")
    pairs = components[rows].astype(np.int64) * len(components) + components[others]
    shortest = by_length[np.unique(pairs[by_length], return_index=True)[1]]
    return rows[shortest], others[shortest], gaps[shortest]
