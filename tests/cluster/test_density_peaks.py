from itertools import product

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from reproduce._engine import all_pairs
from reproduce._engine.propagation import algorithm_1, assignment
from reproduce.cluster import DPC, DPCDLP, DPCKNN, DPCNLP, IDPC, _peaks, neighbor_index
from reproduce.datasets import load
from reproduce.literal import density_peaks as literal
from reproduce.literal.neighbors import compute_squared_distances, find_unique_rows, sort_neighbors

deterministic = settings(derandomize=True, deadline=None, max_examples=100)
backbone_sizes = st.sampled_from([0, 0, 10, 20])


@st.composite
def problems(draw):
    """Points, with or without ties, duplicates and isolated groups; n_clusters; two values of k."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, d = draw(st.integers(14, 160)), draw(st.integers(1, 3))
    X = rng.normal(size=(n, d)) + 12 * rng.integers(0, draw(st.sampled_from([1, 2, 6])), (n, 1))
    if draw(st.booleans()):
        X = np.round(X * draw(st.sampled_from([1, 4])))
    c = draw(st.integers(1, 4))
    assume(len(np.unique(X, axis=0)) > c)
    return X, c, draw(st.integers(1, 13)), draw(st.integers(1, 13))


def compute_max_range(X):
    return np.ptp(X, axis=0).max()


class Peaks:
    """The literal Equations 9 and 10, from a density."""

    def __init__(self, X, c, log_rho, order=None):
        self.first, self.inverse = find_unique_rows(X)
        self.squared, self.log_rho = compute_squared_distances(X[self.first]), log_rho
        self.order = np.argsort(-log_rho, kind="stable") if order is None else order
        self.delta = literal.compute_delta(self.squared, self.order)
        self.centers = literal.select_centers(log_rho, self.delta, self.order, c)

    def assert_matches(self, model):
        assert_array_equal(model.center_indices_, self.first[self.centers])
        assert_allclose(model.density_[self.first], np.exp(self.log_rho))
        assert_allclose(model.delta_[self.first], self.delta)

    def assign_labels(self):
        return literal.assign_to_denser(self.squared, self.order, self.centers)[self.inverse]


@deterministic
@given(problems(), st.sampled_from([None, 0.5]), backbone_sizes)
def test_dpc_knn_and_idpc_match_literal(problem, length_scale, size):
    X, c, k, _ = problem
    model = DPCKNN(c, density_neighbors=k, length_scale=length_scale).fit(X)
    expected = Peaks(X, c, *literal.compute_knn_density(X, k, length_scale or model.length_scale_))
    squared, centers, inverse = expected.squared, expected.centers, expected.inverse
    expected.assert_matches(model)
    assert_array_equal(model.labels_, expected.assign_labels())
    model.set_params(assign="center").fit(X)
    assert_array_equal(model.labels_, literal.assign_to_nearest_center(squared, centers)[inverse])
    model = IDPC(c, density_neighbors=k, length_scale=length_scale, min_backbone_size=size).fit(X)
    backbones = literal.label_backbones(squared, centers, max(k, size))
    assert_array_equal(model.backbone_, backbones[inverse])
    voted = literal.vote_labels(squared, expected.order, centers, k, min_backbone_size=size)
    assert_array_equal(model.labels_, voted[inverse])


@deterministic
@given(problems(), st.floats(0.1, 0.99))
def test_idpc_on_wide_cached_neighbors_matches_literal(problem, fraction):
    X, c, _, _ = problem
    index, k = neighbor_index(X), int(fraction * len(X))
    index.cache_neighbors(len(X))
    model = IDPC(c, density_neighbors=k, length_scale=1).fit(index)
    assert_array_equal(model.density_, clone(model).fit(X).density_)
    log_rho, _ = literal.compute_knn_density(X, k, 1)
    peaks = _peaks.fit_idpc(index, c, k, 1).peaks
    first, inverse = find_unique_rows(X)
    assert_allclose(model.density_[first], np.exp(log_rho))
    # Rounding decides near ties between duplicated rows' sums, so reuse the fitted order.
    order = inverse[index.first_row[peaks.density.order]]
    squared, centers = compute_squared_distances(X[first]), list(inverse[model.center_indices_])
    assert_array_equal(model.labels_, literal.vote_labels(squared, order, centers, k)[inverse])


@deterministic
@given(problems(), st.sampled_from([0.002, 0.02, 0.3, 0.99]))
def test_dpc_matches_literal(problem, cutoff):
    X, c, _, _ = problem
    (log_rho, d_c), model = (
        literal.compute_gaussian_density(X, cutoff),
        DPC(c, cutoff=cutoff).fit(X),
    )
    assert model.cutoff_distance_ == pytest.approx(d_c, rel=1e-12)
    assert_allclose(model.density_[find_unique_rows(X)[0]], np.exp(log_rho))
    differences = np.diff(np.sort(log_rho))
    if not (
        (differences > 0) & (differences < 1e-11)
    ).any():  # DPC treats densities this close as a tie.
        expected = Peaks(X, c, log_rho)
        expected.assert_matches(model)
        assert_array_equal(model.labels_, expected.assign_labels())


@pytest.mark.parametrize("n_sampled", [3, 100_000])
def test_dpc_cutoff_multiple_tiles(n_sampled, monkeypatch):
    monkeypatch.setattr(all_pairs, "_N_SAMPLED_PAIRS", n_sampled)
    X = np.random.default_rng(0).normal(size=(900, 2)).round(1)
    (log_rho, d_c), model = literal.compute_gaussian_density(X, 0.05), DPC(2, cutoff=0.05).fit(X)
    assert model.cutoff_distance_ == pytest.approx(d_c, rel=1e-12)
    Peaks(X, 2, log_rho).assert_matches(model)


def assert_algorithm_1(X, c, density_neighbors, k, reserved=0, reset_neighbors=True):
    expected = Peaks(X, c, *literal.compute_knn_density(X, density_neighbors, compute_max_range(X)))
    start = literal.label_backbones(expected.squared, expected.centers, density_neighbors)
    labels, sequence = literal.propagate_labels(
        start, sort_neighbors(expected.squared), expected.order, k, reset_neighbors=reset_neighbors
    )
    index = neighbor_index(X)
    index.cache_neighbors(reserved)
    model = DPCNLP(c, density_neighbors=density_neighbors, n_neighbors=k)
    model.set_params(length_scale=compute_max_range(X), reset_neighbors=reset_neighbors).fit(index)
    assert_array_equal(model.labels_, labels[expected.inverse])
    order = model.assignment_order_
    assert sorted(order) == list(range(len(X)))
    propagated = order[np.isin(order, expected.first) & (model.backbone_[order] < 0)]
    assert_array_equal(propagated, expected.first[sequence])


@pytest.fixture
def widths(monkeypatch):
    """The lengths of the lists that Algorithm 1 works on, in turn."""
    seen, reverse = [], algorithm_1._build_reverse_graph

    def record_width(index, width):
        seen.append(width)
        return reverse(index, width)

    monkeypatch.setattr(algorithm_1, "_build_reverse_graph", record_width)
    return seen


@pytest.mark.parametrize("name", ["iris", "wine", "ionosphere"])
def test_dpc_nlp_real_datasets(name):
    data = load(name).scaled()
    model = DPCNLP(data.n_classes, density_neighbors=12, n_neighbors=5, length_scale=1)
    assert_array_equal(
        model.fit_predict(data.X), literal.fit_dpc_nlp(data.X, data.n_classes, 12, 5)
    )


@deterministic
@given(problems(), st.sampled_from([0, 20, 200]))
def test_dpc_nlp_assignment_order(problem, reserved):
    assert_algorithm_1(*problem, reserved)
    assert_algorithm_1(*problem, reserved, reset_neighbors=False)


def test_dpc_nlp_readings_match_literal_and_differ():
    X, partitions = load("ecoli").scaled().X, set()
    for size, reset in product([0, 10], [True, False]):
        options = {"length_scale": 1, "min_backbone_size": size, "reset_neighbors": reset}
        labels = DPCNLP(8, density_neighbors=3, n_neighbors=2, **options).fit_predict(X)
        assert_array_equal(labels, literal.fit_dpc_nlp(X, 8, 3, 2, **options))
        partitions.add(tuple(labels))
    assert len(partitions) > 2  # At most 2 if either parameter has no effect.


def test_dpc_nlp_raised_neighbors_limit(monkeypatch):
    monkeypatch.setattr(algorithm_1, "_MAX_WIDENED_ENTRIES", 799)
    with pytest.raises(ValueError, match="raises n_neighbors to 20 on 40 distinct rows"):
        DPCNLP(1, reset_neighbors=False).fit(np.r_[0:20, 100:120][:, None])


@pytest.mark.parametrize(
    ("method", "name", "value"),
    [
        (IDPC, "min_backbone_size", -1),
        (DPCDLP, "min_backbone_size", 2.5),
        (DPCNLP, "min_backbone_size", "auto"),
        (DPCNLP, "reset_neighbors", "False"),
    ],
)
def test_invalid_reading_parameter(method, name, value):
    with pytest.raises(ValueError, match=f"{name} must be"):
        method(**{name: value}).fit(np.c_[0:20])


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("reserved", [33, 70, 400])
def test_dpc_nlp_wide_cached_neighbors(reserved, ties, widths):
    X, _ = make_blobs([20, 40, 45, 70, 110], 60, random_state=reserved)
    assert_algorithm_1(X.round() if ties else X, 2, 5, 4, reserved)
    assert widths[:2] == [32, min(64, reserved)]


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("reset", [False, True])
def test_dpc_nlp_disconnected_graph(seed, ties, reset):
    rng = np.random.default_rng(seed)
    X = np.repeat(rng.uniform(0, 90, (14, 2)), rng.integers(12, 70, 14), axis=0)
    X = rng.permutation(X + rng.normal(size=X.shape))
    assert_algorithm_1(np.round(2 * X) if ties else X, 3, 5, 4, reset_neighbors=reset)


def test_dpc_nlp_injected_errors():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 2))
    expected, errors = Peaks(X, 3, *literal.compute_knn_density(X, 8, 1)), rng.integers(0, 3, 150)
    errors *= rng.random(150) < 0.2
    start = literal.label_backbones(expected.squared, expected.centers, 8)
    start[np.flatnonzero(start == 0)[:3]] = 2
    index = neighbor_index(X)
    actual = _peaks.fit_dpc_nlp(index, 3, 8, 1, 5, start[index.first_row], errors[index.first_row])

    labels, neighbors = start.copy(), sort_neighbors(expected.squared)
    while (labels < 0).any():  # Follow the algorithm up to its next error, and start it again.
        propagated, sequence = literal.propagate_labels(labels, neighbors, expected.order, 5)
        for point in sequence:
            labels[point] = (propagated[point] + errors[point]) % 3
            if errors[point]:
                break
    assert_array_equal(actual.labels[index.inverse_indices], labels)


@deterministic
@given(problems(), st.sampled_from([0, 0.01, 1]), st.integers(1, 5), backbone_sizes)
def test_dpc_dlp_matches_literal(problem, alpha, n_iter, size):
    X, c, density_neighbors, k = problem
    expected = literal.compute_dpc_dlp_scores(
        X, c, density_neighbors, k, alpha, n_iter, compute_max_range(X), min_backbone_size=size
    )
    index = neighbor_index(X)
    start = _peaks.fit_idpc(
        index, c, density_neighbors, compute_max_range(X), min_backbone_size=size
    ).start
    diffusion = _peaks.create_diffusion(
        index, _peaks.build_transition_matrix(index, k), start, alpha, None
    )
    scores = diffusion.compute_scores(n_iter)[index.inverse_indices]
    assert_allclose(scores, expected, rtol=1e-8, atol=1e-250)

    model = DPCDLP(c, density_neighbors=density_neighbors, n_neighbors=k, alpha=alpha)
    model.set_params(n_iter=n_iter, length_scale=compute_max_range(X), min_backbone_size=size)
    chosen = expected[np.arange(len(X)), model.fit_predict(X)]
    assert_allclose(chosen, expected.max(axis=1), rtol=1e-8, atol=1e-250)


@pytest.mark.parametrize("n_clusters", [5, 8, 19])
def test_dpc_dlp_more_clusters_than_simd_lanes(n_clusters):
    X = np.random.default_rng(0).random((120, 2))
    expected = literal.compute_dpc_dlp_scores(X, n_clusters, 3, 6, 1.0, 4, 1)
    index = neighbor_index(X)
    start = _peaks.fit_idpc(index, n_clusters, 3, 1).start
    transition = _peaks.build_transition_matrix(index, 6)
    scores = _peaks.create_diffusion(index, transition, start, 1.0, None).compute_scores(4)
    assert_allclose(scores[index.inverse_indices], expected, rtol=1e-8, atol=1e-250)


@pytest.mark.parametrize("n_sources", [1, 5, 100])
@pytest.mark.parametrize("n_cached", [0, 3, 399])
def test_fill_from_nearest_tied_distances(n_sources, n_cached):
    X = np.random.default_rng(0).permutation(np.indices((20, 20)).reshape(2, -1).T.astype(float))
    index, labels = neighbor_index(X), np.where(np.arange(400) < n_sources, np.arange(400), -1)
    index.cache_neighbors(n_cached)
    filled = assignment.fill_from_nearest(index, labels[index.first_row], labels[index.first_row])
    expected = compute_squared_distances(X)[:, :n_sources].argmin(axis=1)
    assert_array_equal(filled[index.inverse_indices][n_sources:], expected[n_sources:])


def test_dpc_cutoff_search_on_shared_index():
    X = np.random.default_rng(0).normal(size=(300, 3))
    index = neighbor_index(X)
    for cutoff in 0.02, 0.3, 0.02:
        shared, separate = (DPC(3, cutoff=cutoff).fit(data) for data in (index, X))
        assert shared.cutoff_distance_ == separate.cutoff_distance_
        assert_array_equal(shared.density_, separate.density_)


def test_dpc_dlp_overflow():
    with pytest.raises(ValueError, match="overflow"):
        DPCDLP(3, alpha=1, n_iter=30).fit(load("iris").X)


@pytest.mark.parametrize(
    ("name", "k", "published"), [("iris", 15, 0.8015), ("sonar", 8, 0.0443), ("seeds", 54, 0.7277)]
)
def test_dpc_knn_published_scores(name, k, published):
    data = load(name)
    model = DPCKNN(data.n_classes, density_neighbors=k, assign="center", length_scale=1)
    assert round(adjusted_rand_score(data.y, model.fit_predict(data.X)), 4) == published


def test_dpc_published_score():
    data = load("jain").scaled()
    assert round(adjusted_rand_score(data.y, DPC(2, cutoff=0.008).fit_predict(data.X)), 4) == 0.7146


@pytest.mark.parametrize("method", [DPC, DPCKNN, IDPC, DPCDLP, DPCNLP])
def test_fit_evenly_spaced_points(method):
    options = {} if method is DPC else {"density_neighbors": 2}
    model = method(1, **options).fit(np.c_[0:12.0])
    first = 5 if method is DPC else 1
    assert model.center_indices_.tolist() == [first]
    assert np.flatnonzero(model.delta_ > 1).tolist() == [first]


@pytest.mark.parametrize(("fraction", "count"), [(0.29, 29), (0.001, 1)])
def test_density_neighbors_fraction(fraction, count):
    assert DPCKNN(density_neighbors=fraction).fit(np.c_[0:100]).density_neighbors_ == count


@pytest.mark.parametrize("size", [4, 7])
def test_dpc_nlp_many_small_components(size, widths, monkeypatch):
    rng = np.random.default_rng(size)
    X = np.repeat(rng.uniform(0, 300, (60, 2)), size, axis=0) + rng.normal(size=(60 * size, 2))
    monkeypatch.setattr("reproduce.cluster._peak_estimators._DEFAULT_NEIGHBORS", 2)
    assert_algorithm_1(X, 3, 2, 2)
    assert widths[-1] > widths[0]


def test_dpc_nlp_adjacent_rounded_blobs():
    X, y = make_blobs(20_000, centers=[[0, 0], [5, 0], [0, 5], [5, 5]], random_state=0)
    assert adjusted_rand_score(y, DPCNLP(4).fit_predict(X.round())) > 0.75
