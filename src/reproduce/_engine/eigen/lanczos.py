"""The Lanczos iteration for the second eigenvector of a normalised affinity N.

It cannot detect a repeated eigenvalue, so it is used for one vector only. The basis stays nearly
orthogonal until that vector converges, and needs no reorthogonalization.
"""

import numpy as np
from scipy import sparse
from scipy.linalg import eigh_tridiagonal

from reproduce._engine.eigen.multigrid import Graph
from reproduce._engine.jit import compile_nonallocating

_STEPS_PER_CHECK = 12
_TOLERANCE = 1e-8  # on the residual, as a fraction of 1 - λ or of the spectrum's width
_MIN_GAP = 1e-4  # With a smaller 1 - λ, the other solvers are faster and more accurate.
_MIN_ROOT = 1e-5  # A node of lower degree has entries comparable to the error.


def find_second_eigenpair(
    normalized: sparse.csr_array, root: np.ndarray, initial: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the eigenvalue : (1,) and eigenvector : (1, n), or None on an ill-conditioned graph.

    `initial` must be orthogonal to `root`, the unit eigenvector of the eigenvalue 1.
    """
    if root.min() < _MIN_ROOT:
        return None
    graph, max_steps = Graph.from_csr(normalized), min(len(root) // 2, 200)
    basis, (diagonal, norms) = np.empty((max_steps + 1, len(root))), np.empty((2, max_steps))
    basis[0] = initial / np.linalg.norm(initial)
    for size in range(_STEPS_PER_CHECK, max_steps + 1, _STEPS_PER_CHECK):
        _extend_basis(graph, root, size - _STEPS_PER_CHECK, size, basis, diagonal, norms)
        if not norms[:size].min() > _TOLERANCE:  # The Krylov space is exhausted.
            break
        values, vectors = eigh_tridiagonal(
            diagonal[:size], norms[: size - 1], select="i", select_range=(size - 1, size - 1)
        )
        if 1 - values[0] < _MIN_GAP:
            break
        max_residual = _TOLERANCE * min(1 - values[0], norms[:size].max())
        if norms[size - 1] * abs(vectors[-1, 0]) <= max_residual:
            vector = np.einsum("i,ij", vectors[:, 0], basis[:size])
            vector /= np.linalg.norm(vector)
            # The estimate above assumes an orthogonal basis, so verify it.
            if np.linalg.norm(normalized @ vector - values * vector) <= max_residual:
                return values, vector[None]
    return None


@compile_nonallocating(fastmath={"contract", "reassoc"})
def _extend_basis(
    graph: Graph,
    root: np.ndarray,
    start: int,
    stop: int,
    basis: np.ndarray,
    diagonal: np.ndarray,
    norms: np.ndarray,
) -> None:
    """Run the steps from `start` to `stop`. Step s writes row s + 1 of `basis`.

    root : (n,) float64; basis : (max_steps + 1, n) float64, in/out
    diagonal, norms : (max_steps,) float64, in/out, the two diagonals of the tridiagonal matrix
    """
    for step in range(start, stop):
        current, following = basis[step], basis[step + 1]
        quotient = root_component = squared_norm = 0.0
        for i in range(len(root)):
            total = -norms[step - 1] * basis[step - 1, i] if step else 0.0
            for edge in range(graph.indptr[i], graph.indptr[i + 1]):
                total += graph.weights[edge] * current[graph.columns[edge]]
            following[i] = total
            quotient += total * current[i]
        for i in range(len(root)):
            following[i] -= quotient * current[i]
            root_component += following[i] * root[i]
        for i in range(len(root)):
            following[i] -= root_component * root[i]
            squared_norm += following[i] ** 2
        diagonal[step], norms[step] = quotient, np.sqrt(squared_norm)
        for i in range(len(root)):
            following[i] /= norms[step]
