"""The five density-peak methods, on the unique rows of a neighbour index.

Equation numbers are those of Seyedi et al. (2019), which Song and Ge (2022) follow. The label -1
means unlabelled. For experiments, `start` replaces the backbones' labels, and `errors` is added to
each label when it is assigned.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from reproduce._engine.all_pairs import compute_gaussian_sums
from reproduce._engine.density import Density, sum_over_nearest
from reproduce._engine.neighbors.distances import compute_squared_distances
from reproduce._engine.neighbors.index import NeighborIndex, memoize_on_index
from reproduce._engine.propagation import assignment
from reproduce._engine.propagation.algorithm_1 import (
    propagate_labels,
    propagate_labels_without_reset,
)
from reproduce._engine.propagation.diffusion import Diffusion

# Seyedi et al.'s constants for Equations 1 and 2.
_SCALE_NEIGHBORS = 5
_SCALE_FACTOR = 0.4
_MU = 2


class Peaks(NamedTuple):
    """The decision graph and the centres selected from it."""

    density: Density
    parent: np.ndarray  # index of the nearest denser point; -1 for the densest
    delta: np.ndarray  # distance to the parent
    centers: np.ndarray  # index of each cluster's centre


class PeakResult(NamedTuple):
    """The labels and intermediate results of a density-peak method."""

    labels: np.ndarray
    peaks: Peaks
    start: np.ndarray  # initial labels
    sequence: np.ndarray | None = None  # DPC-NLP only: indices in order of assignment


def fit_dpc(index: NeighborIndex, n_clusters: int, cutoff_distance: float) -> PeakResult:
    """Rodriguez and Laio (2014): every point gets the label of its nearest denser point."""
    rho = compute_gaussian_sums(index, cutoff_distance)  # ρᵢ = Σⱼ exp(−(dᵢⱼ/d_c)²), for j ≠ i
    density = Density.from_sparsity(np.log(rho), -rho, index.first_row)
    peaks = find_peaks(index, density, n_clusters)  # (9), (10)
    start = _label_centers(index, peaks.centers)
    return PeakResult(assignment.propagate_from_parents(peaks.parent, start), peaks, start)


def fit_dpc_knn(
    index: NeighborIndex,
    n_clusters: int,
    density_neighbors: int,
    length_scale: float,
    by_center: bool = False,
) -> PeakResult:
    """Du, Ding and Jia (2016): DPC with a kNN density. `by_center` assigns by nearest centre."""
    density = compute_knn_density(index, density_neighbors, length_scale)  # (8)
    peaks = find_peaks(index, density, n_clusters)  # (9), (10)
    start = _label_centers(index, peaks.centers)
    if by_center:
        return PeakResult(assignment.fill_from_nearest(index, start, start), peaks, start)
    return PeakResult(assignment.propagate_from_parents(peaks.parent, start), peaks, start)


def fit_idpc(
    index: NeighborIndex,
    n_clusters: int,
    k: int,
    length_scale: float,
    *,
    min_backbone_size: int = 0,
) -> PeakResult:
    """Lotfi et al. (2016): the denser of `k` neighbours vote, or else the nearest centre wins."""
    density = compute_knn_density(index, k, length_scale)  # (8)
    peaks = find_peaks(index, density, n_clusters)  # (9), (10)
    start = label_backbones(index, peaks.centers, max(k, min_backbone_size))  # (11)
    voted = assignment.vote_among_denser(index.get_neighbors(k), density, start)
    labels = assignment.fill_from_nearest(index, _label_centers(index, peaks.centers), voted)
    return PeakResult(labels, peaks, start)


def fit_dpc_dlp(
    index: NeighborIndex,
    n_clusters: int,
    density_neighbors: int,
    length_scale: float,
    n_neighbors: int,
    alpha: float,
    n_iter: int,
    start: np.ndarray | None = None,
    errors: np.ndarray | None = None,
    *,
    min_backbone_size: int = 0,
) -> PeakResult:
    """Seyedi et al. (2019): label diffusion. A point with no score gets the nearest label."""
    density = compute_knn_density(index, density_neighbors, length_scale)  # (8)
    peaks = find_peaks(index, density, n_clusters)  # (9), (10)
    if start is None:
        start = label_backbones(index, peaks.centers, max(density_neighbors, min_backbone_size))
    transition = build_transition_matrix(index, n_neighbors)  # (1) to (4)
    diffusion = create_diffusion(index, transition, start, alpha, errors)
    scores = diffusion.compute_scores(n_iter)  # (5) to (7)
    labels = np.where(scores.any(axis=1), scores.argmax(axis=1), -1)
    return PeakResult(assignment.fill_from_nearest(index, labels, labels), peaks, start)


def fit_dpc_nlp(
    index: NeighborIndex,
    n_clusters: int,
    density_neighbors: int,
    length_scale: float,
    n_neighbors: int,
    start: np.ndarray | None = None,
    errors: np.ndarray | None = None,
    *,
    min_backbone_size: int = 0,
    reset_neighbors: bool = True,
) -> PeakResult:
    """Song and Ge (2022): repeatedly label the point with the most neighbours in one cluster."""
    density = compute_knn_density(index, density_neighbors, length_scale)  # (8)
    peaks = find_peaks(index, density, n_clusters)  # (9), (10)
    if start is None:
        start = label_backbones(index, peaks.centers, max(density_neighbors, min_backbone_size))
    propagate = propagate_labels if reset_neighbors else propagate_labels_without_reset
    labels, sequence = propagate(index, density, start, n_neighbors, errors)  # Algorithm 1
    return PeakResult(labels, peaks, start, sequence)


def convert_fraction_to_count(fraction: float, n_rows: int) -> int:
    """Return the paper's k = ⌊p·n⌋, at least 1."""
    return max(1, int(fraction * n_rows + 1e-9))  # In floating point, 0.29 * 100 < 29.


