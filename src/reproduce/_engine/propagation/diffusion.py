"""DPC-DLP's dynamic label propagation (Seyedi et al., 2019), without its n × n matrix."""

import numpy as np
from scipy import sparse

from reproduce._engine.jit import compile_nonallocating
from reproduce._engine.simd import REGISTER_WIDTH, add_scaled, load_part, store


class Diffusion:
    """The label matrices Y₀, Y₁, … of Equations 5 to 7, computed lazily.

    The fused graph F is dense, but is only multiplied by Y. Unrolled, that product needs only the
    sparse P and the earlier Ys: FₜV = P(Fₜ₋₁PᵀV + αYₜ₋₁Yₜ₋₁ᵀPᵀV), with F₀ = P. All rows of P
    have equally many entries. For experiments, `errors` rotates a point's row of Y after each step.
    """

    def __init__(
        self, forward: sparse.csr_array, labels: np.ndarray, alpha: float, errors: np.ndarray | None
    ) -> None:
        self._edges = (
            forward.indices.reshape(len(labels), -1),
            forward.data.reshape(len(labels), -1),
        )
        self._alpha, self._backbone = alpha, np.flatnonzero(labels >= 0)
        self._errors = {} if errors is None else {i: errors[i] for i in np.flatnonzero(errors)}
        self._history = [np.zeros((len(labels), labels.max() + 1))]
        self._history[0][self._backbone, labels[self._backbone]] = 1

    def compute_scores(self, n_steps: int) -> np.ndarray:
        """Return Y after `n_steps` steps."""
        history = list(self._history)
        while len(history) <= n_steps:
            scores = self._compute_step(history)
            if not np.isfinite(scores).all():
                raise ValueError(
                    f"The label scores overflow within n_iter={n_steps} steps at "
                    f"alpha={self._alpha:g}. Decrease n_iter or alpha."
                )
            scores[self._backbone] = history[0][self._backbone]
            for point, shift in self._errors.items():
                scores[point] = np.roll(scores[point], shift)
            history = self._history = [*history, scores]
        return history[n_steps]

    def _compute_step(self, history: list[np.ndarray]) -> np.ndarray:
        n_points, n_clusters = history[-1].shape
        shape, overlaps = (n_points, n_clusters + -n_clusters % REGISTER_WIDTH), []
        scores = np.zeros(shape)
        scores[:, :n_clusters] = history[-1]
        with np.errstate(over="ignore", invalid="ignore"):
            for previous in history[-2::-1]:
                source, scores = scores, np.zeros(shape)
                _add_transposed_product(*self._edges, source, scores)
                overlaps.append(self._alpha * (previous.T @ scores))
            for previous, overlap in zip(history, overlaps[::-1], strict=False):
                source, scores = scores, previous @ overlap
                _add_product(*self._edges, source, scores)
        result = np.zeros(shape)
        _add_product(*self._edges, scores, result)
        return result[:, :n_clusters].copy()


@compile_nonallocating
def _add_product(
    neighbors: np.ndarray, weights: np.ndarray, scores: np.ndarray, result: np.ndarray
) -> None:
    """Add ``P @ scores`` to `result`. With few columns, SciPy takes several times as long.

    neighbors : (n, k) int; weights : (n, k) float64, the column indices and values of P
    scores, result : (n, a multiple of REGISTER_WIDTH) float64, C-ordered
    """
    n_parts = scores.shape[1] // REGISTER_WIDTH
    for point in range(len(neighbors)):
        for part in range(n_parts):
            total = load_part(result, point * n_parts + part)
            for j in range(neighbors.shape[1]):
                source = load_part(scores, neighbors[point, j] * n_parts + part)
                total = add_scaled(total, weights[point, j], source)
            store(result, point * n_parts + part, total)


@compile_nonallocating
def _add_transposed_product(
    neighbors: np.ndarray, weights: np.ndarray, scores: np.ndarray, result: np.ndarray
) -> None:
    """Add ``P.T @ scores`` to `result`. The arguments are those of `_add_product`."""
    n_parts = scores.shape[1] // REGISTER_WIDTH
    for point in range(len(neighbors)):
        for part in range(n_parts):
            source = load_part(scores, point * n_parts + part)
            for j in range(neighbors.shape[1]):
                target = neighbors[point, j] * n_parts + part
                total = add_scaled(load_part(result, target), weights[point, j], source)
                store(result, target, total)
