"""The experiments under one reading. They are memoized, so that readings share their runs."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from reproduce import metrics
from reproduce._engine.centroids import update_centers
from reproduce.cluster import GlobalCenterSpectral
from reproduce.cluster._spectral_estimators import MAX_FULL_GRAPH_ROWS
from reproduce.datasets import Dataset, add_outliers
from reproduce.papers.global_center import K_MEANS, PROPOSED, SEEDINGS
from reproduce.papers.global_center.baselines import SeededKMeans
from reproduce.papers.global_center.costs import add_operation_counts
from reproduce.papers.protocol import scale_features
from reproduce.parallel import run_all
from reproduce.study.runner import Method, run_grid, seed_for

MEAN_UPDATE = "Mean update"
MEMBER_UPDATE = "Nearest-member update"
#: The fractions of rows in a resample. At 1, the rows are only shuffled.
FRACTIONS = (1.0, 0.8, 0.5)
OUTLIER_FRACTION = 0.05
#: The range of an outlier's distance from the mean, in units of the farthest row's distance.
OUTLIER_RADII = (2, 10)


class Setup(NamedTuple):
    """Unscaled data sets, the seed, k-means' runs, and the draws of resamples and of outliers."""

    data_sets: tuple[Dataset, ...]
    seed: int
    n_runs: int
    n_draws: int


class Choices(NamedTuple):
    """The parameters that a reading determines."""

    scaling: str  # "minmax", "standard" or "none"
    baseline_scaling: str
    sigmas: tuple[float, ...]
    is_relative: bool  # whether the unit of σ is the widest feature's range
    is_common: bool  # whether all data sets share one σ
    criterion: str  # the score that selects a trial
    duan_uses_matrix: bool


class Results(NamedTuple):
    """Tables with a row per run."""

    trials: pd.DataFrame  # the proposed method at every σ
    selected: pd.DataFrame  # the runs that the paper's figures and tables average
    resamples: pd.DataFrame
    outliers: pd.DataFrame


def check_sizes(data_sets: Sequence[Dataset]) -> None:
    """Raise ValueError if a data set is too large for the paper's fully connected graph."""
    for dataset in data_sets:
        if len(dataset.X) > MAX_FULL_GRAPH_ROWS:
            raise ValueError(
                f"{dataset.title} has {len(dataset.X):,} rows, but the paper's fully connected "
                f"graph supports at most {MAX_FULL_GRAPH_ROWS:,}. Choose smaller data sets."
            )


def run_experiments(setup: Setup, choices: Choices, is_equal: bool = False) -> Results:
    """Run all experiments. With `is_equal`, k-means is also tuned, and all are scaled alike."""
    scaling, n_trials = choices.scaling, len(choices.sigmas)
    baseline_scaling = scaling if is_equal else choices.baseline_scaling
    trials = _run_sigma_grid(setup, scaling, choices.sigmas, choices.is_relative)
    best = select_trials(trials, choices.criterion, choices.is_common)
    baselines = _run_baselines(setup, baseline_scaling, n_trials if is_equal else setup.n_runs)
    is_k_means = baselines["method"] == K_MEANS
    k_means, seedings = baselines[is_k_means], baselines[~is_k_means]
    if is_equal:
        k_means = select_trials(k_means, choices.criterion)
    initial_rows = tuple(k_means["initial_rows_"]) if is_equal else None
    selected = pd.concat([k_means, seedings, best], ignore_index=True).drop(columns="initial_rows_")
    resamples = pd.concat(
        [
            _resample_baselines(setup, baseline_scaling, initial_rows),
            _resample_proposed(setup, scaling, tuple(best["sigma"])),
        ],
        ignore_index=True,
    )
    tables = (add_operation_counts(t, choices.duan_uses_matrix) for t in (selected, resamples))
    return Results(trials, next(tables), next(tables), run_with_outliers(setup, scaling))


def select_trials(trials: pd.DataFrame, criterion: str, is_common: bool = False) -> pd.DataFrame:
    """Select each data set's trial with the highest `criterion`, then ARI, then the earliest.

    With `is_common`, the scores are first averaged over the data sets at each value of the grid.
    """
    scores = trials[list(dict.fromkeys([criterion, "ari"]))]
    if is_common:
        scores = scores.groupby(trials["grid_value"]).transform("mean", skipna=False)
    ranked = trials.loc[scores.sort_values(list(scores), ascending=False, kind="stable").index]
    return ranked.drop_duplicates("set").sort_index()


def _scale_datasets(setup: Setup, scaling: str) -> list[Dataset]:
    return [scale_features(dataset, scaling) for dataset in setup.data_sets]


def _get_sizes(dataset: Dataset) -> dict[str, Any]:
    n, p = dataset.X.shape
    return {"set": dataset.title, "n_rows": n, "n_features": p, "n_clusters": dataset.n_classes}


