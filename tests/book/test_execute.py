import tempfile

import pytest

from reproduce.book import BuildError
from reproduce.book.execute import Run, run_notebooks
from tests.book import tiny

# Each waits for the other, so they only finish if they run concurrently.
BARRIER = """\
import pathlib, time
pathlib.Path(NAME).touch()
for _ in range(2000):
    if len(list(pathlib.Path().glob("*_one"))) == 2:
        break
    time.sleep(0.05)
else:
    raise TimeoutError"""
WORK = 'busy = pathlib.Path("busy"); busy.touch(); time.sleep(0.2); busy.unlink()'
ASSERT_IDLE = """\
for _ in range(50):
    assert not pathlib.Path("busy").exists()
    time.sleep(0.01)"""


def test_run_notebooks_timing_cell_exclusive(tmp_path):
    tiny.write_project(
        tmp_path, busy_one=[BARRIER, *[WORK] * 5], timed_one=[BARRIER, (ASSERT_IDLE, "timing")]
    )
    runs = [Run(notebook, {}, tmp_path) for notebook in tmp_path.glob("notebooks/*")]
    finished = []
    run_notebooks(runs, 2, lambda run, *_: finished.append(run.notebook.stem))
    assert sorted(finished) == ["busy_one", "timed_one"]


def test_run_notebooks_long_tmpdir(tmp_path, monkeypatch, capfd):
    long = tmp_path / ("long" * 40)
    long.mkdir()
    monkeypatch.setenv("TMPDIR", str(long))
    monkeypatch.setattr(tempfile, "tempdir", None)
    tiny.write_project(tmp_path, first=["print(6 * 7)"])
    assert run_first_notebook(tmp_path).cells[-1].outputs[0].text == "42\n"
    assert "interrupt" not in capfd.readouterr().err.lower()


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("import os\nos._exit(1)", "first.ipynb failed in cell 3 (import os): its kernel died"),
        ("raise SystemExit", "first.ipynb failed in cell 3 (raise SystemExit): SystemExit"),
    ],
)
def test_run_notebooks_kernel_exit(tmp_path, cell, message):
    with pytest.raises(BuildError) as error:
        run_first_notebook(tiny.write_project(tmp_path, first=[cell]))
    assert str(error.value) == message


KERNEL_STATE = """\
import os, sys, tempfile
import matplotlib, numpy, pandas
assert "reproduce.cluster" not in sys.modules
assert tempfile.gettempdir() == os.environ["TMPDIR"]
assert "inline" in matplotlib.get_backend()
assert pandas.get_option("display.max_columns") == 20
assert not hasattr(numpy, "set_by_notebook")
numpy.set_by_notebook = True
print(numpy.random.random())"""


def test_run_notebooks_independent_kernel_state(tmp_path):
    project = tiny.write_project(tmp_path, first=[KERNEL_STATE])
    first, second = (run_first_notebook(project).cells[-1].outputs[0].text for _ in range(2))
    assert first != second


def test_run_notebooks_timing_notebook_last(tmp_path):
    tiny.write_project(tmp_path, first=[("pass", "timing")], second=["pass"])
    runs = [Run(notebook, {}, tmp_path) for notebook in sorted(tmp_path.glob("notebooks/*"))]
    finished = []
    run_notebooks(runs, 1, lambda run, *_: finished.append(run.notebook.stem))
    assert finished == ["second", "first"]


def run_first_notebook(project):
    notebooks, run = [], Run(project / "notebooks/first.ipynb", {"seed": 1}, project)
    run_notebooks([run], 1, lambda _, executed, *__: notebooks.append(executed))
    return notebooks[0]
