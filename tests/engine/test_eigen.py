import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist, squareform
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from reproduce._engine.eigen import eigenvectors
from reproduce._engine.eigen.components import merge_nearest_components
from reproduce._engine.eigen.embedding import compute_embedding
from reproduce._engine.eigen.lanczos import find_second_eigenpair
from reproduce._engine.kmeans import fit_kmeans, sample_systematically
from reproduce._engine.neighbors.index import NeighborIndex
from reproduce.cluster import NJW, AutoCluster, _spectral, _spectral_estimators

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error:The eigensolver")


def normalize_affinity(affinity):
    roots = np.sqrt(affinity.sum(axis=1))
    return affinity / np.outer(roots, roots), roots / np.linalg.norm(roots)


def assert_eigenpairs_match(affinity, count):
    normalized, root = normalize_affinity(affinity)
    values, vectors = eigenvectors.compute_next_eigenvectors(
        sparse.csr_array(normalized), root, count
    )
    expected = np.linalg.eigvalsh(normalized)[::-1][1 : 1 + count]
    assert_allclose(1 - values, 1 - expected, rtol=1e-4, atol=1e-6 * (1 - expected[-1]) + 1e-13)
    basis = np.vstack([root, vectors])
    assert_allclose(basis @ basis.T, np.eye(1 + count), atol=1e-7)
    assert_allclose(vectors @ normalized, values[:, None] * vectors, atol=2e-3)


@pytest.fixture
def force_lobpcg(monkeypatch):
    """Use LOBPCG even on graphs that are small enough to check against LAPACK."""
    monkeypatch.setattr(eigenvectors, "_is_dense_faster", lambda N, width: N.shape[0] < 6 * width)


def make_cycle(n):
    return np.roll(np.eye(n), 1, axis=0) + np.roll(np.eye(n), -1, axis=0)


def make_weakly_linked_graph(rng):
    """Random graphs of uneven degrees, in a chain whose links weigh as little as 1e-13."""
    sizes = rng.multinomial(400, rng.dirichlet(np.ones(rng.integers(2, 12)))) + 3
    blocks = [make_cycle(n) + (rng.random((n, n)) < 3 / n) * rng.random((n, n)) ** 8 for n in sizes]
    affinity = linalg.block_diag(*blocks)
    ends = sizes.cumsum()[:-1]
    affinity[ends - 1, ends] = 10 ** rng.uniform(-13, -5, len(ends))
    return affinity + affinity.T


@pytest.mark.parametrize("seed", range(30))
def test_eigenvectors_nearly_disconnected_graph(force_lobpcg, seed):
    rng = np.random.default_rng(seed)
    assert_eigenpairs_match(make_weakly_linked_graph(rng), int(rng.integers(1, 40)))


SYMMETRIC_GRAPHS = {
    "small complete": lambda: 1 - np.eye(31),
    "complete": lambda: 1 - np.eye(150),
    "star": lambda: np.pad(np.zeros((299, 299)), (1, 0), constant_values=1),
    "bipartite": lambda: np.kron(1 - np.eye(2), np.ones((100, 100))),
    "torus": lambda: np.kron(make_cycle(18), np.eye(18)) + np.kron(np.eye(18), make_cycle(18)),
    "cliques": lambda: np.kron(np.eye(20), 1 - np.eye(15)) + 1e-12,
    "ring of cliques": lambda: np.kron(np.eye(30), 1 - np.eye(10)) + 2e-12 * make_cycle(300),
}


@pytest.mark.parametrize("name", SYMMETRIC_GRAPHS)
@pytest.mark.parametrize("dense", [True, False])
def test_eigenvectors_repeated_eigenvalues(request, monkeypatch, name, dense):
    if dense:
        monkeypatch.setattr(eigenvectors, "_is_dense_faster", lambda *_: True)
    else:
        request.getfixturevalue("force_lobpcg")
    for count in 1, 2, 3, 7, 19, 30:
        assert_eigenpairs_match(SYMMETRIC_GRAPHS[name](), count)