@memoize_on_index(keep=2)
def compute_knn_density(index: NeighborIndex, k: int, length_scale: float) -> Density:
    """Equation 8: ρ = exp(−mean squared distance to the k nearest rows), duplicates included.

    Distances are in units of `length_scale`, which is 1 in the published equation.
    """
    unscaled = _compute_unscaled_density(index, k)
    return unscaled._replace(log=unscaled.log / (k * length_scale**2))


@memoize_on_index()
def _compute_unscaled_density(index: NeighborIndex, k: int) -> Density:
    sums = sum_over_nearest(index, k)
    # With k or more duplicates ρ is exactly 1, so the number of duplicates breaks the tie.
    sort_keys = sums if sums.all() else np.where(sums > 0, sums, -index.sample_weight)
    return Density.from_sparsity(-sums, sort_keys, index.first_row)


@memoize_on_index()
def _find_parents(index: NeighborIndex, rank: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Equation 9: δ is the distance to the parent; for the densest point, the maximum distance."""
    parent, densest = assignment.find_nearest_denser(index, rank), rank.argmin()
    squared = compute_squared_distances(index.points, index.points, parent.clip(0)[:, None])[:, 0]
    all_indices = np.arange(index.n_points)[None]
    from_densest = compute_squared_distances(index.points, index.points[[densest]], all_indices)
    squared[densest] = from_densest.max()
    return parent, np.sqrt(squared)


@memoize_on_index()
def find_peaks(index: NeighborIndex, density: Density, n_clusters: int) -> Peaks:
    """Equation 10: the centres have the highest ρ·δ."""
    parent, delta = _find_parents(index, density.rank)
    with np.errstate(divide="ignore"):
        score = density.log + np.log(delta)
    best = np.flatnonzero(score >= np.partition(score, -n_clusters)[-n_clusters])
    centers = best[np.lexsort((density.rank[best], -score[best]))[:n_clusters]]
    return Peaks(density, parent, delta, centers)


@memoize_on_index()
def choose_length_scale(index: NeighborIndex, n_clusters: int, k: int) -> float:
    """Return the default unit L of Equation 8: about the distance between the two nearest centres.

    An outlier at distance d scores ρ·δ ≈ d exp(−d²/L²) ≤ 0.43 L, which is below every centre's
    score. Neither δ nor the order of the densities depends on L.
    """
    density = compute_knn_density(index, k, 1.0)
    radius = np.sqrt(-density.log)
    # An outlier's δ is also large, but does not exceed the distance to its neighbours.
    separation = find_peaks(index, density, n_clusters).delta - radius
    center_distance = np.partition(separation, -n_clusters)[-n_clusters]
    # With many features all distances are similar, and a smaller L would let ρ alone decide.
    return float(max(center_distance, 2 * np.median(radius))) or 1.0


def _label_centers(index: NeighborIndex, centers: np.ndarray) -> np.ndarray:
    labels = np.full(index.n_points, -1, np.int32)
    labels[centers] = np.arange(len(centers))
    return labels


@memoize_on_index()
def label_backbones(index: NeighborIndex, centers: np.ndarray, k: int) -> np.ndarray:
    """Equation 11: label each centre and its k nearest. In an overlap, the nearer centre wins."""
    members, squared = index.get_neighbors(k)[centers], index.get_squared_distances(k, centers)
    clusters = np.repeat(np.arange(len(centers)), members.shape[1])
    order = np.lexsort((index.first_row[centers][clusters], squared.ravel()))
    indices, first = np.unique(members.ravel()[order], return_index=True)
    labels = _label_centers(index, centers)
    labels[indices] = np.where(labels[indices] < 0, clusters[order][first], labels[indices])
    return labels


@memoize_on_index(keep=12)
def build_transition_matrix(index: NeighborIndex, k: int) -> sparse.csr_array:
    """Equations 1 to 4: P is exp(−d²/μσ²) for the k nearest neighbours, with rows that sum to 1.

    σ is 0.4 times the average of the two endpoints' mean distances to their five nearest.
    """
    n, neighbors = index.n_points, index.get_neighbors(k)
    if n == 1:
        return sparse.csr_array((1, 1))
    scale = np.sqrt(index.get_squared_distances(_SCALE_NEIGHBORS)).mean(axis=1).clip(1e-150)
    sigma = _SCALE_FACTOR * (scale[:, None] + scale[neighbors]) / 2
    weights = np.exp(-index.get_squared_distances(k) / (_MU * sigma**2))
    weights /= weights.sum(axis=1, keepdims=True)
    indptr = np.arange(n + 1) * weights.shape[1]
    return sparse.csr_array((weights.ravel(), neighbors.flatten(), indptr), shape=(n, n))


@memoize_on_index()
def create_diffusion(index: NeighborIndex, *arguments: Any) -> Diffusion:
    """Equations 5 to 7: Yₜ₊₁ = FₜYₜ and Fₜ₊₁ = P(Fₜ + αYₜYₜᵀ)Pᵀ, with the backbones reset."""
    return Diffusion(*arguments)
