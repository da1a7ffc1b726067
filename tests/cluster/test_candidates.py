import numpy as np
import pytest
from numpy.testing import assert_array_equal

from reproduce._engine.neighbors.index import NeighborIndex
from reproduce.cluster._auto.candidates import Candidates, compute_consensus


def compute_consensus_naive(partitions, costs, sample_weight):
    """Accumulate the votes one cluster at a time."""
    best = partitions[min(costs, key=costs.get)]
    totals = np.zeros((len(best), best.max() + 1))
    for name, labels in partitions.items():
        for cluster in np.unique(labels):
            members = labels == cluster
            target = np.bincount(best[members], sample_weight[members]).argmax()
            totals[members, target] += np.exp(-costs[name] / 0.3)
    return totals.argmax(axis=1)


@pytest.mark.parametrize("count", [129, 130])
def test_generate_partitions_returns_count_clusters_with_duplicate_scores(count):
    rng = np.random.default_rng(0)
    # The second axis has a negligible variance, so k-means sees only two distinct rows.
    X = np.c_[1e9 * rng.integers(2, size=130), rng.random(130)]
    partitions = Candidates(NeighborIndex(X), seed=0).generate_partitions(count)
    assert list(partitions) == ["Ward"]
    assert np.unique(partitions["Ward"]).tolist() == list(range(count))


@pytest.mark.parametrize("seed", range(5))
def test_compute_consensus_matches_naive(seed):
    rng = np.random.default_rng(seed)
    classes, sample_weight = rng.integers(4, size=200), rng.integers(1, 9, size=200)
    costs = dict(zip("abcdef", np.sort(rng.uniform(-5, -4.5, 6)), strict=True))
    partitions = {}
    for name in reversed(costs):
        noisy = np.where(rng.random(200) < 0.6, rng.integers(4, size=200), classes)
        partitions[name] = rng.permutation(4)[noisy]
    actual = compute_consensus(partitions, costs, sample_weight)
    assert_array_equal(actual, compute_consensus_naive(partitions, costs, sample_weight))
    assert (actual != partitions["a"]).any()


@pytest.mark.parametrize(("cost", "expected"), [(0.1, [0, 0, 1, 1, 1]), (1, [0, 0, 0, 1, 1])])
def test_compute_consensus_follows_majority_only_at_similar_cost(cost, expected):
    other = np.array([1, 1, 0, 0, 0])
    partitions = {"a": np.array([0, 0, 0, 1, 1]), "b": other, "c": 1 - other}
    actual = compute_consensus(partitions, {"a": 0, "b": cost, "c": cost}, np.ones(5))
    assert actual.tolist() == expected


def test_compute_consensus_keeps_outvoted_cluster():
    best, other = np.array([0, 0, 0, 0, 1]), np.array([0, 0, 1, 1, 1])
    partitions, costs = {"a": best, "b": other, "c": other}, {"a": 0, "b": 0.1, "c": 0.1}
    assert_array_equal(compute_consensus(partitions, costs, np.ones(5)), best)
