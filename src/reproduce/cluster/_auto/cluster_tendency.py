"""Tests of the rows against one unimodal distribution.

They use a fixed seed, so that the level of structure depends on the sample alone.
"""

from typing import Literal

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import gammaincinv

from reproduce import metrics
from reproduce._engine.centroids import Partition
from reproduce._engine.kmeans import fit_kmeans
from reproduce._engine.neighbors.index import NeighborIndex
from reproduce.cluster._auto.candidates import Candidates, Mixtures
from reproduce.cluster._auto.graph import CONDUCTANCE_EPSILON, Graphs, merge_basins

type Structure = Literal["clear", "weak", "none"]

_N_AXES = 3
_N_DRAWS = 3
_MIN_TESTED_COUNT = 12
_N_TAIL_ITERATIONS = 3
_MIN_NEIGHBORS = 6  # With fewer, random gaps disconnect the graph.
# The thresholds are set just above the statistics of simulated unimodal distributions.
_MIN_Z_SCORE = 4
_MIN_GAP = 5  # in root-mean-square radii of the widest cluster
_SMALL_CLUSTER_SIZES = range(8, 100)
_AGREEMENT_COUNTS = (12, 24, 48)
_MIN_AGREEMENT = 0.25
_MAX_AGREEMENT = 0.75  # A higher threshold means few dimensions, which the other tests cover.
_WEAK_RATIO = 2
_CLEAR_RATIO = 6
_SMALL_SAMPLE_SIZE = 50  # Those ratios are halved at this size, where random gaps are common.
_MIN_GAIN = 0.03  # in log-likelihood per row
_PENALTY_PER_PARAMETER = 1.5


def assess_structure(candidates: Candidates, count: int) -> Structure:
    """Return the level of cluster structure. `count` has the largest jump in conductance.

    It is "clear" if low density separates some rows from the others. It is "weak" if that evidence
    is marginal, or if a mixture fits better than one symmetric distribution, as it does for skew.
    """
    points, weights = candidates.scores[:, :_N_AXES].copy(), candidates.index.sample_weight
    partitions = []
    for size in [size for size in (2, 3, 6) if size <= len(points)]:
        partitions.append(fit_kmeans(points, size, np.random.default_rng(0), weights))
        if _has_density_dip(points, weights, partitions[-1]) or _has_gap(points, partitions[-1]):
            return "clear"
    count = max(count, _MIN_TESTED_COUNT)
    if _has_agreement(candidates, count):
        return "clear"
    if (ratio := _compute_conductance_ratio(candidates, count)) > _WEAK_RATIO:
        return "clear" if ratio > _CLEAR_RATIO else "weak"
    whitened = points / candidates.stds[:_N_AXES]
    gain = _compute_mixture_gain(_shrink_tails(whitened, weights), weights, partitions[:2])
    # Heavy tails that are not elliptical leave some gain after shrinking.
    min_gain = _MIN_GAIN * np.clip(_compute_kurtosis(whitened, weights), 1, 2)
    return "weak" if gain > min_gain and not _is_uniform(candidates.index) else "none"


def _has_gap(points: np.ndarray, partition: Partition) -> bool:
    """Test whether the smallest cluster is distant, if it has too few points for a density dip."""
    sizes = np.bincount(partition.labels, minlength=len(partition.centers))
    if sizes.min() not in _SMALL_CLUSTER_SIZES:
        return False
    squared = np.square(points - partition.centers[partition.labels]).sum(axis=1)
    max_radius = np.sqrt(np.max(np.bincount(partition.labels, squared) / sizes))
    is_member = partition.labels == sizes.argmin()
    return cdist(points[is_member], points[~is_member]).min() > _MIN_GAP * max_radius


def _has_density_dip(points: np.ndarray, weights: np.ndarray, partition: Partition) -> bool:
    """Test whether a significant density dip separates a k-means centre from all denser ones.

    The density is a Gaussian kernel estimate with half the within-cluster variance.
    """
    residuals = points - partition.centers[partition.labels]
    variance = np.average(np.square(residuals).mean(axis=1), weights=weights) + 1e-12

    def compute_kernels(queries: np.ndarray) -> np.ndarray:
        return np.exp(-cdist(queries, points, "sqeuclidean") / variance)

    def compute_z_score(start: np.ndarray, end: np.ndarray) -> float:
        kernels = compute_kernels(np.linspace(start, end, 6, endpoint=False))
        drops = kernels[0] - kernels[1:]
        return np.max(drops @ weights / np.sqrt(drops**2 @ weights + 1e-300))

    centers = partition.centers[np.argsort(-compute_kernels(partition.centers) @ weights)]
    return any(
        all(compute_z_score(centers[i], end) > _MIN_Z_SCORE for end in centers[:i])
        for i in range(1, len(centers))
    )


