"""Lloyd's iteration, for k-means and the global-centre paper's variant with centres on rows.

In the shapes, c is the number of clusters.
"""

import warnings
from typing import NamedTuple

import numpy as np

from reproduce._engine.jit import compile_kernel, compile_nonallocating

#: Relative tolerance for ties, so that neither units nor rounding break them.
TIE_TOLERANCE = 1e-9
_MAX_UPDATES = 300
_MARGIN = 1.001  # Safety factor for rounding error in the bounds.


class Partition(NamedTuple):
    """The result of `update_centers`."""

    labels: np.ndarray
    centers: np.ndarray
    center_rows: np.ndarray  # meaningful only if the centres are members
    n_iter: int  # includes the final update, which detects convergence
    error: float  # the sum of squared distances to the centres: equation (9)


def update_centers(
    points: np.ndarray,
    centers: np.ndarray,
    to_member: bool = False,
    sample_weight: np.ndarray | None = None,
    tol: float = TIE_TOLERANCE,
) -> Partition:
    """Alternate label assignment and centre updates until the error stops decreasing.

    Ties in distance go to the lower row index or the lower cluster index.

    Parameters
    ----------
    points : ndarray of shape (n_samples, n_features)
        The points.
    centers : ndarray of shape (n_clusters, n_features)
        The initial centres. With `to_member` they must be distinct rows of `points`.
    to_member : bool, default=False
        Move a centre to the member nearest its cluster's mean: equation (8). If False, move it
        to the mean itself, as k-means does.
    sample_weight : ndarray of shape (n_samples,), optional
        The weight of each point.
    tol : float, default=1e-9
        Stop when an update lowers the error by less than this fraction, or after 300 updates.
    """
    points = np.require(points, float, ["C", "W"])
    weights = np.ones(len(points)) if sample_weight is None else sample_weight.astype(float)
    centers = np.array(centers, float, order="C")
    labels, rows = np.zeros(len(points), np.intp), np.zeros(len(centers), np.intp)
    n_iter, error = _run_lloyd(points, weights, centers, to_member, tol, _MAX_UPDATES, labels, rows)
    if n_iter > _MAX_UPDATES:
        warn_not_converged("k-means", _MAX_UPDATES)
    return Partition(labels, centers, rows, min(n_iter, _MAX_UPDATES), error)


def warn_not_converged(subject: str, max_iter: int) -> None:
    """Emit a ConvergenceWarning that `subject` reached `max_iter`."""
    from sklearn.exceptions import ConvergenceWarning

    message = f"{subject} did not converge in max_iter={max_iter} iterations."
    warnings.warn(message, ConvergenceWarning, stacklevel=3)


@compile_nonallocating
def fill_triangle_maxima(weights: np.ndarray, maxima: np.ndarray) -> None:
    """For each i, find the largest sum of the three edge `weights` of a triangle i < j < k.

    weights : (n, n) float64, symmetric; maxima : (n,) float64, out
    """
    for i in range(len(weights)):
        maximum = -np.inf
        for j in range(i + 1, len(weights)):
            for k in range(j + 1, len(weights)):
                maximum = max(maximum, weights[i, j] + weights[i, k] + weights[j, k])
        maxima[i] = maximum


@compile_kernel
def _run_lloyd(
    points: np.ndarray,
    weights: np.ndarray,
    centers: np.ndarray,
    to_member: bool,
    tol: float,
    max_iter: int,
    labels: np.ndarray,
    rows: np.ndarray,
) -> tuple[int, float]:
    """Return the iteration count, which is max_iter + 1 without convergence, and the error.

    points : (n, d) float64; weights : (n,) float64; centers : (c, d) float64, in/out
    labels : (n,) intp, in/out; rows : (c,) intp, out
    """
    scratch, pairwise = np.empty(len(centers)), np.empty((len(centers), len(centers)))
    lower_bounds = np.zeros(len(points))
    error = _assign_labels(points, weights, centers, pairwise, 0.0, lower_bounds, labels)
    for n_iter in range(1, max_iter + 1):
        old_centers = centers.copy()
        _move_to_means(points, weights, labels, scratch, centers)
        if to_member:
            _move_to_members(points, labels, scratch, centers, rows)
        max_shift = 0.0
        for label in range(len(centers)):
            max_shift = max(max_shift, np.sqrt(_compute_sqdist(old_centers[label], centers[label])))
        previous = error
        error = _assign_labels(points, weights, centers, pairwise, max_shift, lower_bounds, labels)
        if error >= previous * (1 - tol):
            return n_iter, error
    return max_iter + 1, error


