"""No one column or cell dominates the clusters, and the notes report each change."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score as ari

from reproduce.commands.methods import fit_default
from reproduce.tabular import ReadOptions

N_ROWS = 300
X, Y = make_blobs(N_ROWS, centers=[[20, 20, 20], [27, 20, 27], [20, 27, 27]], random_state=0)
COLUMNS = dict(zip("abc", X.T, strict=True))
ORDER = np.random.default_rng(0).permutation(N_ROWS)


@pytest.fixture
def load_features(tmp_path):
    def load_columns(cells, **options):
        rows = [cells, *zip(*cells.values(), strict=True)]
        (tmp_path / "t.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
        return ReadOptions(**options).load(tmp_path / "t.csv")[1]

    return load_columns


def score_kmeans(features):
    labels = KMeans(3, n_init=5, random_state=0).fit_predict(features.X)
    return ari(Y[features.complete], labels)


def join_notes(features):
    return "\n".join(features.notes)


def replace_rows(values, rows, value):
    values = values.copy()
    values[rows] = value
    return values


def test_auto_equals_standard_on_plain_measurements(load_features):
    auto, standard = load_features(COLUMNS), load_features(COLUMNS, scale="standard")
    assert_allclose(auto.X, standard.X, atol=1e-12)
    assert auto.notes == standard.notes


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("vip", (ORDER < 3) * 1, "flag or code"),
        ("shift", ORDER % 3, "flag or code"),
        ("sales region", ORDER % 7, "code"),
        ("season", 2001 + ORDER % 7, "year"),
    ],
)
def test_auto_excludes_code_columns(load_features, name, cells, reason):
    table = COLUMNS | {name: cells}
    features = load_features(table)
    assert f"Left out {name} ({reason})." in features.notes
    assert features.categories[name].tolist() == list(map(str, cells))
    assert name in load_features(table, scale="standard").measurements
    assert name in load_features(table, columns=["a", name]).measurements


def test_auto_keeps_flags_that_outweigh_measurements(load_features):
    rare = {f"rare{i}": (i == ORDER // 3) * 1 for i in range(4)}
    assert load_features(COLUMNS | rare).names == list(COLUMNS)
    balanced = {f"even{i}": ORDER // 2**i % 2 for i in range(4)}
    assert_allclose(np.ptp(load_features(COLUMNS | rare | balanced).X[:, 3:], axis=0), [2**0.5] * 8)


def test_auto_rounds_to_common_step(load_features):
    ratings = replace_rows(ORDER % 5 + 1.0, [0, 1, 2, 3], [2.1, 3.7, np.nan, np.nan])
    features = load_features(COLUMNS | {"rating": ratings})
    assert "Rounded as most of their values are: rating." in features.notes
    steps = np.diff(np.unique(features.X[:, 3]))
    assert_allclose(steps, [steps[0]] * 4)


@pytest.mark.parametrize(
    ("name", "is_used"), [("rownames", False), ("PID", False), ("bid", True), ("lipid", True)]
)
def test_identifier_detection_by_name(load_features, name, is_used):
    assert (name in load_features(COLUMNS | {name: ORDER * 7}).names) == is_used


def test_auto_outlier_does_not_change_scale(load_features):
    features = load_features(COLUMNS | {"a": replace_rows(X[:, 0], 5, 3910)})
    assert "moved closer: 3910.0 in row 7, column 'a'." in join_notes(features)
    assert np.delete(features.X[:, 0], 5).std() == pytest.approx(1)
    labels = fit_default(features.X, None, 0).labels
    assert (labels.max(), ari(np.delete(Y, 5), np.delete(labels, 5))) == (2, 1)
    assert features.measurements["a"][5] == 3910


@pytest.mark.parametrize("deviations", [140, 1000])
def test_auto_keeps_small_far_cluster(load_features, deviations):
    points, y = make_blobs(2000, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
    points[:10, 0] += deviations
    points[:10, 1], y[:10] = np.random.default_rng(0).normal(size=10), 3
    features = load_features({"a": points[:, 0], "b": points[:, 1]})
    assert ari(y, fit_default(features.X, 4, 0).labels) == 1


@pytest.mark.parametrize("offset", [0, -24, 1000])
@pytest.mark.parametrize("codes", [[-200], [-999], [9999], [-99.9], [-999, -998], [-9999, 9999]])
def test_auto_reads_repeated_far_code_as_missing(load_features, codes, offset):
    values = X[:, 0] + offset
    features = load_features(
        COLUMNS | {"a": replace_rows(values, range(16), codes * (16 // len(codes)))}
    )
    expected = load_features(COLUMNS | {"a": replace_rows(values, range(16), np.nan)})
    assert_array_equal(features.X, expected.X)
    assert all(f"--missing={code}." in join_notes(features) for code in codes)


@pytest.mark.parametrize("value", [0, 5000])
def test_auto_keeps_and_reports_other_repeated_far_value(load_features, value):
    features = load_features(COLUMNS | {"a": replace_rows(X[:, 0] + 100, range(15), value)})
    assert_array_equal(features.measurements["a"][:15], value)
    assert f"add --missing={value}." in join_notes(features)


@pytest.mark.parametrize("values", [ORDER % 5 - 1, ORDER % 100, ORDER % 3 * 10 + ORDER % 2 - 10])
def test_auto_keeps_extremes_of_integer_scale(load_features, values):
    assert_array_equal(load_features(COLUMNS | {"d": values}).measurements["d"], values)


@pytest.mark.parametrize("marker", ["-999", "-999.0", "-999,0"])
def test_missing_option_compares_numbers(load_features, marker):
    cells = ["-999.00", "n/a", "-999", *X[3:, 0]]
    kinds = ["-999.00", *np.array(["u", "v"])[ORDER[1:] % 2]]
    table = COLUMNS | {"a": cells, "kind": kinds}
    assert load_features(table, missing=[marker]).categories["kind"][0] == ""
    assert_allclose(load_features(table, missing=[marker], scale="none").X, X[3:])


@pytest.mark.parametrize("row_count", [60, N_ROWS])
@pytest.mark.parametrize(
    "pattern", ["R$ {:.2f}", "Rs. {:.0f}", "{:.1f}M", "{:.2f}**", "USD {:.2f}"]
)
def test_unknown_number_format_raises(load_features, pattern, row_count):
    cells = [pattern.format(value) for value in X[:row_count, 1]]
    with pytest.raises(ValueError, match=f"'cost' holds .* {re.escape(repr(cells[0]))}"):
        load_features({"a": X[:row_count, 0], "cost": cells})


@pytest.mark.parametrize(
    ("pattern", "reason"),
    [
        ("12:{}:00", "digits that are not a number, in the form '99:99:99'"),
        ("192.168.0.{}", "digits that are not a number, in the form '999.999.9.99'"),
        ("E{}.9", "text"),
        ("AB{}", "text"),
    ],
)
def test_code_with_digits_is_reported(load_features, pattern, reason):
    features = load_features(COLUMNS | {"d": [pattern.format(10 + n % 50) for n in ORDER]})
    assert f"Left out d ({reason})." in features.notes


@pytest.mark.parametrize("label", ["Subtotal", "East Total", ""])
@pytest.mark.parametrize("column_count", [1, 3])
def test_subtotal_rows_are_excluded(load_features, label, column_count):
    points, rows = X[:, :column_count].round(2), []
    for section in np.split(points, 3):
        for block in np.split(section, 10):
            rows += [*(["item", *row] for row in block), [label, *block.sum(axis=0).round(2)]]
        rows.append([label, *section.sum(axis=0).round(2)])
    rows.append([label, *points.sum(axis=0).round(2)])
    table = dict(zip(["kind", *COLUMNS][: column_count + 1], zip(*rows, strict=True), strict=True))
    assert_array_equal(load_features(table, scale="none").X, points)


def test_total_after_several_windows_is_excluded(load_features):
    points = np.tile(X, (10, 1))
    rows = np.vstack([points, points.sum(axis=0), X])
    features = load_features(dict(zip(COLUMNS, rows.T, strict=True)), scale="none")
    assert np.flatnonzero(~features.complete).tolist() == [len(points)]


def test_scaling_of_several_batches_is_standard(load_features):
    values = np.linspace(0, 1, 45_000) ** 2
    features = load_features({"a": values}, scale="standard")
    assert_allclose(features.X[:, 0], (values - values.mean()) / values.std(), atol=1e-12)


def test_total_in_first_row_is_excluded(load_features):
    table = {name: [values.sum(), *values] for name, values in COLUMNS.items()}
    assert_array_equal(load_features(table, scale="none").X, X)


@pytest.mark.parametrize("column_count", [1, 2, 5])
@pytest.mark.parametrize("bounds", [(0, 2), (0, 6), (-3, 4), (-100, 100)])
def test_coincidental_sums_are_kept(load_features, bounds, column_count):
    for seed in range(5):
        values = np.random.default_rng(seed).integers(*bounds, (column_count, 100))
        assert load_features(dict(zip("abcde", values, strict=False)), scale="none").complete.all()


@pytest.mark.parametrize(("rows", "columns"), [([5], "abc"), (range(6), "a")])
def test_auto_clips_outlier_rows(load_features, rows, columns):
    table = {name: np.tile(values, 3) for name, values in COLUMNS.items()}
    features = load_features(
        table | {name: replace_rows(table[name], rows, 1e9) for name in columns}
    )
    assert "moved closer" in join_notes(features)
    assert np.flatnonzero(features.X[:, 0] > 4).tolist() == list(rows)


def test_auto_log_transforms_skewed_columns(load_features):
    money = {name: replace_rows(np.exp(v / 1.5), [0, 1], [0, -5]) for name, v in COLUMNS.items()}
    money = {"a": money["a"], "b": money["b"]}
    features = load_features(money)
    assert "logarithmic scale: a, b." in join_notes(features)
    assert score_kmeans(features) > 0.9 > score_kmeans(load_features(money, scale="standard"))
    assert_allclose(
        load_features({name: v / 1e9 for name, v in money.items()}).X, features.X, atol=1e-6
    )


def test_auto_imputes_up_to_half_of_row(load_features):
    table = {"a": replace_rows(X[:, 0], range(40), np.nan), "b": replace_rows(X[:, 1], 0, np.nan)}
    features = load_features(table | {"c": X[:, 2]})
    assert "Placed 39 of the rows" in join_notes(features)
    assert "No cluster for 1 of the rows" in join_notes(features)
    assert score_kmeans(features) == 1
    assert_array_equal(features.measurements["a"], table["a"][1:])
    assert_allclose(load_features(table | {"c": X[:, 2]}, scale="none").X, X[40:])


def test_total_row_with_missing_value(load_features):
    sums = {name: [*values, values.sum()] for name, values in COLUMNS.items()}
    features = load_features(sums | {"c": [*X[:, 2], ""]})
    assert features.notes[2:] == ["No cluster for row 302, which sums up the others."]


@pytest.mark.parametrize("words", [["No", "Yes"], ["red", "green", "none"], [*"abcdefghijklmn"]])
def test_selected_category_is_encoded(load_features, words):
    cells = np.array(words)[ORDER % len(words)]
    features = load_features(COLUMNS | {"kind": cells}, columns=["a,kind"])
    assert (features.names, list(features.measurements)) == (["a", "kind"], ["a"])
    assert_array_equal(features.categories["kind"], cells)
    distances = np.linalg.norm(features.X[:, 1:] - features.X[0, 1:], axis=1)
    assert_allclose(distances, 2**0.5 * (cells != cells[0]))


def test_selected_free_text_raises(load_features):
    with pytest.raises(ValueError, match="'note' holds neither numbers nor"):
        load_features(COLUMNS | {"note": [f"n{i}" for i in ORDER]}, columns=["a,note"])


def test_categories_exclude_personal_and_dropped_columns(load_features):
    words = np.array(["Ann", "Bo", "NA"])[ORDER % 3]
    table = dict.fromkeys(["team", "First name", "user_id", "secret"], words)
    table |= {"contact": [f"{word}@example.org" for word in words], "site": ["x"] * N_ROWS}
    categories = load_features(COLUMNS | table, drop=["secret"]).categories
    assert list(categories) == ["team"]
    assert set(categories["team"]) == {"Ann", "Bo", ""}
