"""Single-pass label assignment from neighbours or from the nearest labelled point."""

import numpy as np
from scipy import sparse

from reproduce._engine.density import Density
from reproduce._engine.jit import compile_nonallocating
from reproduce._engine.neighbors.distances import compute_squared_distances
from reproduce._engine.neighbors.filtered import find_nearest_with_lower_key
from reproduce._engine.neighbors.index import NeighborIndex
from reproduce._engine.neighbors.search import query_neighbors
from reproduce._engine.neighbors.tree import build_tree
from reproduce._engine.threads import map_chunks

# Up to this many distances per point cost less than building trees of the sources and queries.
_MAX_PAIRS_PER_POINT = 16


def find_nearest_denser(index: NeighborIndex, rank: np.ndarray) -> np.ndarray:
    """Return each point's nearest denser point; -1 for the densest."""
    parent = _find_listed_with_lower_key(index, rank, np.arange(index.n_points))
    # Only a local peak has no denser point in its list, and needs a search of its own.
    local_peaks = np.flatnonzero(parent < 0)
    parent[local_peaks] = find_nearest_with_lower_key(index.tree, rank, local_peaks)[0]
    return parent


def _find_listed_with_lower_key(
    index: NeighborIndex, keys: np.ndarray, queries: np.ndarray
) -> np.ndarray:
    """Return the first cached neighbour with a lower key, or -1, for each point in `queries`."""
    neighbors, result = index.get_neighbors(index.n_cached_neighbors), np.empty_like(queries, "i4")
    map_chunks(
        lambda a, b: _scan_lists(neighbors, keys, queries[a:b], result[a:b]), len(queries), 2**16
    )
    return result


@compile_nonallocating
def _scan_lists(
    neighbors: np.ndarray, keys: np.ndarray, queries: np.ndarray, result: np.ndarray
) -> None:
    """neighbors : (n, k), keys : (n,), result : (m,) out, all int32; queries : (m,) intp."""
    for i, query in enumerate(queries):
        result[i] = -1
        for j in range(neighbors.shape[1]):
            if keys[neighbors[query, j]] < keys[query]:
                result[i] = neighbors[query, j]
                break


def propagate_from_parents(parent: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Give each point the label of its first labelled ancestor."""
    labels = labels.astype(np.int32)
    _copy_ancestor_labels(parent, labels)
    return labels


@compile_nonallocating
def _copy_ancestor_labels(parent: np.ndarray, labels: np.ndarray) -> None:
    """Fill unlabelled points from their ancestors, in tree order for cache locality.

    parent : (n,) int32; labels : (n,) int32, in/out
    """
    for start in range(len(labels)):
        ancestor = point = start
        while labels[ancestor] < 0:
            ancestor = parent[ancestor]
        while point != ancestor:
            labels[point] = labels[ancestor]
            point = parent[point]


def fill_from_nearest(index: NeighborIndex, sources: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Replace each -1 in `labels` by the label of the nearest point labelled in `sources`."""
    filled, missing = labels.copy(), np.flatnonzero(labels < 0)
    # In high dimensions the tree prunes little, so try the cached lists first.
    nearest = _find_listed_with_lower_key(index, (sources < 0).astype(np.int32), missing)
    filled[missing], missing = sources[nearest], missing[nearest < 0]
    if len(missing):
        source_indices = np.flatnonzero(sources >= 0)
        # The lower row wins a tie.
        source_indices = source_indices[np.argsort(index.first_row[source_indices])]
        filled[missing] = sources[_find_nearest_source(index, source_indices, missing)]
    return filled


def _find_nearest_source(
    index: NeighborIndex, sources: np.ndarray, queries: np.ndarray
) -> np.ndarray:
    """Return the nearest of `sources` to each of `queries`; the first in `sources` wins a tie."""
    points = index.points.take(queries, axis=0)
    if len(sources) * len(queries) > _MAX_PAIRS_PER_POINT * index.n_points:
        tree = build_tree(index.points[sources], np.arange(len(sources)))
        return sources[tree.rows][query_neighbors(tree, points, 1)[:, 0]]

    def search_chunk(start: int, stop: int) -> np.ndarray:
        candidates = np.broadcast_to(sources, (stop - start, len(sources)))
        return compute_squared_distances(index.points, points[start:stop], candidates).argmin(
            axis=1
        )

    return sources[
        np.concatenate(map_chunks(search_chunk, len(queries), 1 + 2**17 // len(sources)))
    ]


def vote_among_denser(neighbors: np.ndarray, density: Density, labels: np.ndarray) -> np.ndarray:
    """In descending density, assign the most frequent label among denser neighbours, if any."""
    labels = labels.astype(np.int32)
    votes = np.zeros(labels.max() + 2, np.int32)
    _count_votes(neighbors, density.order, labels, np.full_like(labels, -1), votes)
    return labels


@compile_nonallocating
def _count_votes(
    neighbors: np.ndarray,
    order: np.ndarray,
    labels: np.ndarray,
    visited_labels: np.ndarray,
    votes: np.ndarray,
) -> None:
    """Visit the points in `order`, and label each by majority of its visited neighbours.

    neighbors : (n, k) int32; order : (n,) int32; labels : (n,) int32, in/out
    visited_labels : (n,) int32, scratch of -1; votes : (n_clusters + 1,) int32, scratch of 0
    """
    for point in order:
        if labels[point] < 0 and neighbors.shape[1] >= 8 * len(votes):  # One branchless pass.
            for j in range(neighbors.shape[1]):
                votes[np.uint32(visited_labels[np.uint32(neighbors[point, j])] + 1)] += 1
            max_count = 0
            for label in range(len(votes) - 1):
                if votes[label + 1] > max_count:
                    labels[point], max_count = label, votes[label + 1]
                votes[label + 1] = 0
        elif labels[point] < 0:
            low, high = np.uint32(0xFFFFFFFF), -1  # As uint32, -1 is the maximum.
            for j in range(neighbors.shape[1]):
                label = visited_labels[neighbors[point, j]]
                low, high = min(low, np.uint32(label)), max(high, label)
            if low < high:  # The neighbours disagree, so count them.
                for j in range(neighbors.shape[1]):
                    label = visited_labels[neighbors[point, j]]
                    if label >= 0:
                        votes[label] += 1
                        if (votes[label], -label) > (votes[high], -high):
                            high = label
                for j in range(neighbors.shape[1]):
                    votes[visited_labels[neighbors[point, j]]] = 0
            labels[point] = high
        visited_labels[point] = labels[point]


def vote_by_weight(graph: sparse.csr_array, labels: np.ndarray) -> np.ndarray:
    """Give each point the label with the largest total edge weight; ties go to the highest."""
    voted, totals = np.empty(len(labels), np.intp), np.zeros(labels.max() + 1)
    _sum_votes(graph.indptr, graph.indices, graph.data, labels.astype(np.intp), totals, voted)
    return voted


@compile_nonallocating
def _sum_votes(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    totals: np.ndarray,
    voted: np.ndarray,
) -> None:
    """Compute `vote_by_weight` on the arrays of an (n, n) float64 CSR matrix.

    labels : (n,) intp; totals : (n_clusters,) float64, scratch of 0; voted : (n,) intp, out
    """
    for point in range(len(labels)):
        for edge in range(indptr[point], indptr[point + 1]):
            totals[labels[indices[edge]]] += weights[edge]
        best = (0.0, labels[point])
        for edge in range(indptr[point], indptr[point + 1]):
            label = labels[indices[edge]]
            if (totals[label], label) > best:
                best = (totals[label], label)
            totals[label] = 0
        voted[point] = best[1]
