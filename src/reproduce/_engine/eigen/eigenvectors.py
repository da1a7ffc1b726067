"""The leading eigenvectors of a connected graph's normalised affinity, in bounded time.

A single vector of a small, well-connected graph comes from the Lanczos iteration. Other small
problems go to LAPACK. The rest go to LOBPCG (Knyazev, 2001) with a multigrid preconditioner, whose
rate does not depend on how weakly the graph is connected. BLAS runs on one thread, over fixed
chunks, so that the vectors do not depend on the number of threads.
"""

from contextlib import nullcontext, suppress
from functools import reduce

import numpy as np
from scipy import linalg, sparse

from reproduce._engine.centroids import warn_not_converged
from reproduce._engine.eigen.lanczos import find_second_eigenpair
from reproduce._engine.eigen.multigrid import BATCH_SIZE, SHIFT, Multigrid
from reproduce._engine.threads import limit_native_threads, map_chunks

_MAX_ITER = 300
_CHUNK_SIZE = 2048
_MIN_TOLERANCE = 1e-7  # on small graphs
_MAX_TOLERANCE = 1e-3  # from 10⁵ nodes
_ABSOLUTE_TOLERANCE = 1e-17  # Below the rounding error of a matrix of norm 1.


def compute_next_eigenvectors(
    normalized: sparse.csr_array, root: np.ndarray, n_vectors: int
) -> tuple[np.ndarray, np.ndarray]:
    """Find the `n_vectors` largest eigenvalues after 1, whose unit eigenvector is `root`.

    Returns them in descending order, and their eigenvectors as rows. The error in an eigenvalue λ
    is about 1e-7 (1 - λ) on a small graph, and grows with the size to 1e-3 (1 - λ).
    """
    if n_vectors == 1 and len(root) <= _CHUNK_SIZE:
        initial = _draw_random_vectors(root, 1)[0]
        if eigenpair := find_second_eigenpair(normalized, root, initial):
            return eigenpair
    # Extra vectors speed up convergence.
    width = BATCH_SIZE * (9 * n_vectors // 8 // BATCH_SIZE + 1)
    if _is_dense_faster(normalized, width):
        return _solve_dense(normalized, root, n_vectors)
    tolerance = np.clip(1e-13 * len(root) ** 2, _MIN_TOLERANCE, _MAX_TOLERANCE)
    with limit_native_threads() if len(root) <= _CHUNK_SIZE else nullcontext():
        grid = Multigrid(normalized, root)
        values, vectors, converged = _run_lobpcg(
            grid, _compute_initial_vectors(grid, n_vectors, width), n_vectors, tolerance
        )
    if not converged:
        warn_not_converged("The eigensolver", _MAX_ITER)
    return values[:n_vectors], vectors[:n_vectors]


def _is_dense_faster(normalized: sparse.csr_array, width: int) -> bool:
    n = normalized.shape[0]
    # Estimated run times in nanoseconds.
    return n < 6 * width or 0.1 * n**3 < 1e6 + width * (20 * normalized.nnz + 15 * n * width)


def _solve_dense(
    normalized: sparse.csr_array, root: np.ndarray, n_vectors: int
) -> tuple[np.ndarray, np.ndarray]:
    matrix = normalized.toarray()
    matrix -= np.outer(3 * root, root)  # Moves the known eigenvalue below all the others.
    values = np.empty(0)
    with limit_native_threads():
        with suppress(linalg.LinAlgError):
            index_range = len(root) - n_vectors, len(root) - 1
            values, vectors = linalg.eigh(matrix, subset_by_index=index_range)
        if (
            len(values) < n_vectors
        ):  # Among repeated eigenvalues, LAPACK's subset can fail or be short.
            values, vectors = linalg.eigh(matrix, driver="evd")
    return values[::-1][:n_vectors], vectors.T[::-1][:n_vectors]


def _compute_initial_vectors(grid: Multigrid, n_vectors: int, width: int) -> np.ndarray:
    """Solve approximately on the next coarser graph, which preserves the weak edges."""
    coarse = grid.coarse
    if coarse is None or len(coarse.root) <= width:
        return _draw_random_vectors(grid.root, width)
    if _is_dense_faster(coarse.normalized, width):
        _, vectors = _solve_dense(coarse.normalized, coarse.root, width)
    else:
        _, vectors, _ = _run_lobpcg(
            coarse, _draw_random_vectors(coarse.root, width), n_vectors, 0.1
        )
    return vectors[:, grid.aggregates] * grid.prolongation_weights


def _draw_random_vectors(root: np.ndarray, width: int) -> np.ndarray:
    noise = np.random.default_rng(0).random((width, len(root))) - 0.5
    return noise - np.outer(np.einsum("ij,j", noise, root), root)


def _run_lobpcg(
    grid: Multigrid, initial: np.ndarray, n_vectors: int, tolerance: float
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Return eigenvalues of N, eigenvectors, and whether the first `n_vectors` converged.

    The rows of `basis` are the root, the current vectors, the previous search directions and the
    preconditioned residuals. `images` holds each row times I - N.
    """
    width, n = initial.shape
    basis = np.empty((1 + 3 * width, n))
    basis[0], basis[1 : 1 + width] = grid.root, initial
    del initial  # Reduces the peak memory of a fit.
    images = np.empty_like(basis)
    images[0] = SHIFT * grid.root

    def multiply_batch(a: int, b: int) -> None:
        images[1 + a : 1 + b] = grid.apply_laplacian(basis[1 + a : 1 + b].T.copy()).T

    def append_corrections(a: int, b: int) -> np.ndarray:
        """Append a batch of preconditioned residuals; return the eigenvalue error estimates."""
        residuals = images[1 + a : 1 + b] - values[a:b, None] * basis[1 + a : 1 + b]
        corrections = grid.solve_system(residuals.T.copy())
        corrections -= basis[:size].T @ (basis[:size] @ corrections)
        basis[size + a : size + b] = corrections.T
        images[size + a : size + b] = grid.apply_laplacian(corrections).T
        return np.abs(np.vecdot(residuals, basis[size + a : size + b]))

    map_chunks(multiply_batch, width, BATCH_SIZE)
    values, size = _apply_rayleigh_ritz(basis[: 1 + width], images[: 1 + width], width)
    for _ in range(_MAX_ITER):
        errors = np.concatenate(map_chunks(append_corrections, width, BATCH_SIZE))
        values, size = _apply_rayleigh_ritz(basis[: size + width], images[: size + width], width)
        converged = errors[:n_vectors].max() <= max(
            tolerance * values[n_vectors - 1], _ABSOLUTE_TOLERANCE
        )
        if converged:
            break
    images = np.empty(0)  # Free the memory before copying.
    return 1 + SHIFT - values, basis[1 : 1 + width].copy(), converged


def _apply_rayleigh_ritz(
    basis: np.ndarray, images: np.ndarray, width: int
) -> tuple[np.ndarray, int]:
    """Overwrite the rows after the root with the Ritz vectors, then the search directions.

    Returns the Ritz values and the number of rows in use.
    """

    def compute_gram(a: int, b: int) -> np.ndarray:
        return np.array([basis[:, a:b] @ rows[:, a:b].T for rows in (basis, images)])

    def update_basis(a: int, b: int) -> None:
        for rows in basis, images:
            rows[1 : 1 + len(coefficients), a:b] = coefficients @ rows[:, a:b]

    chunk = max(_CHUNK_SIZE, 8 * len(basis))
    gram, projected = reduce(np.add, map_chunks(compute_gram, basis.shape[1], chunk))
    with limit_native_threads():
        # Project out the root. The preconditioner amplifies it by 1 / SHIFT in each iteration,
        # which would yield a duplicate of the root or an overflow.
        root_components = gram[0, 1:]
        gram = gram[1:, 1:] - np.outer(root_components, root_components)
        projected = projected[1:, 1:] - SHIFT * np.outer(root_components, root_components)
        scale = 1 / np.sqrt(np.maximum(gram.diagonal(), 1e-300))
        lengths, axes = np.linalg.eigh(gram * scale * scale[:, None])
        independent = lengths > 1e-12
        whitening = scale[:, None] * axes[:, independent] / np.sqrt(lengths[independent])
        values, rotation = np.linalg.eigh(whitening.T @ projected @ whitening)
        best, rest = np.hsplit(whitening @ rotation, [width])
        # An orthonormal basis of the old vectors' components outside the new vectors' span.
        directions = rest @ np.linalg.qr(rest.T @ gram[:, :width])[0]
        coefficients = np.vstack([best.T, directions.T])
        coefficients = np.column_stack([-coefficients @ root_components, coefficients])
    map_chunks(update_basis, basis.shape[1], chunk)
    return values[:width], 1 + len(coefficients)
