"""Preprocessing the sample, and extending its labels to all rows by a vote."""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components

from reproduce._engine.neighbors.distances import compute_squared_distances
from reproduce._engine.neighbors.index import NeighborIndex
from reproduce._engine.neighbors.search import query_neighbors
from reproduce._engine.neighbors.tree import build_tree
from reproduce._engine.threads import get_thread_limit, limit_native_threads, map_chunks
from reproduce.cluster._ordering import compute_row_keys

_MAX_COMPONENTS = 50
_N_OVERSAMPLES = 10
_N_POWER_ITERATIONS = 3
_MIN_LEVELS = 4  # A column with fewer unique values is categorical, not a rounded measurement.
# An outlier's distance to its 4th neighbour is over 10 times the 90th percentile of that distance.
_OUTLIER_NEIGHBOR = 4
_OUTLIER_FACTOR = 10
_SPARSE_FACTOR = 3  # A point is sparse above this multiple of the same percentile.
_MIN_BORDER_FRACTION = 0.2
_MIN_BACKGROUND_SIZE = 50  # Without such a component, sparse points are only clusters' edges.
_MAX_VOTERS = 10
_BLOCK_ROWS = 2**11
_CHUNK_ROWS = 2**16
_POINTS_PER_PROTOTYPE = 32
_N_NEAREST_PROTOTYPES = 3


class Projection(NamedTuple):
    """A permutation of the columns, and then a projection on principal `axes`, if any."""

    columns: np.ndarray
    axes: np.ndarray | None = None
    offset: Any = 0.0  # the projected mean, subtracted last so that a sparse `X` stays sparse

    def transform(self, X: Any, indices: np.ndarray) -> np.ndarray:
        """Project ``X[indices]``, without a copy of all its columns."""

        def transform_block(start: int, stop: int) -> np.ndarray:
            rows = _permute_columns(X[indices[start:stop]], self.columns)
            if self.axes is None:
                return rows.toarray() if sparse.issparse(rows) else rows
            return rows @ self.axes - self.offset

        n_threads = get_thread_limit()
        with limit_native_threads():  # BLAS's rounding depends on its number of threads.
            return np.vstack(map_chunks(transform_block, len(indices), _BLOCK_ROWS, n_threads))


def fit_projection(
    X: Any, indices: np.ndarray, columns: np.ndarray, rng: np.random.Generator
) -> tuple[Projection, np.ndarray]:
    """Return the projection of the sample ``X[indices]``, and its points in sorted order.

    A wide sample's principal axes are found by subspace iteration (Halko et al., 2011).
    """
    if X.shape[1] <= _MAX_COMPONENTS:
        points = Projection(columns).transform(X, indices)
        return Projection(columns), points[np.lexsort(points.T)]
    # Each unique row is projected once, because BLAS may round duplicates differently.
    keys = compute_row_keys(X[indices], columns)
    _, first, counts = np.unique(keys, return_index=True, return_counts=True)
    rows = _permute_columns(X[indices[first]], columns)
    mean = np.asarray(rows.mean(axis=0)).ravel()
    axes = rng.normal(size=(X.shape[1], _MAX_COMPONENTS + _N_OVERSAMPLES))
    with limit_native_threads():
        for _ in range(_N_POWER_ITERATIONS):
            scores = rows @ axes - mean @ axes
            product = rows.T @ scores - np.outer(mean, scores.sum(axis=0))
            axes = linalg.svd(product, full_matrices=False)[0]
        axes = np.ascontiguousarray(axes[:, :_MAX_COMPONENTS])
        projection = Projection(columns, axes, mean @ axes)
    return projection, projection.transform(X, indices[first]).repeat(counts, axis=0)


def _permute_columns(X: Any, columns: np.ndarray) -> Any:
    X = X[:, columns].sorted_indices() if sparse.issparse(X) else X.take(columns, axis=1)
    return X.astype(float, copy=False)


