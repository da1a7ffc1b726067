"""Speed against the fastest peer, on inputs that differ in overlap, features and clusters."""

from collections import defaultdict
from pathlib import Path

from benchmarks.comparison import compare_runs, summarize_runs
from benchmarks.inputs import Input, read_labelled_csv
from benchmarks.measure import measure_fit, store_data

_DENSITY_PEAKS = ["DPCNLP", "IDPC"]
_SPECTRAL = ["LOFKFSC", "NJW", "GlobalCenterSpectral"]
_SOLVERS = ["Spectral (amg)", "Spectral (lobpcg)", "Spectral (arpack)"]
_LOF = ["local_outlier_factor"], ["scikit-learn LOF"]
_UNKNOWN_N_CLUSTERS = ["AutoCluster (no count)"], ["EVoC"]
_FUZZY = ["FuzzyCMeans"], ["scikit-fuzzy"]
#: Our methods, their peers, the input and the target speed-up.
BENCHMARKS = [
    ([*_DENSITY_PEAKS, "DPCKNN"], ["Genie"], Input("blobs", 10**5, 2), 2),
    (_DENSITY_PEAKS, ["Genie"], Input("blobs", 10**5, 4), 2),
    (_DENSITY_PEAKS, ["Genie"], Input("overlapping", 10**5, 3, 3), 2),
    (_DENSITY_PEAKS, ["Genie"], Input("overlapping", 10**5, 8, 30), 2),
    (_DENSITY_PEAKS, ["Genie"], Input("blobs", 10**6, 2), 3),
    (_DENSITY_PEAKS, ["Genie"], Input("blobs", 10**6, 4, 30), 2),
    (["DPC"], ["pydpc"], Input("blobs", 10**4, 2), 10),
    (["DPC"], ["pydpc"], Input("overlapping", 5000, 8, 3), 10),
    (["LOFKFSC"], _SOLVERS, Input("blobs", 10**5, 2), 2),
    (["LOFKFSC"], _SOLVERS, Input("blobs", 20_000, 64, 30), 2),
    (["LOFKFSC"], _SOLVERS, Input("overlapping", 20_000, 8, 3), 3),
    ([*_SPECTRAL, "KFSC"], _SOLVERS, Input("overlapping", 20_000, 24), 3),
    (*_LOF, Input("blobs", 10**5, 2), 4),
    (*_LOF, Input("blobs", 10**6, 2), 4),
    (*_LOF, Input("overlapping", 50_000, 8, 30), 4),
    (*_LOF, Input("blobs", 20_000, 784, 3), 2),
    (*_LOF, Input("binary", 8000, 300, 1), 1),
    (*_UNKNOWN_N_CLUSTERS, Input("unit vectors", 80_000, 512, 22), 3),
    (*_UNKNOWN_N_CLUSTERS, Input("unit vectors", 40_000, 64, 60), 3),
    (*_FUZZY, Input("blobs", 10**6, 2), 10),
    (*_FUZZY, Input("blobs", 10**5, 8, 3), 10),
    (*_FUZZY, Input("overlapping", 50_000, 4, 30), 10),
    (["DPCDLP"], ["Dense reference"], Input("blobs", 2000, 2), 20),
    (["DPCDLP"], ["Dense reference"], Input("overlapping", 1000, 8, 3), 20),
]
_MAX_REPEATS = 5
_TIME_BUDGET_SECONDS = 10
_TIMEOUT_SECONDS = 600
_MAX_PEER_SLOWDOWN = 2  # A peer that takes this many times as long as the fastest is dropped.
_MIN_EMBEDDING_FEATURES = 100


def benchmark_synthetic_data():
    """Time the implementations alternately on each seed's data, for five seeds or ten seconds."""
    for methods, peers, source, target in BENCHMARKS:
        samples = map(source.generate_data, range(_MAX_REPEATS))
        yield from _compare_with_fastest_peer(methods, peers, source, samples, target)


def benchmark_real_data(directory):
    """Time the spectral methods on each CSV file, and `AutoCluster` on high-dimensional ones."""
    for path in sorted(Path(directory).glob("*.csv*")):
        X, y = read_labelled_csv(path)
        source = Input(path.name.split(".")[0], *X.shape, int(y.max()) + 1)
        samples = [(X, y)] * _MAX_REPEATS
        yield from _compare_with_fastest_peer(_SPECTRAL, _SOLVERS, source, samples, 3)
        if source.features >= _MIN_EMBEDDING_FEATURES:
            yield from _compare_with_fastest_peer(*_UNKNOWN_N_CLUSTERS, source, samples, 1)


def _compare_with_fastest_peer(methods, peers, source, samples, target):
    runs = defaultdict(list)
    for X, y in samples:
        with store_data(X, y) as path:
            results = {name: measure_fit(name, path, _TIMEOUT_SECONDS) for name in methods}
            peer_results = _measure_peers(peers, path)
        for name, result in (results | peer_results).items():
            runs[name].append(result)
        peers = sorted(peer_results, key=lambda name: summarize_runs(runs[name])["seconds"])
        if sum(run["seconds"] for name in runs for run in runs[name]) > _TIME_BUDGET_SECONDS:
            break
    for name in methods:
        row = {"method": name, "peer": peers[0], **source._asdict(), "target": target}
        yield row | compare_runs(runs[name], runs[peers[0]])


def _measure_peers(peers, path):
    """Return the result of each peer that is within `_MAX_PEER_SLOWDOWN` of the fastest."""
    results, timeout = {}, _TIMEOUT_SECONDS
    for name in peers:
        result = measure_fit(name, path, timeout)
        if result and "seconds" in result:
            results[name] = result
            timeout = min(timeout, _MAX_PEER_SLOWDOWN * result["seconds"])
    return {name: result for name, result in results.items() if result["seconds"] <= timeout}
