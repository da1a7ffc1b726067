"""Algorithm 1 of the DPC-NLP paper, with incremental vote counts.

A new label updates only the point's reverse neighbours. Each unlabelled point has a priority
`level`; the lowest level is labelled next, with ties going to the densest point. The level is

- ``k - count`` if the most frequent label occurs `count` times among the k nearest;
- else the column, k or later, of the first labelled neighbour, which raising k would include;
- else the lists' width. If all points have this level, `BridgeSearch` finds the required k.

Most points pass through high levels long before they are labelled, so queue entries above
`lazy_level` are only marked stale, and are updated when no lower entry remains.
"""

import itertools
from typing import NamedTuple

import numpy as np

from reproduce._engine.density import Density
from reproduce._engine.jit import compile_nonallocating
from reproduce._engine.neighbors.bridges import BridgeSearch
from reproduce._engine.neighbors.index import NeighborIndex, memoize_on_index
from reproduce._engine.propagation.rank_queue import RankQueue, flip_key, get_min_key

_INITIAL_COLUMNS = 32
_MAX_WIDENED_ENTRIES = 200_000_000
# In high dimensions the tree prunes little, so wider cached lists are cheaper.
_COLUMNS_PER_FEATURE = 2
# At a cluster's frontier about half of the k nearest are labelled.
_LAZY_LEVEL_FRACTION = 9 / 16
_DONE = -1
# One record per point, so that an update touches one cache line.
_RECORD_DTYPE = np.dtype([("level", "i4"), ("label", "i4"), ("queued", "i4"), ("rank", "i4")])


class _Graph(NamedTuple):
    neighbors: np.ndarray  # (n, width) int32
    k: int
    indptr: np.ndarray  # (n + 1,) uint32: offsets into `reverse_edges`
    reverse_edges: np.ndarray  # (n * width,) uint32: (reverse neighbour << shift) + column
    shift: int


class _State(NamedTuple):
    labels: np.ndarray  # (n,) int32
    sequence: np.ndarray  # (n,) int32: points in labelling order
    records: np.ndarray  # (n,) _RECORD_DTYPE
    queue: RankQueue  # keys are (level << rank_bits) + rank
    rank_bits: int
    stale: np.ndarray  # (n + 1,) uint32: points whose `queued` level is out of date
    affected: np.ndarray  # (n,) uint32: scratch for one point's reverse edges
    by_rank: np.ndarray  # (n,) int32: points, densest first
    errors: np.ndarray  # (n,) int32
    n_clusters: int


