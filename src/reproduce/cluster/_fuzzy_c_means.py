"""Fuzzy c-means, a baseline in the DPC-NLP paper."""

from dataclasses import KW_ONLY, dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree
from sklearn.utils.validation import check_is_fitted

from reproduce._engine import fuzzy
from reproduce._engine.kmeans import fit_kmeans
from reproduce._engine.neighbors.index import NeighborIndex, memoize_on_index
from reproduce.cluster._base import IndexClusterer, choose_fuzzifier
from reproduce.cluster._validation import (
    check_count,
    check_memory,
    check_points,
    check_real,
    is_auto,
    to_seed,
)

_DEFAULT_FUZZIFIER = 2.0
_MAX_HALVINGS = 4
# A centre has left its cluster once it has moved this fraction of the distance to the nearest one.
_MAX_DRIFT = 0.25


@memoize_on_index()
def _initialize_centers(index: NeighborIndex, n_clusters: int, seed: int) -> np.ndarray:
    rng = np.random.default_rng(seed)
    return fit_kmeans(index.points, n_clusters, rng, index.sample_weight).centers


@dataclass(eq=False, repr=False)
class FuzzyCMeans(IndexClusterer):
    """Fuzzy c-means (Bezdek, 1981): each row has a degree of membership in every cluster.

    It alternates between memberships uᵢⱼ ∝ dᵢⱼ^(−2/(m−1)) and centres vⱼ = Σᵢ uᵢⱼᵐ xᵢ / Σᵢ uᵢⱼᵐ.
    It is initialised with the best of several k-means runs, because randomly initialised centres
    merge when there are many features.

    Parameters
    ----------
    n_clusters : int, default=2
        The number of clusters. `n_rows` × `n_clusters` must not exceed 4·10⁸.
    m : float or "auto", default="auto"
        The fuzzifier, greater than 1. Values near 1 approach k-means. "auto" is the smaller of 2
        and the midpoint between 1 and the m at which all centres merge (Yu, Cheng and Huang, 2004).
        The fit restarts with m − 1 halved, up to four times, as soon as any centre has moved by
        more than a quarter of its initial distance to the nearest other centre.
    max_iter : int, default=300
        The maximum number of iterations.
    tol : float, default=1e-4
        Stop once no centre moves by more than this fraction of the typical distance from a row to
        its centre. With 0, all `max_iter` iterations run.
    random_state : int, RandomState or None, default=0
        Seeds k-means.

    Attributes
    ----------
    labels_ : ndarray of shape (n_rows,)
        The cluster in which each row has its largest membership.
    memberships_ : ndarray of shape (n_rows, n_clusters)
        The memberships. Each row sums to 1.
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The centres.
    n_iter_ : int
        The number of iterations that ran.
    m_ : float
        The fuzzifier that was used.

    References
    ----------
    Yu, Cheng and Huang, IEEE Transactions on Systems, Man, and Cybernetics B 34(1), 2004.

    Examples
    --------
    >>> model = FuzzyCMeans(2).fit([[0], [0], [1], [1]])
    >>> model.memberships_.max(axis=1)
    array([1., 1., 1., 1.])
    >>> model.predict_proba([[0.5]])
    array([[0.5, 0.5]])
    """

    n_clusters: int = 2
    _: KW_ONLY
    m: float | Literal["auto"] = "auto"
    max_iter: int = 300
    tol: float = 1e-4
    random_state: int | np.random.RandomState | None = 0

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Cluster the rows of `X`."""
        max_iter = check_count("max_iter", self.max_iter)
        tol = 0.0 if self.tol == 0 else check_real("tol", self.tol)
        index, n_clusters = self._check_input(X)
        check_memory(index.n_rows, n_clusters, 8, "clusters", "Use DPCNLP to store only labels.")
        if is_auto(self.m):
            maximum = choose_fuzzifier(index, _DEFAULT_FUZZIFIER)
            fuzzifiers = [1 + (maximum - 1) / 2**i for i in range(_MAX_HALVINGS + 1)]
        else:
            fuzzifiers = [check_real("m", self.m, low=1)]
        initial = _initialize_centers(index, n_clusters, to_seed(self.random_state))
        max_drift = _MAX_DRIFT * KDTree(initial).query(initial, 2)[0][:, 1]
        for m in fuzzifiers:
            self.cluster_centers_, self.n_iter_ = fuzzy.fit_centers(
                index.points,
                initial,
                m,
                sample_weight=index.sample_weight,
                max_iter=max_iter,
                tol=tol,
                max_drift=None if m == fuzzifiers[-1] else max_drift,
            )
            if not (np.linalg.norm(self.cluster_centers_ - initial, axis=1) > max_drift).any():
                break
        self.m_ = m
        rows = index.points.take(index.inverse_indices, axis=0)
        self.memberships_ = fuzzy.compute_memberships(rows, self.cluster_centers_, m)
        self.labels_ = self.memberships_.argmax(axis=1)
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the memberships of the rows of `X`."""
        check_is_fitted(self)
        points = check_points(self, X, reset=False)
        return fuzzy.compute_memberships(points, self.cluster_centers_, self.m_)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Assign each row of `X` to its nearest centre."""
        return self.predict_proba(X).argmax(axis=1)
