"""Execute notebooks concurrently with papermill, and terminate every kernel afterwards."""

import logging
import os
import re
import sys
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode

from reproduce.book import BuildError

#: A cell with this tag runs while all other notebooks wait.
TIMING_TAG = "timing"
#: A socket path is limited to about 100 bytes, and a kernel's adds 22 to the temporary directory.
MAX_TMPDIR_BYTES = 75
STARTUP_LINES = [
    "%load_ext reproduce.book.audit",
    # As in Jupyter, a notebook can import the modules beside it.
    "__import__('sys').path.insert(0, __import__('os').environ['REPRODUCE_NOTEBOOK_DIR'])",
    # ipykernel can exit with a pending task, which asyncio would log as an error.
    "__import__('logging').getLogger('asyncio').setLevel('CRITICAL')",
]

# papermill logs the errors that it also raises.
logging.getLogger("papermill").setLevel(logging.CRITICAL)


@dataclass(frozen=True)
class Run:
    """A notebook with its parameters, working directory and extra environment variables."""

    notebook: Path
    parameters: Mapping[str, Any]
    directory: Path
    environment: Mapping[str, str] = field(default_factory=dict)


#: Receives the run, the executed notebook, the lines that `audit` logged, and the seconds taken.
type Callback = Callable[[Run, NotebookNode, set[str], float], None]


def run_notebooks(runs: list[Run], concurrency: int, on_finished: Callback) -> None:
    """Execute `concurrency` notebooks at a time. A failure or an interrupt stops them all."""
    batch = _Batch(concurrency)
    # A timing cell idles its core until the running cells end, and early chapters have long cells.
    runs = sorted(runs, key=_has_timing_cell)
    with ThreadPoolExecutor(concurrency) as pool:
        try:
            futures = {pool.submit(batch.execute, run): run for run in runs}
            while futures:
                # Without a timeout, wait() would miss a signal delivered to another thread.
                for future in wait(futures, 0.2, FIRST_COMPLETED).done:
                    on_finished(futures.pop(future), *future.result())
        finally:
            batch.stopped = True
            for kernel in batch.kernels:
                if process := getattr(kernel.provisioner, "process", None):
                    process.kill()


def _has_timing_cell(run: Run) -> bool:
    cells = nbformat.read(run.notebook, as_version=4).cells
    return any(TIMING_TAG in cell.metadata.get("tags", []) for cell in cells)


class _Batch:
    """Concurrent notebooks. A cell holds one permit of the semaphore, and a timing cell all."""

    def __init__(self, concurrency: int) -> None:
        self.concurrency = concurrency
        self.semaphore = threading.Semaphore(concurrency)
        self.lock = threading.Lock()
        self.kernels: list[AsyncKernelManager] = []
        self.stopped = False

    def execute(self, run: Run) -> tuple[NotebookNode, set[str], float]:
        n_permits, n_injected, position = 0, 0, "before its first cell"

        def acquire_permits(count: int) -> None:
            nonlocal n_permits
            if n_permits:
                self.semaphore.release(n_permits)
            with self.lock:
                n_permits = sum(self.semaphore.acquire() for _ in range(count))
            if self.stopped:
                raise BuildError("stopped")

        def prepare_cell(cell: NotebookNode, cell_index: int) -> None:
            nonlocal n_injected, position
            # Number the cells as in the source notebook, without the one that papermill injects.
            position = f"in cell {cell_index + 1 - n_injected} ({cell.source.partition('\n')[0]})"
            n_injected += "injected-parameters" in cell.metadata.tags
            acquire_permits(self.concurrency if TIMING_TAG in cell.metadata.tags else 1)

        too_long = os.name == "posix" and len(os.fsencode(gettempdir())) > MAX_TMPDIR_BYTES
        try:
            acquire_permits(1)
            start = time.perf_counter()
            with TemporaryDirectory(dir="/tmp" if too_long else None) as temp:
                executed = papermill.execute_notebook(
                    # papermill treats the path as a format string.
                    str(run.notebook).replace("{", "{{").replace("}", "}}"),
                    None,
                    dict(run.parameters),
                    kernel_name="python3",
                    language="python",
                    progress_bar=False,
                    stderr_file=_PrefixedStderr(run.notebook.stem),
                    kernel_manager_class=self._make_kernel_manager(run, temp),
                    extra_arguments=[f"--IPKernelApp.exec_lines={line}" for line in STARTUP_LINES],
                    on_cell_execute=prepare_cell,
                )
                log = os.fsdecode(Path(temp, "inputs").read_bytes()).splitlines()
            # papermill treats SystemExit as success, and skips the remaining cells.
            outputs = (output for cell in executed.cells for output in cell.get("outputs", []))
            if any(output.get("ename") == "SystemExit" for output in outputs):
                raise BuildError(f"{run.notebook.name} failed {position}: SystemExit")
            inputs = {line for line in log if not line.startswith(temp)}
            return executed, inputs, time.perf_counter() - start
        except papermill.PapermillExecutionError as error:
            cause = f"{error.ename}: {error.evalue}"
            failure = BuildError(f"{run.notebook.name} failed {position}: {cause}")
            failure.add_note(re.sub(r"\x1b\[[\d;]*m", "", "\n".join(error.traceback)))
            raise failure from None
        except DeadKernelError:
            raise BuildError(f"{run.notebook.name} failed {position}: its kernel died") from None
        finally:
            self.semaphore.release(n_permits)

    def _make_kernel_manager(self, run: Run, temp: str) -> type[AsyncKernelManager]:
        """Return a manager class that starts this interpreter, whatever kernels are installed."""
        kernels = self.kernels
        # IPYTHONDIR keeps the user's IPython profile and startup files out of the build.
        environment = {**os.environ, **run.environment, "IPYTHONDIR": temp, "TMPDIR": temp}
        environment["REPRODUCE_INPUT_LOG"] = str(Path(temp, "inputs"))
        environment["REPRODUCE_NOTEBOOK_DIR"] = str(run.notebook.resolve().parent)
        # joblib warns when it cleans up after a killed kernel.
        environment["PYTHONWARNINGS"] = "ignore:resource_tracker"

        class KernelManager(AsyncKernelManager):
            async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
                self.kernel_spec_manager = KernelSpecManager(kernel_dirs=[])
                self.connection_file = str(Path(temp, "kernel.json"))
                if os.name == "posix":
                    self.transport, self.ip = "ipc", str(Path(temp, "socket"))
                if sys.platform == "linux":
                    from reproduce.book.fork import ForkProvisioner

                    self.provisioner = ForkProvisioner(kernel_spec=self.kernel_spec, parent=self)
                kernels.append(self)
                await super().start_kernel(cwd=str(run.directory), env=environment, **options)

            async def shutdown_kernel(self, **_: Any) -> None:  # type: ignore[override]
                """Skip the base class's interrupt, which an idle kernel logs as an error."""
                await self.request_shutdown()
                await self.finish_shutdown()

        return KernelManager


@dataclass
class _PrefixedStderr:
    """Forwards a notebook's progress messages and warnings, prefixed with its `name`."""

    name: str

    def write(self, text: str) -> None:
        for line in filter(str.strip, text.splitlines()):
            sys.stderr.write(f"  {self.name}: {line}\n")

    def flush(self) -> None:
        sys.stderr.flush()
