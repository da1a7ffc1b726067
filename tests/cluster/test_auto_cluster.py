import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score as ari
from sklearn.metrics import jaccard_score
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import normalize

from reproduce._engine.propagation.assignment import vote_by_weight
from reproduce.cluster import AutoCluster, neighbor_index
from reproduce.cluster._auto.candidates import Mixtures
from reproduce.cluster._auto.graph import (
    Graphs,
    compute_mean_conductance,
    compute_regularizer,
    merge_basins,
)
from reproduce.datasets import generate, load


def merge_basins_naive(weights, penalty, basins):
    """Recompute every cluster's conductance from the points before each merge."""
    labels, conductances, partitions = basins.copy(), [], []
    while len(groups := np.unique(labels)) > 1:
        partitions.append(labels.copy())
        volume = {g: weights[labels == g].sum() for g in groups}
        link = {(g, h): weights[labels == g][:, labels == h].sum() for g in groups for h in groups}
        conductance = {g: (volume[g] - link[g, g] + penalty) / volume[g] for g in groups}
        source = max(groups, key=conductance.get)
        target = max(set(groups) - {source}, key=lambda h: link[source, h] / np.sqrt(volume[h]))
        labels[labels == source] = target
        conductances.append(min(conductance[source], 1))
    return np.maximum.accumulate(conductances[::-1]), partitions[::-1]


@pytest.mark.parametrize("seed", range(4))
def test_merge_basins_matches_naive(seed):
    graphs = Graphs(neighbor_index(np.random.default_rng(seed).random((150, 2))))
    actual = merge_basins(graphs, graphs.sizes[0])
    weights, penalty = actual.graph.toarray(), compute_regularizer(actual.graph)
    conductances, partitions = merge_basins_naive(weights, penalty, actual.basins)
    assert len(conductances) > 5
    assert_allclose(actual.conductances, conductances)
    three = partitions[1]
    outgoing = [weights[three == g][:, three != g].sum() for g in np.unique(three)]
    volumes = [weights[three == g].sum() for g in np.unique(three)]
    numbered = np.unique(three, return_inverse=True)[1]
    assert compute_mean_conductance(actual.graph, numbered) == pytest.approx(
        np.mean((np.add(outgoing, penalty)) / volumes)
    )


@pytest.mark.parametrize("n", [30, 200, 2000])
@pytest.mark.parametrize("spreads", [[1, 1], [5, 1], [1] * 10])
def test_fit_single_gaussian(n, spreads):
    model = AutoCluster().fit(np.random.default_rng(n).normal(size=(n, len(spreads))) * spreads)
    assert model.n_clusters_ == 1
    assert not model.labels_.any()


@pytest.mark.parametrize(("n", "d", "k"), [(45, 2, 3), (600, 5, 6), (5000, 20, 10), (3000, 2, 30)])
def test_n_clusters_scale_invariance(n, d, k):
    centers = 9 * np.random.default_rng(n).permutation(k * d).reshape(k, d) / d
    X, y = make_blobs(n, centers=centers, random_state=1)
    model = AutoCluster().fit(X)
    assert model.n_clusters_ == k == next(iter(model.count_scores_))
    assert ari(y, model.labels_) > 0.99
    assert_array_equal(AutoCluster().fit_predict(1e-7 * X + 1), model.labels_)


@pytest.mark.parametrize("count", [None, 3])
def test_n_clusters_duplicates_rounding_outliers(count):
    X, y = make_blobs(3000, centers=[[0, 0], [12, 0], [0, 14]], random_state=0)
    repeated = np.r_[X[:300], X[[5] * 30]], y[:300]
    outliers = np.r_[X[:300], [[90, 90], [-900, 90]]], y[:300]
    for rows, classes in repeated, outliers, (np.round(X), y), (np.round(X / 2), y):
        model = AutoCluster(count).fit(rows)
        assert model.n_clusters_ == 3
        assert ari(classes, model.labels_[: len(classes)]) > 0.99


@pytest.mark.parametrize("sizes", [[6, 6], [25, 25], [200, 20], [500, 25, 25]])
@pytest.mark.parametrize("seed", range(3))
def test_n_clusters_small_or_unbalanced(sizes, seed):
    X, y = make_blobs(sizes, centers=[[30 * i] * 2 for i in range(len(sizes))], random_state=seed)
    assert ari(y, AutoCluster().fit_predict(X)) == 1


