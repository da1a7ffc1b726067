"""Execute notebooks, or restore them and their result files from the cache."""

import os
import re
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from zoneinfo import TZPATH

import matplotlib
import nbformat
import platformdirs
from matplotlib.font_manager import fontManager
from nbformat import NotebookNode

from reproduce import paths
from reproduce.book.execute import Run, run_notebooks
from reproduce.book.settings import Settings
from reproduce.cache import LIBRARY_DIRECTORIES, Cache, hash_code, hash_value
from reproduce.datasets._manifest import read_manifest

SYSTEM_DIRECTORIES = ["/dev", "/etc", "/proc", "/sys", "/usr/lib", "/usr/share", "/System"]
#: Compiled libraries that open files without an audit event.
UNAUDITED_READERS = re.compile(r"\b(polars|pyarrow|h5py|duckdb)\b")


def execute_pages(
    settings: Settings, runs: list[Run], cache: Cache, claims_only: bool = False
) -> list[NotebookNode]:
    """Write each run's result files, and return the notebooks with their outputs.

    A page is cached only if its key covers every input that it read. With `claims_only`, no
    figure is rendered, and the key omits ``book/*.json``, so that renewing the reference result
    does not invalidate the runs.
    """
    variables = {"REPRODUCE_CLAIMS_ONLY": "1" if claims_only else ""}
    runs = [replace(run, environment={**run.environment, **variables}) for run in runs]
    books = paths.PROJECT / "book", settings.project.resolve() / "book"
    records = [file for book in books for file in sorted(book.glob("*.json"))]

    def compute_key(run: Run) -> str:
        node = nbformat.read(run.notebook, as_version=4)
        cells = [(cell.source, cell.metadata) for cell in node.cells if cell.cell_type == "code"]
        contents = None if claims_only else [file.read_bytes() for file in records]
        inputs = [hash_code(exclude=()), settings.hash_data(), contents, run.parameters]
        return hash_value([run.notebook.name, cells, node.metadata, inputs])

    def get_name(run: Run) -> str:
        return run.notebook.stem + (f" (seed {run.parameters.get('seed')})" if claims_only else "")

    def save_page(run: Run, executed: NotebookNode, inputs: set[str], seconds: float) -> None:
        name, results = get_name(run), run.directory / run.notebook.stem
        notebooks[name] = executed
        message = f"[{len(notebooks)}/{len(runs)}] {name} took {seconds:.0f} s"
        if external := _find_external_input(settings, run, inputs, [*records, cache.directory]):
            message += f", and is not cached because of {external}"
        elif compute_key(run) == keys[name]:  # The keys differ after an edit during the build.
            files = filter(Path.is_file, results.rglob("*"))
            contents = {file.relative_to(results): file.read_bytes() for file in files}
            cache.save(keys[name], (executed, contents))
        print(message, file=sys.stderr)

    keys = {get_name(run): compute_key(run) for run in runs}
    notebooks: dict[str, NotebookNode] = {}
    for run in runs:
        with suppress(KeyError):
            notebooks[get_name(run)] = _restore_page(run, *cache.load(keys[get_name(run)]))
    if notebooks:
        print(f"Reusing {', '.join(notebooks)}: the inputs are unchanged", file=sys.stderr)
    if pending := [run for run in runs if get_name(run) not in notebooks]:
        print(f"Executing {', '.join(map(get_name, pending))}", file=sys.stderr)
        run_notebooks(pending, settings.concurrency, save_page)
    return [notebooks[name] for name in keys]


def _find_external_input(
    settings: Settings, run: Run, inputs: set[str], covered: list[Path | None]
) -> str | None:
    """Return one of the logged `inputs` that the page's key does not cover, if there is one."""
    cells = nbformat.read(run.notebook, as_version=4).cells
    code = "\n".join(cell.source for cell in cells if cell.cell_type == "code")
    if match := UNAUDITED_READERS.search(code):
        return match[0]
    inputs = inputs | set(filter(os.path.isfile, re.findall(r"""["'](/[^"'\n]+)""", code)))

    files = {paths.DATA, paths.get_external_directory(), *(entry.path for entry in read_manifest())}
    files |= {file for file in paths.DATA.glob("*") if file.is_file()}
    files |= {Path(name).resolve() for name in settings.data_files}
    trees = [*covered, paths.PACKAGE, run.directory, sys.executable, *TZPATH]
    trees += [*LIBRARY_DIRECTORIES, *SYSTEM_DIRECTORIES, *(f.fname for f in fontManager.ttflist)]
    trees += [matplotlib.get_cachedir(), matplotlib.matplotlib_fname(), matplotlib.get_configdir()]
    trees += [os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("numba")]
    roots = {Path(str(tree)).absolute() for tree in trees if tree}

    def is_covered(path: Path) -> bool:
        return path in files or not roots.isdisjoint([path, *path.parents])

    for path in map(Path, sorted(inputs)):
        if not path.is_absolute() or not (is_covered(path) or is_covered(path.resolve())):
            return str(path)
    return None


def _restore_page(run: Run, executed: NotebookNode, contents: dict[Path, bytes]) -> NotebookNode:
    """Write the result files, and merge the cached code cells with the current Markdown cells."""
    for name, content in contents.items():
        file = run.directory / run.notebook.stem / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    code_cells = [cell for cell in executed.cells if cell.cell_type == "code"]
    executed.cells = []
    for cell in nbformat.read(run.notebook, as_version=4).cells:
        cell.metadata.setdefault("tags", [])
        executed.cells.append(code_cells.pop(0) if cell.cell_type == "code" else cell)
        if code_cells and "injected-parameters" in code_cells[0].metadata.tags:
            executed.cells.append(code_cells.pop(0))
    return executed
