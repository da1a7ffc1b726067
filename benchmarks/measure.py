"""Measure the time, peak memory and ARI of a fit, in a process per implementation. Linux only."""

import ctypes
import gc
import multiprocessing
import re
import warnings
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile
from time import perf_counter

import numpy as np

from benchmarks.implementations import IMPLEMENTATIONS
from benchmarks.inputs import N_CLUSTERS
from reproduce.metrics import score

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload([__name__])
_workers = {}  # the process and the pipe of each implementation


@contextmanager
def store_data(X, y):
    """Yield the path of a temporary file, from which each worker loads the same data."""
    with NamedTemporaryFile() as file:
        np.save(file, X)
        np.save(file, y)
        file.flush()
        yield file.name


def measure_fit(name, path, timeout=600):
    """Fit the implementation `name` to the data at `path`; return None after `timeout` seconds."""
    if name not in _workers:
        pipe, worker_pipe = _context.Pipe()
        # Not a daemon, in which joblib would use only one core.
        process = _context.Process(target=_serve_fits, args=(name, worker_pipe))
        process.start()
        worker_pipe.close()
        _workers[name] = process, pipe
    pipe = _workers[name][1]
    pipe.send(path)
    pipe.recv()  # The warm-up does not count toward the timeout.
    if pipe.poll(timeout):
        return pipe.recv()
    stop_workers([name])
    return None


def stop_workers(names=None):
    """Terminate the processes of the implementations `names`, by default all."""
    for name in names or list(_workers):
        process, pipe = _workers.pop(name)
        process.kill()
        process.join()
        pipe.close()


def _serve_fits(name, pipe):
    warnings.simplefilter("ignore")
    while True:
        pipe.send(_run_fit(IMPLEMENTATIONS[name], pipe.recv(), pipe))


@cache
def _warm_up(fit, shape, dtype):
    """Load compiled code and start thread pools. A connected graph exercises every stage."""
    fit(np.random.default_rng(0).random(shape, dtype), N_CLUSTERS)


def _run_fit(fit, path, pipe):
    with Path(path).open("rb") as file:
        X, y = np.load(file), np.load(file)
    n_clusters = len(np.unique(y))
    _warm_up(fit, (min(len(X), max(2000, 40_000 // X.shape[1])), X.shape[1]), X.dtype)
    # Release the memory of earlier fits, which this one could reuse without raising the RSS.
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak RSS (VmHWM).
    pipe.send("ready")
    initial_rss, start = _read_memory_megabytes("VmRSS"), perf_counter()
    try:
        labels = fit(X, n_clusters)
    except ValueError as error:
        return {"refused": str(error)}
    result = {
        "seconds": perf_counter() - start,
        "megabytes": _read_memory_megabytes("VmHWM") - initial_rss,
    }
    return result if labels.dtype.kind == "f" else {**result, "ari": score(y, labels, "ari")}


def _read_memory_megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
