import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning

from reproduce._engine import fuzzy
from reproduce.cluster import FuzzyCMeans
from reproduce.datasets import load
from reproduce.literal import lof_kfsc as literal
from reproduce.metrics import score


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.integers(0, 2**32),
    st.integers(10, 300),
    st.booleans(),
    st.sampled_from([1.3, 2.0, 3.0]),
    st.sampled_from([np.inf, 2.0]),
)
def test_fit_centers_matches_literal(seed, n, ties, m, width):
    X = np.random.default_rng(seed).normal(size=(n, 3))
    X = X.round() if ties else X
    initial = np.unique(X, axis=0)[[0, 2, -1]]
    for centers in initial, fuzzy.fit_centers(X, initial, m, width=width, max_iter=3, tol=0)[0]:
        expected = literal.compute_memberships(X, centers, m, width)
        assert_allclose(fuzzy.compute_memberships(X, centers, m, width), expected, atol=1e-9)
    assert_allclose(
        centers, literal.fit_c_means(X, initial, m, width, max_iter=3, tol=0), atol=1e-9
    )


def test_fit_centers_stops_at_max_drift():
    X = np.random.default_rng(0).normal(size=(200, 2))
    initial, max_drift = X[:3], np.array([np.inf, 0.2, np.inf])
    centers, n_iter = fuzzy.fit_centers(X, initial, 2, tol=0, max_drift=max_drift)
    previous = literal.fit_c_means(X, initial, 2, max_iter=n_iter - 1, tol=0)
    assert np.linalg.norm(previous[1] - initial[1]) <= 0.2 < np.linalg.norm(centers[1] - initial[1])


def test_fit_fixed_point_with_duplicates():
    X = np.random.default_rng(0).normal(size=(200, 2)).round()
    centers = FuzzyCMeans(3, m=2, tol=1e-10, max_iter=5000).fit(X).cluster_centers_
    assert_allclose(literal.fit_c_means(X, centers, 2, max_iter=1), centers, atol=1e-8)


@pytest.mark.parametrize(("name", "published"), [("iris", 0.7294), ("seeds", 0.7166)])
def test_fit_published_scores(name, published):
    data = load(name)
    assert round(score(data.y, FuzzyCMeans(3).fit_predict(data.X), "ari"), 4) == published


def test_memberships_row_equals_center():
    memberships = FuzzyCMeans(2).fit([[0], [0], [1], [1]]).memberships_
    assert_array_equal(np.sort(memberships), [[0, 1]] * 4)


@pytest.mark.parametrize("seed", range(5))
def test_fit_high_dimensions(seed):
    X, y = make_blobs(5000, 32, centers=25, random_state=seed)
    assert score(y, FuzzyCMeans(25, random_state=seed).fit_predict(X), "ari") == 1


@pytest.mark.filterwarnings("error")
def test_fit_convergence_warning():
    X = load("iris").X
    with pytest.warns(ConvergenceWarning, match=r"\b2 iterations"):
        FuzzyCMeans(3, max_iter=2).fit(X)
    assert FuzzyCMeans(3, max_iter=2, tol=0).fit(X).n_iter_ == 2
    n_iter = FuzzyCMeans(3).fit(X).n_iter_
    assert FuzzyCMeans(3, max_iter=n_iter).fit(X).n_iter_ == n_iter
