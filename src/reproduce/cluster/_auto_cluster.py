"""Parameter-free clustering: this project's extension of the papers' methods."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted

from reproduce.cluster._auto import fitting
from reproduce.cluster._auto.cluster_tendency import Structure
from reproduce.cluster._validation import check_count, check_points, to_seed


@dataclass(eq=False, repr=False)
class AutoCluster(ClusterMixin, BaseEstimator):
    """Clustering without tuning, which can also estimate the number of clusters.

    It computes candidate partitions with density peaks, a spectral embedding, k-means and Gaussian
    mixtures, and selects one by conductance, likelihood, size balance and agreement with the
    others; see :doc:`auto_cluster`. `X` may be sparse. More than 50 features are reduced to 50
    principal components. With more than 10,000 rows (or 50 per cluster, if that is more) it
    clusters a sample, and labels all rows by a vote of their nearest neighbours in the sample.
    It warns if over 100,000 rows have more than about 2,000 clusters to estimate.

    Parameters
    ----------
    n_clusters : int or None, default=None
        The number of clusters. None estimates it, and gives 1 if `structure_` is "none".
    min_clusters, max_clusters : int or None, default=None
        Inclusive bounds on the number of clusters. The estimate is also at most 8 (or
        `min_clusters`) unless `structure_` is "clear".
    random_state : int, RandomState or None, default=0
        Seeds the sample and k-means. The order of the rows and columns has no effect, except
        among columns that symmetry makes interchangeable.

    Attributes
    ----------
    labels_ : ndarray of shape (n_rows,)
        Each row's cluster, numbered in order of first appearance.
    n_clusters_ : int
        The number of clusters.
    structure_ : {"clear", "weak", "none"}
        The evidence for clusters in the data. With "weak", the clusters are a few segments of
        overlapping data. With "none", the rows are consistent with one unimodal distribution.
        If `n_clusters` is given, each access costs about as much as a fit without it.
    chosen_ : str
        The name of the candidate of lowest cost, whose labels a vote of all candidates refines.
    candidates_ : dict
        Each candidate's cost, in ascending order. The first is `chosen_`.
    count_scores_ : dict
        The score of each number of clusters that was evaluated, from 2 up, relative to the best and
        in descending order. A second score near 1 means ambiguity. Empty if `n_clusters` is given.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from reproduce.metrics import score
    >>> X, y = make_moons(500, noise=0.06, random_state=0)
    >>> model = AutoCluster().fit(X)
    >>> model.n_clusters_, score(y, model.labels_, "ari")
    (2, 1.0)
    """

    n_clusters: int | None = None
    _: KW_ONLY
    min_clusters: int | None = None
    max_clusters: int | None = None
    random_state: int | np.random.RandomState | None = 0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Cluster the rows of `X`."""
        X, self._seed = check_points(self, X, compact=True), to_seed(self.random_state)
        labels, sample, self._projection = fitting.fit_auto_cluster(
            X, self.n_clusters, self._seed, self.min_clusters, self.max_clusters
        )
        self.labels_, self._sample = labels, sample
        self.chosen_, self.candidates_ = next(iter(sample.costs)), sample.costs
        self.n_clusters_, self.count_scores_ = sample.n_clusters, sample.count_scores
        return self

    @property
    def structure_(self) -> Structure:
        """The evidence for clusters in the data: "clear", "weak" or "none"."""
        check_is_fitted(self, "labels_")
        return fitting.resolve_structure(self._sample, self._seed)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Label each row of `X` by a distance-weighted vote of its nearest training rows."""
        check_is_fitted(self, "labels_")
        X = check_points(self, X, reset=False, compact=True)
        return self._sample.vote.label_rows(X, self._projection)[0]

    def stability(self, n_draws: int = 5) -> np.ndarray:
        """Return each cluster's mean Jaccard index over `n_draws` subsamples of 80% of the rows.

        Each subsample is clustered into `n_clusters_` clusters, and each original cluster is
        compared with the most similar new one (Hennig, 2007). Above 0.75 a cluster is stable, and
        below 0.5 it is unstable. Each draw costs about as much as a fit with `n_clusters` given.
        """
        check_is_fitted(self, "labels_")
        rng, k, vote = np.random.default_rng(self._seed), self.n_clusters_, self._sample.vote
        indices, scores = np.arange(len(vote.labels)).repeat(self._sample.sample_weight), []
        for _ in range(check_count("n_draws", n_draws)):
            subset = rng.permutation(indices)[: max(2, len(indices) * 4 // 5)]
            seed = int(rng.integers(2**31))
            model = AutoCluster(min(k, len(np.unique(subset))), random_state=seed)
            labels, intersection = model.fit_predict(vote.tree.points[subset]), np.zeros((k, k))
            np.add.at(intersection, (vote.labels[subset], labels), 1)
            union = intersection.sum(axis=1)[:, None] + intersection.sum(axis=0) - intersection
            scores.append((intersection / union.clip(1)).max(axis=1))
        return np.mean(scores, axis=0)