def _has_agreement(candidates: Candidates, count: int) -> bool:
    """Test whether k-means and the density basins agree, at `count` or another large count.

    They cut one distribution alike the more often, the more of its variance three axes hold.
    """
    variances = candidates.stds**2
    min_ari = _MIN_AGREEMENT + variances[:_N_AXES].sum() / variances.sum()
    if min_ari >= _MAX_AGREEMENT:
        return False
    basins = merge_basins(candidates.graphs, candidates.graphs.sizes[1])
    return any(
        metrics.score(basins.cut_tree(c), candidates.fit_kmeans(c), "ari") > min_ari
        for c in {count, *_AGREEMENT_COUNTS}
        if c <= len(basins.merges) + 1
    )


def _compute_conductance_ratio(candidates: Candidates, max_count: int) -> float:
    """Return the highest ratio, by count, of uniform samples' lowest conductance to the data's."""

    def compute_conductances(graphs: Graphs) -> np.ndarray:
        k = max(graphs.sizes[1], _MIN_NEIGHBORS)
        trees = [merge_basins(graphs, k, local) for local in (False, True)]
        levels = [np.r_[tree.conductances, np.ones(max_count)][: max_count - 1] for tree in trees]
        return np.add(levels, CONDUCTANCE_EPSILON)

    rng, stds = np.random.default_rng(0), candidates.stds[:_N_AXES]
    n_points, min_conductances = candidates.index.n_points, np.ones(1)
    observed = compute_conductances(candidates.graphs) * (1 + _SMALL_SAMPLE_SIZE / n_points)
    for _ in range(_N_DRAWS):
        graphs = Graphs(NeighborIndex(rng.random((n_points, len(stds))) * stds))
        min_conductances = np.minimum(min_conductances, compute_conductances(graphs))
        if (
            ratio := np.max(min_conductances / observed)
        ) <= _WEAK_RATIO:  # More draws can only lower it.
            break
    return ratio


def _compute_kurtosis(whitened: np.ndarray, weights: np.ndarray) -> float:
    """Return Mardia's kurtosis, relative to that of a Gaussian."""
    d = whitened.shape[1]
    return np.average(np.vecdot(whitened, whitened) ** 2, weights=weights) / (d * (d + 2))


def _shrink_tails(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Map the radii of whitened `points` by rank to a Gaussian's, while the kurtosis is higher."""
    for _ in range(_N_TAIL_ITERATIONS):
        if _compute_kurtosis(points, weights) <= 1:
            break
        squared = np.vecdot(points, points).clip(1e-30)
        ranks = np.unique(squared, return_inverse=True)[1]
        counts = np.bincount(ranks, weights)
        quantiles = (counts.cumsum() - counts / 2) / counts.sum()
        expected = 2 * gammaincinv(points.shape[1] / 2, quantiles)
        points = points * np.sqrt(expected[ranks] / squared)[:, None]
        points -= np.average(points, axis=0, weights=weights)
        variances, axes = np.linalg.eigh((points.T * weights) @ points / weights.sum())
        points = points @ axes / np.sqrt(variances.clip(1e-12))
    return points


def _compute_mixture_gain(
    points: np.ndarray, weights: np.ndarray, initial_partitions: list[Partition]
) -> float:
    """Return the best mixture's penalised gain in log-likelihood per row over one Gaussian.

    EM has local optima, so it runs from each of `initial_partitions` and from k-means on `points`.
    """
    mixtures, d, gains = Mixtures(points, weights), points.shape[1], []
    gaussian = mixtures.fit(np.zeros(len(points), int), 1).likelihood
    penalty = _PENALTY_PER_PARAMETER * (d + 1) * (d + 2) / 2 / weights.sum()
    for start in initial_partitions:
        size = len(start.centers)
        for partition in start, fit_kmeans(points, size, np.random.default_rng(0), weights):
            gains.append(
                mixtures.fit(partition.labels).likelihood - gaussian - (size - 1) * penalty
            )
    return max(gains)


def _is_uniform(index: NeighborIndex) -> bool:
    """Test whether the covariance is that of a uniform box, to within four standard errors."""
    ranges = np.ptp(index.points, axis=0)
    scaled = index.points[:, ranges > 0] / ranges[ranges > 0]
    errors = 12 * np.cov(scaled.T, fweights=index.sample_weight) - np.eye(scaled.shape[1])
    return bool(np.abs(errors).max() < 4 / index.n_rows**0.5)
