"""The estimators of the four spectral methods."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from reproduce._engine.neighbors.index import NeighborIndex, memoize_on_index, renumber_labels
from reproduce.cluster import _spectral, _validation
from reproduce.cluster._base import IndexClusterer, choose_fuzzifier, choose_n_neighbors
from reproduce.cluster._ordering import find_canonical_order
from reproduce.cluster._outliers import LOF_NEIGHBORS, compute_outlier_factors
from reproduce.cluster._spectral import Sigma, SpectralResult
from reproduce.cluster._validation import Neighbors, check_real, is_auto, resolve_neighbors, to_seed

MAX_FULL_GRAPH_ROWS = 10_000
_DEFAULT_NEIGHBORS = 16
# Nearly hard memberships in several prototypes per cluster weaken the edges between clusters.
_DEFAULT_FUZZIFIER = 1.3
# With fewer, random initialisation often leaves a small cluster without a prototype.
_PROTOTYPES_PER_CLUSTER = 8
_MAX_PROTOTYPES = 100
# Per row and cluster, the eigensolver stores about seven floats and the embedding two.
_ENTRY_BYTES = 80
# Additional memory per row, for the graph and its coarsened levels.
_ROW_BYTES = 1000


def _check_sigma(sigma: Any) -> Sigma:
    if isinstance(sigma, str) and sigma == "self-tuning":
        return "self-tuning"
    return None if sigma is None else check_real("sigma", sigma, high=1e150)


def _build_canonical_index(X: np.ndarray) -> NeighborIndex:
    """Index the rows of `X` in canonical order, which then decides random draws and ties.

    `inverse_indices` maps from the original rows, and `first_row` to the canonical ones.
    """
    rows, columns = find_canonical_order(X)
    canonical = NeighborIndex(X[np.ix_(rows, columns)])
    canonical.inverse_indices[rows] = canonical.inverse_indices.copy()
    return canonical


@memoize_on_index()
def _canonicalize_index(index: NeighborIndex) -> NeighborIndex:
    canonical = _build_canonical_index(index.points[index.inverse_indices])
    canonical.cache_neighbors(index.n_cached_neighbors)
    return canonical


class _Spectral(IndexClusterer):
    n_neighbors: Neighbors | None

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Cluster the rows of `X`."""
        index, n_clusters = self._check_input(X)
        entry_bytes = _ENTRY_BYTES + _ROW_BYTES // n_clusters
        hint = "Use DPCNLP, which needs no embedding."
        _validation.check_memory(index.n_rows, n_clusters, entry_bytes, "clusters", hint)
        result = self._fit_index(index, n_clusters, self._check_neighbors(index, n_clusters))
        self.labels_ = result.labels[index.inverse_indices]
        self.embedding_ = result.embedding.points.take(index.inverse_indices, axis=0)
        self.eigenvalues_ = result.embedding.eigenvalues.copy()
        self._graph = result.affinity, index.inverse_indices, index.sample_weight
        return self

    @property
    def affinity_matrix_(self) -> sparse.csr_array:
        """The affinity between rows. Of duplicate rows, only the first has entries."""
        check_is_fitted(self)
        affinity, inverse_indices, counts = self._graph
        rows = np.unique(inverse_indices, return_index=True)[1]
        edges = sparse.coo_array(affinity)
        off_diagonal = edges.row != edges.col
        i, j = edges.row[off_diagonal], edges.col[off_diagonal]
        weights = edges.data[off_diagonal] / counts[i] / counts[j]
        return sparse.csr_array((weights, (rows[i], rows[j])), shape=(len(self.labels_),) * 2)

    def _check_neighbors(self, index: NeighborIndex, n_clusters: int) -> int | None:
        if self.n_neighbors is None:
            hint = 'Use a neighbour graph: n_neighbors="auto", or a number such as 16.'
            method = f"{type(self).__name__} with n_neighbors=None"
            _validation.check_all_pairs(method, index.n_points, MAX_FULL_GRAPH_ROWS, hint)
            return None
        default = _DEFAULT_NEIGHBORS
        if is_auto(self.n_neighbors):
            default = choose_n_neighbors(index, n_clusters, default, minimum=2)
        return resolve_neighbors("n_neighbors", self.n_neighbors, default, index.n_points - 1)

    def _fit_index(self, index: NeighborIndex, n_clusters: int, t: int | None) -> SpectralResult:
        """Run the method on the graph of `t` neighbours, or on the full graph if `t` is None."""
        raise NotImplementedError


