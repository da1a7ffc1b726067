"""The fuzzy c-means iteration, plain or with a Gaussian kernel.

Points are stored in feature-major blocks of B = 128, so that inner loops vectorize and only one
block's memberships are in memory. A plain loop over points takes two to three times as long. In the
shapes, c is the number of clusters.
"""

import math
from functools import reduce
from operator import add

import numpy as np

from reproduce._engine.centroids import warn_not_converged
from reproduce._engine.jit import allocate_aligned, compile_kernel, compile_nonallocating
from reproduce._engine.simd import WIDTH, load, splat, store
from reproduce._engine.threads import map_chunks
from reproduce._engine.vector_math import compute_exp2, compute_log2

_VECTORS_PER_BLOCK = 4
_BLOCK_SIZE = _VECTORS_PER_BLOCK * WIDTH
_FEATURES_PER_TILE = 16  # A tile of a block stays in the L1 cache for all centres.
_FASTMATH_FLAGS = {"contract", "reassoc", "nsz"}


def fit_centers(
    X: np.ndarray,
    centers: np.ndarray,
    m: float,
    *,
    width: float = math.inf,
    sample_weight: np.ndarray | None = None,
    max_iter: int = 300,
    tol: float = 1e-4,
    max_drift: np.ndarray | None = None,
) -> tuple[np.ndarray, int]:
    """Alternate membership and centre updates; return the centres and the iteration count.

    A centre is the mean of the points weighted by uᵐK, where K = exp(−d²/width²). Stops when no
    centre moves more than `tol` times the root-mean-square distance to the nearest centres, or
    as soon as a centre is farther from its initial position than its entry of `max_drift`.
    """
    initial = centers
    blocks, centers = _pack_blocks(X), np.array(centers, dtype=float, order="C")
    counts = np.zeros((len(blocks), _BLOCK_SIZE))
    counts.ravel()[: len(X)] = 1 if sample_weight is None else sample_weight
    n_rows, decay = counts.sum(), _compute_decay(width)
    chunk_size = _get_chunk_size(len(blocks), centers)

    def accumulate_chunk(start: int, stop: int) -> tuple[np.ndarray, np.ndarray, float]:
        return _accumulate_sums(blocks[start:stop], counts[start:stop], centers, float(m), decay)

    for n_iter in range(1, max_iter + 1):
        parts = map_chunks(accumulate_chunk, len(blocks), chunk_size)
        sums, totals, inertia = (reduce(add, terms) for terms in zip(*parts, strict=True))
        max_squared_shift = _move_centers(sums, totals, centers)
        if tol > 0 and max_squared_shift <= tol**2 * inertia / n_rows:
            return centers, n_iter
        if max_drift is not None and (np.linalg.norm(centers - initial, axis=1) > max_drift).any():
            return centers, n_iter
    if tol > 0:
        warn_not_converged("Fuzzy c-means", max_iter)
    return centers, max_iter


