"""Neighbour graphs, conductance, and the hierarchy of density basins merged by conductance.

The conductance of a cluster is the weight of its outgoing edges divided by that of all its edges.
"""

import heapq
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from reproduce._engine.neighbors.index import NeighborIndex
from reproduce._engine.propagation.assignment import vote_by_weight
from reproduce.cluster._peaks import compute_knn_density
from reproduce.cluster._spectral import build_neighbor_affinity

MAX_NEIGHBORS = 20
# This fraction of the median degree is added to every cut, so that a few outliers are no cluster.
_REGULARIZATION = 0.1
_MAX_SMOOTHING_ITER = 5
# The hierarchy never splits a basin. Its halves would have about this conductance.
_SPLIT_CONDUCTANCE = 0.2
#: Added to conductances, so that differences below it have little effect on their ratios.
CONDUCTANCE_EPSILON = 0.001


class Graphs:
    """Cached graphs of one index, in three `sizes`: k = min(20, √n), k/2 and k/4 neighbours."""

    def __init__(self, index: NeighborIndex) -> None:
        k = min(MAX_NEIGHBORS, round(index.n_points**0.5))
        if index.points.shape[1] == 1:  # In one dimension, any random gap disconnects the graph.
            k = max(k, min(2 * k, index.n_points // 4))
        self.index, self.sizes = index, [-(-k // divisor) for divisor in (1, 2, 4)]
        index.cache_neighbors(k)
        self._cache: dict[tuple[int, bool], sparse.csr_array] = {}

    def get_graph(self, k: int, local: bool) -> sparse.csr_array:
        """Return the kNN graph with weights exp(−d²/r²), where r² is a point's mean d².

        A `local` graph uses the smaller r of an edge's endpoints, which detects density changes.
        Otherwise all edges use the median r, which detects low density.
        """
        if (k, local) not in self._cache:
            neighbors, squared = self.index.get_neighbors(k), self.index.get_squared_distances(k)
            scales = squared.mean(axis=1).clip(1e-300)
            widths = np.minimum(scales[:, None], scales[neighbors]) if local else np.median(scales)
            with np.errstate(over="ignore"):
                exponents = np.minimum(squared / widths, 1e100)
            # The second term ranks the neighbours of an outlier whose Gaussian weights underflow.
            weights = np.exp(-exponents) + 1e-30 / (1 + exponents)
            self._cache[k, local] = build_neighbor_affinity(self.index, neighbors, weights)
        return self._cache[k, local]


def compute_regularizer(graph: sparse.csr_array) -> float:
    """Return the weight that is added to every cluster's cut."""
    return _REGULARIZATION * float(np.median(graph.sum(axis=1)))


def compute_mean_conductance(graph: sparse.csr_array, labels: np.ndarray) -> float:
    """Return the clusters' mean regularised conductance, a normalised cut."""
    sources = labels.repeat(np.diff(graph.indptr))
    outgoing = graph.data * (sources != labels.take(graph.indices))
    volumes = np.bincount(sources, graph.data)
    cuts = np.bincount(sources, outgoing) + compute_regularizer(graph)
    return float(np.mean(np.minimum(cuts / volumes, 1)))


class Hierarchy(NamedTuple):
    """Each point's basin, and the sequence of merges that ends in one cluster."""

    graph: sparse.csr_array
    basins: np.ndarray
    merges: list[tuple[int, int]]  # (source, target)
    conductances: np.ndarray  # the maximum conductance with 2, 3, … clusters

    def compute_jumps(self) -> np.ndarray:
        """For c = 2, 3, …, return the ratio of the conductances with c + 1 and with c clusters.

        The factor (c + 1)/c, which results from smaller clusters alone, is divided out.
        """
        levels = np.r_[self.conductances, _SPLIT_CONDUCTANCE] + CONDUCTANCE_EPSILON
        counts = np.arange(2, len(levels) + 1)
        return levels[1:] / levels[:-1] * counts / (counts + 1)

    def cut_tree(self, n_clusters: int) -> np.ndarray:
        """Return labels for `n_clusters`, which must not exceed the number of basins.

        A weighted vote of each point's neighbours smooths them, unless that empties a cluster.
        """
        roots = np.arange(len(self.merges) + 1)
        for source, target in reversed(self.merges[: len(roots) - n_clusters]):
            roots[source] = roots[target]
        labels = np.unique(roots, return_inverse=True)[1][self.basins]
        for _ in range(_MAX_SMOOTHING_ITER):
            voted = vote_by_weight(self.graph, labels)
            if np.array_equal(voted, labels) or len(np.unique(voted)) <= labels.max():
                break
            labels = voted
        return labels


def merge_basins(graphs: Graphs, k: int, local: bool = False) -> Hierarchy:
    """Repeatedly merge the cluster of highest conductance into its most strongly linked neighbour.

    Link strength is the edge weight divided by √(target's volume), which penalises large targets.
    """
    graph = graphs.get_graph(k, local)
    modes, basins = _find_basins(graphs.index, k)
    members = sparse.csr_array((np.ones(len(basins)), basins, np.arange(len(basins) + 1)))
    weights = sparse.csr_array(members.T @ graph @ members)  # summed over each pair of basins
    volumes, regularizer = weights.sum(axis=1).tolist(), compute_regularizer(graph)
    links = [
        dict(zip(weights.indices[a:b].tolist(), weights.data[a:b].tolist(), strict=True))
        for a, b in pairwise(weights.indptr)
    ]

    def make_entry(node: int) -> tuple[float, int, float]:
        links[node].pop(node, None)
        return -(sum(links[node].values()) + regularizer) / volumes[node], node, volumes[node]

    queue, merges, conductances = sorted(map(make_entry, range(len(modes)))), [], []
    roots, current = np.arange(len(modes)), {entry[1]: entry for entry in queue}
    while len(current) > 1:
        entry = heapq.heappop(queue)
        if current.get(source := entry[1]) is not entry:
            continue
        strengths = {j: weight / volumes[j] ** 0.5 for j, weight in links[source].items()}
        if strengths:
            target = max(strengths, key=strengths.__getitem__)
        else:  # A disconnected cluster is merged with the one that has the nearest mode.
            inside = roots == source
            target = int(roots[~inside][cdist(modes[inside], modes[~inside]).min(axis=0).argmin()])
        for other, weight in links[source].items():
            del links[other][source]
            links[target][other] = links[other][target] = links[target].get(other, 0) + weight
        volumes[target] += volumes[source]
        roots[roots == source] = target
        del current[source]
        current[target] = make_entry(target)
        heapq.heappush(queue, current[target])
        merges.append((source, target))
        conductances.append(-entry[0])
    maxima = np.maximum.accumulate(np.minimum(conductances[::-1], 1))
    return Hierarchy(graph, basins, merges, maxima)


def _find_basins(index: NeighborIndex, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Follow DPC-KNN's parents among the k/4 nearest. Return the modes and each point's basin."""
    rank = compute_knn_density(index, k, 1.0).rank
    neighbors, indices = index.get_neighbors(-(-k // 4)), np.arange(len(rank))
    is_denser = rank[neighbors] < rank[:, None]
    parent = np.where(is_denser.any(axis=1), neighbors[indices, is_denser.argmax(axis=1)], indices)
    while not np.array_equal(parent[parent], parent):
        parent = parent[parent]
    # Number the basins by density, so that neither the row order nor the tree order breaks ties.
    ranks, basins = np.unique(rank[parent], return_inverse=True)
    return index.points[np.argsort(rank)[ranks]], basins
