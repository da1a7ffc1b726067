import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score as ari
from sklearn.metrics import silhouette_score
from sklearn.preprocessing import scale

from reproduce.cluster import AutoCluster, neighbor_index
from reproduce.cluster._auto import fitting, n_clusters
from reproduce.cluster._auto.candidates import Candidates
from reproduce.cluster._auto.graph import compute_mean_conductance
from reproduce.datasets import generate, load


def make_grid_blobs(side, rows_per_blob):
    centers = 20.0 * np.indices((side, side)).reshape(2, -1).T
    return make_blobs(rows_per_blob * side**2, centers=centers, random_state=0)


def make_table(kind):
    rng = np.random.default_rng(0)
    match kind:
        case "vehicle":
            return scale(load("vehicle").X)
        case "aggregation":
            return load("aggregation").X
        case "binary":  # All columns have the same maximum and the same sum.
            return rng.permuted(np.tile(np.arange(200.0)[:, None] < 60, 12), axis=0) * 1.0
        case "sparse":
            return sparse.csr_array((rng.random((200, 120)) < 0.1) * 1.0)
    return rng.normal(size=(1500, 4)).round(1)


@pytest.mark.parametrize("kind", ["vehicle", "aggregation", "binary", "sparse", "sampled"])
def test_fit_row_and_column_order_invariance(kind, monkeypatch):
    monkeypatch.setattr(fitting, "_SAMPLE_SIZE", 1000)
    X, model = make_table(kind), AutoCluster(min_clusters=2)
    order = np.random.default_rng(1).permutation(X.shape[0])
    expected = model.fit_predict(X)[order]
    permuted = X[order][:, ::-1]
    assert ari(expected, model.fit_predict(permuted)) == 1
    assert_array_equal(model.predict(permuted), model.labels_)


@pytest.mark.parametrize(("name", "expected"), [("flame", 2), ("aggregation", 7)])
def test_n_clusters_shape_datasets(name, expected):
    assert AutoCluster().fit(load(name).X).n_clusters_ == expected


def test_n_clusters_touching_blobs():
    X, _ = make_blobs(100_000, centers=10, random_state=0)
    counts = [AutoCluster(random_state=seed).fit(X).n_clusters_ for seed in range(5)]
    assert np.median(counts) == 10  # Some samples do not show the smallest jumps.
    assert min(counts) >= 8


@pytest.mark.parametrize("seed", [2000, 2001])
def test_n_clusters_uniform_boxes_not_divided(seed):
    data = generate("boxes", 50_000, seed)
    assert AutoCluster().fit(data.X).n_clusters_ == data.n_classes


def test_fit_enlarges_sample(monkeypatch):
    monkeypatch.setattr(fitting, "_SAMPLE_SIZE", 1000)
    X, y = make_grid_blobs(10, 60)
    assert ari(y, AutoCluster().fit_predict(X)) == 1


def test_fit_warns_at_sample_limit(monkeypatch):
    monkeypatch.setattr(fitting, "_SAMPLE_SIZE", 500)
    monkeypatch.setattr(fitting, "_MAX_SAMPLE_SIZE", 1000)
    with pytest.warns(UserWarning, match="reliable only up to 20"):
        AutoCluster().fit(make_grid_blobs(10, 60)[0])


@pytest.mark.parametrize("shape", [(1000, 2), (1000, 6), (30_000, 3)])
def test_n_clusters_skewed_distribution(shape):
    model = AutoCluster().fit(np.random.default_rng(sum(shape)).lognormal(size=shape))
    assert model.structure_ != "clear"
    assert model.n_clusters_ <= 8


def test_n_clusters_ignores_gap_at_tail_without_clear_structure(monkeypatch):
    monkeypatch.setattr(n_clusters, "assess_structure", lambda *_: "weak")
    X, _ = make_blobs([970, 30], centers=[[0, 0], [9, 0]], random_state=0)
    assert np.bincount(AutoCluster().fit_predict(X)).max() < 900


@pytest.mark.parametrize("sizes", [[200, 10], [1000, 10], [200, 20]])
def test_fit_small_distant_cluster(sizes):
    X, y = make_blobs(sizes, centers=[[0, 0], [50, 50]], random_state=0)
    model = AutoCluster().fit(X)
    assert (model.structure_, ari(y, model.labels_)) == ("clear", 1)


