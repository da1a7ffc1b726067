"""The spectral methods and their affinity matrices, on the unique rows of a neighbour index.

An affinity entry is the sum over all duplicates of two unique rows. A diagonal entry is the sum
over the pairs of duplicates of one row. Numbers in parentheses are the LOF-KFSC paper's equations.
"""

from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist, pdist, squareform

from reproduce._engine import fuzzy
from reproduce._engine.centroids import update_centers
from reproduce._engine.eigen.embedding import Embedding, compute_embedding
from reproduce._engine.kmeans import fit_kmeans, sample_systematically
from reproduce._engine.neighbors.index import NeighborIndex, memoize_on_index, renumber_labels
from reproduce.cluster._outliers import compute_outlier_factors
from reproduce.cluster._seedings import select_global_seeds

# Zelnik-Manor and Perona (2004) take the distance to the seventh neighbour as the local scale.
_SCALE_NEIGHBOR = 7
# The edge to that neighbour has a weight of at least exp(−5), so that outliers stay connected.
_MAX_EXPONENT = 5
# A larger sample does not improve the estimate of a few prototypes.
_PROTOTYPE_SAMPLE_SIZE = 5000
# Prototypes that converge to the same point need several hundred iterations.
_MAX_ITER = 3000

#: A kernel width in the data's unit, or a rule for a width per pair.
Sigma = float | Literal["self-tuning"] | None
type Affinity = np.ndarray | sparse.csr_array


class SpectralResult(NamedTuple):
    """The labels and intermediate results of a spectral method."""

    labels: np.ndarray
    affinity: Affinity
    embedding: Embedding
    center_indices: np.ndarray | None = None  # set by the global-centre method only
    n_iter: int = 0


class FuzzyParameters(NamedTuple):
    """The parameters of kernel fuzzy c-means."""

    n_prototypes: int
    m: float
    kernel_scale: float = 2.0  # the kernel's s², as a multiple of the total variance
    update_prototypes: bool = True  # if False, the prototypes remain the sampled rows


def fit_global_center(
    index: NeighborIndex, n_clusters: int, sigma: Sigma, n_neighbors: int | None
) -> SpectralResult:
    """Zou and Liu (2018): embed, seed with the farthest points, and update to cluster members."""
    affinity = build_gaussian_affinity(index, sigma, n_neighbors)
    embedding = compute_embedding(index, affinity, n_clusters)  # Step 1
    labels, n_iter = np.empty(index.n_points, np.intp), 0
    center_indices: list[int] = []
    for members, points in embedding.iter_blocks():
        rows, counts, k = index.first_row[members], index.sample_weight[members], points.shape[1]
        sample = sample_systematically(counts, k, compute_balanced_weights(points, counts))[0]
        # Sort by row index, so that the lower index wins a tie.
        candidates, order = points[sample[np.argsort(rows[sample])]], np.argsort(rows)
        seeds = candidates[select_global_seeds(candidates, k)]  # Step 2
        # Steps 3 and 4
        result = update_centers(points[order], seeds, to_member=True, sample_weight=counts[order])
        labels[members[order]] = len(center_indices) + result.labels
        center_indices += rows[order[result.center_rows]].tolist()
        n_iter = max(n_iter, result.n_iter)
    return SpectralResult(labels, affinity, embedding, np.array(center_indices), n_iter)


def fit_lof_kfsc(
    index: NeighborIndex,
    n_clusters: int,
    n_neighbors: int,
    parameters: FuzzyParameters,
    seed: int,
    lof_neighbors: int,
) -> SpectralResult:
    """LOF-KFSC (2018). With `lof_neighbors=0`, this is KFSC (2013)."""
    affinity = build_fuzzy_affinity(index, n_neighbors, parameters, seed, lof_neighbors)
    return embed_and_cluster(index, affinity, n_clusters, seed)  # (5), (6)


