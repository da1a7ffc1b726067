"""Deterministic selection of initial centres that are far apart. In a tie, the lower index wins.

The three baselines follow Zou and Liu's descriptions of Duan (2015), Xiong et al. (2011) and Zhai
et al. (2014); the exact steps are ours.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from reproduce._engine.centroids import TIE_TOLERANCE, fill_triangle_maxima, warn_not_converged
from reproduce._engine.neighbors.index import NeighborIndex
from reproduce._engine.threads import map_chunks
from reproduce.cluster._validation import (
    check_all_pairs,
    check_count,
    check_n_clusters,
    check_points,
)

_MAX_ROWS = 50_000
_MAX_EXACT_TRIPLE_ROWS = 300
_MAX_SWAP_ROUNDS = 100
_SIZE_HINT = "Seed from a sample of the rows, or use duan_seeding or 'k-means++'."
# Below the logarithm of any product of distances, but above the −∞ of a duplicate centre.
_FALLBACK_SCORE = -1e6
# Below the logarithm of any positive float, but finite, so that it can be subtracted again.
_LOG_ZERO = -1e3


def duan_seeding(X: Any, n_clusters: int, random_state: Any = None) -> np.ndarray:
    """Select Duan's initial centres, for ``KMeans(init=duan_seeding, n_init=1)``.

    The first is the point farthest from the data's mean m. Each further one maximises
    d(x, m) ∏ⱼ d(x, zⱼ) over the previous centres zⱼ. Time is linear in the number of rows.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        The points.
    n_clusters : int
        The number of centres.
    random_state : ignored
        ``KMeans`` passes it.

    Returns
    -------
    ndarray of shape (n_clusters, n_features)
        Rows of `X`, in the order in which they were selected.

    Examples
    --------
    >>> from sklearn.cluster import KMeans
    >>> from reproduce.cluster import duan_seeding
    >>> X = [[0], [1], [2], [9], [10]]
    >>> KMeans(2, init=duan_seeding, n_init=1).fit_predict(X).tolist()
    [1, 1, 1, 0, 0]
    """
    return _select_centers(select_duan_seeds, X, n_clusters)


def xiong_seeding(X: Any, n_clusters: int, random_state: Any = None) -> np.ndarray:
    """Select Xiong's initial centres, for ``KMeans(init=xiong_seeding, n_init=1)``.

    A point is dense if its mean distance to the others is below the average. The first centre is
    the densest point, and each further one is the dense point that maximises ∏ⱼ d(x, zⱼ); other
    points are used only if no dense one remains. Time is quadratic, and the limit is 50,000 rows.
    The parameters and return value are those of :func:`duan_seeding`.

    Examples
    --------
    >>> from reproduce.cluster import xiong_seeding
    >>> xiong_seeding([[0], [1], [2], [9], [10], [40]], 2).tolist()
    [[2.0], [10.0]]
    """
    return _select_centers(select_xiong_seeds, X, n_clusters)


def zhai_seeding(X: Any, n_clusters: int, random_state: Any = None) -> np.ndarray:
    """Select Zhai's initial centres, for ``KMeans(init=zhai_seeding, n_init=1)``.

    The first two are the farthest pair, and each further one maximises ∏ⱼ d(x, zⱼ). At most
    50,000 rows may be far enough from the mean to be candidates for that pair. With few features
    that allows millions of rows; with many, every row is a candidate. The parameters and return
    value are those of :func:`duan_seeding`.

    Examples
    --------
    >>> from reproduce.cluster import zhai_seeding
    >>> zhai_seeding([[0], [1], [2], [9], [10], [40]], 3).tolist()
    [[0.0], [40.0], [10.0]]
    """
    return _select_centers(select_zhai_seeds, X, n_clusters)


def select_duan_seeds(points: np.ndarray, n_clusters: int) -> np.ndarray:
    """Return the row indices that :func:`duan_seeding` selects."""
    scores = np.maximum(_compute_log_distances(points, points.mean(axis=0)), _FALLBACK_SCORE)
    return _extend_seeds(points, _find_first_max(scores), n_clusters, scores)


def select_xiong_seeds(points: np.ndarray, n_clusters: int) -> np.ndarray:
    """Return the row indices that :func:`xiong_seeding` selects."""
    check_all_pairs("Xiong's seeding", len(points), _MAX_ROWS, _SIZE_HINT)
    totals = _reduce_distances(np.sum, points)
    densest = int(np.argmax(totals <= totals.min() * (1 + TIE_TOLERANCE)))
    is_dense = totals < totals.mean() * (1 - TIE_TOLERANCE)
    return _extend_seeds(points, densest, n_clusters, np.where(is_dense, 0, _FALLBACK_SCORE))


def select_zhai_seeds(points: np.ndarray, n_clusters: int) -> np.ndarray:
    """Return the row indices that :func:`zhai_seeding` selects."""
    # A pair's distance is at most the sum of its radii, which excludes most rows.
    radii = cdist(points.mean(axis=0)[None], points)[0]
    lower_bound = cdist(points[None, radii.argmax()], points).max()
    rows = np.flatnonzero(radii + radii.max() >= lower_bound * (1 - 2 * TIE_TOLERANCE))
    if len(rows) > 1000:
        rows = rows[np.sort(NeighborIndex(points[rows]).first_row)]
    check_all_pairs("Zhai's seeding", len(rows), _MAX_ROWS, _SIZE_HINT)
    farthest = _reduce_distances(np.max, points[rows])
    first = rows[np.argmax(farthest >= farthest.max() * (1 - TIE_TOLERANCE))]
    return _extend_seeds(points, first, n_clusters, np.zeros(len(points)))


def select_global_seeds(points: np.ndarray, n_clusters: int) -> np.ndarray:
    """Zou and Liu's seeds: maximise the product of distances, exactly if feasible, else locally.

    The paper multiplies along a closed cycle, which covers all pairs of two or three points. A
    longer cycle scores as well by visiting two clusters twice as by visiting four once, so the
    product over all pairs is used throughout.
    """
    if n_clusters == 2 or (n_clusters == 3 and len(points) <= _MAX_EXACT_TRIPLE_ROWS):
        return select_exact_seeds(points, n_clusters)
    return select_greedy_seeds(points, n_clusters)


def select_exact_seeds(points: np.ndarray, n_clusters: int) -> np.ndarray:
    """Return the pair or triple of row indices with the largest product of distances."""
    if n_clusters == 2:
        return select_zhai_seeds(points, 2)
    if n_clusters != 3:
        raise ValueError(f"The exact search requires n_clusters to be 2 or 3, got {n_clusters}.")
    with np.errstate(divide="ignore"):
        logs = np.log(cdist(points, points))
    maxima = np.empty(len(points))
    fill_triangle_maxima(logs, maxima)
    first = _find_first_max(maxima)
    log_products = logs[first, first:, None] + logs[first, first:] + logs[first:, first:]
    offsets = np.argwhere(log_products >= maxima.max() - TIE_TOLERANCE)[0]
    return first + np.r_[0, offsets]


def select_greedy_seeds(points: np.ndarray, n_clusters: int) -> np.ndarray:
    """Add seeds greedily, then swap one at a time until the product stops increasing."""
    first = _find_first_max(_compute_log_distances(points, points.mean(axis=0)))
    seeds = _extend_seeds(points, first, n_clusters, np.zeros(len(points)))
    logs = np.array([_compute_log_distances(points, points[row]) for row in seeds]).clip(_LOG_ZERO)
    for _ in range(_MAX_SWAP_ROUNDS):
        total, previous = logs.sum(axis=0), seeds.copy()
        for i, row in enumerate(previous):
            total -= logs[i]
            best = _find_first_max(total)
            if total[best] > total[row] + 2 * TIE_TOLERANCE:
                seeds[i] = best
                logs[i] = _compute_log_distances(points, points[best]).clip(_LOG_ZERO)
            total += logs[i]
        if np.array_equal(seeds, previous):
            return seeds
    warn_not_converged("The swap search for initial centres", _MAX_SWAP_ROUNDS)
    return seeds


def _extend_seeds(
    points: np.ndarray, first: int, n_clusters: int, scores: np.ndarray
) -> np.ndarray:
    """Starting from `first`, repeatedly add the row with the highest score + Σⱼ log d(x, zⱼ)."""
    seeds = [first]
    while len(seeds) < n_clusters:
        scores = scores + _compute_log_distances(points, points[seeds[-1]])
        row = _find_first_max(scores)
        if scores[row] == -np.inf:  # Every row equals a centre.
            check_n_clusters(n_clusters, len(seeds))
        seeds.append(row)
    return np.array(seeds)


def _compute_log_distances(points: np.ndarray, center: np.ndarray) -> np.ndarray:
    """Return the log distances to `center`, so that products of distances cannot overflow."""
    with np.errstate(divide="ignore"):
        return np.log(cdist(center[None], points)[0])


def _find_first_max(scores: np.ndarray) -> int:
    """Return the lowest index whose score is within `TIE_TOLERANCE` of the maximum."""
    return int(np.argmax(scores >= scores.max() - TIE_TOLERANCE))


def _reduce_distances(reduction: Callable, points: np.ndarray) -> np.ndarray:
    """Apply `reduction` to each row of the distance matrix, in chunks."""

    def reduce_chunk(start: int, stop: int) -> np.ndarray:
        return reduction(cdist(points[start:stop], points), axis=1)

    return np.concatenate(map_chunks(reduce_chunk, len(points), 1 + 2**20 // len(points)))


def _select_centers(select_seeds: Callable, X: Any, n_clusters: int) -> np.ndarray:
    points = check_points(None, X)
    return points[select_seeds(points, check_count("n_clusters", n_clusters))]
