"""End-to-end latency of compilation, imports, and the commands on a small and a large file."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks.comparison import compare_runs, summarize_runs
from benchmarks.inputs import Input
from reproduce.metrics import score

_IRIS_SCRIPT = (
    "from reproduce.cluster import {0}; from sklearn.datasets import load_iris; "
    "{0}(3).fit(load_iris().data)"
)
_KMEANS_SCRIPT = (
    "import sys, pandas; from sklearn.cluster import KMeans; "
    "from sklearn.preprocessing import scale; table = pandas.read_csv(sys.argv[1]); "
    "table['cluster'] = KMeans(int(sys.argv[3]), random_state=0).fit_predict(scale(table)); "
    "table.to_csv(sys.argv[2], index=False)"
)
# A minimal launcher process starts each job, because a child inherits its parent's peak RSS.
_LAUNCHER_SCRIPT = (
    "import resource, subprocess, sys, time; start = time.perf_counter(); "
    "subprocess.run(sys.argv[1:], check=True, capture_output=True); "
    "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)
_PYTHON = [sys.executable, "-c"]
_COMMAND = Path(sys.executable).with_name("reproduce")
_N_REPEATS = 3
_SMALL_INPUT = Input("blobs", 150, 10)
_LARGE_INPUT = Input("overlapping", 800_000, 12)
_COMPARE_INPUT = Input("overlapping", 10**5, 10)
#: The inputs of ``reproduce cluster`` and of the script, with the target speed-up.
_TARGETS = {
    _SMALL_INPUT: 1,
    _LARGE_INPUT: 2,
    Input("blobs", 10**5, 50, 3): 2,
    Input("blobs", 500_000, 4, 30): 2,
}


def benchmark_startup():
    """Time whole processes: the median of three runs, or one for a first call or a large input."""
    with TemporaryDirectory() as name:
        directory = Path(name)
        yield from _benchmark_first_calls(directory)
        for source, target in _TARGETS.items():
            yield _compare_with_script(directory, source) | {"target": target}
        for source, n_repeats in (_SMALL_INPUT, _N_REPEATS), (_LARGE_INPUT, 1):
            file = _write_csv(directory, source)[0]
            command = [*_build_cluster_command(file, source), "--fit-on", file]
            yield _measure_job(
                f"reproduce cluster --fit-on, {_format_shape(source)}", command, n_repeats
            )
        for source, n_repeats in (_SMALL_INPUT, _N_REPEATS), (_COMPARE_INPUT, 1):
            file = _write_csv(directory, source)[0]
            command = [_COMMAND, "compare", file, "--out", directory / "out.html"]
            yield _measure_job(f"reproduce compare, {_format_shape(source)}", command, n_repeats)


def _benchmark_first_calls(directory):
    """Time each job with an empty cache of kernels, as after an install, and with a filled one."""
    for name in "DPCNLP", "LOFKFSC", "AutoCluster":
        fit, cache = [*_PYTHON, _IRIS_SCRIPT.format(name)], {"NUMBA_CACHE_DIR": directory / name}
        yield _measure_job(f"First {name} fit of Iris, which compiles", fit, 1, **cache)
        yield _measure_job(f"Import and a later {name} fit of Iris", fit, _N_REPEATS, **cache)
    command = _build_cluster_command(_write_csv(directory, _SMALL_INPUT)[0], _SMALL_INPUT)
    job = f"First reproduce cluster, {_format_shape(_SMALL_INPUT)}, which compiles"
    yield _measure_job(job, command, 1, NUMBA_CACHE_DIR=directory / "command")
    command = [*_PYTHON, "import sklearn.cluster"]
    yield _measure_job("Import of sklearn.cluster alone", command, _N_REPEATS)


def _compare_with_script(directory, source):
    """Run ``reproduce cluster`` and the script alternately on the same file."""
    (file, y), output = _write_csv(directory, source), directory / "out.csv"

    def measure_and_score(command):
        result = _measure_command(command)
        labels = pl.read_csv(output, columns=["cluster"]).to_series().to_numpy()
        return result | {"ari": score(y, labels, "ari")}

    script = [*_PYTHON, _KMEANS_SCRIPT, file, output, str(source.clusters)]
    commands = [_build_cluster_command(file, source), script] * _N_REPEATS
    runs = list(map(measure_and_score, commands))
    row = {"method": "reproduce cluster", "peer": "pandas and KMeans", **source._asdict()}
    return row | compare_runs(runs[::2], runs[1::2])


def _build_cluster_command(file, source):
    output = file.with_name("out.csv")
    return [_COMMAND, "cluster", file, "-k", str(source.clusters), "--out", output]


def _format_shape(source):
    return f"{source.rows:,} × {source.features}"


def _write_csv(directory, source):
    """Return the path of a CSV file with the data of `source`, and the true labels."""
    file, (X, y) = directory / "table.csv", source.generate_data()
    pl.DataFrame(X, orient="row").write_csv(file, float_precision=6)
    return file, y


def _measure_job(job, command, n_repeats, **environment):
    runs = [_measure_command(command, **environment) for _ in range(n_repeats)]
    return {"job": job, **summarize_runs(runs)}


def _measure_command(command, **environment):
    launcher = [*_PYTHON, _LAUNCHER_SCRIPT, *command]
    output = subprocess.check_output(launcher, env={**os.environ, **environment})
    seconds, kilobytes = map(float, output.split())
    return {"seconds": seconds, "megabytes": kilobytes / 1024}