def build_fuzzy_affinity(
    index: NeighborIndex,
    n_neighbors: int,
    parameters: FuzzyParameters,
    seed: int,
    lof_neighbors: int,
    by_similarity: bool = False,
) -> sparse.csr_array:
    """Build the sparse matrix S of LOF-KFSC, or of KFSC if `lof_neighbors` is 0.

    The t neighbours are the nearest rows, or with `by_similarity` those with the highest S.
    """
    neighbors = index.get_neighbors(max(n_neighbors, lof_neighbors + 1))[:, :n_neighbors]
    lof = compute_outlier_factors(index, lof_neighbors) if lof_neighbors else None  # (1)
    u = fit_memberships(index, lof, seed, *parameters)  # (2)
    if by_similarity:
        neighbors = _sort_by_similarity(index, u, lof)[:, :n_neighbors]
    factors = np.ones(index.n_points) if lof is None else lof

    def compute_similarity(columns: np.ndarray) -> np.ndarray:
        omega = 2 / (factors[:, None] + factors[columns])  # (3)
        return np.expm1(np.log(2) * omega * fuzzy.compute_overlaps(u, columns))  # (4)

    diagonal = compute_similarity(np.arange(index.n_points)[:, None]).ravel()
    return build_neighbor_affinity(index, neighbors, compute_similarity(neighbors), diagonal)


