"""Estimation of the number of clusters, from the quality of partitions and jumps in conductance."""

from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist, squareform

from reproduce import metrics
from reproduce._engine.eigen.embedding import compute_embedding
from reproduce._engine.neighbors.index import NeighborIndex
from reproduce._engine.threads import map_chunks
from reproduce.cluster._auto.candidates import Candidates
from reproduce.cluster._auto.cluster_tendency import Structure, assess_structure
from reproduce.cluster._auto.graph import compute_mean_conductance, merge_basins

# The dimension is the number of axes that hold this variance.
_VARIANCE_FRACTION = 0.99
# A jump is significant above this log(jump) × √(rows per cluster); its noise falls with that root.
_MIN_SIGNIFICANCE = 5.5
_MIN_AGREEMENT = 0.75

# Without clear structure, the result must be practical to present.
_MAX_SEGMENTS = 8
_MAX_SEGMENT_FRACTION = 0.95
# These constants limit the running time.
_COUNT_GRID = [*range(2, 13), 14, 16, 18, 20, 24, 28, 33, 40, 50]
_MAX_INITIAL_COUNT = 12
_N_TOP_JUMPS = 2
_SCORING_SAMPLE_SIZE = 2000
_MIN_ROWS_PER_CLUSTER = 5
_N_SILHOUETTE_ROWS = 500


def estimate_n_clusters(
    candidates: Candidates, min_count: int, max_count: int
) -> tuple[int, Structure, dict[int, float]]:
    """Return the number of clusters, the level of structure, and each count's score."""
    graphs = candidates.graphs
    log_jumps = np.zeros(candidates.index.n_points + 1)
    trees = [merge_basins(graphs, graphs.sizes[0], local) for local in (False, True)]
    for tree in trees:  # Take the geometric mean over both graphs.
        jumps = tree.compute_jumps()
        log_jumps[2 : 2 + len(jumps)] += np.log(jumps) / 2
    structure = assess_structure(candidates, int(log_jumps.argmax()))
    if structure != "clear":
        max_count = min(max_count, max(min_count, _MAX_SEGMENTS))
        for tree, count in product(
            trees, range(2, min(len(trees[0].merges) + 1, _MAX_SEGMENTS) + 1)
        ):
            sizes = np.bincount(tree.cut_tree(count), candidates.index.sample_weight)
            if sizes.max() > _MAX_SEGMENT_FRACTION * sizes.sum():  # The gap splits off a tail.
                log_jumps[count] = 0
    allowed = np.arange(len(log_jumps))[max(2, min_count) : max_count + 1]
    scores = _rank_counts(candidates, allowed, log_jumps) if len(allowed) else {}
    is_single = structure == "none" and min_count == 1
    return 1 if is_single else next(iter(scores), min_count), structure, scores


