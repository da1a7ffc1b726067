"""Candidate partitions from several algorithms, their costs, and their consensus."""

from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import entr, softmax

from reproduce import metrics
from reproduce._engine.kmeans import fit_kmeans
from reproduce._engine.neighbors.index import NeighborIndex
from reproduce._engine.threads import map_chunks
from reproduce.cluster._auto.graph import Graphs, compute_mean_conductance, merge_basins
from reproduce.cluster._spectral import embed_and_cluster

# A full covariance matrix needs several rows per axis.
_MAX_MIXTURE_AXES = 20
_ROWS_PER_AXIS = 5
# With more clusters these fits take seconds, and the other algorithms are as accurate.
_MAX_SPECTRAL_CLUSTERS = 100
_MAX_MIXTURE_CLUSTERS = 200
# This fraction of the mean variance is added to each variance, so that no component collapses.
_REG_COVAR = 0.01
_MAX_ITER = 30
_TOLERANCE = 1e-3  # of the mean log-likelihood
_TEMPERATURE = 0.3  # A candidate's weight in the consensus is exp(−cost / _TEMPERATURE).


class Mixture(NamedTuple):
    """Each point's most probable component, and the mean log-likelihood."""

    labels: np.ndarray
    likelihood: float


class Mixtures:
    """Gaussian mixtures, fitted with two matrix products per iteration.

    A Gaussian's log-density is linear in the precomputed moments 1, x and xxᵀ. scikit-learn loops
    over the components, which is too slow for a fit at every number of clusters.
    """

    def __init__(self, points: np.ndarray, sample_weight: np.ndarray) -> None:
        self.weights, self.n_axes = sample_weight / sample_weight.sum(), points.shape[1]
        points = points - self.weights @ points
        points /= np.sqrt(self.weights @ np.square(points).mean(axis=1))
        terms = np.vstack([np.ones(len(points)), points.T]).copy()
        self._pairs = np.triu_indices(self.n_axes + 1)
        self._moments = terms[self._pairs[0]]
        self._moments *= terms[self._pairs[1]]

    def fit(self, labels: np.ndarray, max_iter: int = _MAX_ITER, tied: bool = False) -> Mixture:
        """Run EM from `labels`. `tied` shares one covariance; `max_iter=1` only scores `labels`."""
        responsibilities = (labels == np.unique(labels)[:, None]).astype(float)
        likelihood = -np.inf
        for _ in range(max_iter):
            sums = (responsibilities * self.weights) @ self._moments.T
            log_densities = self._compute_coefficients(sums, tied) @ self._moments
            maxima = log_densities.max(axis=0)
            responsibilities = np.exp((log_densities - maxima).clip(-50))
            totals = responsibilities.sum(axis=0)
            responsibilities /= totals
            previous, likelihood = likelihood, self.weights @ (maxima + np.log(totals))
            if likelihood < previous + _TOLERANCE:
                break
        return Mixture(responsibilities.argmax(axis=0), float(likelihood))

    def _compute_coefficients(self, sums: np.ndarray, tied: bool) -> np.ndarray:
        """Convert each component's summed moments to its log-density, up to a constant."""
        (i, j), sizes = self._pairs, sums[:, 0]
        moments = np.empty((len(sums), self.n_axes + 1, self.n_axes + 1))
        moments[:, i, j] = moments[:, j, i] = sums / sizes[:, None]
        if tied:
            outer = moments[:, 0, :, None] * moments[:, 0, None, :]
            moments = outer + np.tensordot(sizes, moments - outer, 1)
        moments += np.diag([0] + [_REG_COVAR] * self.n_axes)
        # With t = (1, x), the inverse M of these moments has tᵀMt = 1 + Mahalanobis distance².
        coefficients = np.linalg.inv(moments)[:, i, j] * np.where(i == j, -0.5, -1)
        coefficients[:, 0] += np.log(sizes) - np.linalg.slogdet(moments)[1] / 2
        return coefficients


