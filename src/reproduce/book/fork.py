"""Fork kernels from a server that has imported the libraries, which saves about 2 s for each."""

import multiprocessing
import os
import tempfile
import threading
from multiprocessing.context import ForkServerProcess
from typing import Any

import numpy as np
from jupyter_client.provisioning import LocalProvisioner


class ForkProvisioner(LocalProvisioner):
    """A provisioner for Linux. On macOS, forking after these imports is unsafe."""

    async def launch_kernel(self, cmd: list[str], **options: Any) -> Any:
        """Fork a kernel with the arguments that follow ``ipykernel_launcher`` in `cmd`."""
        multiprocessing.set_forkserver_preload(["reproduce.book._preload"])
        arguments = cmd[cmd.index("ipykernel_launcher") + 1 :]
        process: Any = _KernelProcess(
            target=_run_kernel, args=(arguments, options["cwd"], options["env"])
        )
        process.start()
        self.process, self.pid, self.pgid = process, process.pid, process.pid
        return self.connection_info


class _KernelProcess(ForkServerProcess):
    """A process with the members of `subprocess.Popen` that `LocalProvisioner` uses."""

    stdin = stdout = stderr = None

    def poll(self) -> int | None:
        return self.exitcode

    def wait(self) -> int | None:
        self.join()
        return self.exitcode

    def send_signal(self, signal_number: int) -> None:
        if self.pid and self.is_alive():
            os.kill(self.pid, signal_number)


def _run_kernel(arguments: list[str], directory: str, environment: dict[str, str]) -> None:
    """Reset the state inherited from the fork server, and run a kernel until its shutdown."""
    from ipykernel.kernelapp import launch_new_instance

    os.setsid()
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    np.random.seed()
    threading.Thread(target=_exit_with_build, daemon=True).start()
    # Without a parent handle, ipykernel prints instructions for interactive use.
    launch_new_instance([*arguments, f"--IPKernelApp.parent_handle={os.getppid()}"])


def _exit_with_build() -> None:
    """Exit if the build is killed. ipykernel monitors only the fork server, its parent."""
    if build := multiprocessing.parent_process():
        build.join()
        os._exit(1)
