"""Rodriguez and Laio's Gaussian density over all pairs, computed one tile at a time."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist

from reproduce._engine.neighbors.distances import compute_squared_distances
from reproduce._engine.neighbors.index import NeighborIndex, memoize_on_index
from reproduce._engine.threads import map_chunks

_TILE_SIZE = 256
_N_SAMPLED_PAIRS = 100_000


def compute_cutoff_distance(index: NeighborIndex, fraction: float) -> float:
    """Return d_c, the exact `fraction` quantile of the nonzero pairwise distances.

    A sample of pairs brackets it, and one pass over all pairs keeps only those in the bracket.
    """
    sample_weight = index.sample_weight.astype(np.float64)
    if len(sample_weight) == 1:
        return 1.0
    target_rank = max(
        1, round(fraction * float(sample_weight.sum() ** 2 - sample_weight @ sample_weight) / 2)
    )
    sample = _sample_squared_distances(index)
    middle, margin = fraction * len(sample), 4 * np.sqrt(fraction * len(sample)) + 2
    while True:
        low, high = sample.take([int(middle - margin), int(middle + margin)], mode="clip")
        n_below, values, counts = _count_pairs_between(index, low, high)
        if n_below < target_rank <= n_below + counts.sum():
            return float(np.sqrt(values[np.searchsorted(n_below + counts.cumsum(), target_rank)]))
        margin *= 4


@memoize_on_index()
def _sample_squared_distances(index: NeighborIndex) -> np.ndarray:
    """Return a sorted sample of pairs, which affects only the run time and not the result."""
    n_draws = min(_N_SAMPLED_PAIRS, index.n_points**2 // 8 + 1)
    left, right = np.random.default_rng(0).choice(index.inverse_indices, (2, n_draws))
    chunks = zip(np.array_split(left, 32), np.array_split(right, 32), strict=True)
    sample = np.concatenate(
        [
            compute_squared_distances(index.points, index.points[a], b[:, None]).ravel()
            for a, b in chunks
        ]
    )
    return np.r_[0, np.sort(sample[sample > 0]), np.finfo(float).max]


def _count_pairs_between(
    index: NeighborIndex, low: float, high: float
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the pair count below `low`, and the squared distances up to `high` with counts."""
    sample_weight = index.sample_weight.astype(np.float64)

    def process_chunk(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        histograms = []
        for others, squared in _iter_tiles(index, start, stop):
            i, j = np.divmod(np.flatnonzero(squared <= high), squared.shape[1])
            values, counts = squared[i, j], sample_weight[start + i] * sample_weight[others][j]
            below = values < low
            histograms.append((np.r_[-1, values[~below]], np.r_[counts @ below, counts[~below]]))
        return _merge_counts([(np.array([-1.0]), np.zeros(1)), *histograms])

    values, counts = _merge_counts(map_chunks(process_chunk, len(sample_weight), _TILE_SIZE))
    return counts[0], values[1:], counts[1:]  # The value -1 counts pairs below `low`.


def _merge_counts(parts: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    values, counts = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    unique, inverse = np.unique(values, return_inverse=True)
    return unique, np.bincount(inverse, counts)


def compute_gaussian_sums(index: NeighborIndex, cutoff: float) -> np.ndarray:
    """Return Σⱼ exp(−(dᵢⱼ/d_c)²) over the other rows, for each point."""
    sample_weight = index.sample_weight.astype(np.float64)

    def process_chunk(start: int, stop: int) -> np.ndarray:
        sums = np.zeros(len(sample_weight))
        for others, squared in _iter_tiles(index, start, stop):
            tile = squared * (-1 / max(cutoff**2, 1e-300))
            np.exp(tile.clip(-700, out=tile), out=tile)  # exp is slow below -700.
            if others.start == start:
                tile = np.triu(tile, 1)
            sums[start:stop] += tile @ sample_weight[others]
            sums[others] += sample_weight[start:stop] @ tile
        return sums

    # Round to 40 bits, so that sums differing only in summation order compare equal.
    mantissa, exponent = np.frexp(
        sum(map_chunks(process_chunk, len(sample_weight), _TILE_SIZE), sample_weight - 1)
    )
    return np.ldexp(np.round(mantissa * 2.0**40), exponent - 40)


def _iter_tiles(index: NeighborIndex, start: int, stop: int) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield squared distances from points[start:stop] to later points; other entries are inf."""
    for first in range(start, index.n_points, _TILE_SIZE):
        yield slice(first, first + _TILE_SIZE), _compute_tile(index, start, stop, first)


@memoize_on_index(keep=10)  # All tiles of up to 1,024 points, for a search over the cutoff.
def _compute_tile(index: NeighborIndex, start: int, stop: int, first: int) -> np.ndarray:
    squared = cdist(index.points[start:stop], index.points[first:][:_TILE_SIZE], "sqeuclidean")
    if first == start:
        squared[np.tri(len(squared), dtype=bool)] = np.inf
    return squared
