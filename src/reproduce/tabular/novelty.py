"""Find the new rows that are unlike every row of the fitted table."""

import numpy as np

from reproduce._engine.neighbors.distances import compute_squared_distances
from reproduce._engine.neighbors.search import query_neighbors
from reproduce._engine.neighbors.tree import build_tree
from reproduce.tabular.features import Features
from reproduce.tabular.preprocessing import ColumnTransform

_SAMPLE_ROWS = 5000
_RADIUS_FACTOR = 3  # times the 99th percentile of the distance to the nearest other row
_MIN_RADIUS_DEVIATIONS = 2  # A dense table would otherwise reject its own tails.
_RANGE_WIDTHS = 10
_MAX_TYPOS = 2  # More clipped cells in a column may be a small cluster.


def find_novel_rows(old: Features, new: Features, transforms: list[ColumnTransform]) -> np.ndarray:
    """Return the mask of the rows of `new.X` that are far from `old`, overall or in one column."""
    is_novel = np.zeros(len(new.X), bool)
    # In original units, because the logarithm and the clipping shorten such distances.
    for (name, values), transform in zip(old.measurements.items(), transforms, strict=True):
        ordered = np.sort(values[~np.isnan(values)])
        if (is_clipped := transform.mask_outliers(ordered)).sum() <= _MAX_TYPOS:
            ordered = ordered[~is_clipped]  # A typo in the old table must not widen the range.
        if len(ordered):
            margin, cells = _RANGE_WIDTHS * (ordered[-1] - ordered[0]), new.measurements[name]
            is_novel |= (cells < ordered[0] - margin) | (cells > ordered[-1] + margin)

    sample = old.X[np.random.default_rng(0).permutation(len(old.X))[:_SAMPLE_ROWS]]
    spacing = np.quantile(_compute_distances(sample, sample, min(2, len(sample))), 0.99)
    radius = max(_RADIUS_FACTOR * spacing, _MIN_RADIUS_DEVIATIONS * sample.std(axis=0).max())
    rows = np.flatnonzero(~is_novel)
    for points in sample, old.X:  # The sample clears most rows, but may lack a small cluster.
        if len(rows):
            rows = rows[_compute_distances(points, new.X[rows], 1) > radius]
    is_novel[rows] = True
    return is_novel


def _compute_distances(points: np.ndarray, queries: np.ndarray, k: int) -> np.ndarray:
    """Return the distance from each query to its `k`-th nearest point."""
    tree = build_tree(points, np.arange(len(points)))
    neighbors = query_neighbors(tree, queries, k)[:, -1:]
    return np.sqrt(compute_squared_distances(tree.points, queries, neighbors)[:, 0])