def test_fit_merges_nearest_components():
    assert (
        AutoCluster(2).fit_predict([[0], [1], [10], [11], [100], [101]]).tolist()
        == [0] * 4 + [1] * 2
    )


def test_candidates_sorted_by_cost():
    model = AutoCluster(3).fit(generate("uneven").X)
    assert len(model.candidates_) == 7
    assert next(iter(model.candidates_)) == model.chosen_
    assert np.all(np.diff(list(model.candidates_.values())) > -1e-6)


def test_fit_large_data_reproducible():
    data = generate("rings", 60_000)
    model = AutoCluster(data.n_classes, random_state=3).fit(data.X)
    assert ari(data.y, model.labels_) > 0.99
    assert_array_equal(model.predict(data.X), model.labels_)
    assert_array_equal(
        AutoCluster(data.n_classes, random_state=3).fit_predict(data.X), model.labels_
    )


def test_fit_rare_values_outside_sample():
    X = np.r_[np.zeros(300_000), 1, 5][:, None]
    assert AutoCluster(3).fit_predict(X)[-3:].tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match=r"fewer distinct rows \(3\)"):
        AutoCluster(4).fit(X)


def test_fit_random_small_data():
    rng = np.random.default_rng(0)
    for _ in range(60):
        X = rng.integers(rng.integers(2, 30), size=(rng.integers(2, 40), rng.integers(1, 4)))
        count = int(rng.integers(len(np.unique(X, axis=0)))) + 1
        assert len(set(AutoCluster(count).fit_predict(X))) == count
        model = AutoCluster().fit(X)
        assert len(set(model.labels_)) == model.n_clusters_


@pytest.mark.parametrize("tied", [False, True])
def test_mixture_step_matches_sklearn(tied):
    X, y = make_blobs(200, 3, centers=3, cluster_std=4, random_state=0)
    X = (X - X.mean(axis=0)) / X.var(axis=0).mean() ** 0.5
    sizes, parts = np.bincount(y) / 200, [X[y == c] for c in range(3)]
    spreads = np.array([np.cov(part.T, bias=True) + 0.01 * np.eye(3) for part in parts])
    spreads = np.tensordot(sizes, spreads, 1)[None].repeat(3, 0) if tied else spreads
    expected = GaussianMixture(3)
    expected.weights_, expected.means_ = sizes, np.array([part.mean(axis=0) for part in parts])
    expected.precisions_cholesky_ = np.linalg.inv(np.linalg.cholesky(spreads)).transpose(0, 2, 1)
    actual = Mixtures(X, np.ones(200)).fit(y, 1, tied)
    assert_array_equal(actual.labels, expected.predict(X))
    constant = 1.5 * np.log(2 * np.pi) - 0.5
    assert actual.likelihood == pytest.approx(expected.score(X) + constant)


@pytest.mark.parametrize("shape", [(200, 1), (200, 2), (1500, 2), (500, 3), (500, 8)])
def test_fit_uniform_noise(shape):
    assert AutoCluster().fit(np.random.default_rng(0).random(shape)).n_clusters_ == 1


@pytest.mark.parametrize("centers", [[[0, 0]], [[0, 0], [10, 0], [0, 10]]])
def test_fit_rounded_column(centers):
    X, y = make_blobs(900, centers=centers, random_state=0)
    X[:, 0] = X[:, 0].round()
    assert ari(y, AutoCluster().fit_predict(X)) == 1


def test_fit_row_order_invariance():
    X = make_blobs(900, centers=[[0, 0], [4, 0], [0, 4]], random_state=0)[0].round()
    order = np.random.default_rng(0).permutation(900)
    assert ari(AutoCluster().fit_predict(X)[order], AutoCluster().fit_predict(X[order])) == 1


