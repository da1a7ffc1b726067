"""The top level of `AutoCluster`: cluster a sample, then label all rows by a vote."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from reproduce._engine.neighbors.index import NeighborIndex, renumber_labels
from reproduce._engine.threads import get_thread_limit, limit_native_threads
from reproduce.cluster._auto import sampling
from reproduce.cluster._auto.candidates import Candidates, compute_consensus
from reproduce.cluster._auto.cluster_tendency import Structure
from reproduce.cluster._auto.graph import MAX_NEIGHBORS, Graphs
from reproduce.cluster._auto.n_clusters import estimate_n_clusters
from reproduce.cluster._ordering import compute_row_keys, find_canonical_order
from reproduce.cluster._validation import check_count, check_n_clusters

_SAMPLE_SIZE = 10_000
_MAX_SAMPLE_SIZE = 100_000  # for an estimated number of clusters
_ROWS_PER_CLUSTER = 50
_MIN_PARALLEL_ROWS = 500  # With fewer rows, threads mostly wait for the GIL.
_MIN_NOVEL_ROWS = 10
_MAX_NOVEL_ROWS = 300
_MIN_ISOLATION = 3


class ClusteredSample(NamedTuple):
    """The sample's unique rows, their labels, and the scores behind the selection."""

    vote: sampling.NeighborVote
    sample_weight: np.ndarray
    n_clusters: int
    structure: Structure | None  # None if the number of clusters was given
    count_scores: dict[int, float]
    costs: dict[str, float]  # by candidate name, ascending


def fit_auto_cluster(
    X: Any,
    n_clusters: int | None,
    seed: int,
    min_clusters: int | None = None,
    max_clusters: int | None = None,
) -> tuple[np.ndarray, ClusteredSample, sampling.Projection]:
    """Return the labels of `X`, the clustered sample, and the projection applied to both."""
    min_count, max_count = _check_count_range(n_clusters, min_clusters, max_clusters)
    rng, size = np.random.default_rng(seed), max(_SAMPLE_SIZE, _ROWS_PER_CLUSTER * min_count)
    order, columns = find_canonical_order(X)
    order = np.random.default_rng(seed).permutation(order)  # Every prefix is a random sample.
    indices = order[:size]
    if len(np.unique(compute_row_keys(X[indices], columns))) < min_count:  # Add the rare rows.
        first = np.unique(compute_row_keys(X, columns), return_index=True)[1]
        indices = np.union1d(indices, first[:size])
    projection, subset = sampling.fit_projection(X, indices, columns, rng)
    parameter_name = "n_clusters" if n_clusters else "min_clusters"
    n_unique = NeighborIndex(subset).n_points
    check_n_clusters(min_count, n_unique, parameter_name)
    max_count = min(max_count or n_unique, n_unique)
    if n_clusters is None and len(order) > size:
        points = projection.transform(X, order[:_MAX_SAMPLE_SIZE])
        required_size = _choose_sample_size(points, len(order), max_count, seed)
        subset = np.vstack([subset, points[size:required_size]])

    def cluster_and_vote(rows: np.ndarray) -> tuple[ClusteredSample, np.ndarray, np.ndarray]:
        sample = _cluster_sample(rows, n_clusters, seed, min_count, max_count)
        return sample, *sample.vote.label_rows(X, projection)

    sample, votes, novelty = cluster_and_vote(sampling.dither_columns(subset, rng))
    novel_indices = order[novelty[order] > 0][:_MAX_NOVEL_ROWS]
    if len(order) > len(subset) and len(novel_indices) >= _MIN_NOVEL_ROWS:
        points = projection.transform(X, novel_indices)
        if (is_missed := _find_missed_clusters(points, novelty[novel_indices])).any():
            subset = np.vstack([subset, points[is_missed]])
            sample, votes, _ = cluster_and_vote(sampling.dither_columns(subset, rng))
    if not np.bincount(votes, minlength=sample.n_clusters).all():  # Dithering created a cluster.
        sample, votes, _ = cluster_and_vote(subset)

    labels = renumber_labels(votes, np.arange(len(votes)))
    mapping = np.zeros(sample.n_clusters, np.intp)
    mapping[votes] = labels
    sample.vote.labels = mapping[sample.vote.labels]
    return labels, sample, projection