def dither_columns(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add uniform noise of one step to rounded columns, so that their levels are not clusters."""
    steps = np.zeros(points.shape[1])
    for column, values in enumerate(points.T):
        differences = np.diff(np.unique(values))
        is_discrete = _MIN_LEVELS <= len(differences) + 1 <= len(values) / 4
        if is_discrete and np.median(differences) < 1.01 * differences.min():
            steps[column] = differences.min()
    return points + steps * rng.uniform(-0.5, 0.5, points.shape) if steps.any() else points


def remove_outliers(index: NeighborIndex, n_clusters: int) -> NeighborIndex:
    """Return an index without isolated rows and background noise.

    Isolated rows would dominate the scale, and edges through noise the conductance of a good cut.
    """
    if index.n_points > 2 * _OUTLIER_NEIGHBOR:
        squared = index.get_squared_distances(_OUTLIER_NEIGHBOR)[:, -1]
        reference = np.quantile(squared, 0.9)
        is_inlier = squared <= _OUTLIER_FACTOR**2 * reference
        is_inlier &= ~_find_background(index, squared > _SPARSE_FACTOR**2 * reference)
        is_inlier |= index.sample_weight > _OUTLIER_NEIGHBOR
        if n_clusters <= is_inlier.sum() < len(is_inlier):
            point_indices = index.inverse_indices[is_inlier[index.inverse_indices]]
            return NeighborIndex(index.points[point_indices])
    return index


def _find_background(index: NeighborIndex, is_sparse: np.ndarray) -> np.ndarray:
    """Return the mask of background noise: the sparse components that border on dense points.

    In a sparse cluster, few points have a dense neighbour.
    """
    neighbors = index.get_neighbors(_MAX_VOTERS)
    rows, ranks = np.nonzero(is_sparse[:, None] & is_sparse[neighbors])
    edges = np.ones(len(rows)), (rows, neighbors[rows, ranks])
    components = connected_components(sparse.coo_array(edges, (index.n_points,) * 2))[1]
    sizes = np.bincount(components)
    n_border_points = np.bincount(components, ~is_sparse[neighbors].all(axis=1))
    is_background = is_sparse & (n_border_points > _MIN_BORDER_FRACTION * sizes)[components]
    return is_background & (sizes[components[is_background]] > _MIN_BACKGROUND_SIZE).any()


class NeighborVote:
    """Labels rows by a 1/distance vote of their ten nearest points of a labelled sample.

    With many features, the single nearest neighbour is often in another cluster. A row skips the
    vote if its three nearest prototypes, which are local means, have the same label. A prototype
    is not used if this rule mislabels a sample point that is nearest to it.
    """

    def __init__(self, index: NeighborIndex, labels: np.ndarray) -> None:
        self.tree, self.labels = index.tree, labels
        self._n_voters = min(_MAX_VOTERS, round(index.n_points**0.5))
        squared = index.get_squared_distances(self._n_voters).max(axis=1, initial=0)
        #: A row is novel if its farthest voter is beyond this distance.
        self._novelty_radius = 3 * np.quantile(squared[index.inverse_indices], 0.99) ** 0.5
        center_tree = build_tree(index.points, np.arange(0, index.n_points, _POINTS_PER_PROTOTYPE))
        cells = query_neighbors(center_tree, index.points, 1)[:, 0]
        members = np.flatnonzero(labels == labels[center_tree.rows[cells]])
        sums = np.zeros_like(center_tree.points)
        np.add.at(sums, cells[members], index.points[members])
        means = sums / np.bincount(cells[members], minlength=len(sums)).clip(1)[:, None]
        self._prototypes = build_tree(means, np.arange(len(means)))
        self._center_indices = center_tree.rows[self._prototypes.rows]
        self._is_reliable = np.ones(len(means), bool)
        nearest, predicted = self._apply_prototypes(index.points)
        self._is_reliable[nearest[(predicted >= 0) & (predicted != labels)]] = False

    def label_rows(self, X: Any, projection: Projection) -> tuple[np.ndarray, np.ndarray]:
        """Return the labels of `X`, and each novel row's squared distance to the sample, else 0."""
        labels, novelty = np.empty(X.shape[0], np.intp), np.zeros(X.shape[0])
        for start in range(0, len(labels), _CHUNK_ROWS):
            indices = np.arange(start, min(start + _CHUNK_ROWS, len(labels)))
            points = projection.transform(X, indices)
            labels[indices] = predicted = self._apply_prototypes(points)[1]
            if len(ambiguous := np.flatnonzero(predicted < 0)):
                rows = indices[ambiguous]
                labels[rows], novelty[rows] = self._count_votes(points[ambiguous])
        return labels, novelty

    def _apply_prototypes(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each point's nearest prototype, and its label or -1 if it needs a vote."""
        count = min(_N_NEAREST_PROTOTYPES, len(self._center_indices))
        nearest = query_neighbors(self._prototypes, points, count)
        squared = compute_squared_distances(self._prototypes.points, points, nearest[:, :1])[:, 0]
        labels = self.labels[self._center_indices][nearest]
        is_unanimous = (labels == labels[:, :1]).all(axis=1) & self._is_reliable[nearest[:, 0]]
        is_unanimous &= squared < (self._novelty_radius / 2) ** 2
        return nearest[:, 0], np.where(is_unanimous, labels[:, 0], -1)

    def _count_votes(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each point's winning label, and its novelty as in `label_rows`."""
        neighbors = query_neighbors(self.tree, points, self._n_voters)
        squared = compute_squared_distances(self.tree.points, points, neighbors)
        votes = self.labels[neighbors]
        winners, split = votes[:, 0].copy(), np.flatnonzero((votes != votes[:, :1]).any(axis=1))
        votes, weights = votes[split], squared[split].clip(1e-300) ** -0.5
        totals = [(weights * (votes == column[:, None])).sum(axis=1) for column in votes.T]
        winners[split] = votes[np.arange(len(split)), np.argmax(totals, axis=0)]
        return winners, np.where(squared[:, -1] > self._novelty_radius**2, squared[:, -1], 0)
