import json
import re

import matplotlib
import pandas as pd
import pytest

from reproduce.metrics import scores
from reproduce.papers.claims import REPRODUCED, Finding, claim
from reproduce.report import Page, charts
from reproduce.report.page import get_download_name


@pytest.fixture
def outputs(monkeypatch, tmp_path):
    captured = []
    monkeypatch.setenv("REPRODUCE_RESULTS", str(tmp_path / "results"))
    monkeypatch.setattr(
        "reproduce.report.page.display", lambda output: captured.append(output.data)
    )
    with matplotlib.rc_context():
        yield captured


def make_figure():
    figure, (left, middle, right) = charts.create_panels(3, columns=2, height=1.5)
    runs = pd.DataFrame({"method": "DPC", "t": [1, 1, 2, 2], "ARI": [0.1, 0.3, 0.6, 0.8]})
    table = pd.DataFrame({"DPC": [0.1, 0.2], "FCM": [0.3, None]}, index=["Iris", "Wine"])
    charts.plot_curves(left, runs, "t", "ARI")
    charts.plot_log_log(middle, [1, 10], [2, 3], "FCM")
    charts.plot_heatmap(right, table, label="ARI", digits=2)
    charts.add_legend(figure)
    return figure


def test_charts_mean_curve_and_unique_legend_labels():
    figure = make_figure()
    assert figure.axes[0].lines[0].get_ydata() == pytest.approx([0.2, 0.7])
    assert [text.get_text() for text in figure.legends[0].texts] == ["DPC", "FCM"]


def test_page_claims_only_saves_no_figure(outputs, monkeypatch):
    monkeypatch.setenv("REPRODUCE_CLAIMS_ONLY", "1")
    page, figure = Page("dpc_nlp"), make_figure()
    page.figure(figure, 3, "caption", alt="alt")
    page.show_slider(figure, print, [5], "steps", "caption", alt="alt", label="n", code=scores)
    page.save_brief(claim="a", finding="b", advice="c", figure="figure-3", caption="d", alt="e")
    assert [file.name for file in page.output_directory.iterdir()] == ["brief.json"]


def test_page_writes_linked_files_and_escapes_text(outputs, tmp_path):
    page, drawn_values = Page("dpc_nlp"), []
    page.figure(make_figure(), 3, "a <b", alt='"x"', code=scores)
    page.table(pd.DataFrame({"a": [1]}), 1, "caption", code=scores)
    page.show_slider(
        make_figure(),
        drawn_values.append,
        [5, 7],
        "steps",
        "caption",
        alt="x",
        label="t",
        code=scores,
    )
    html = "".join(outputs)
    results = tmp_path / "results"
    written = {file.relative_to(results).as_posix() for file in results.rglob("*.*")}
    images = set(re.findall(r"results/([\w/.-]+)", html))
    downloads = set(re.findall(r"downloads/([\w.-]+)", html))
    assert (len(images), len(downloads)) == (3, 7)
    assert images <= written
    assert downloads <= set(map(get_download_name, written))
    assert drawn_values == [5, 7]
    assert "<b>Fig. 3.</b> a &lt;b" in html
    assert 'alt="&quot;x&quot;"' in html
    assert "code/reproduce.metrics.html#L-" in html


def test_figure_ignores_user_matplotlibrc(outputs):
    def render_png(settings):
        with matplotlib.rc_context(settings):
            page = Page("dpc_nlp")
            page.figure(make_figure(), 1, "caption", alt="x")
        return (page.output_directory / "figure-1.png").read_bytes()

    user_settings = {"text.usetex": True, "savefig.transparent": True, "font.family": "serif"}
    assert render_png(user_settings) == render_png({})


def test_figure_embeds_image_outside_book(outputs, monkeypatch, tmp_path):
    monkeypatch.delenv("REPRODUCE_RESULTS")
    monkeypatch.chdir(tmp_path)
    Page("dpc_nlp", seed=7, quick=True).figure(make_figure(), 1, "caption", alt="x", code=scores)
    assert "Seed 7. A quick run" in outputs[0]
    assert 'src="data:image/png;base64,' in outputs[1]


@pytest.mark.parametrize("parameters", [{"seed": "1O"}, {"seed": -1}, {"quick": "no"}])
def test_page_invalid_parameters(outputs, parameters):
    with pytest.raises(ValueError, match="must be"):
        Page("dpc_nlp", **parameters)


def test_page_directory_per_seed_outside_book(outputs, monkeypatch, tmp_path):
    monkeypatch.delenv("REPRODUCE_RESULTS")
    monkeypatch.chdir(tmp_path)
    for seed in 0, 7:
        Page("a", seed=seed).table(pd.DataFrame({"seed": [seed]}), 1, "caption")
    for seed in 0, 7:
        file = tmp_path / f"_build/scratch/seed-{seed}/a/table-1.csv"
        assert file.read_text() == f"seed\n{seed}\n"


def test_dropdown_single_output_and_reset_after_error(outputs):
    page = Page("a")
    with page.dropdown("a < b"):
        page.text("First.")
        page.show_list(["Second."])
    with pytest.raises(KeyError), page.dropdown("Failing"):
        raise KeyError
    page.text("Outside.")
    assert re.fullmatch(r"(?s)<details .*a &lt; b.*First.*Second.*</details>", outputs[0])
    assert outputs[1:] == ["Outside."]


def test_save_brief_requires_shown_figure(outputs):
    page = Page("a")
    brief = {name: f"σ {name}" for name in ("claim", "finding", "advice", "caption", "alt")}
    brief["figure"] = "figure-1"
    with pytest.raises(ValueError, match="figure-1"):
        page.save_brief(**brief)
    page.figure(make_figure(), 1, "caption", alt="x")
    page.save_brief(**brief)
    assert json.loads((page.output_directory / "brief.json").read_bytes()) == brief


@pytest.fixture
def page_with_verdict(outputs, monkeypatch, tmp_path):
    record = {"claims": {"a-1": [{"verdict": REPRODUCED}]}, "headlines": {"a": {0: {"Errors": 4}}}}
    (tmp_path / "reference.json").write_text(json.dumps(record))
    monkeypatch.setenv("REPRODUCE_REFERENCE", str(tmp_path / "reference.json"))
    page = Page("a")
    decorator = claim(1, section="2", statement="s", published="p", rule="r", evidence="table-1")
    page.verdict(decorator(Finding)(REPRODUCED, "m", ["Iris"]))
    return page


def test_verdict_collapses_rule_data_and_seeds(outputs, page_with_verdict):
    fields = [re.findall(r"<div><b>(.*?)</b>", part) for part in outputs[0].split("<details>")]
    assert fields == [["The paper", "Published", "Measured"], ["Rule", "Data", "Seeds"]]


def test_compare_with_reference_shows_agreement_and_range(outputs, page_with_verdict):
    page_with_verdict.compare_with_reference({"Errors": 3})
    assert "1 of 1 verdict agrees" in outputs[1]
    assert re.findall(r"<td[^>]*>(.*?)</td>", outputs[2]) == ["Errors", "3", "4", "4"]
    saved = page_with_verdict.output_directory / "headlines.csv"
    assert saved.read_text() == "name,value\nErrors,3.0\n"
