import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score as ari

from reproduce._engine.neighbors.index import NeighborIndex
from reproduce.cluster import AutoCluster
from reproduce.cluster._auto import sampling
from reproduce.datasets import generate


def vote_naive(voters, labels, rows):
    distances = cdist(rows, voters)
    neighbors = np.argsort(distances)[:, :10]
    distances = np.take_along_axis(distances, neighbors, axis=1)
    support = [((labels[neighbors] == c) / distances).sum(axis=1) for c in range(labels.max() + 1)]
    return np.argmax(support, axis=0)


def label_rows(vote, rows):
    return vote.label_rows(rows, sampling.Projection(np.arange(rows.shape[1])))


@pytest.mark.parametrize("n_features", [1, 2, 3])
def test_label_rows_matches_naive_vote(n_features, monkeypatch):
    monkeypatch.setattr(sampling, "_CHUNK_ROWS", 700)
    rng = np.random.default_rng(n_features)
    index = NeighborIndex(rng.random((3000, n_features)))
    labels = (index.points[:, 0] * 3).astype(int)
    labels[1:3] = 3  # a cluster without a prototype, and with fewer rows than there are voters
    rows, vote = rng.uniform(-0.1, 1.1, (2000, n_features)), sampling.NeighborVote(index, labels)
    expected, actual = vote_naive(index.points, labels, rows), label_rows(vote, rows)[0]
    assert_array_equal(vote._count_votes(rows)[0], expected)
    assert np.mean(actual == expected) > 0.995
    assert_array_equal(label_rows(vote, index.points)[0], labels)
    assert_array_equal([label_rows(vote, row[None])[0][0] for row in rows[:20]], actual[:20])


def test_label_rows_overlapping_clusters_skips_most_votes():
    X, y = make_blobs(5000, 30, centers=5, cluster_std=8, random_state=0)
    index, rows = NeighborIndex(X[:3000]), X[3000:]
    labels = y[index.first_row]
    vote = sampling.NeighborVote(index, labels)
    naive_accuracy = np.mean(vote_naive(index.points, labels, rows) == y[3000:])
    assert np.mean(label_rows(vote, rows)[0] == y[3000:]) > naive_accuracy - 0.002
    assert np.mean(vote._apply_prototypes(rows)[1] >= 0) > 0.5


def test_label_rows_novelty_evenly_spaced():
    vote = sampling.NeighborVote(NeighborIndex(np.arange(5000.0)[:, None]), np.zeros(5000, int))
    # The radius is 3 * 5, and the tenth voter of a negative row is at 9.
    is_novel = label_rows(vote, np.array([[2500.5], [-5.9], [-6.1]]))[1] > 0
    assert is_novel.tolist() == [False, False, True]


@pytest.mark.parametrize(("layout_seed", "seed"), [(3002, 0), (3002, 1), (3023, 1), (3023, 2)])
def test_fit_background_noise(layout_seed, seed):
    data = generate("noisy", 200_000, layout_seed)
    labels = AutoCluster(data.n_classes, random_state=seed).fit_predict(data.X)
    assert ari(data.y[~data.noise_mask], labels[~data.noise_mask]) > 0.99


def test_fit_small_sparse_cluster_is_not_background():
    centers = [[0, 0], [10, 0], [0, 40]]
    X, y = make_blobs([20_000, 20_000, 800], centers=centers, cluster_std=[1, 1, 4], random_state=0)
    assert ari(y, AutoCluster(3).fit_predict(X)) > 0.999


def test_fit_noisy_shapes_on_which_centroid_methods_agree():
    data = generate("noisy", 10_000, 3001)
    labels = AutoCluster(data.n_classes).fit_predict(data.X)
    assert ari(data.y[~data.noise_mask], labels[~data.noise_mask]) > 0.99