def _run_methods(setup: Setup, scaling: str, methods: dict, *keep: str) -> pd.DataFrame:
    runs = run_grid(methods, _scale_datasets(setup, scaling), setup.seed, keep=["n_iter_", *keep])
    sizes = pd.DataFrame(map(_get_sizes, setup.data_sets))
    return runs.rename(columns={"n_iter_": "n_iter"}).merge(sizes, on="set")


@lru_cache
def _run_sigma_grid(setup: Setup, scaling: str, sigmas: tuple, is_relative: bool) -> pd.DataFrame:
    def make_grid(dataset: Dataset) -> dict[str, np.ndarray]:
        return {"sigma": np.multiply(sigmas, dataset.widest_range if is_relative else 1)}

    method = Method(GlobalCenterSpectral(n_neighbors=None), make_grid)
    runs = _run_methods(setup, scaling, {PROPOSED: method})
    return runs.assign(grid_value=sigmas * len(setup.data_sets))


@lru_cache
def _run_baselines(setup: Setup, scaling: str, n_runs: int) -> pd.DataFrame:
    methods = {K_MEANS: Method(SeededKMeans(), n_runs=n_runs)}
    methods |= {name: Method(SeededKMeans(init=name), n_runs=1) for name in SEEDINGS}
    return _run_methods(setup, scaling, methods, "initial_rows_")


@lru_cache
def _resample_baselines(setup: Setup, scaling: str, initial_rows: tuple | None) -> pd.DataFrame:
    """Run the baselines on resamples. `initial_rows` fixes k-means' centres on each data set."""
    jobs = []
    for i, dataset in enumerate(_scale_datasets(setup, scaling)):
        inits = {K_MEANS: dataset.X[list(initial_rows[i])] if initial_rows else "random"}
        inits |= {name: name for name in SEEDINGS}
        models = {name: SeededKMeans(dataset.n_classes, init) for name, init in inits.items()}
        jobs.append((dataset, models, setup.n_draws, setup.seed))
    return pd.concat(run_all(run_resamples, jobs, "resamples"))


@lru_cache
def _resample_proposed(setup: Setup, scaling: str, sigmas: tuple) -> pd.DataFrame:
    jobs = []
    for dataset, sigma in zip(_scale_datasets(setup, scaling), sigmas, strict=True):
        model = GlobalCenterSpectral(dataset.n_classes, sigma=sigma, n_neighbors=None)
        jobs.append((dataset, {PROPOSED: model}, setup.n_draws, setup.seed))
    return pd.concat(run_all(run_resamples, jobs, "resamples"))


def run_resamples(dataset: Dataset, models: dict, n_draws: int, seed: int) -> pd.DataFrame:
    """Fit `models` to `n_draws` shuffled samples of each of the `FRACTIONS` of the rows."""
    rows = []
    for fraction, run in product(FRACTIONS, range(n_draws)):
        sample = dataset.subsample(fraction, seed_for(seed, dataset.name, fraction, run))
        is_scored, row = sample.y >= 0, _get_sizes(sample) | {"fraction": fraction, "run": run}
        for name, model in models.items():
            ari = metrics.score(sample.y[is_scored], model.fit_predict(sample.X)[is_scored], "ari")
            rows.append(row | {"method": name, "ari": ari, "n_iter": model.n_iter_})
    return pd.DataFrame(rows)


@lru_cache
def run_with_outliers(setup: Setup, scaling: str) -> pd.DataFrame:
    """Return the fraction of rows that change cluster, for each draw of added outliers."""
    data_sets = _scale_datasets(setup, scaling)
    jobs = [(d, setup.n_draws, seed_for(setup.seed, d.name, "outliers")) for d in data_sets]
    return pd.concat(run_all(_run_outlier_draws, jobs, "outliers"), ignore_index=True)


def _run_outlier_draws(dataset: Dataset, n_draws: int, seed: int) -> pd.DataFrame:
    rng, X, rows = np.random.default_rng(seed), dataset.X, []
    # Both updates start at the member nearest each class's mean, so that seeding has no effect.
    classes = [X[dataset.y == label] for label in range(dataset.n_classes)]
    centers = np.array([c[np.linalg.norm(c - c.mean(axis=0), axis=1).argmin()] for c in classes])
    draws = [
        add_outliers(dataset, OUTLIER_FRACTION, rng, radii=OUTLIER_RADII).X for _ in range(n_draws)
    ]
    for method, to_member in (MEAN_UPDATE, False), (MEMBER_UPDATE, True):
        clean_labels = update_centers(X, centers, to_member).labels
        for points in draws:
            labels = update_centers(points, centers, to_member).labels[: len(X)]
            reassigned = 1 - metrics.score(clean_labels, labels, "accuracy")
            rows.append({"set": dataset.title, "method": method, "reassigned": reassigned})
    return pd.DataFrame(rows)