@dataclass(eq=False, repr=False)
class NJW(_Spectral):
    """Spectral clustering on a Gaussian graph (Ng, Jordan and Weiss, 2002).

    The affinity is exp(−d²/2σ²). The leading eigenvectors of D^-½ S D^-½ embed each row as a unit
    vector, and k-means clusters these. The defaults, a sparse graph and local widths, work at any
    size and scale; ``NJW(k, sigma=σ, n_neighbors=None)`` is the method as published.

    Parameters
    ----------
    n_clusters : int, default=2
        The number of clusters. `n_rows` × `n_clusters` must not exceed 4·10⁸.
    sigma : float or "self-tuning", optional
        The kernel width σ, in the data's unit. Otherwise each pair's 2σ² is computed from the two
        rows' squared distances s to their 7th neighbours. "self-tuning" uses their mean, after
        Zelnik-Manor and Perona (2004). None uses the minimum of both and the median s, to weaken
        edges in sparse regions, but at least a fifth of either, to keep outliers connected.
    n_neighbors : int, "auto" or None, default="auto"
        Two rows are connected if either is among the other's `n_neighbors` nearest. "auto" is 16,
        reduced to half the mean cluster size, or to below the size of a small isolated cluster.
        None connects all pairs, for at most 10,000 distinct rows.
    random_state : int, RandomState or None, default=0
        Seeds k-means.

    Attributes
    ----------
    labels_ : ndarray of shape (n_rows,)
        Each row's cluster. If the graph has more components than clusters, the nearest are merged.
    affinity_matrix_ : scipy.sparse.csr_array of shape (n_rows, n_rows)
        The symmetric affinity S, with a zero diagonal. Of duplicate rows, only the first has
        entries. The matrix is built on each access.
    embedding_ : ndarray of shape (n_rows, n_clusters)
        The embedded rows.
    eigenvalues_ : ndarray of shape (n_clusters,)
        The largest eigenvalues, descending from 1. Each one near 1 indicates a separated cluster.

    References
    ----------
    Ng, Jordan and Weiss, Advances in Neural Information Processing Systems 14, 2002.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from sklearn.metrics import adjusted_rand_score
    >>> X, y = make_circles(500, noise=0.05, factor=0.4, random_state=0)
    >>> adjusted_rand_score(y, NJW(2).fit_predict(X))
    1.0
    """

    n_clusters: int = 2
    _: KW_ONLY
    sigma: Sigma = None
    n_neighbors: Neighbors | None = "auto"
    random_state: int | np.random.RandomState | None = 0

    def _fit_index(self, index: NeighborIndex, n_clusters: int, t: int | None) -> SpectralResult:
        sigma, seed = _check_sigma(self.sigma), to_seed(self.random_state)
        affinity = _spectral.build_gaussian_affinity(index, sigma, t)
        return _spectral.embed_and_cluster(index, affinity, n_clusters, seed)


@dataclass(eq=False, repr=False)
class GlobalCenterSpectral(_Spectral):
    """Global-centre fast-update clustering on a spectral embedding (Zou and Liu, 2018).

    The rows are embedded as in :class:`NJW`. The initial centres maximise the product of their
    pairwise distances, and each update moves a centre to the member nearest its cluster's mean.
    The maximum is exact for two clusters and up to 3,000 rows, or three and up to 300; otherwise
    it comes from a greedy search with swaps, on an evenly spaced sample of at least 3,000 rows.

    The method uses no random numbers. But if `sigma` is so small that the graph is almost
    disconnected, rounding error, and hence the row order, can change the result.

    Parameters
    ----------
    n_clusters, sigma, n_neighbors
        As in :class:`NJW`. The paper uses the full graph, ``n_neighbors=None``.

    Attributes
    ----------
    center_indices_ : ndarray of shape (n_clusters,)
        The row index of each cluster's centre.
    n_iter_ : int
        The number of updates, including the last, which changes nothing.
    labels_, affinity_matrix_, embedding_, eigenvalues_
        As in :class:`NJW`.

    References
    ----------
    Zou and Liu, Computer and Modernization, 2018.

    Examples
    --------
    >>> GlobalCenterSpectral(2).fit_predict([[0], [1], [2], [10], [11], [12]])
    array([0, 0, 0, 1, 1, 1])
    """

    n_clusters: int = 2
    _: KW_ONLY
    sigma: Sigma = None
    n_neighbors: Neighbors | None = "auto"

    def _fit_index(self, index: NeighborIndex, n_clusters: int, t: int | None) -> SpectralResult:
        result = _spectral.fit_global_center(index, n_clusters, _check_sigma(self.sigma), t)
        self.center_indices_, self.n_iter_ = result.center_indices, result.n_iter
        return result


