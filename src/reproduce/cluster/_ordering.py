"""A canonical order of rows and columns, which makes a seeded method independent of their order."""

from typing import Any

import numpy as np
from scipy import sparse


def find_canonical_order(X: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return row and column indices that give the same array for every permutation of `X`.

    Columns are ranked by their maximum. Ties are broken by colour refinement: a column's next key
    is its dot product with row weights that are a non-linear function of the ranks so far.
    """
    maxima = X.max(axis=0)
    maxima = (maxima.toarray() if sparse.issparse(X) else maxima).ravel().astype(float)
    ranks, n_ranks = np.unique(maxima, return_inverse=True)[1], 0
    while n_ranks < (n_ranks := int(ranks.max()) + 1) < len(ranks):
        shifted = X if sparse.issparse(X) else X - maxima.astype(X.dtype)  # Removes any offset.
        scale = float(max(shifted.max(), -shifted.min())) or 1.0
        sums = _multiply(shifted.T, np.cos(_multiply(shifted, _draw_direction(ranks) / scale)))
        keys = np.round(sums / (scale * X.shape[0]), 10)  # The summation order has no effect.
        ranks = np.unique(np.c_[ranks, keys], axis=0, return_inverse=True)[1]
    columns = np.argsort(ranks, kind="stable")
    return np.argsort(compute_row_keys(X, columns)), columns


def compute_row_keys(X: Any, columns: np.ndarray) -> np.ndarray:
    """Project ``X[:, columns]`` on a fixed random direction. Duplicate rows get equal keys."""
    X = X.sorted_indices() if sparse.issparse(X) else X
    return _multiply(X, _draw_direction(np.argsort(columns)))


def _draw_direction(ranks: np.ndarray) -> np.ndarray:
    return np.random.default_rng(0).random(len(ranks))[ranks]


def _multiply(X: Any, vector: np.ndarray) -> np.ndarray:
    # Unlike BLAS, these sum every row in the same order, and einsum does not copy a float32 `X`.
    return X @ vector if sparse.issparse(X) else np.einsum("ij,j", X, vector)
