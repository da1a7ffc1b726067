"""The unique rows of a data set and their neighbours, built once and shared between fits."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from reproduce._engine.jit import compile_nonallocating
from reproduce._engine.neighbors.brute_force import NeighborCallback
from reproduce._engine.neighbors.distances import compute_squared_distances
from reproduce._engine.neighbors.search import search_neighbors
from reproduce._engine.neighbors.tree import as_read_only, build_tree


class NeighborIndex:
    """The unique rows (points) of `X` in k-d tree order, with cached neighbour lists.

    ``values[index.inverse_indices]`` expands per-point values to per-row values.
    """

    def __init__(self, X: np.ndarray) -> None:
        X = as_read_only(X)
        first_indices = np.empty(len(X), np.int32)
        slots = np.full(2 << len(X).bit_length(), -1, np.int32)
        _find_first_occurrences(X, X.view(np.uint64), slots, first_indices)
        unique = np.flatnonzero(first_indices == np.arange(len(X), dtype=np.int32))
        self.shape, self.tree = X.shape, build_tree(X, unique)
        #: Each point's coordinates, and its first row index, which breaks ties.
        self.points, self.first_row = self.tree.points, self.tree.rows
        #: Each row's point index, and each point's number of rows.
        self.inverse_indices, self.sample_weight = (
            np.empty(len(X), np.int32),
            np.ones(len(unique), np.int32),
        )
        self.inverse_indices[self.first_row] = np.arange(len(unique), dtype=np.int32)
        if len(unique) < len(X):
            self.inverse_indices = self.inverse_indices[first_indices]
            self.sample_weight = np.bincount(self.inverse_indices).astype(np.int32)
        self.results: dict[str, dict[tuple, Any]] = {}
        self._neighbors = np.empty((len(unique), 0), np.int32)
        self._squared = np.empty((len(unique), 0))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "results": {}}  # Keys hold ids, which are process-local.

    @property
    def n_rows(self) -> int:
        """The number of rows, duplicates included."""
        return len(self.inverse_indices)

    @property
    def n_points(self) -> int:
        """The number of distinct rows."""
        return len(self.sample_weight)

    @property
    def n_cached_neighbors(self) -> int:
        """The number of neighbours per point that are available without a new search."""
        return self._neighbors.shape[1]

    def get_neighbors(self, k: int, tie_callback: NeighborCallback | None = None) -> np.ndarray:
        """Return each point's `k` nearest other points (all, if fewer), nearest first."""
        k, neighbors = min(k, self.n_points - 1), self._neighbors
        if k > neighbors.shape[1]:
            neighbors = self._neighbors = search_neighbors(self.tree, self.tree, k, tie_callback)
        return neighbors[:, :k]

    def get_squared_distances(self, k: int, chunk: slice | np.ndarray = slice(None)) -> np.ndarray:
        """Return the squared distances from the points in `chunk` to their `k` nearest."""
        neighbors = self.get_neighbors(k)[chunk]
        if neighbors.shape[1] <= self._squared.shape[1]:
            return self._squared[chunk, : neighbors.shape[1]]
        return compute_squared_distances(self.points, self.points[chunk], neighbors)

    def cache_neighbors(self, k: int) -> None:
        """Cache `k` neighbours and their distances, for use by many fits."""
        if k > self._squared.shape[1]:
            self._squared = self.get_squared_distances(k)

    def get_row_indices(self, sequence: np.ndarray) -> np.ndarray:
        """Return the row indices of the points in `sequence`, grouped by point in that order."""
        if self.n_rows == len(sequence):
            return self.first_row[sequence]
        position = np.empty_like(sequence)
        position[sequence] = np.arange(len(sequence))
        return np.argsort(position[self.inverse_indices], kind="stable")


def memoize_on_index[Stage: Callable[..., Any]](keep: int = 1) -> Callable[[Stage], Stage]:
    """Memoize the last `keep` results of a function on the index that is its first argument.

    Arguments must be positional. Scalars are compared by value and other objects by identity, which
    holds for the results of an earlier memoized stage. Callers must not mutate a result.
    """

    def wrap_stage(stage: Any) -> Any:
        @wraps(stage)
        def run_memoized(index: NeighborIndex, *arguments: Any) -> Any:
            cache = index.results.get(stage.__name__, {})
            key = tuple(value if np.isscalar(value) else ("id", id(value)) for value in arguments)
            if key not in cache:
                # Keep the arguments alive, so that their ids are not reused.
                entries = [*cache.items(), (key, (arguments, stage(index, *arguments)))]
                cache = index.results[stage.__name__] = dict(entries[-keep:])
            return cache[key][1]

        return run_memoized

    return wrap_stage


def renumber_labels(labels: np.ndarray, first_row: np.ndarray) -> np.ndarray:
    """Renumber `labels` from 0, in order of first appearance in the rows."""
    first = np.full(labels.max() + 1, first_row.max() + 1, first_row.dtype)
    np.minimum.at(first, labels, first_row)
    return np.argsort(np.argsort(first))[labels]


@compile_nonallocating
def _find_first_occurrences(
    X: np.ndarray, bits: np.ndarray, slots: np.ndarray, first_indices: np.ndarray
) -> None:
    """Find each row's first occurrence with a hash table; sorting rows costs as much as a fit.

    X : (n_rows, d) float64; bits : its uint64 view; first_indices : (n_rows,) int32, out
    slots : (a power of 2 above n_rows,) int32, scratch of -1
    """
    last_slot = len(slots) - 1
    for row in range(len(X)):
        hash_value = np.uint64(0)
        for feature in range(X.shape[1]):
            hash_value ^= (
                bits[row, feature] if X[row, feature] != 0 else np.uint64(0)
            )  # -0.0 is 0.0
            hash_value = (hash_value ^ (hash_value >> np.uint64(32))) * np.uint64(
                0x9E3779B97F4A7C15
            )
            hash_value = (hash_value ^ (hash_value >> np.uint64(29))) * np.uint64(
                0xBF58476D1CE4E5B9
            )
        first_indices[row] = np.int64(hash_value >> np.uint64(32)) & last_slot
    for row in range(len(X)):
        slot = first_indices[row]
        while slots[slot] >= 0:
            feature = 0
            while feature < X.shape[1] and X[slots[slot], feature] == X[row, feature]:
                feature += 1
            if feature == X.shape[1]:
                break
            slot = (slot + 1) & last_slot
        if slots[slot] < 0:
            slots[slot] = row
        first_indices[row] = slots[slot]