class Candidates:
    """The candidate algorithms and their shared inputs, for two or more unique rows."""

    def __init__(self, index: NeighborIndex, seed: int, n_threads: int = 1) -> None:
        self.index, self.seed, self.n_threads, self.graphs = index, seed, n_threads, Graphs(index)
        centered = index.points - np.average(index.points, axis=0, weights=index.sample_weight)
        centered /= np.abs(centered).max()
        variances, axes = np.linalg.eigh((centered.T * index.sample_weight) @ centered)
        nonzero = np.flatnonzero(variances > 1e-12 * variances[-1])[::-1]
        #: The principal component scores, by descending variance, and their standard deviations.
        self.scores = centered @ axes[:, nonzero]
        self.stds = np.sqrt(variances[nonzero] / index.n_rows)

    @cached_property
    def mixtures(self) -> Mixtures:
        """Gaussian mixtures on the leading axes."""
        n_axes = np.clip(self.index.n_rows // _ROWS_PER_AXIS, 1, _MAX_MIXTURE_AXES)
        return Mixtures(self.scores[:, :n_axes], self.index.sample_weight)

    def fit_kmeans(self, count: int, points: np.ndarray | None = None) -> np.ndarray:
        """Run k-means on `points`, by default the principal component scores."""
        points, rng = self.scores if points is None else points, np.random.default_rng(self.seed)
        return fit_kmeans(points, count, rng, self.index.sample_weight).labels

    def generate_partitions(self, count: int) -> dict[str, np.ndarray]:
        """Return, by name, the candidates' labels that have exactly `count` clusters."""
        generators = [self._fit_graph_methods, self._fit_centroid_methods]
        results = map_chunks(lambda i, _: generators[i](count), 2, 1, self.n_threads)
        partitions = results[0] | results[1]
        if "spectral" in partitions:
            partitions["mixture from spectral"] = self.mixtures.fit(partitions["spectral"]).labels
        valid = {name: y for name, y in partitions.items() if len(np.unique(y)) == count}
        if valid:
            return valid
        from sklearn.cluster import AgglomerativeClustering  # Deferred: the import is slow.

        # Ward's method returns `count` clusters even if rounding makes rows of `scores` equal.
        return {"Ward": AgglomerativeClustering(count).fit_predict(self.scores)}

    def _fit_graph_methods(self, count: int) -> dict[str, np.ndarray]:
        partitions = {}
        # Two sizes, so that the agreement term does not always favour the centroid methods.
        for k in self.graphs.sizes[:2]:
            basins = merge_basins(self.graphs, k)
            if len(basins.merges) + 1 >= count:
                partitions[f"peaks, {k} neighbours"] = basins.cut_tree(count)
        if count <= _MAX_SPECTRAL_CLUSTERS:
            graph = self.graphs.get_graph(self.graphs.sizes[1], local=True)
            partitions["spectral"] = embed_and_cluster(self.index, graph, count, self.seed).labels
        return partitions

    def _fit_centroid_methods(self, count: int) -> dict[str, np.ndarray]:
        partitions = {"k-means": self.fit_kmeans(count)}
        if count <= _MAX_MIXTURE_CLUSTERS:
            tied_labels = self.mixtures.fit(partitions["k-means"], tied=True).labels
            partitions["mixture, one shape"] = tied_labels
            partitions["mixture"] = self.mixtures.fit(tied_labels).labels
        return partitions

    def compute_costs(self, partitions: dict[str, np.ndarray]) -> dict[str, float]:
        """Return the costs of `partitions`, which have the same number of clusters, ascending.

        The cost is (log conductance − 2 log-likelihood)/√d − 2 (balance + agreement).
        """
        graphs = [self.graphs.get_graph(k, local=True) for k in self.graphs.sizes]
        nmis = {
            frozenset((a, b)): metrics.score(partitions[a], partitions[b], "nmi")
            for a, b in combinations(partitions, 2)
        }
        costs = {}
        for name, labels in partitions.items():
            count = labels.max() + 1
            conductances = [compute_mean_conductance(graph, labels) for graph in graphs]
            use_mixture = count <= _MAX_MIXTURE_CLUSTERS
            likelihood = self.mixtures.fit(labels, 1).likelihood if use_mixture else 0
            fractions = np.bincount(labels, self.index.sample_weight) / self.index.n_rows
            balance = entr(fractions).sum() / np.log(count)
            agreement = np.mean([nmi for pair, nmi in nmis.items() if name in pair] or 0)
            cost = (np.log(conductances).mean() - 2 * likelihood) / self.mixtures.n_axes**0.5
            # Round, so that the first of equal candidates wins at any scale of the data.
            costs[name] = round(float(cost - 2 * (balance + agreement)), 6)
        return dict(sorted(costs.items(), key=lambda item: item[1]))


def compute_consensus(
    partitions: dict[str, np.ndarray], costs: dict[str, float], sample_weight: np.ndarray
) -> np.ndarray:
    """Relabel the partition of lowest cost by a weighted vote, unless that empties a cluster.

    `costs` is ascending. Each cluster votes for the cluster of that partition it overlaps most.
    """
    ranked = [partitions[name] for name in costs]
    best, weights = ranked[0], softmax([-cost / _TEMPERATURE for cost in costs.values()])
    votes = np.array([sparse.csr_array((sample_weight, (y, best))).argmax(1)[y] for y in ranked])
    voted = np.choose(np.argmax([weights @ (votes == vote) for vote in votes], axis=0), votes)
    return voted if len(np.unique(voted)) > best.max() else best
