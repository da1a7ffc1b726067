import io
import re
import shlex
from dataclasses import replace

import numpy as np
import openpyxl
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score as ari

from reproduce.commands import summary
from reproduce.commands.main import main
from reproduce.study.methods import METHODS
from tests.tabular.test_readers import format_csv

X, Y = make_blobs(90, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)
SPECIAL_CELLS = [
    "007",
    "1e5",
    " padded ",
    'say "hi"',
    "a,b",
    "two\nlines",
    "cr\ronly",
    "@ann",
    "名",
    "",
]
ROWS = [
    ["note", "x", "y"],
    *([SPECIAL_CELLS[i % 10], f"{x:.3f}", f"{y:.30f}"] for i, (x, y) in enumerate(X)),
]
TABLE = format_csv(ROWS, end="\r\n")


def test_cluster_preserves_rows_and_cells(run_cluster):
    result = run_cluster(TABLE)
    assert [row[:-1] for row in result.rows] == ROWS
    assert ari(Y, result.get_column("cluster")) == 1
    assert "Used x, y" in result.messages
    assert "AutoCluster made 3 clusters (an estimate" in result.messages
    assert "The structure is clear" in result.messages
    right_cluster = result.get_column("cluster")[np.argmax(Y == 1)]
    medians = np.median(X[Y == 1, 0].round(3)), np.median(X[Y != 1, 0].round(3))
    line = "Cluster {}, 30 rows (33%): high x ({:.3g} against {:.3g})".format(
        right_cluster, *medians
    )
    assert line in result.messages


def test_cluster_output_is_independent_of_batch_size(run_cluster, monkeypatch):
    expected = run_cluster(TABLE)
    monkeypatch.setattr("reproduce.commands.output.BATCH_ROWS", 7)
    assert run_cluster(TABLE) == expected


@pytest.mark.parametrize("method", [*METHODS, "kmeans", "FuzzyCMeans", "GlobalCenterSpectral"])
def test_cluster_every_method_is_scale_invariant(run_cluster, method):
    result = run_cluster(format_csv((X * [1e6, 1e-3]).tolist()), "--method", method.lower())
    assert result.rows[0] == ["column_1", "column_2", "cluster"]
    assert ari(Y, result.get_column("cluster")) == 1


def test_cluster_passes_options_to_method(run_cluster):
    assert len(set(run_cluster(TABLE, "-k", 2).get_column("cluster"))) == 2
    stretched = format_csv((X * [1e6, 1]).tolist())
    assert ari(Y, run_cluster(stretched, "-k", 3, "--scale", "none").get_column("cluster")) < 0.7
    assert (
        "n_neighbors=500"
        in run_cluster(TABLE, "--method", "DPC-NLP", "--set", "n_neighbors=500")[2]
    )
    assert "DPC-NLP has" in run_cluster(TABLE, "--method", "DPCNLP", "--set", "sigma=1").messages
    assert "choose from" in run_cluster(TABLE, "--method", "magic").messages


def test_cluster_enforces_registry_limits(run_cluster, monkeypatch):
    assert "omit -k" in run_cluster(TABLE, "--method", "hdbscan", "-k", 2).messages
    monkeypatch.setitem(METHODS, "Ward", replace(METHODS["Ward"], max_rows=89))
    assert "Ward takes at most 89 rows" in run_cluster(TABLE, "--method", "ward").messages


@pytest.mark.parametrize("name", METHODS)
def test_registry_takes_n_clusters_matches_estimator(name):
    parameters = METHODS[name].estimator.get_params().keys()
    assert METHODS[name].takes_n_clusters == bool(parameters & {"n_clusters", "n_components"})


def test_cluster_keeps_row_with_missing_values(run_cluster):
    result = run_cluster(format_csv([*ROWS[:3], ["gap", "", ""], *ROWS[3:]], end="\r\n"), "-k", 3)
    assert result.rows[3] == ["gap", "", "", ""]
    assert ari(Y, [label for label in result.get_column("cluster") if label]) == 1


def test_cluster_existing_cluster_column(run_cluster):
    result = run_cluster(
        format_csv([["x", "y", "Cluster"], *([*row, i % 2] for i, row in enumerate(X))])
    )
    assert result.get_column("Cluster") == ["0", "1"] * 45
    assert ari(Y, result.get_column("cluster_2")) == 1


def test_cluster_escapes_workbook_formulas(run_cluster):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in [
        ["=name", "x", "y"],
        *([["=1+1", "@sum(1)", "-5"][i % 3], *p] for i, p in enumerate(X)),
    ]:
        book.active.append(row)
    for cell in book.active["A"]:
        cell.data_type = "s"
    book.save(file)
    result = run_cluster(file.getvalue())
    assert [row[0] for row in result.rows[:4]] == ["'=name", "'=1+1", "'@sum(1)", "-5"]
    assert not any(row[1].startswith("'") for row in result.rows)
    assert "with an apostrophe" in result.messages