@dataclass(eq=False, repr=False)
class KFSC(_Spectral):
    """Kernel fuzzy spectral clustering (Yang, Wang and Cheung, 2013).

    Kernel fuzzy c-means, initialised with random rows, gives each row a membership vector u. The
    affinity between neighbours is 2^(uᵢ·uⱼ) − 1, and the remaining steps are those of :class:`NJW`.
    The kernel is exp(−d²/s²), where s² is twice the total variance. With 10,000 distinct rows or
    more, the prototypes are fitted to an evenly spaced sample of at least 5,000. At one seed, the
    partition does not depend on the order of the rows or columns.

    Parameters
    ----------
    n_clusters : int, default=2
        The number of clusters Q. `n_rows` × `n_clusters` must not exceed 4·10⁸.
    n_neighbors : int, "auto" or None, default="auto"
        The paper's t, as in :class:`NJW`. Keep it below the smallest cluster's size, because long
        edges have nearly the same weight as short ones.
    n_prototypes : int, "auto" or None, default="auto"
        The number C of fuzzy clusters. None is `n_clusters`, the paper's literal reading. More make
        the affinity more local, which helps if clusters differ in size or shape. "auto" is 8 per
        cluster, capped at 100 and at a tenth of the rows, but at least `n_clusters`.
    m : float or "auto", default="auto"
        The fuzzifier, greater than 1. "auto" is 1.3, or less if the memberships would become
        uniform, as they do with many features; see :class:`FuzzyCMeans`.
    random_state : int, RandomState or None, default=0
        Seeds the initial prototypes and k-means.

    Attributes
    ----------
    m_ : float
        The fuzzifier that was used.
    labels_, affinity_matrix_, embedding_, eigenvalues_
        As in :class:`NJW`.

    Examples
    --------
    >>> KFSC(2).fit_predict([[0], [1], [2], [10], [11], [12]])
    array([0, 0, 0, 1, 1, 1])
    """

    n_clusters: int = 2
    _: KW_ONLY
    n_neighbors: Neighbors | None = "auto"
    n_prototypes: int | Literal["auto"] | None = "auto"
    m: float | Literal["auto"] = "auto"
    random_state: int | np.random.RandomState | None = 0

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Cluster the rows of `X`."""
        labels = super().fit(X).labels_
        self.labels_ = renumber_labels(labels, np.arange(len(labels)))
        return self

    def _check_input(self, X: Any) -> tuple[NeighborIndex, int]:
        if isinstance(X, NeighborIndex):
            return super()._check_input(_canonicalize_index(X))
        index = _build_canonical_index(_validation.check_points(self, X))
        return index, _validation.check_n_clusters(self.n_clusters, index.n_points)

    def _fit_index(self, index: NeighborIndex, n_clusters: int, t: int | None) -> SpectralResult:
        return self._fit_fuzzy(index, n_clusters, t, lof_neighbors=0)

    def _fit_fuzzy(
        self, index: NeighborIndex, n_clusters: int, t: int | None, lof_neighbors: int
    ) -> SpectralResult:
        n_prototypes = n_clusters
        if is_auto(self.n_prototypes):
            maximum = min(_MAX_PROTOTYPES, index.n_points // 10)
            n_prototypes = max(n_clusters, min(_PROTOTYPES_PER_CLUSTER * n_clusters, maximum))
        elif self.n_prototypes is not None:
            n_prototypes = _validation.check_count("n_prototypes", self.n_prototypes)
        hint = "Decrease n_prototypes."
        if n_prototypes > index.n_points:
            raise ValueError(
                f"X has fewer distinct rows ({index.n_points}) than {n_prototypes=}. {hint}"
            )
        _validation.check_memory(index.n_points, n_prototypes, 8, "prototypes", hint)
        if is_auto(self.m):
            self.m_ = choose_fuzzifier(index, _DEFAULT_FUZZIFIER)
        else:
            self.m_ = check_real("m", self.m, low=1)
        parameters = _spectral.FuzzyParameters(n_prototypes, self.m_)
        t, seed = t or index.n_points, to_seed(self.random_state)
        return _spectral.fit_lof_kfsc(index, n_clusters, t, parameters, seed, lof_neighbors)


@dataclass(eq=False, repr=False, kw_only=True)
class LOFKFSC(KFSC):
    """Kernel fuzzy spectral clustering based on the local outlier factor (2018).

    This is :class:`KFSC` with two uses of each row's outlier factor L. The initial prototypes are
    sampled from the rows whose L is below the mean (the paper's Eq. 2), and the affinity is
    2^(ω uᵢ·uⱼ) − 1 with ω = 2/(Lᵢ + Lⱼ), which weakens an outlier's edges (Eqs. 3 and 4).

    Parameters
    ----------
    n_clusters, n_neighbors, n_prototypes, m, random_state
        As in :class:`KFSC`.
    lof_neighbors : int or "auto", default="auto"
        The K of the outlier factor. "auto" is the paper's 5, or `n_rows` − 1 if that is smaller.

    Attributes
    ----------
    outlier_factor_ : ndarray of shape (n_rows,)
        Each row's L: about 1 inside a cluster, and well above 1 for an outlier.
    labels_, affinity_matrix_, embedding_, eigenvalues_, m_
        As in :class:`KFSC`.

    Examples
    --------
    >>> X = [[0], [1], [2], [3], [20], [21], [22], [23], [60]]
    >>> model = LOFKFSC(2, lof_neighbors=2).fit(X)
    >>> model.labels_
    array([0, 0, 0, 0, 1, 1, 1, 1, 1])
    >>> model.outlier_factor_.round().tolist()
    [1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 25.0]
    """

    lof_neighbors: Neighbors = "auto"

    def _fit_index(self, index: NeighborIndex, n_clusters: int, t: int | None) -> SpectralResult:
        k = resolve_neighbors("lof_neighbors", self.lof_neighbors, LOF_NEIGHBORS, index.n_rows - 1)
        result = self._fit_fuzzy(index, n_clusters, t, k)
        self.outlier_factor_ = compute_outlier_factors(index, k)[index.inverse_indices]
        return result