@memoize_on_index(keep=100)
def fit_memberships(
    index: NeighborIndex,
    lof: np.ndarray | None,
    seed: int,
    n_prototypes: int,
    m: float,
    kernel_scale: float,
    update_prototypes: bool = True,
) -> np.ndarray:
    """Run kernel fuzzy c-means from random rows, preferring those whose `lof` is below the mean.

    On large data the prototypes are fitted to an evenly spaced sample of the tree order.
    """
    points, counts = index.points, index.sample_weight
    sort_keys = np.random.default_rng(seed).random(index.n_rows)[index.first_row]
    if lof is not None:
        sort_keys += ~(lof < np.average(lof, weights=counts))  # (2)
    selected = np.argpartition(sort_keys, n_prototypes - 1)[:n_prototypes]
    initial = points[selected[np.argsort(sort_keys[selected])]]

    mean = np.einsum("i,ij", counts / counts.sum(), points)
    variance = np.average(cdist(points, [mean], "sqeuclidean")[:, 0], weights=counts)
    width = max(np.sqrt(kernel_scale * variance), 1e-150)
    if not update_prototypes:
        return fuzzy.compute_memberships(points, initial, m, width)
    step = max(1, len(points) // max(_PROTOTYPE_SAMPLE_SIZE, 10 * n_prototypes))
    prototypes, _ = fuzzy.fit_centers(
        points[::step], initial, m, width=width, sample_weight=counts[::step], max_iter=_MAX_ITER
    )
    return fuzzy.compute_memberships(points, prototypes, m, width)


@memoize_on_index(keep=4)
def _sort_by_similarity(index: NeighborIndex, u: np.ndarray, lof: np.ndarray | None) -> np.ndarray:
    """For each unique row, return the indices of all others by descending S."""
    similarity = u @ u.T if lof is None else u @ u.T / (lof[:, None] + lof)
    np.fill_diagonal(similarity, -1)
    return np.argsort(-similarity, kind="stable")[:, :-1].astype(np.int32)


def embed_and_cluster(
    index: NeighborIndex, affinity: Affinity, n_clusters: int, seed: int
) -> SpectralResult:
    """Ng, Jordan and Weiss (2002): k-means on the row-normalised eigenvectors of D^-½ S D^-½."""
    embedding, rng = compute_embedding(index, affinity, n_clusters), np.random.default_rng(seed)
    labels, offset = np.empty(index.n_points, np.intp), 0
    for members, points in embedding.iter_blocks():
        labels[members], counts, k = offset, index.sample_weight[members], points.shape[1]
        if k > 1:
            weights = compute_balanced_weights(points, counts)
            labels[members] += fit_kmeans(points, k, rng, counts, weights).labels
        offset += k
    return SpectralResult(renumber_labels(labels, index.first_row), affinity, embedding)


def compute_balanced_weights(points: np.ndarray, sample_weight: np.ndarray) -> np.ndarray:
    """Weight embedded points so that each direction, hence each cluster, sums to about 1."""
    total = np.einsum("i,ij", sample_weight, points)
    return sample_weight / np.maximum(np.abs(np.einsum("ij,j", points, total)), 1)


def build_neighbor_affinity(
    index: NeighborIndex, neighbors: np.ndarray, weights: np.ndarray, diagonal: Any = 1.0
) -> sparse.csr_array:
    """Build the symmetric graph of `neighbors`. `diagonal` is the affinity between duplicates."""
    n, k = neighbors.shape
    counts = index.sample_weight.astype(float)
    if has_duplicates := n < index.n_rows:
        weights = weights * (counts[:, None] * counts[neighbors])
    indptr = k * np.arange(n + 1, dtype=np.int32)
    directed = sparse.csr_array((weights.ravel(), neighbors.ravel(), indptr), shape=(n, n))
    graph = directed.maximum(directed.T)
    return graph + sparse.diags_array(diagonal * counts * (counts - 1)) if has_duplicates else graph


@memoize_on_index()
def build_gaussian_affinity(index: NeighborIndex, sigma: Sigma, k: int | None) -> Affinity:
    """Compute exp(−d²/2σ²) for the `k` nearest neighbours, or for all pairs if `k` is None."""
    if k is not None:
        neighbors, squared = index.get_neighbors(k), index.get_squared_distances(k)
        scales = squared[:, :_SCALE_NEIGHBOR].max(axis=1, initial=0)
        weights = _apply_gaussian(squared, _compute_widths(sigma, scales, neighbors))
        return build_neighbor_affinity(index, neighbors, weights)
    if sigma is None or sigma == "self-tuning":
        squared = squareform(_compute_condensed_distances(index))
        rank = min(_SCALE_NEIGHBOR, len(squared) - 1)
        scales = np.partition(squared, rank)[:, rank].copy()
        affinity = _apply_gaussian(squared, _compute_widths(sigma, scales, np.arange(len(scales))))
    else:
        affinity = squareform(_apply_gaussian(_compute_condensed_distances(index), 2 * sigma**2))
    counts = index.sample_weight.astype(float)
    if len(counts) < index.n_rows:
        affinity *= np.outer(counts, counts)
    np.fill_diagonal(affinity, counts * (counts - 1))
    return affinity


@memoize_on_index()
def _compute_condensed_distances(index: NeighborIndex) -> np.ndarray:
    """Return the squared distance of each pair, in the order of `pdist`."""
    return pdist(index.points, "sqeuclidean")


def _compute_widths(sigma: Sigma, scales: np.ndarray, columns: np.ndarray) -> np.ndarray | float:
    """Return 2σ² between each row and its `columns`. `scales` are squared distances."""
    if sigma == "self-tuning":
        return (scales[:, None] + scales[columns]) / 2
    if sigma is not None:
        return 2 * sigma**2
    # Widths proportional to the local scale would hide the low density between two clusters.
    capped, lower_bounds = np.minimum(scales, np.median(scales)), scales / _MAX_EXPONENT
    widths = np.minimum(capped[:, None], capped[columns])
    np.maximum(widths, lower_bounds[:, None], out=widths)
    return np.maximum(widths, lower_bounds[columns], out=widths)


def _apply_gaussian(squared: np.ndarray, widths: np.ndarray | float) -> np.ndarray:
    """Return exp(−squared / widths)."""
    with np.errstate(over="ignore"):
        exponents = squared / -np.maximum(widths, 1e-300)
    return np.exp(exponents, out=exponents)
