"""Speed benchmarks by input size, and on edge cases."""

import numpy as np
from sklearn.datasets import make_blobs

from benchmarks.comparison import summarize_runs
from benchmarks.inputs import Input
from benchmarks.measure import measure_fit, store_data

_SCALING_ROWS = [10**3, 10**4, 10**5, 10**6, 10**7]
_MAX_SCALING_ROWS = {
    "DPCNLP": 10**7,
    "AutoCluster": 10**7,
    "Genie": 10**6,
    "LOFKFSC": 10**6,
    "DPCDLP": 10**5,
    "DPC": 10**4,
}
_MIN_SINGLE_RUN_SECONDS = 3
_TIMEOUT_SECONDS = 30
_LINEAR_METHODS = ["AutoCluster (no count)", "FuzzyCMeans (defaults)"]
_ALL_METHODS = [*_LINEAR_METHODS, "DPCNLP (defaults)", "LOFKFSC (defaults)"]
#: Each input, and the methods that are fitted to it.
_DEFAULT_FITS = {
    **{Input("blobs", n, d): _ALL_METHODS for d in (2, 10, 50, 768) for n in (10**4, 10**5)},
    Input("blobs", 10**6, 2): _ALL_METHODS,
    Input("blobs", 10**6, 10): _ALL_METHODS,
    Input("blobs", 10**6, 50): _LINEAR_METHODS,
    Input("overlapping", 10**5, 10, 3): _ALL_METHODS,
    Input("overlapping", 10**5, 10, 30): _ALL_METHODS,
}


def benchmark_scaling():
    """Time each method on 2-D data up to its maximum size; a short fit is run three times."""
    for n_rows in _SCALING_ROWS:
        with store_data(*Input("blobs", n_rows, 2).generate_data()) as path:
            for name in (name for name, limit in _MAX_SCALING_ROWS.items() if n_rows <= limit):
                runs = [measure_fit(name, path)]
                if runs[0]["seconds"] < _MIN_SINGLE_RUN_SECONDS:
                    runs += [measure_fit(name, path) for _ in range(2)]
                yield {"method": name, "rows": n_rows, **summarize_runs(runs)}


def benchmark_default_fits():
    """Time one default fit of each method to each input."""
    for source, names in _DEFAULT_FITS.items():
        with store_data(*source.generate_data()) as path:
            for name in names:
                result = measure_fit(name, path, _TIMEOUT_SECONDS)
                row = {"method": name.removesuffix(" (defaults)"), **source._asdict()}
                yield row | (result or {"over_seconds": _TIMEOUT_SECONDS})


def make_edge_case(case_name, n_rows=10**5):
    """Generate the input `case_name`, a common worst case for optimized implementations."""
    rng, (X, y) = np.random.default_rng(0), Input("blobs", n_rows, 2).generate_data()
    sorted_indices, repeated_indices = np.argsort(X[:, 0]), rng.integers(500, size=n_rows)
    match case_name:
        case "Uniform noise":
            return rng.random(X.shape), y
        case "Sorted rows":
            return X[sorted_indices], y[sorted_indices]
        case "Heavy duplicates":
            return X[repeated_indices], y[repeated_indices]
        case "Whole-number grid":
            return np.round(20 * X), y
        case "A remote island":
            return X + 1e4 * (np.arange(n_rows) < 300)[:, None], y
        case "1,000 clusters":
            return make_blobs(n_rows, centers=1000, center_box=(-300, 300), random_state=0)
        case "150 points":
            return X[:150], y[:150]
    return X, y


def benchmark_edge_cases():
    """Time one method of each family once on each edge case."""
    case_names = ["Plain blobs", "Uniform noise", "Sorted rows", "Heavy duplicates"]
    case_names += ["Whole-number grid", "A remote island", "1,000 clusters", "150 points"]
    names = ["DPCNLP", "DPCDLP", "LOFKFSC", "FuzzyCMeans", "AutoCluster", "local_outlier_factor"]
    for case_name in case_names:
        with store_data(*make_edge_case(case_name)) as path:
            for name in names:
                yield {"input": case_name, "method": name, **measure_fit(name, path)}