def test_cluster_never_overwrites_input(run_cluster, tmp_path):
    (tmp_path / "link.csv").symlink_to(tmp_path / "table.csv")
    for out in "table.csv", "link.csv":
        assert "never overwritten" in run_cluster(TABLE, "--out", tmp_path / out).messages
        assert (tmp_path / "table.csv").read_bytes() == TABLE.encode()


def test_cluster_interrupt_keeps_previous_output(run_cluster, tmp_path, monkeypatch):
    def raise_interrupt(file, *_, **__):
        file.write(b"half")
        raise KeyboardInterrupt

    out = tmp_path / "out.csv"
    assert run_cluster(TABLE, "--out", out)[:2] == (0, [])
    before = out.read_bytes()
    monkeypatch.setattr("reproduce.commands.output._write_text", raise_interrupt)
    assert run_cluster(TABLE, "--out", out).status == 130
    assert out.read_bytes() == before
    assert {file.name for file in tmp_path.iterdir()} == {"table.csv", "out.csv"}


def test_cluster_reports_no_cluster_structure(run_cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = np.random.default_rng(0).normal(size=(300, 2)).tolist()
    messages = run_cluster(format_csv(rows)).messages
    assert "No natural groups" in messages
    assert main([*shlex.split(messages.splitlines()[-1])[1:], "--out", "segments.csv"]) == 0
    assert len({line[-1] for line in (tmp_path / "segments.csv").read_text().split()[1:]}) > 1


def test_summary_reports_dominant_column(run_cluster):
    rng = np.random.default_rng(0)
    rows = [["plan", "x"], *np.c_[rng.integers(2, size=200), rng.normal(size=200)].tolist()]
    assert (
        "mostly repeat plan" in run_cluster(format_csv(rows), "-k", 2, "--scale", "minmax").messages
    )


def test_summary_describes_interior_cluster(run_cluster):
    values = np.r_[np.linspace(0, 1, 41), np.linspace(5, 6, 41), np.linspace(10, 11, 41)]
    messages = run_cluster(format_csv([["x"], *values[:, None].tolist()]), "-k", 3).messages
    assert "middling x (mostly 5.1 to 5.9)" in messages


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ({24: 1.0, 18: 0.9, 4: 0.7, 2: 0.6}, ["4"]),
        ({8: 1.0, 2: 0.6}, []),
        ({24: 1.0, 18: 0.9}, []),
    ],
)
def test_describe_other_counts_suggests_smaller_count(scores, expected):
    text = " ".join(summary.describe_other_counts(next(iter(scores)), scores))
    assert re.findall(r"-k (\d+)", text) == expected


def test_cluster_reports_weak_structure_as_segments(run_cluster):
    rows = np.random.default_rng(0).exponential(size=(500, 2)).tolist()
    result = run_cluster(format_csv(rows), "--scale", "none")
    assert "segments of overlapping data" in result.messages
    assert "natural groups" not in result.messages
    assert 2 <= len(set(result.get_column("cluster"))) <= 8


@pytest.mark.parametrize("options", [[], ["--method", "kmeans"], ["--method", "autocluster"]])
@pytest.mark.parametrize(("bounds", "expected"), [("2-8", [3]), ("4-6", [4, 5, 6]), ("1-2", [2])])
def test_cluster_range_bounds_estimate(run_cluster, options, bounds, expected):
    result = run_cluster(TABLE, "-k", bounds, *options)
    assert len(set(result.get_column("cluster"))) in expected
    assert "the best count from {} to {}".format(*bounds.split("-")) in result.messages


def test_cluster_range_segments_data_without_structure(run_cluster):
    rows = np.random.default_rng(0).normal(size=(300, 2)).tolist()
    result = run_cluster(format_csv(rows), "-k", "4-6")
    assert len(set(result.get_column("cluster"))) in (4, 5, 6)
    assert "segments of one continuous distribution" in result.messages


def test_cluster_range_is_infeasible(run_cluster):
    assert "fewer distinct rows (90)" in run_cluster(TABLE, "-k", "91-99").messages
    assert "omit -k" in run_cluster(TABLE, "--method", "hdbscan", "-k", "2-4").messages


@pytest.mark.parametrize("command", ["cluster", "compare"])
@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("8-4", "is descending; use 4-8"),
        ("0-4", "at least 1"),
        ("4-", "a range such as 4-8"),
        ("4..8", "a range such as 4-8"),
        ("2-4-8", "a range such as 4-8"),
    ],
)
def test_main_invalid_cluster_count(capfd, command, value, message):
    with pytest.raises(SystemExit, match="2"):
        main([command, "table.csv", "-k", value])
    assert message in capfd.readouterr().err