def resolve_structure(sample: ClusteredSample, seed: int) -> Structure:
    """Return the level of structure, and compute it if the fit was given `n_clusters`."""
    if sample.structure:
        return sample.structure
    rows = sample.vote.tree.points.repeat(sample.sample_weight, axis=0)
    return resolve_structure(fit_auto_cluster(rows, None, seed)[1], seed)


def _check_count_range(
    n_clusters: Any, min_clusters: Any, max_clusters: Any
) -> tuple[int, int | None]:
    """Return the inclusive bounds on the number of clusters."""
    min_count = 1 if min_clusters is None else check_count("min_clusters", min_clusters)
    max_count = (
        None if max_clusters is None else check_count("max_clusters", max_clusters, min_count)
    )
    if n_clusters is None:
        return min_count, max_count
    count = check_count("n_clusters", n_clusters)
    if not min_count <= count <= (max_count or count):
        raise ValueError(
            f"n_clusters={count} is outside the range of {min_clusters=} and {max_clusters=}."
        )
    return count, count


def _choose_sample_size(points: np.ndarray, n_rows: int, max_count: int, seed: int) -> int:
    """Return a sample size that resolves the separate groups, or warn if it exceeds the limit.

    A sparse sample cannot show many small groups. Their number is extrapolated from the graph
    components among the nearest to a central point of `points`, which is the largest sample.
    """
    rng, size = np.random.default_rng(seed), _SAMPLE_SIZE // 2
    center = points[np.argsort(points[:, -1], kind="stable")[len(points) // 2]]
    nearest = points[np.argsort(cdist([center], points)[0], kind="stable")[:size]]
    fraction = size / len(points)
    graphs = Graphs(NeighborIndex(sampling.dither_columns(nearest, rng)))
    if graphs.index.n_points == 1:
        return 0
    n_groups = connected_components(graphs.get_graph(graphs.sizes[1], local=True))[0] / fraction
    required_size = _ROWS_PER_CLUSTER * round(min(n_groups, max_count))
    if min(required_size, n_rows) > _MAX_SAMPLE_SIZE:
        warnings.warn(
            f"X has roughly {n_groups:,.0f} separate groups of rows, but the estimate of "
            f"n_clusters is reliable only up to {_MAX_SAMPLE_SIZE // _ROWS_PER_CLUSTER:,}. "
            "Pass n_clusters.",
            stacklevel=4,
        )
        return 0  # The largest sample would take minutes, and still be too sparse.
    return required_size


def _find_missed_clusters(points: np.ndarray, novelty: np.ndarray) -> np.ndarray:
    """Return the mask of novel `points` in graph components that are isolated from the sample.

    The gap must be `_MIN_ISOLATION` times the component's median neighbour distance. That excludes
    tails and background noise, whose rows would create a false mode in the sample.
    """
    squared = cdist(points, points, "sqeuclidean")
    spacings = np.sort(squared)[:, _MIN_NOVEL_ROWS - 1]
    components = connected_components(squared <= spacings[:, None])[1]
    indices = np.unique(components)
    gaps = ndimage.minimum(novelty, components, indices)
    return (_MIN_ISOLATION**2 * ndimage.median(spacings, components, indices) < gaps)[components]


def _cluster_sample(
    points: np.ndarray, n_clusters: int | None, seed: int, min_count: int, max_count: int
) -> ClusteredSample:
    index = NeighborIndex(points)
    index.cache_neighbors(MAX_NEIGHBORS)
    index = sampling.remove_outliers(index, min_count)
    count = min_count
    structure: Structure | None = None if n_clusters else "none"
    scores: dict[int, float] = {}
    labels, costs = np.zeros(index.n_points, np.intp), {"one cluster": 0.0}
    if index.n_points > 1 and n_clusters != 1:
        n_threads = get_thread_limit() if index.n_points > _MIN_PARALLEL_ROWS else 1
        with limit_native_threads(), warnings.catch_warnings():
            # An inexact embedding still gives a candidate, and its cost decides whether it is used.
            warnings.filterwarnings("ignore", "The eigensolver did not converge")
            candidates = Candidates(index, seed, n_threads)
            if n_clusters is None:
                count, structure, scores = estimate_n_clusters(candidates, min_count, max_count)
            if count > 1:
                partitions = candidates.generate_partitions(count)
                costs = candidates.compute_costs(partitions)
                labels = compute_consensus(partitions, costs, index.sample_weight)
    vote = sampling.NeighborVote(index, labels)
    return ClusteredSample(vote, index.sample_weight, count, structure, scores, costs)