def compute_memberships(
    X: np.ndarray, centers: np.ndarray, m: float, width: float = math.inf
) -> np.ndarray:
    """Return uᵢⱼ ∝ (dᵢⱼ²)^(−1/(m−1)), a row for each point; with `width`, 1 − K replaces d²."""
    centers = np.array(centers, dtype=float, order="C")
    result = np.empty((-(-len(X) // _BLOCK_SIZE), _BLOCK_SIZE, len(centers)))

    def fill_chunk(start: int, stop: int) -> None:
        blocks = _pack_blocks(X[start * _BLOCK_SIZE : stop * _BLOCK_SIZE])[: stop - start]
        _fill_memberships(blocks, centers, float(m), _compute_decay(width), result[start:stop])

    map_chunks(fill_chunk, len(result), _get_chunk_size(len(result), centers))
    return result.reshape(-1, len(centers))[: len(X)]


def compute_overlaps(u: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
    """Return uᵢ·uⱼ for each point i and each j in ``neighbors[i]``."""
    result = np.empty(neighbors.shape)

    def fill_chunk(a: int, b: int) -> None:
        _fill_overlaps(u, u[a:b], np.ascontiguousarray(neighbors[a:b], np.int32), result[a:b])

    map_chunks(fill_chunk, len(u), 2**13)
    return result


def _pack_blocks(X: np.ndarray) -> np.ndarray:
    """Lay `X` out as (block, feature, point), with the last row repeated to fill the last block."""
    n_full, n_remaining = divmod(len(X), _BLOCK_SIZE)
    blocks = allocate_aligned(n_full + 1, X.shape[1], _BLOCK_SIZE)
    by_row = blocks.transpose(0, 2, 1)
    by_row[:-1] = X[: len(X) - n_remaining].reshape(by_row[:-1].shape)
    by_row[-1] = X[-1]
    by_row[-1, :n_remaining] = X[len(X) - n_remaining :]
    return blocks


def _compute_decay(width: float) -> float:
    """Return the factor with K = 2**(decay * d²); it is 0 for an infinite `width`."""
    return -1 / (width**2 * math.log(2))


def _get_chunk_size(n_blocks: int, centers: np.ndarray) -> int:
    """Return a chunk size that amortizes threading and yields at most 16 partial sums."""
    return max(1 + 2**13 // (len(centers) * (centers.shape[1] + 8)), n_blocks // 16 + 1)


@compile_kernel
def _allocate_scratch(n_clusters: int) -> tuple[np.ndarray, ...]:
    """Return float64 buffers `ratios` and `weights` (c, B), and `nearest` and `scale` (B,)."""
    shape = n_clusters, _BLOCK_SIZE
    return np.empty(shape), np.empty(shape), np.empty(_BLOCK_SIZE), np.empty(_BLOCK_SIZE)


@compile_nonallocating
def _move_centers(sums: np.ndarray, totals: np.ndarray, centers: np.ndarray) -> float:
    """Set each centre with a nonzero total to its weighted mean; return the largest squared shift.

    sums : (c, d) float64; totals : (c,) float64; centers : (c, d) float64, in/out
    """
    max_squared_shift = 0.0
    for j in range(len(centers)):
        squared_shift = 0.0
        for feature in range(centers.shape[1] if totals[j] > 0 else 0):
            mean = sums[j, feature] / totals[j]
            squared_shift += (mean - centers[j, feature]) ** 2
            centers[j, feature] = mean
        max_squared_shift = max(max_squared_shift, squared_shift)
    return max_squared_shift


@compile_kernel(fastmath=_FASTMATH_FLAGS)
def _accumulate_sums(
    blocks: np.ndarray, counts: np.ndarray, centers: np.ndarray, m: float, decay: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return Σ w x : (c, d) and Σ w : (c,) for each centre, and Σ d² to the nearest centres.

    blocks : (n_blocks, d, B) float64; counts : (n_blocks, B) float64; centers : (c, d) float64
    """
    scratch = _allocate_scratch(len(centers))
    _, weights, nearest, scale = scratch
    sums, totals = np.zeros(centers.shape), np.zeros(len(centers))
    inertia, product = 0.0, np.empty(centers.shape)
    for b in range(len(blocks)):
        block = blocks[b]
        _compute_block_weights(block, centers, m, decay, scratch)
        for i in range(_BLOCK_SIZE):
            inertia += counts[b, i] * nearest[i]
        if m == 2:
            for i in range(_BLOCK_SIZE):
                scale[i] = counts[b, i] * scale[i] * scale[i]
        else:
            for i in range(_BLOCK_SIZE):
                scale[i] = counts[b, i] * compute_exp2(m * compute_log2(scale[i]))[0]
        for j in range(len(centers)):
            total = 0.0
            for i in range(_BLOCK_SIZE):
                weights[j, i] *= scale[i]
                total += weights[j, i]
            totals[j] += total
        np.dot(weights, block.T, product)
        for j in range(len(centers)):
            for feature in range(len(block)):
                sums[j, feature] += product[j, feature]
    return sums, totals, inertia


@compile_kernel
def _fill_memberships(
    blocks: np.ndarray, centers: np.ndarray, m: float, decay: float, result: np.ndarray
) -> None:
    """blocks : (n_blocks, d, B), centers : (c, d), result : (n_blocks, B, c) out; all float64."""
    scratch = _allocate_scratch(len(centers))
    ratios, _, _, scale = scratch
    for b in range(len(blocks)):
        _compute_block_weights(blocks[b], centers, m, decay, scratch)
        for i in range(_BLOCK_SIZE):
            for j in range(len(centers)):
                result[b, i, j] = ratios[j, i] * scale[i]


@compile_nonallocating(fastmath={"contract"})
def _compute_block_weights(
    block: np.ndarray, centers: np.ndarray, m: float, decay: float, scratch: tuple[np.ndarray, ...]
) -> None:
    """Fill `scratch` for one block, so that u = ratios × scale and uᵐK = weights × scaleᵐ.

    block : (d, B) float64; centers : (c, d) float64; scratch : out, see `_allocate_scratch`
    """
    ratios, weights, nearest, scale = scratch
    nearest[:] = np.inf
    for start in range(0, len(block), _FEATURES_PER_TILE):
        for j in range(len(centers)):
            for vector in range(_VECTORS_PER_BLOCK):
                squared = load(ratios, j * _VECTORS_PER_BLOCK + vector) if start else splat(0.0)
                for feature in range(start, min(start + _FEATURES_PER_TILE, len(block))):
                    values = load(block, feature * _VECTORS_PER_BLOCK + vector)
                    difference = values - splat(centers[j, feature])
                    squared = squared + difference * difference
                store(ratios, j * _VECTORS_PER_BLOCK + vector, squared)
    for j in range(len(centers)):
        for i in range(_BLOCK_SIZE):
            nearest[i] = np.minimum(nearest[i], ratios[j, i])  # `min` compiles to a masked store.
    # Until the last step, `scale` holds the minimum of d² or of 1 − K.
    for i in range(_BLOCK_SIZE):
        scale[i] = compute_exp2(decay * nearest[i])[1] if decay else nearest[i]
    # Each loop evaluates one polynomial, so that the processor can overlap its iterations.
    exponent = 1 / (m - 1)
    for j in range(len(centers)):
        if decay:
            for i in range(_BLOCK_SIZE):
                weights[j, i], ratios[j, i] = compute_exp2(decay * ratios[j, i])
        else:
            weights[j] = 1.0
        for i in range(_BLOCK_SIZE):
            ratios[j, i] = scale[i] / ratios[j, i] if ratios[j, i] > scale[i] else 1.0
            weights[j, i] *= ratios[j, i]
        if m != 2:
            for i in range(_BLOCK_SIZE):
                ratios[j, i] = exponent * compute_log2(ratios[j, i])
            for i in range(_BLOCK_SIZE):
                ratios[j, i] = compute_exp2(ratios[j, i])[0]
    scale[:] = 0.0
    for j in range(len(centers)):
        for i in range(_BLOCK_SIZE):
            weights[j, i] *= ratios[j, i]
            scale[i] += ratios[j, i]
    for i in range(_BLOCK_SIZE):
        scale[i] = 1 / scale[i]


@compile_nonallocating(fastmath={"contract", "reassoc"})
def _fill_overlaps(
    u: np.ndarray, query_u: np.ndarray, neighbors: np.ndarray, result: np.ndarray
) -> None:
    """u : (n, c), query_u : (m, c), result : (m, k) out, float64; neighbors : (m, k) int32."""
    for i in range(len(neighbors)):
        for column in range(neighbors.shape[1]):
            j, total = neighbors[i, column], 0.0
            for cluster in range(u.shape[1]):
                total += query_u[i, cluster] * u[j, cluster]
            result[i, column] = total