def test_fit_sparse_with_empty_row():
    rng = np.random.default_rng(0)
    y, topics = rng.integers(4, size=400), 0.6 * rng.dirichlet([0.02] * 3000, 4) + 0.4 / 3000
    dense = normalize([*(rng.multinomial(40, topics[topic]) for topic in y), np.zeros(3000)])
    X = sparse.csr_array(dense)
    tracemalloc.start()
    model = AutoCluster().fit(sparse.hstack([X, sparse.csr_array((401, 60_000))]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ari(y, model.labels_[:-1]) == 1
    assert peak < 8 * 401 * 63_000
    assert_array_equal(AutoCluster().fit(dense).predict(X), model.labels_)


@pytest.mark.parametrize("seed", [100, 101, 104, 109])
def test_n_clusters_nested_groups(seed):
    X, _ = make_blobs(3000, 3, centers=10, random_state=seed)
    assert AutoCluster().fit(X).n_clusters_ == 10


@pytest.mark.parametrize(("n_rows", "seed"), [(30, 9), (100, 16)])
def test_n_clusters_random_gap(n_rows, seed):
    X, _ = make_blobs(n_rows, centers=[[0, 0], [10, 10]], random_state=seed)
    assert AutoCluster().fit(X).n_clusters_ == 2


def test_fit_small_cluster_outside_sample():
    X, y = make_blobs([100_000, 100_000, 30], centers=[[0, 0], [10, 0], [0, 40]], random_state=0)
    assert ari(y, AutoCluster(3).fit_predict(X)) == 1


def test_fit_noise_features():
    X, y = make_moons(600, noise=0.05, random_state=0)
    noise = np.random.default_rng(0).normal(0, 0.03, (600, 8))
    assert ari(y, AutoCluster().fit_predict(np.c_[X, noise])) == 1


@pytest.mark.parametrize(("name", "min_ari"), [("aggregation", 0.95), ("optdigits", 0.7)])
def test_fit_real_datasets(name, min_ari):
    data = load(name)
    assert ari(data.y, AutoCluster().fit_predict(data.X)) > min_ari


def test_stability_separated_and_arbitrary_clusters():
    X, y = make_blobs([600, 100], centers=[[0] * 10, [20] * 10], random_state=0)
    assert_array_equal(AutoCluster(2).fit(X).stability(), [1, 1])
    model = AutoCluster(5).fit(X[y == 0])
    assert model.stability().max() < 0.75


def test_stability_equals_mean_jaccard_index(monkeypatch):
    X = np.random.default_rng(0).normal(size=(200, 5))
    model, draws, fit_predict = AutoCluster(3).fit(X), [], AutoCluster.fit_predict

    def record_draw(self, rows):
        draws.append((rows, fit_predict(self, rows)))
        return draws[-1][1]

    monkeypatch.setattr(AutoCluster, "fit_predict", record_draw)
    actual, expected = model.stability(3), []
    assert [len(np.unique(rows, axis=0)) for rows, _ in draws] == [160] * 3
    points = model._projection.transform(X, np.arange(len(X)))
    for rows, labels in draws:
        original = model.labels_[cdist(rows, points).argmin(axis=1)]
        jaccard = [[jaccard_score(original == i, labels == j) for j in range(3)] for i in range(3)]
        expected.append(np.max(jaccard, axis=1))
    assert_allclose(actual, np.mean(expected, axis=0))
    assert actual.min() < 0.9


@pytest.mark.parametrize("n_features", [3, 80])
def test_fit_float32_matches_float64(n_features):
    X = make_blobs(600, n_features, cluster_std=4, random_state=0)[0].astype(np.float32)
    single, double = AutoCluster(3).fit(X), AutoCluster(3).fit(X.astype(float))
    np.testing.assert_array_equal(single.labels_, double.labels_)
    np.testing.assert_array_equal(single.predict(X), double.labels_)
    X[5, 1] = np.inf
    with pytest.raises(ValueError, match="infinity in row 5, column 1"):
        AutoCluster(3).fit(X)


def test_predict_float32_memory():
    X = make_blobs(100_000, 300, random_state=0)[0].astype(np.float32)
    model = AutoCluster(3).fit(X[:1000])
    tracemalloc.start()
    model.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * X.nbytes


def test_vote_by_weight_ties():
    rng = np.random.default_rng(0)
    weights, labels = rng.integers(0, 3, (60, 60)) * 1.0, rng.integers(0, 7, 60)
    totals = weights @ np.eye(7)[labels]
    voted = vote_by_weight(sparse.csr_array(weights), labels)
    np.testing.assert_array_equal(voted, 6 - totals[:, ::-1].argmax(axis=1))