@compile_nonallocating
def _assign_labels(
    points: np.ndarray,
    weights: np.ndarray,
    centers: np.ndarray,
    pairwise: np.ndarray,
    max_shift: float,
    lower_bounds: np.ndarray,
    labels: np.ndarray,
) -> float:
    """Assign points to their nearest centres, pruning by Hamerly's (2010) bound; return the error.

    As `_run_lloyd`; pairwise : (c, c) float64, scratch
    lower_bounds : (n,) float64, in/out, on the distance to any other centre
    """
    for a in range(len(centers)):
        for b in range(a + 1):
            pairwise[a, b] = pairwise[b, a] = np.sqrt(_compute_sqdist(centers[a], centers[b]))
    error = 0.0
    for i in range(len(points)):
        label = old_label = labels[i]
        min_squared = _compute_sqdist(points[i], centers[label])
        radius, lower_bound = np.sqrt(min_squared), lower_bounds[i] - max_shift
        if lower_bound <= _MARGIN * radius:
            lower_bound = np.inf
            for other in range(len(centers)):
                if other == old_label:
                    continue
                # Lower bound, by the triangle inequality.
                distance = pairwise[label, other] - radius
                if distance <= _MARGIN * radius:
                    squared = _compute_sqdist(points[i], centers[other])
                    distance = np.sqrt(squared)
                    if squared < min_squared * (
                        1 + TIE_TOLERANCE if other < label else 1 - TIE_TOLERANCE
                    ):
                        label, min_squared, radius, distance = other, squared, distance, radius
                lower_bound = min(lower_bound, distance)
        labels[i], lower_bounds[i] = label, lower_bound
        error += weights[i] * min_squared
    return error


@compile_nonallocating
def _move_to_means(
    points: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    sizes: np.ndarray,
    centers: np.ndarray,
) -> None:
    """Set `centers` to running means, which are exact on duplicates and skip empty clusters.

    As `_run_lloyd`; sizes : (c,) float64, out
    """
    sizes[:] = 0
    for i in range(len(points)):
        label = labels[i]
        sizes[label] += weights[i]
        fraction = weights[i] / sizes[label]
        for feature in range(points.shape[1]):
            centers[label, feature] += fraction * (points[i, feature] - centers[label, feature])


@compile_nonallocating
def _move_to_members(
    points: np.ndarray,
    labels: np.ndarray,
    min_squared: np.ndarray,
    means: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Replace each mean by the nearest member of its cluster, and store its index in `rows`.

    As `_run_lloyd`; min_squared : (c,) float64, scratch; means : (c, d) float64, in/out
    """
    min_squared[:] = np.inf
    for i in range(len(points)):
        squared = _compute_sqdist(points[i], means[labels[i]])
        if squared < min_squared[labels[i]] * (1 - TIE_TOLERANCE):
            min_squared[labels[i]], rows[labels[i]] = squared, i
    for label in range(len(means)):
        for feature in range(points.shape[1]):
            means[label, feature] = points[rows[label], feature]


@compile_nonallocating(fastmath={"reassoc"}, forceinline=True)
def _compute_sqdist(a: np.ndarray, b: np.ndarray) -> float:
    """Return the squared distance between a, b : (d,) float64."""
    total = 0.0
    for feature in range(len(a)):
        total += (a[feature] - b[feature]) ** 2
    return total
