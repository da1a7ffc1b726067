"""A k-d tree whose leaves are consecutive runs of `WIDTH` points."""

from typing import NamedTuple

import numpy as np

from reproduce._engine.jit import compile_kernel, compile_nonallocating
from reproduce._engine.simd import WIDTH
from reproduce._engine.threads import map_chunks

MAX_DEPTH = 64
_SUBTREE_LEAVES = 1024  # Subtrees up to this size fit the CPU cache and are one task.
_VARIANCE_SAMPLE_SIZE = 32


class Tree(NamedTuple):
    """Points in tree order, and the boxes around them.

    Nodes are numbered in preorder, so a node's left child is the next node.
    """

    points: np.ndarray  # (n, d) float64
    rows: np.ndarray  # (n,) int32: each point's row index, ascending within a leaf
    columns: np.ndarray  # (n_leaves * d, WIDTH) float64: each leaf transposed, padded with NaN
    spans: np.ndarray  # (n_nodes, 3) int64: first leaf, end leaf, right child (0: none)
    low: np.ndarray  # (n_nodes, d) float64
    high: np.ndarray  # (n_nodes, d) float64


def as_read_only(X: np.ndarray) -> np.ndarray:
    """Return a read-only float64 view, so that kernels compile for one array type."""
    X = np.ascontiguousarray(X, dtype=np.float64).view()
    X.flags.writeable = False
    return X


def build_tree(X: np.ndarray, rows: np.ndarray) -> Tree:
    """Build the tree over `rows` of `X`, splitting each node on its highest-variance feature."""
    X = as_read_only(X)
    rows = rows.astype(np.int32)
    n_leaves = -(-len(rows) // WIDTH)
    spans = _compute_spans(n_leaves)
    keys = np.empty(len(rows))

    def split_subtree(i: int, _: int) -> None:
        _split_nodes(X, rows, keys, spans[roots[i] : ends[i]])

    roots = [0]
    while roots:
        sizes = spans[roots, 1] - spans[roots, 0]
        is_small = sizes[0] <= _SUBTREE_LEAVES
        ends = np.add(roots, 2 * sizes - 1 if is_small else 1)
        map_chunks(split_subtree, len(roots), 1)
        roots = [] if is_small else [child for i in roots for child in (i + 1, spans[i, 2])]
    full = len(rows) - len(rows) % WIDTH
    rows[:full].reshape(-1, WIDTH).sort()
    rows[full:].sort()
    n_features, leaves = X.shape[1], np.flatnonzero(spans[:, 2] == 0)
    points, columns = np.empty((len(rows), n_features)), np.empty((n_leaves * n_features, WIDTH))
    tree = Tree(points, rows, columns, spans, *np.empty((2, len(spans), n_features)))
    map_chunks(lambda a, b: _fill_leaves(X, tree, leaves[a:b]), n_leaves, 1 + 2**13 // n_features)
    _fill_branches(tree)
    return tree


@compile_kernel
def _compute_spans(n_leaves: int) -> np.ndarray:
    """Return `Tree.spans` for a balanced tree with `n_leaves` leaves."""
    spans = np.empty((2 * n_leaves - 1, 3), np.int64)
    spans[0, 0], spans[0, 1] = 0, n_leaves
    for node in range(len(spans)):
        first, last = spans[node, 0], spans[node, 1]
        middle = (first + last) // 2
        right = spans[node, 2] = node + 2 * (middle - first) if last - first > 1 else 0
        if right:
            spans[node + 1, 0], spans[node + 1, 1] = first, middle
            spans[right, 0], spans[right, 1] = middle, last
    return spans


@compile_nonallocating
def _split_nodes(X: np.ndarray, rows: np.ndarray, keys: np.ndarray, spans: np.ndarray) -> None:
    """Partition `rows` at each internal node in `spans`, a preorder slice of `Tree.spans`.

    X : (n_rows, d) float64; rows : (n,) int32, in/out; keys : (n,) float64, scratch
    """
    for node in range(len(spans)):
        if spans[node, 2] == 0:
            continue
        start, stop = spans[node, 0] * WIDTH, min(spans[node, 1] * WIDTH, len(rows))
        step = (stop - start) // _VARIANCE_SAMPLE_SIZE
        axis, max_variance = 0, -1.0
        for feature in range(X.shape[1]):
            total = squares = 0.0
            for draw in range(_VARIANCE_SAMPLE_SIZE):
                offset = X[rows[start + draw * step], feature] - X[rows[start], feature]
                total += offset
                squares += offset * offset
            variance = squares - total * total / _VARIANCE_SAMPLE_SIZE
            if variance > max_variance:
                axis, max_variance = feature, variance
        for i in range(start, stop):
            keys[i] = X[rows[i], axis]
        _partition_keys(keys, rows, start, stop, (spans[node, 0] + spans[node, 1]) // 2 * WIDTH)


@compile_nonallocating
def _partition_keys(keys: np.ndarray, rows: np.ndarray, start: int, stop: int, middle: int) -> None:
    """Quickselect `middle` in place, permuting keys : (n,) float64 and rows : (n,) int32."""
    state = start
    while start < middle < stop:
        state = (state * 48271 + 11) % 2147483647  # Random pivots, for sorted input.
        a, b = keys[start + state % (stop - start)], keys[(start + stop) // 2]
        pivot = max(min(a, b), min(max(a, b), keys[stop - 1]))
        for with_equals in (False, True):
            boundary = start
            for i in range(start, stop):  # An unconditional swap is faster than a branch.
                key, row = keys[i], rows[i]
                keys[i], rows[i] = keys[boundary], rows[boundary]
                keys[boundary], rows[boundary] = key, row
                boundary += (key <= pivot) if with_equals else (key < pivot)
            if boundary > start:
                break
        if boundary <= middle:
            start = boundary
        elif with_equals:
            return
        else:
            stop = boundary


@compile_nonallocating
def _fill_leaves(X: np.ndarray, tree: Tree, nodes: np.ndarray) -> None:
    """Fill the tree arrays for leaf nodes : (m,) int64 from X : (n_rows, d) float64."""
    n_points, n_features = tree.points.shape
    for node in nodes:
        leaf = tree.spans[node, 0]
        for point in range(leaf * WIDTH, min((leaf + 1) * WIDTH, n_points)):
            for feature in range(n_features):
                tree.points[point, feature] = X[tree.rows[point], feature]
        for feature in range(n_features):
            low, high = np.inf, -np.inf
            for lane in range(WIDTH):
                value = np.nan
                if leaf * WIDTH + lane < n_points:
                    value = tree.points[leaf * WIDTH + lane, feature]
                    low, high = min(low, value), max(high, value)
                tree.columns[leaf * n_features + feature, lane] = value
            tree.low[node, feature], tree.high[node, feature] = low, high


@compile_nonallocating
def _fill_branches(tree: Tree) -> None:
    """Fill `tree.low` and `tree.high` of the internal nodes from their children."""
    for node in range(len(tree.spans) - 1, -1, -1):
        right = tree.spans[node, 2]
        if not right:
            continue
        for feature in range(tree.points.shape[1]):
            tree.low[node, feature] = min(tree.low[node + 1, feature], tree.low[right, feature])
            tree.high[node, feature] = max(tree.high[node + 1, feature], tree.high[right, feature])
