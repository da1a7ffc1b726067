from reproduce.report import reference
from tests.book import tiny

FAIL_AT_SEED = 'import os\nassert str(seed) != os.environ.get("FAIL_AT")'
FAIL_AT_SEED += '\nassert bool(os.environ["REPRODUCE_CLAIMS_ONLY"]) == (seed != 0)'


def test_seeds_resume_and_record(tmp_path):
    project = tiny.write_project(tmp_path, index=[tiny.FRONT], first=[FAIL_AT_SEED, tiny.CHAPTER])
    tiny.add_downloads(project)
    command = ["seeds", "0", "2", "3", "--workers", "1"]
    assert tiny.run_command(project, *command, FAIL_AT="3")[0] == 1
    status, messages = tiny.run_command(project, *command)
    assert status == 0, messages
    executing = [line for line in messages.splitlines() if line.startswith("Executing")]
    assert executing == ["Executing first (seed 3)"]

    out = project / "_build"
    page = (out / "html/seeds.html").read_text()
    assert "Of 2 verdicts, <strong>1 survive" in page
    _, _, unstable, stable = page.split("<tr>")
    assert "reproduced (0, 2); not reproduced (3)" in unstable
    assert "Seeds are &lt;b&gt;even" in unstable
    assert "first-2" in stable
    assert "the same" in stable
    assert "first,first-1,3,3,not reproduced" in (out / "results/seeds.csv").read_text()
    assert 'href="seeds.html"' in (out / "html/index.html").read_text()
    assert "Recorded: True" in (out / "html/index.html").read_text()
    record = reference.load(project / "book/reference.json")
    assert [entry["measured"] for entry in record["claims"]["first-1"]] == ["0", "2", "3"]
    assert record["headlines"]["first"]["3"] == {"Twice the seed": 6}
