"""Accuracy as a function of t and σ, for any values of the options that the paper omits."""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.cluster import kmeans_plusplus

from reproduce import metrics
from reproduce._engine.centroids import update_centers
from reproduce._engine.eigen.embedding import _MIN_RELATIVE_WEIGHT, compute_embedding
from reproduce._engine.kmeans import fit_kmeans
from reproduce._engine.neighbors.index import NeighborIndex, memoize_on_index
from reproduce.cluster import _spectral, neighbor_index
from reproduce.datasets import Dataset
from reproduce.papers.lof_kfsc import EQUAL_NJW, KFSC, LOF, LOF_NEIGHBORS, NJW, UNWEIGHTED
from reproduce.papers.protocol import scale_features, seed_for
from reproduce.parallel import run_all

SIGMAS = tuple(np.arange(5, 101) / 100)


class Options(NamedTuple):
    """Values for the parameters that the paper omits. The defaults are the authors' protocol."""

    scaling: str = "minmax"
    relative_sigma: bool = False  # whether σ is a fraction of the widest feature range
    n_prototypes: int | None = 20  # None is the number of clusters
    m: float = 1.3
    kernel_scale: float = 2.0  # the kernel's s², as a multiple of the total variance
    update_prototypes: bool = True
    by_similarity: bool = False  # whether neighbours are ranked by S instead of by distance
    join_components: bool = True
    restart_kmeans: bool = True

    def scale(self, dataset: Dataset) -> Dataset:
        """Apply `scaling` to `dataset`."""
        return scale_features(dataset, self.scaling)


PROTOCOL = Options()
LITERAL = Options(n_prototypes=None, m=2.0)


def build_affinity(
    index: NeighborIndex, method: str, setting: float, n_clusters: int, options: Options, seed: int
) -> Any:
    """Build the affinity matrix of `method`, where `setting` is σ for NJW and otherwise t."""
    if method in (NJW, EQUAL_NJW):
        is_relative = options.relative_sigma or method == EQUAL_NJW
        unit = np.ptp(index.points, axis=0).max() if is_relative else 1
        return _spectral.build_gaussian_affinity(index, setting * unit, None)
    t = min(int(setting), index.n_points - 1)
    if method == UNWEIGHTED:
        neighbors = index.get_neighbors(t)
        return _spectral.build_neighbor_affinity(index, neighbors, np.ones(neighbors.shape))
    parameters = _spectral.FuzzyParameters(
        min(options.n_prototypes or n_clusters, index.n_points),
        options.m,
        options.kernel_scale,
        options.update_prototypes,
    )
    lof_neighbors = LOF_NEIGHBORS if method == LOF else 0
    return _spectral.build_fuzzy_affinity(
        index, t, parameters, seed, lof_neighbors, options.by_similarity
    )


def predict_labels(
    index: NeighborIndex, affinity: Any, n_clusters: int, options: Options, seed: int
) -> np.ndarray:
    """Embed `affinity`, run k-means, and return a label for each row."""
    embedding, rng = compute_embedding(index, affinity, n_clusters), np.random.default_rng(seed)
    points, counts = embedding.points, index.sample_weight.astype(float)
    if not options.join_components and np.all(embedding.eigenvalues == 1):
        # Any basis of the eigenvalue 1 is valid, so draw one: a random direction per component.
        n_components, components = _find_components(index, affinity)
        if n_components > n_clusters:
            points = np.linalg.qr(rng.normal(size=(n_components, n_clusters))).Q[components]
            points /= np.linalg.norm(points, axis=1, keepdims=True)
    if not options.restart_kmeans:
        centers, _ = kmeans_plusplus(points, n_clusters, random_state=seed, n_local_trials=1)
        labels = update_centers(points, centers, sample_weight=counts).labels
    elif points is embedding.points:
        labels = _spectral.embed_and_cluster(index, affinity, n_clusters, seed).labels
    else:
        labels = fit_kmeans(points, n_clusters, rng, counts).labels
    return labels[index.inverse_indices]


@memoize_on_index()
def _find_components(index: NeighborIndex, affinity: Any) -> tuple[int, np.ndarray]:
    """Return the count and labels of the components, ignoring edges that are lost in rounding."""
    graph = sparse.coo_array(affinity, copy=True)
    degrees = graph.sum(axis=1)
    graph.data *= graph.data > _MIN_RELATIVE_WEIGHT * np.minimum(
        degrees[graph.row], degrees[graph.col]
    )
    graph.eliminate_zeros()
    return connected_components(graph, directed=False)


def score_curve(
    dataset: Dataset,
    method: str,
    settings: Sequence[float],
    variants: Sequence[Options],
    seeds: Sequence[int],
) -> list[dict[str, Any]]:
    """Score `method` at each setting and seed, under `variants` that share their affinities."""
    index, is_scored, rows = neighbor_index(variants[0].scale(dataset).X), dataset.y >= 0, []
    for setting in reversed(settings):  # The index reuses the largest search for smaller t.
        for run, seed in enumerate(seeds):
            if run == 0 or method in (KFSC, LOF):
                affinity = build_affinity(
                    index, method, setting, dataset.n_classes, variants[0], seed
                )
            for variant in variants:
                labels = predict_labels(index, affinity, dataset.n_classes, variant, seed)
                row = {"set": dataset.title, "method": method, "setting": setting, "run": run}
                scores = metrics.scores(dataset.y[is_scored], labels[is_scored])
                rows.append(row | scores)
    return rows


def run_curves(
    data_sets: Sequence[Dataset],
    grids: dict[str, Sequence[float]],
    readings: Sequence[Options],
    n_runs: int,
    seed: int,
) -> list[pd.DataFrame]:
    """Score each method on its grid, and return the runs of each of `readings`.

    Readings that give a method the same affinities share one job. Column ``majority`` is the
    accuracy of a single cluster.
    """
    groups: dict[tuple, list[int]] = {}
    for (i, options), method in product(enumerate(readings), grids):
        if method in (KFSC, LOF):
            key = options._replace(relative_sigma=False, join_components=True, restart_kmeans=True)
        else:
            key = Options(options.scaling, options.relative_sigma and method == NJW)
        groups.setdefault((method, key), []).append(i)
    parts: list[list[pd.DataFrame]] = [[] for _ in readings]
    jobs, pairs = [], list(product(data_sets, groups.items()))
    for dataset, ((method, _), members) in pairs:
        seeds = [seed_for(seed, dataset.name, run) for run in range(n_runs)]
        jobs.append((dataset, method, grids[method], [readings[i] for i in members], seeds))
    for (dataset, (_, members)), rows in zip(
        pairs, run_all(score_curve, jobs, "curves"), strict=True
    ):
        y = dataset.y[dataset.y >= 0]
        runs = pd.DataFrame(rows).assign(majority=np.bincount(y).max() / len(y))
        for offset, i in enumerate(members):
            parts[i].append(runs.iloc[offset :: len(members)])
    return [pd.concat(frames, ignore_index=True) for frames in parts]