@pytest.mark.parametrize("seed", range(8))
def test_eigenvectors_eigenvalues_equal_within_rounding(force_lobpcg, seed):
    rng = np.random.default_rng(seed)
    size, n_cliques = rng.integers(3, 20), rng.integers(8, 40)
    cliques = np.kron(np.eye(n_cliques), 1 - np.eye(size))
    for link in 1e-11, 1e-12, 1e-13:
        assert_eigenpairs_match(cliques + link * make_cycle(len(cliques)), int(rng.integers(1, 8)))


def run_lanczos(X, sigma, n_neighbors):
    affinity = _spectral.build_gaussian_affinity(NeighborIndex(X), sigma, n_neighbors)
    normalized, root = normalize_affinity(sparse.csr_array(affinity).toarray())
    initial = eigenvectors._draw_random_vectors(root, 1)[0]
    return normalized, find_second_eigenpair(sparse.csr_array(normalized), root, initial)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("sigma", "n_neighbors"), [(0.2, None), (3, None), (None, 10)])
def test_lanczos_matches_lapack(seed, sigma, n_neighbors):
    X = np.random.default_rng(seed).random((300, 3 + seed))
    normalized, (values, vectors) = run_lanczos(X, sigma, n_neighbors)
    expected_values, expected_vectors = np.linalg.eigh(normalized)
    expected = expected_vectors[:, -2]
    assert_allclose(values, expected_values[-2], atol=1e-12)
    assert_allclose(vectors[0] * np.sign(vectors[0] @ expected), expected, atol=1e-6)


@pytest.mark.parametrize("n_remote_rows", [1, 150])
def test_lanczos_rejects_low_degree_and_small_gap(n_remote_rows):
    X = np.random.default_rng(0).random((300, 3))
    X[:n_remote_rows, 0] += 5
    assert run_lanczos(X, 0.5, None)[1] is None


def test_lobpcg_slow_convergence_orthogonal_to_root():
    X = np.random.default_rng(5).normal(size=(3000, 20))  # The eigenvalues lie close together.
    X[:1500] += 4 / 20**0.5
    assert AutoCluster(7).fit(X).labels_.max() == 6


def test_lobpcg_max_iter_warning(monkeypatch):
    monkeypatch.setattr(eigenvectors, "_MAX_ITER", 2)
    with pytest.warns(ConvergenceWarning, match="eigensolver did not converge in max_iter=2 "):
        labels = NJW(4).fit_predict(np.random.default_rng(0).random((2000, 2)))
    assert labels.max() == 3


@pytest.mark.parametrize("seed", range(20))
def test_merge_components_matches_single_linkage(seed):
    rng = np.random.default_rng(seed)
    n, n_features = rng.integers(3, 25), rng.choice([1, 2, 3, 20])
    X, y = make_blobs(1500, n_features, centers=n, center_box=(-30, 30), random_state=seed)
    distances = [[cdist(X[y == a], X[y == b]).min() for a in range(n)] for b in range(n)]
    tree, index = linkage(squareform(distances), "single"), NeighborIndex(X)
    components = y[index.first_row]
    for n_groups in 2, int(rng.integers(1, n)):
        expected = fcluster(tree, n_groups, "maxclust")[components]
        assert (
            adjusted_rand_score(expected, merge_nearest_components(index, components, n_groups))
            == 1
        )


@pytest.mark.parametrize("seed", range(10))
def test_merge_components_large_components(seed):
    y = np.repeat([0, 1, 2], 5000)
    X = np.random.default_rng(seed).normal(size=(len(y), 2))
    X[:, 0] += np.array([0, 12, 24.3])[y]
    left, right = (cdist(X[(y == end) & (abs(X[:, 0] - 12) < 11)], X[y == 1]) for end in (0, 2))
    expected = y == 2 if left.min() < right.min() else y == 0
    assert adjusted_rand_score(expected, NJW(2).fit_predict(X)) == 1