def propagate_labels(
    index: NeighborIndex,
    density: Density,
    labels: np.ndarray,
    k: int,
    errors: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Propagate `labels` to every point, one at a time, by the votes of its `k` nearest.

    On equal counts the denser point is labelled first and takes the lower cluster index. For
    experiments, `errors` is added to each assigned label, modulo the number of clusters.

    Returns the labels, and the point indices in labelling order, initially labelled ones first.
    """
    n, done = len(labels), np.flatnonzero(labels >= 0)
    width = max(k, min(index.n_cached_neighbors, _INITIAL_COLUMNS))
    while True:
        graph = _build_reverse_graph(index, width)._replace(k=min(k, width, n - 1))
        state = _initialize_state(graph, density, labels, done, errors)
        n_done, width = _label_components(index, density, graph, state, len(done))
        labels, done = state.labels, state.sequence[:n_done]
        if n_done == n:
            return labels, done


def propagate_labels_without_reset(
    index: NeighborIndex,
    density: Density,
    labels: np.ndarray,
    k: int,
    errors: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Like `propagate_labels`, but `k` keeps its raised value for all later points."""
    n, done, bridges, n_before = len(labels), np.flatnonzero(labels >= 0), None, 0
    while True:
        graph = _build_reverse_graph(index, k)
        state = _initialize_state(graph, density, labels, done, errors)
        labels, done = state.labels, state.sequence[: _label_reachable(graph, state, 0, len(done))]
        if len(done) == n:
            return labels, done
        # In high dimensions the tree prunes little, so try the cached lists first.
        width = min(index.n_cached_neighbors, k + _COLUMNS_PER_FEATURE * index.shape[1])
        is_done = np.bincount(done, minlength=n) > 0
        neighbors, remaining = index.get_neighbors(width), np.flatnonzero(~is_done)
        for column in range(k, width):
            if is_done[neighbors[remaining, column]].any():
                k = column + 1
                break
        else:
            bridges = bridges or BridgeSearch(index.tree, density.rank)
            k, n_before = bridges.find_next_bridge(done[n_before:])[2], len(done)
        if k * n > _MAX_WIDENED_ENTRIES:
            raise ValueError(
                f"reset_neighbors=False raises n_neighbors to {k:,} on {n:,} distinct rows, which "
                f"exceeds the limit of {_MAX_WIDENED_ENTRIES:,} neighbours in total. "
                "Use reset_neighbors=True."
            )


def _initialize_state(
    graph: _Graph, density: Density, labels: np.ndarray, done: np.ndarray, errors: np.ndarray | None
) -> _State:
    n, width = graph.neighbors.shape
    records, sequence = np.zeros(n, _RECORD_DTYPE), np.empty(n, np.int32)
    records["level"], records["queued"], records["rank"] = width, width, density.rank
    records["level"][done], records["label"][done] = _DONE, labels[done]
    sequence[: len(done)] = done
    errors = np.zeros(n) if errors is None else np.where(labels < 0, errors, 0)
    return _State(
        labels=np.full(n, -1, np.int32),
        sequence=sequence,
        records=records,
        queue=RankQueue.from_capacity((width + 1) << n.bit_length()),
        rank_bits=n.bit_length(),
        stale=np.empty(n + 1, np.uint32),
        affected=np.empty(n, np.uint32),
        by_rank=density.order,
        errors=errors.astype(np.int32),
        n_clusters=int(labels.max()) + 1,
    )


def _label_components(
    index: NeighborIndex, density: Density, graph: _Graph, state: _State, n_given: int
) -> tuple[int, int]:
    """Label all points, or stop when wider lists cost less than a search for each component.

    Returns the number of labelled points and the list width to continue with.
    """
    n, width = graph.neighbors.shape
    n_before, n_done, bridge_rank = 0, _label_reachable(graph, state, 0, n_given), 0
    if n_done < n and width < min(index.n_cached_neighbors, _COLUMNS_PER_FEATURE * index.shape[1]):
        return n_done, min(index.n_cached_neighbors, 2 * width)
    if n_done < n:
        bridges = BridgeSearch(index.tree, density.rank)
        for n_bridges in itertools.count():
            should_widen = n_bridges >= 4 and n - n_done > 2 * bridge_rank**2
            if n_done == n or (should_widen and 2 * bridge_rank * n <= _MAX_WIDENED_ENTRIES):
                break
            point, source, bridge_rank = bridges.find_next_bridge(state.sequence[n_before:n_done])
            state.sequence[n_done] = point
            state.records["level"][point] = _DONE
            state.records["label"][point] = state.labels[source]
            n_before, n_done = n_done, _label_reachable(graph, state, n_done, n_done + 1)
    return n_done, 2 * bridge_rank


@memoize_on_index(keep=4)
def _build_reverse_graph(index: NeighborIndex, width: int) -> _Graph:
    neighbors = np.ascontiguousarray(index.get_neighbors(width))
    n, width = neighbors.shape
    indptr, reverse_edges = np.zeros(n + 1, np.uint32), np.empty(n * width, np.uint32)
    graph = _Graph(neighbors, width, indptr, reverse_edges, (width - 1).bit_length())
    _fill_reverse_edges(graph)
    return graph


@compile_nonallocating
def _fill_reverse_edges(graph: _Graph) -> None:
    """Fill `graph.indptr`, initially zero, and `graph.reverse_edges` by counting sort."""
    n, width = graph.neighbors.shape
    for point in range(n):
        for column in range(width):
            graph.indptr[np.uint32(graph.neighbors[point, column])] += 1
    for point in range(n):
        graph.indptr[point + 1] += graph.indptr[point]
    for point in range(n):
        for column in range(width):
            listed = np.uint32(graph.neighbors[point, column])
            graph.indptr[listed] -= 1
            graph.reverse_edges[graph.indptr[listed]] = (point << graph.shift) + column


@compile_nonallocating
def _label_reachable(graph: _Graph, state: _State, n_done: int, n_chosen: int) -> int:
    """Label ``sequence[n_done:n_chosen]``, then all reachable points; return the total labelled.

    Updates `state` in place.
    """
    width, k, records = graph.neighbors.shape[1], graph.k, state.records
    lazy_level, n_stale = int(_LAZY_LEVEL_FRACTION * k), 0
    while True:
        if n_done < n_chosen:
            point = state.sequence[n_done]
        else:
            key = get_min_key(state.queue)
            if key < 0 or key >> state.rank_bits > lazy_level:
                for i in range(n_stale):
                    if records[state.stale[i]].level > lazy_level:
                        _update_priority(state, state.stale[i], width)
                key, n_stale = get_min_key(state.queue), 0
            if key < 0:
                return n_done
            flip_key(state.queue, key)
            point = state.by_rank[key & ((1 << state.rank_bits) - 1)]
            state.sequence[n_done], records[point].level = point, _DONE
        n_done += 1
        label = records[point].label
        if state.errors[point]:
            label = (label + state.errors[point]) % state.n_clusters
        state.labels[point] = label

        n_affected = 0  # Filter without a branch, which would be unpredictable.
        for edge in range(graph.indptr[point], graph.indptr[point + 1]):
            entry = state.affected[np.uint64(n_affected)] = graph.reverse_edges[edge]
            n_affected += records[np.uint32(entry >> graph.shift)].level != _DONE
        for i in range(n_affected):
            target = np.uint32(state.affected[i] >> graph.shift)
            record, level = records[target], state.affected[i] & ((1 << graph.shift) - 1)
            if level < k:
                count = max(k - record.level, 0)
                if (label != record.label) & (count > 0):
                    count = -1
                    for column in range(k):
                        count += state.labels[graph.neighbors[target, column]] == label
                level = k - count - 1
            if level < record.level:
                state.stale[np.uint64(n_stale)] = target
                n_stale += (level > lazy_level) & (record.queued == record.level)
                record.level, record.label = level, label
                if level <= lazy_level:
                    _update_priority(state, target, width)
            elif level == record.level:
                record.label = min(record.label, label)


@compile_nonallocating(inline="always")
def _update_priority(state: _State, point: int, width: int) -> None:
    """Move `point` in `state.queue` to its current level."""
    record = state.records[point]
    if record.queued < width:
        flip_key(state.queue, (record.queued << state.rank_bits) + record.rank)
    flip_key(state.queue, (record.level << state.rank_bits) + record.rank)
    record.queued = record.level