@pytest.mark.parametrize(("count", "seed"), [(30, 2), (45, 0)])
def test_n_clusters_many_overlapping_clusters_in_many_dimensions(count, seed):
    X, y = make_blobs(100 * count, 64, centers=count, center_box=(-1, 1), random_state=seed)
    model = AutoCluster().fit(X)
    assert model.structure_ == "clear"
    assert ari(y, model.labels_) > 0.7


def test_n_clusters_unaffected_by_loose_max_clusters():
    X = np.random.default_rng(0).lognormal(size=(500, 2))
    assert_array_equal(AutoCluster(max_clusters=50).fit_predict(X), AutoCluster().fit_predict(X))


def test_count_scores_limited_to_distinct_rows():
    assert max(AutoCluster().fit(np.repeat(10.0 * np.c_[:4, :4], 50, axis=0)).count_scores_) <= 4


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("offset", [1e6, 1.7e9])
def test_fit_offset_and_column_order_invariance_with_equal_maxima(seed, offset):
    X = np.random.default_rng(seed).integers(0, 5, (150, 4)).astype(float)
    assert ari(AutoCluster(3).fit_predict(X), AutoCluster(3).fit_predict(X[:, ::-1] + offset)) == 1


@pytest.mark.parametrize("n_features", [2, 8])
@pytest.mark.parametrize(
    ("min_count", "max_count"), [(None, 1), (None, 3), (4, 8), (6, None), (13, 13), (70, 75)]
)
def test_n_clusters_within_range(n_features, min_count, max_count):
    centers = 20 * np.eye(5, n_features) + 20 * np.arange(5)[:, None]
    X, _ = make_blobs(250, centers=centers, random_state=0)
    model = AutoCluster(min_clusters=min_count, max_clusters=max_count).fit(X)
    allowed = range(min_count or 1, (max_count or len(X)) + 1)
    assert len(set(model.labels_)) == model.n_clusters_
    assert {model.n_clusters_, *model.count_scores_} <= set(allowed)
    assert (model.n_clusters_ == 5) == (5 in allowed)


def test_min_clusters_without_structure():
    model = AutoCluster(min_clusters=3).fit(np.random.default_rng(0).normal(size=(300, 2)))
    assert model.structure_ == "none"
    assert 3 <= model.n_clusters_ <= 8


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"min_clusters": 0}, "min_clusters must be an integer of at least 1"),
        ({"max_clusters": 2.5}, "max_clusters must be an integer"),
        ({"min_clusters": 4, "max_clusters": 3}, "max_clusters must be an integer of at least 4"),
        ({"n_clusters": 4, "max_clusters": 3}, "n_clusters=4 is outside the range"),
        ({"min_clusters": 7}, r"fewer distinct rows \(6\) than min_clusters=7"),
    ],
)
def test_fit_invalid_range(parameters, message):
    with pytest.raises(ValueError, match=message):
        AutoCluster(**parameters).fit(np.arange(12).reshape(6, 2))


def test_structure_with_n_clusters_given():
    X, y = make_blobs(400, centers=[[0, 0], [20, 0]], random_state=0)
    assert AutoCluster(2).fit(X).structure_ == "clear"
    assert AutoCluster(2).fit(X[y == 0]).structure_ == "none"


def test_score_partition_matches_sklearn_silhouette():
    X = np.random.default_rng(0).normal(size=(120, 4))
    index = neighbor_index(np.r_[X, X[:20]])
    candidates = Candidates(index, 0)
    labels = candidates.fit_kmeans(4)
    graph = candidates.graphs.get_graph(candidates.graphs.sizes[1], local=True)
    row_labels = labels[index.inverse_indices]
    fractions = np.bincount(row_labels) / index.n_rows
    modularity = 1 - compute_mean_conductance(graph, labels) - fractions @ fractions
    expected = silhouette_score(index.points[index.inverse_indices], row_labels) + modularity
    actual = n_clusters._PartitionScorer(candidates, 2)._score_partition(labels)
    assert actual == pytest.approx(expected)
