"""``reproduce book``: execute the chapters, then the front page, then render the site."""

import json
import platform
import re
import shutil
import subprocess
import sys
import threading
import time
from importlib import metadata
from pathlib import Path
from typing import Any

import nbformat

from reproduce.book import BuildError, publish, render
from reproduce.book.execute import Run, run_notebooks
from reproduce.book.pages import execute_pages
from reproduce.book.reference import renew_reference
from reproduce.book.settings import Settings
from reproduce.book.sphinx_extension import render_source_pages
from reproduce.cache import open_cache
from reproduce.report import reference, verdicts


def build_book(settings: Settings, out: Path, seeds: list[int]) -> None:
    """Write the site to ``out/html``, and its figures, tables and claims to ``out/results``.

    The papers' chapters also run under each of `seeds`. A failed or interrupted build leaves both
    directories unchanged.
    """
    start = time.perf_counter()
    out = out.resolve()
    publish.include_existing_pages(settings, out).validate(seeds)
    papers = settings.list_papers()
    if seeds and not papers:
        raise BuildError("none of these pages is a paper's chapter, with the parameter n_runs")
    reference_result = reference.load(settings.reference_path)
    with publish.open_workspace(out) as work, open_cache(fresh=settings.fresh) as cache:
        source, results = work / "source", work / "source" / "results"
        results.mkdir(parents=True)
        book = publish.include_existing_pages(settings, out)
        notebooks = [page for page in book.list_pages() if page.suffix == ".ipynb"]
        front = [page for page in notebooks if page.stem == "index"]
        chapters = [
            page for page in settings.list_pages() if page in notebooks and page not in front
        ]
        retained = [page for page in notebooks if page not in front + chapters]
        provenance = _collect_provenance(settings)
        provenance["kept"] = publish.copy_chapters(retained, provenance, out, source)

        def write_page(run: Run, executed: nbformat.NotebookNode, *_: Any) -> None:
            nbformat.write(render.clean_notebook(executed), source / run.notebook.name)

        # Fill a cache for Sphinx, on the core that is idle while the first kernel starts.
        highlighter = threading.Thread(target=render_source_pages, daemon=True)
        highlighter.start()
        runs = settings.make_runs(chapters, {settings.seed: results})
        for run, executed in zip(runs, execute_pages(settings, runs, cache), strict=True):
            write_page(run, executed)
        claims = verdicts.read_claims(results / page.stem for page in notebooks)[verdicts.COLUMNS]
        claims.to_csv(results / "claims.csv", index=False, lineterminator="\n")
        if seeds:
            directories = {seed: work / f"seed-{seed}" for seed in seeds if seed != settings.seed}
            execute_pages(
                settings, settings.make_runs(papers, directories), cache, claims_only=True
            )
            by_seed = {
                seed: [directories.get(seed, results) / page.stem for page in papers]
                for seed in sorted(seeds)
            }
            print(renew_reference(settings, by_seed, provenance["versions"]), file=sys.stderr)
            render.write_seeds_page(settings.seed, claims, by_seed, source)
        # The front page is never cached: it shows the chapters' verdicts and the reference result.
        run_notebooks(settings.make_runs(front, {settings.seed: results}), 1, write_page)

        render.write_provenance(provenance, source)
        print(f"Rendering {len(book.list_pages())} pages", file=sys.stderr)
        highlighter.join()
        render.render_site(book, source, work / "html")
        # The pages link to the results, and the site must be self-contained.
        shutil.copytree(results, work / "html" / "results")
        results.rename(work / "results")
        publish.publish_outputs(work, out)
    print(f"Built {out / 'html' / 'index.html'} in {time.perf_counter() - start:.0f} s")
    is_reduced = settings.quick or settings.n_runs is not None
    summary, disagreements = reference.compare_verdicts(claims, reference_result, is_reduced)
    print(summary, *disagreements, sep="\n  ")


def _collect_provenance(settings: Settings) -> dict[str, Any]:
    """Return the content of ``run.json``. The commit comes from git, or else from pip."""
    requirements = [line for line in metadata.requires("reproduce") or [] if "extra ==" not in line]
    packages = ["reproduce", *(re.split(r"[^\w.-]", line)[0] for line in requirements)]
    origin = json.loads(metadata.distribution("reproduce").read_text("direct_url.json") or "{}")
    commit = origin.get("vcs_info", {}).get("commit_id")
    if (settings.project / ".git").exists() and shutil.which("git"):
        command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        process = subprocess.run(command, cwd=settings.project, capture_output=True, text=True)
        commit = process.stdout.strip() or None
    versions = {package: metadata.version(package) for package in packages}
    return {
        "parameters": settings.parameters,
        "commit": commit,
        "kept": {},
        "versions": {"python": platform.python_version(), **versions},
        "data": settings.hash_data(),
    }