def _rank_counts(
    candidates: Candidates, allowed: np.ndarray, log_jumps: np.ndarray
) -> dict[int, float]:
    """Return scores of `allowed` counts relative to the best, which is first, then descending.

    In d dimensions the score is log(jump) + (d − 2)²(agreement + silhouette + modularity). A gap
    may separate only groups of clusters, so the largest count that has a significant jump, and on
    which its partitions agree, ties with the best if it is larger.
    """
    index, variances = candidates.index, np.cumsum(candidates.stds**2)
    weight = max(0, np.searchsorted(variances, _VARIANCE_FRACTION * variances[-1]) - 1) ** 2
    max_grid_count = min(
        index.n_rows / _MIN_ROWS_PER_CLUSTER, 1.2 * index.n_rows**0.5, index.n_points - 1
    )
    grid = [count for count in _COUNT_GRID if count <= max(2, max_grid_count)]
    by_jump = allowed[np.argsort(-log_jumps[allowed], kind="stable")]
    is_significant = log_jumps[allowed] * np.sqrt(index.n_points / allowed) > _MIN_SIGNIFICANCE
    significant = allowed[is_significant].tolist()
    required = {int(allowed[0]), *by_jump[:_N_TOP_JUMPS].tolist(), *significant}
    counts = sorted(required.union(set(grid) & set(allowed.tolist())))
    if weight:
        scorer, max_count = _PartitionScorer(candidates, min(grid[-1], counts[-1])), 0
        # Large counts take the most time, so the search ends at twice the best count.
        best = max(int(allowed[0]), _MAX_INITIAL_COUNT // 2)
        while max_count < (max_count := max(max_count, 2 * best)):
            qualities = scorer.score_counts([c for c in counts if c <= max_count or c in required])
            scores = {c: quality.total + log_jumps[c] / weight for c, quality in qualities.items()}
            best = max(scores, key=scores.__getitem__, default=0)
    else:
        # Among many counts some jump is large by chance, so a large count needs a significant one.
        counts = [c for c in counts if c <= max(allowed[0], _MAX_SEGMENTS) or c in significant]
        scores, qualities = {count: log_jumps[count] for count in counts}, {}
        best = max(scores, key=scores.__getitem__)
        if finer := [count for count in significant if count > best]:
            qualities = _PartitionScorer(candidates, min(grid[-1], finer[-1])).score_counts(finer)
    agreed_counts = [
        c for c in significant if c in qualities and qualities[c].min_ari > _MIN_AGREEMENT
    ]
    top_count = max(scores, key=scores.__getitem__, default=int(allowed[0]))
    best = max([top_count, *agreed_counts])
    relative = {count: float(np.exp(score - scores[top_count])) for count, score in scores.items()}
    others = sorted(relative.keys() - {best}, key=lambda count: (-relative[count], count))
    return {best: 1.0} | {count: relative[count] for count in others}


class _Quality(NamedTuple):
    total: float  # the best partition's agreement + silhouette + modularity
    min_ari: float  # between any two algorithms' partitions


class _PartitionScorer:
    """Scores a number of clusters by the partitions of several algorithms on a small sample."""

    def __init__(self, candidates: Candidates, n_eigenvectors: int) -> None:
        index, self._n_threads = candidates.index, candidates.n_threads
        if index.n_points > (size := max(_SCORING_SAMPLE_SIZE, index.n_points // 5)):
            indices = np.random.default_rng(candidates.seed).choice(index.n_points, size, False)
            is_sampled = np.isin(index.inverse_indices, indices)
            index = NeighborIndex(index.points[index.inverse_indices[is_sampled]])
            candidates = Candidates(index, candidates.seed)
        self.index, self._candidates, k = index, candidates, candidates.graphs.sizes[1]
        self._basins = merge_basins(candidates.graphs, k)
        self._graph = candidates.graphs.get_graph(k, local=True)
        self._embedding = compute_embedding(index, self._graph, n_eigenvectors)
        self._queries = np.arange(0, index.n_points, -(-index.n_points // _N_SILHOUETTE_ROWS))
        self._distances = cdist(candidates.scores, candidates.scores[self._queries])
        self._qualities: dict[int, _Quality] = {}

    def score_counts(self, counts: list[int]) -> dict[int, _Quality]:
        """Score the new `counts` in parallel, up to the sample's size; return all scores so far."""
        new = [c for c in counts if c <= self.index.n_points and c not in self._qualities]
        scores = map_chunks(lambda i, _: self._score_count(new[i]), len(new), 1, self._n_threads)
        self._qualities.update(zip(new, scores, strict=True))
        return dict(sorted(self._qualities.items()))

    def _score_count(self, count: int) -> _Quality:
        partitions = [self._candidates.fit_kmeans(count)]
        if len(self._basins.merges) + 1 >= count:
            partitions.append(self._basins.cut_tree(count))
        if count <= len(self._embedding.eigenvalues):
            mixture = self._candidates.mixtures.fit(partitions[0])
            partitions += [mixture.labels, self._fit_spectral(count)]
        aris = [metrics.score(a, b, "ari") for a, b in combinations(partitions, 2)]
        agreements = squareform(aris).sum(axis=1) / max(1, len(partitions) - 1)
        totals = agreements + [self._score_partition(labels) for labels in partitions]
        return _Quality(totals.max().round(6), min(aris, default=0))

    def _score_partition(self, labels: np.ndarray) -> float:
        """Return silhouette + modularity, where modularity is 1 − conductance − Σ fraction²."""
        labels = np.unique(labels, return_inverse=True)[1]
        weights = self.index.sample_weight
        sizes = np.bincount(labels, weights)
        if len(sizes) == 1:
            return 0.0
        members = sparse.csc_array((weights, labels, np.arange(len(labels) + 1)))
        sums, query_labels = members @ self._distances, labels[self._queries]
        is_own = np.arange(len(sizes))[:, None] == query_labels
        within = sums.sum(axis=0, where=is_own) / (sizes[query_labels] - 1).clip(1)
        between = (sums / sizes[:, None]).min(axis=0, where=~is_own, initial=np.inf)
        widths = (
            (sizes[query_labels] > 1)
            * (between - within)
            / np.maximum(between, within).clip(1e-300)
        )
        conductance = compute_mean_conductance(self._graph, labels)
        modularity = 1 - conductance - np.square(sizes / sizes.sum()).sum()
        return float(np.average(widths, weights=weights[self._queries]) + modularity)

    def _fit_spectral(self, count: int) -> np.ndarray:
        if np.sum(self._embedding.eigenvalues == 1) >= count:  # Use the connected components.
            return compute_embedding(self.index, self._graph, count).components
        points = self._embedding.points[:, :count]
        norms = np.linalg.norm(points, axis=1, keepdims=True)
        return self._candidates.fit_kmeans(count, points / norms.clip(1e-300))