def test_embedding_low_degree_node():
    X = np.random.default_rng(0).random((100, 2))
    low_degree, neighbors = np.arange(10), np.arange(10, 110, 10)
    affinity = np.pad(
        _spectral.build_gaussian_affinity(NeighborIndex(X), None, 10).toarray(), (10, 0)
    )
    affinity[low_degree, neighbors] = affinity[neighbors, low_degree] = 1e-60
    points = compute_embedding(NeighborIndex(np.arange(110)[:, None]), affinity, 5).points
    assert_allclose(points[low_degree], points[neighbors], atol=0.1)


def test_kmeans_sample_covers_small_clusters():
    sizes = [60_000] + [6] * 8
    y = np.repeat(np.arange(len(sizes)), sizes)
    rng = np.random.default_rng(0)
    points = np.eye(len(sizes))[y] + rng.normal(0, 0.01, (len(y), len(sizes))) * (y > 0)[:, None]
    sample_weight = np.ones(len(y))
    actual = fit_kmeans(
        points,
        len(sizes),
        rng,
        sample_weight,
        _spectral.compute_balanced_weights(points, sample_weight),
    )
    assert adjusted_rand_score(y, actual.labels) == 1
    rows, weights = sample_systematically(
        sample_weight, len(sizes), _spectral.compute_balanced_weights(points, sample_weight)
    )
    assert_allclose(np.bincount(y[rows], weights), sizes, rtol=0.2)


def test_kernel_memberships_subsample_matches_full_data(monkeypatch):
    X, _ = make_blobs(30_000, 5, centers=3, cluster_std=3, random_state=0)
    sampled = _spectral.fit_memberships(NeighborIndex(X), None, 0, 3, 2.0, 2.0)
    monkeypatch.setattr(_spectral, "_PROTOTYPE_SAMPLE_SIZE", len(X))
    exact = _spectral.fit_memberships(NeighborIndex(X), None, 0, 3, 2.0, 2.0)
    assert 0 < np.abs(sampled - exact).mean() < 0.004


def test_embedding_large_graph_tolerance(monkeypatch):
    centers = [[0, 0], [4.5, 0], [0, 5], [5.5, 5.5]]
    X, _ = make_blobs(100_000, centers=centers, random_state=0)
    loose = NJW(4).fit(X)
    monkeypatch.setattr(eigenvectors, "_MAX_TOLERANCE", eigenvectors._MIN_TOLERANCE)
    tight = NJW(4).fit(X)
    assert not np.array_equal(loose.eigenvalues_, tight.eigenvalues_)
    assert_allclose(1 - loose.eigenvalues_, 1 - tight.eigenvalues_, rtol=1e-3)
    assert np.mean(loose.labels_ != tight.labels_) < 2e-4  # A few rows on the borders may move.


def measure_peak_bytes(model, X):
    tracemalloc.start()
    try:
        model.fit(X)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_njw_memory_per_cluster_within_estimate():
    X = np.random.default_rng(0).random((10_000, 2))
    NJW(2).fit(X)  # Loads the kernels.
    growth = measure_peak_bytes(NJW(62), X) - measure_peak_bytes(NJW(2), X)
    assert 0.7 < growth / (60 * len(X) * _spectral_estimators._ENTRY_BYTES) <= 1


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces RLIMIT_AS.")
def test_njw_memory_limit_exceeded():
    script = """
import resource, numpy
from reproduce.cluster import NJW
resource.setrlimit(resource.RLIMIT_AS, (6_500_000_000, 6_500_000_000))
NJW(100).fit(numpy.random.default_rng(0).random((10**6, 2)))
"""
    env = {**os.environ, "OMP_NUM_THREADS": "1"}  # Each thread reserves address space.
    process = subprocess.run(
        [sys.executable, "-c", script], env=env, capture_output=True, text=True
    )
    assert "TooLargeError" in process.stderr
    assert "more than can be allocated" in process.stderr
