import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from reproduce import datasets
from reproduce.book import render
from reproduce.book.render import QUICK_NOTICE
from reproduce.book.settings import Settings
from reproduce.cache import Cache
from tests.book import tiny

# Busy in the kernel and in its workers, until the build is stopped.
ENDLESS_CELL = """\
import os, pathlib, time
from reproduce.parallel import run_all
def wait_forever(directory):
    pathlib.Path(directory, "started").touch()
    time.sleep(600)
run_all(wait_forever, [(os.environ["TEST_BOOK"],)] * 2, "waiting")"""


def test_pages_show_settings_without_paths(tiny_book):
    html = tiny_book / "_build/html"
    assert "The seed is 7" in (html / "first.html").read_text()
    for page in ("index.html", "first.html"):
        assert QUICK_NOTICE in (html / page).read_text()
        assert "Built without Spiral, CMC, Parkinsons, COIL20" in (html / page).read_text()
        assert "Computed with seed 7" in (html / page).read_text()
    notebook = (html / "_sources/first.ipynb").read_text()
    assert "papermill" not in notebook
    assert tiny_book.name not in notebook


def test_build_log_without_kernel_messages(tiny_book):
    lines = tiny_book.with_name(f"{tiny_book.name}.result").read_text("utf-8").splitlines()
    assert lines[1] == "Executing first, second"
    assert [line.split()[0] for line in lines[2:6]] == ["[1/2]", "[2/2]", "Rendering", "Built"]


def test_notices_custom_datasets_and_runs(monkeypatch):
    monkeypatch.setattr(datasets, "list_missing_downloads", list)
    sets, runs = render._iter_notices(Settings(datasets=["wine", "flame"], n_runs=3))
    assert "Wine, Flame" in sets
    assert "runs set to 3" in runs
    assert not list(render._iter_notices(Settings()))


def test_results_claims_and_provenance(tiny_book):
    results = tiny_book / "_build/results"
    assert (results / "claims.csv").read_text().splitlines()[:2] == [
        "id,paper,claim,published,measured,verdict,source,equal_treatment,support,deciding_axis",
        "first-1,first,Seeds are <b>even</b>,0,7,not reproduced,,,,",
    ]
    record = json.loads((results / "run.json").read_text())
    assert record["parameters"] == {"seed": 7, "quick": True}
    assert {"python", "numpy", "papermill"} <= record["versions"].keys()
    assert len(record["data"]["flame.csv"]) == 64


def test_build_failing_cell_stops_other_notebooks(project):
    before = tiny.read_outputs(project / "_build")
    tiny.write_project(project, second=["import time; time.sleep(600)"], first=["1 / 0"])
    status, messages = tiny.run_command(project, "book", "--workers", "2")
    assert status == 1
    assert "first.ipynb failed in cell 3 (1 / 0): ZeroDivisionError" in messages.splitlines()[-1]
    assert tiny.read_outputs(project / "_build") == before
    assert not tiny.list_descendants(project)


def test_build_sphinx_warning(project):
    before = tiny.read_outputs(project / "_build")
    tiny.write_project(project, first=[tiny.CHAPTER])
    (project / "book/index.md").write_text("# Front page\n\n{doc}`nowhere`\n")
    status, messages = tiny.run_command(project, "book", *tiny.OPTIONS)
    assert status == 1
    assert "nowhere" in messages
    assert tiny.read_outputs(project / "_build") == before


def test_build_interrupted(project):
    out, started = project / "_build", project / "started"
    before = tiny.read_outputs(out)
    work = out / ".reproduce/work"
    scenarios = [
        (signal.SIGINT, ENDLESS_CELL, lambda: len(tiny.list_descendants(project)) > 1),
        (signal.SIGTERM, ENDLESS_CELL, started.exists),
        (signal.SIGINT, "pass", (work / "html/index.html").exists),
        (signal.SIGKILL, ENDLESS_CELL, started.exists),
    ]
    for signal_number, cell, is_ready in scenarios:
        started.unlink(missing_ok=True)
        build = tiny.start_command(
            tiny.write_project(project, first=[cell]), "book", "--workers", "2"
        )
        tiny.wait_until(is_ready)
        build.send_signal(signal_number)
        messages = build.communicate(timeout=120)[0]
        if signal_number != signal.SIGKILL:
            assert (build.returncode, messages.splitlines()[-1]) == (130, "reproduce: interrupted")
            assert "Traceback" not in messages
        tiny.wait_until(lambda: not tiny.list_descendants(project))
        assert tiny.read_outputs(out) == before


def test_build_unwritable_output(project):
    directory = project / "_build/results/first"
    prefix = []
    if os.geteuid() == 0:
        if not shutil.which("setpriv"):
            pytest.skip("root may write anywhere, and there is no setpriv to give that up")
        prefix = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    before = tiny.read_outputs(project / "_build")
    directory.chmod(0o555)
    status, messages = tiny.run_command(project, "book", prefix=prefix)
    directory.chmod(0o755)
    assert (status, messages) == (1, f"reproduce: error: cannot write to {directory}\n")
    assert tiny.read_outputs(project / "_build") == before


class TouchOnUnpickle:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_rebuild_takes_over_older_output_directory(project, tmp_path):
    """It has a cache of pickles with a symbolic link, and the workspace of a killed build."""
    out, user_file = project / "_build", tmp_path / "user/thesis/chapter.tex"
    before = tiny.read_outputs(out)
    user_file.parent.mkdir(parents=True)
    user_file.touch()
    (out / ".reproduce/work/source").mkdir(parents=True)
    (out / ".reproduce/store/pages").mkdir(parents=True)
    (out / ".reproduce/store/jobs").symlink_to(tmp_path / "user")
    for entry in project.glob("cache/*/*"):
        Cache(out / ".reproduce/store").save(entry.name, TouchOnUnpickle(tmp_path / "unpickled"))

    status, messages = tiny.run_command(project, "book", *tiny.OPTIONS)
    assert status == 0, messages
    assert "Reusing first, second" in messages
    assert tiny.read_outputs(out) == before
    assert user_file.exists()
    assert not (tmp_path / "unpickled").exists()
    assert {path.name for path in (out / ".reproduce").iterdir()} <= {"lock"}
