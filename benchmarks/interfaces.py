"""Benchmarks of single calls, after a warm-up: prediction, preprocessing, studies and fits."""

from io import BytesIO
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

from benchmarks.inputs import N_CLUSTERS, Input
from reproduce import cluster, datasets, study
from reproduce.tabular import TablePreprocessor

_N_TRAINING_ROWS = 10_000
_N_TRIALS = 3
_N_FUZZY_ITERATIONS = 100
_STUDY_METHODS = ["DPC-NLP", "LOF-KFSC", "AutoCluster", "K-means"]
_SMALL_INPUT = Input("overlapping", 150, 10)
_WARMUP_INPUT = Input("overlapping", 2000, 10)
_GRID_INPUT = Input("overlapping", 2000, 10)
_PREDICTION_INPUT = Input("overlapping", 10**6, 10)
_TABLE_INPUT = Input("overlapping", 800_000, 12)
_STUDY_INPUT = Input("overlapping", 20_000, 10)
_WIDE_INPUTS = [
    Input("overlapping", 1000, 64, 3),
    Input("blobs", 4000, 300, 30),
    Input("overlapping", 4000, 3000),
]
_FUZZY_INPUTS = [
    Input("overlapping", 10**5, 8, 10),
    Input("overlapping", 10**5, 8, 100),
    Input("blobs", 20_000, 2, 100),
    Input("blobs", 20_000, 2, 1000),
]


def benchmark_interfaces():
    """Time each call on a small and a large input."""
    yield from benchmark_prediction()
    for benchmark, large in (benchmark_preprocessor, _TABLE_INPUT), (benchmark_study, _STUDY_INPUT):
        list(benchmark(_WARMUP_INPUT))
        yield from benchmark(_SMALL_INPUT)
        yield from benchmark(large)
    yield from benchmark_grid_search()
    cluster.AutoCluster().fit(_WARMUP_INPUT._replace(features=100).generate_data()[0])
    for source in _WIDE_INPUTS:
        X = source.generate_data(1)[0]
        yield _time_call("AutoCluster().fit", source, cluster.AutoCluster().fit, X)
    yield from map(benchmark_fuzzy_iteration, _FUZZY_INPUTS)


def benchmark_prediction():
    """Time `predict` of models that were fitted to `_N_TRAINING_ROWS` rows."""
    X = _PREDICTION_INPUT.generate_data(1)[0]
    for name in "AutoCluster", "DPCNLP", "FuzzyCMeans":
        model = getattr(cluster, name)(N_CLUSTERS).fit(X[:_N_TRAINING_ROWS])
        model.predict(X[:_N_TRAINING_ROWS])
        for source in _PREDICTION_INPUT._replace(rows=100), _PREDICTION_INPUT:
            yield _time_call(f"{name}.predict", source, model.predict, X[-source.rows :])


def benchmark_preprocessor(source):
    """Time `TablePreprocessor` on a pandas frame, in which 1% of one column is missing."""
    frame, model = pd.DataFrame(source.generate_data(1)[0]).add_prefix("x"), TablePreprocessor()
    frame.iloc[::100, 0] = np.nan
    yield _time_call("TablePreprocessor.fit_transform", source, model.fit_transform, frame)
    yield _time_call("TablePreprocessor.transform", source, model.transform, frame)


def benchmark_study(source):
    """Time a study, and then the retrieval of its labels and the rendering of its plots."""
    methods = {name: study.METHODS[name] for name in _STUDY_METHODS}
    data = datasets.Dataset("data", "Data", *source.generate_data(1), "")
    start = perf_counter()
    result = study.run(methods, [data], n_tries=_N_TRIALS, n_runs=1)
    yield {"call": "study.run", **source._asdict(), "seconds": perf_counter() - start}
    with TemporaryDirectory() as directory:
        calls = {
            "get_labels": lambda: [result.get_labels(name, data.title) for name in methods],
            "plot_clusterings": lambda: result.plot_clusterings().savefig(BytesIO()),
            "save": lambda: result.save(directory),
        }
        for name, function in calls.items():
            yield _time_call(f"result.{name}", source, function)


def benchmark_fuzzy_iteration(source):
    """Time an iteration as the difference of two fits, which cancels the initialization."""
    X = source.generate_data(1)[0]
    seconds, iteration_counts = [], []
    for max_iter in 1, 1 + _N_FUZZY_ITERATIONS:
        model = cluster.FuzzyCMeans(source.clusters, m=2, max_iter=max_iter, tol=0)
        seconds.append(min(_time_call("", source, model.fit, X)["seconds"] for _ in range(3)))
        iteration_counts.append(model.n_iter_)
    quotient = (seconds[1] - seconds[0]) / (iteration_counts[1] - iteration_counts[0])
    return {"call": "FuzzyCMeans, one iteration", **source._asdict(), "seconds": quotient}


def benchmark_grid_search():
    """Time 1,000 settings of DPC-NLP in a study, and in a joblib loop that computes only ARI."""
    X, y = _GRID_INPUT.generate_data(1)
    grid = {"density_neighbors": range(2, 42), "n_neighbors": range(2, 27)}
    estimator = cluster.DPCNLP(N_CLUSTERS)
    settings = study.Method(estimator, grid).list_settings(None)

    def run_study(settings):
        study.run({"DPC-NLP": study.Method(estimator, settings)}, [(X, y)], scale="none")

    def run_loop(settings):
        Parallel(-1)(delayed(_fit_and_score)(estimator, setting, X, y) for setting in settings)

    for name, function in ("study.run", run_study), ("joblib loop", run_loop):
        for _ in range(_N_TRIALS):  # Start the workers, and load the kernels in each.
            function(settings[:8])
        yield _time_call(f"{name}, {len(settings):,} fits", _GRID_INPUT, function, settings)


def _fit_and_score(estimator, setting, X, y):
    return adjusted_rand_score(y, clone(estimator).set_params(**setting).fit_predict(X))


def _time_call(name, source, function, *arguments):
    start = perf_counter()
    function(*arguments)
    return {"call": name, **source._asdict(), "seconds": perf_counter() - start}
