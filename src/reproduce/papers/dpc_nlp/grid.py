"""Grid searches over the parameters of DPC-NLP and its baselines."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from hashlib import sha256
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from reproduce import cluster, metrics
from reproduce._engine import fuzzy
from reproduce.cluster import _peaks
from reproduce.datasets import Dataset
from reproduce.papers import dpc_nlp
from reproduce.papers.dpc_nlp import DLP, FCM_RANDOM_START, KNN_BY_CENTER, NLP, Options, Variant
from reproduce.study import methods as study_methods
from reproduce.study.runner import MAX_CACHED_NEIGHBORS, seed_for

#: The columns of the paper's tables.
METHODS = ["FCM", "DPC-KNN", "IDPC", DLP, NLP]
#: The estimators' parameters, and their symbols in the chapter.
SYMBOLS = {"density_neighbors": "k_d", "n_neighbors": "k", "alpha": "α", "n_iter": "T"}
DLP_PARAMS = ["n_neighbors", "alpha", "n_iter"]
METRICS = ["f_measure", "rand", "ari", "nmi", "accuracy"]
N_RUNS = 10
#: FCM is scored at its iteration limit, whether or not it has converged.
ignore_convergence = partial(warnings.catch_warnings, action="ignore", category=ConvergenceWarning)


class Grid(NamedTuple):
    """Parameter values. DPC-DLP has as many combinations of k, α and T as DPC-NLP has k.

    `extra_dlp_settings` are further (k, α, T), which the equally tuned comparison does not use.
    """

    density_fractions: Sequence[float] = study_methods.DENSITY_FRACTIONS
    nlp_neighbors: Sequence[int] = study_methods.NLP_NEIGHBOR_COUNTS
    dlp_neighbors: Sequence[int] = study_methods.DLP_NEIGHBOR_COUNTS
    dlp_alphas: Sequence[float] = study_methods.ALPHAS
    dlp_iterations: Sequence[int] = study_methods.DLP_ITERATION_COUNTS
    fuzzifiers: Sequence[float] = study_methods.FUZZIFIERS
    include_published: bool = True
    extra_dlp_settings: tuple[tuple[int, float, int], ...] = ()

    def get_density_neighbors(self, dataset: Dataset) -> list[int]:
        """Return the values of k_d: one for each fraction p, and those of the published scores."""
        scores, n_samples = load_published_scores(), len(dataset.y)
        scores = scores[(scores["name"] == dataset.name) & self.include_published]
        fractions = [*self.density_fractions, *scores["p"].dropna()]
        counts = {_peaks.convert_fraction_to_count(p, n_samples) for p in fractions}
        return sorted(k for k in counts | set(scores["k"].dropna().astype(int)) if k < n_samples)

    def refine_density_neighbors(self, dataset: Dataset) -> list[int]:
        """Return as many k_d as DPC-NLP has settings, or every k_d in range if there are fewer."""
        counts = self.get_density_neighbors(dataset)
        low, high, n_trials = counts[0], counts[-1], len(counts) * len(self.nlp_neighbors)
        # Log-spaced, but at least 1 apart, so that rounding creates no duplicates.
        spaced = np.maximum(np.geomspace(low, high, n_trials).round(), low + np.arange(n_trials))
        return sorted({*counts, *spaced[spaced <= high].astype(int).tolist()})

    def list_dlp_settings(self, neighbors: Sequence[int] = ()) -> list[tuple[int, float, int]]:
        """List DPC-DLP's (k, α, T), with `neighbors` in place of `dlp_neighbors` if given."""
        return list(product(neighbors or self.dlp_neighbors, self.dlp_alphas, self.dlp_iterations))

    def list_settings(self, method: str) -> list[dict[str, Any]]:
        """List the settings of a density-peak `method` at one k_d."""
        if method == DLP:
            settings = sorted({*self.list_dlp_settings(), *self.extra_dlp_settings})
            return [dict(zip(DLP_PARAMS, setting, strict=True)) for setting in settings]
        return [{"n_neighbors": k} for k in self.nlp_neighbors] if method == NLP else [{}]


QUICK_GRID = Grid(
    (0.005, 0.01, 0.02, 0.04), (3, 5, 10, 20), (3, 10), (0.01, 1.0), (8,), (2.0,), False
)


@cache
def load_published_scores() -> pd.DataFrame:
    """Load the baselines' scores in Seyedi et al. (2019), each with its p or k."""
    table = pd.read_csv(Path(__file__).with_name("seyedi2019-tables.csv"))
    table = table[table["dataset"] != "waveform"]  # Our Waveform is a different sample.
    return table.rename(columns={"dataset": "name"}).replace({"metric": {"ri": "rand"}})


def fit_method(index: Any, n_clusters: int, method: str, variant: Variant, **params: Any) -> Any:
    """Return the `PeakResult` of a density-peak `method`, without the estimator's overhead."""
    k_d = params.pop("density_neighbors")
    scale = _peaks.choose_length_scale(index, n_clusters, k_d) if variant.auto_length_scale else 1.0
    arguments = index, n_clusters, k_d, scale
    if method in ("DPC-KNN", KNN_BY_CENTER):
        return _peaks.fit_dpc_knn(*arguments, by_center=method == KNN_BY_CENTER)
    params["min_backbone_size"] = variant.min_backbone_size
    if method == NLP:
        return _peaks.fit_dpc_nlp(*arguments, reset_neighbors=variant.reset_neighbors, **params)
    function: Any = _peaks.fit_idpc if method == "IDPC" else _peaks.fit_dpc_dlp
    return function(*arguments, **params)


def predict_fcm_labels(dataset: Dataset, index: Any, m: float, seed: int) -> np.ndarray:
    """Fit FCM from k-means on the `index` of `dataset`, and return a label for each row."""
    model = cluster.FuzzyCMeans(
        dataset.n_classes, m=m, random_state=seed_for(seed, dataset.name, 0)
    )
    with ignore_convergence():
        return model.fit_predict(index)


def score_labels(dataset: Dataset, labels: np.ndarray) -> dict[str, float]:
    """Compute `METRICS` on the rows that have a class."""
    return metrics.scores(dataset.y[dataset.y >= 0], labels[dataset.y >= 0], METRICS)


def search_grid(
    dataset: Dataset, grid: Grid, methods: Sequence[str], variants: Sequence[Variant], seed: int
) -> dict[Variant, pd.DataFrame]:
    """Score every setting of `methods`, and return a row per trial for each of `variants`.

    Variants that give a method the same centres and backbones share its fits. A setting at which
    DPC-DLP's scores overflow has no row.
    """
    index, n_clusters = cluster.neighbor_index(dataset.X), dataset.n_classes
    counts = grid.get_density_neighbors(dataset)
    max_neighbors = max(counts[-1], *grid.nlp_neighbors)
    index.cache_neighbors(min(max_neighbors, MAX_CACHED_NEIGHBORS // index.n_points))
    scores: dict[bytes, dict[str, float]] = {}  # Many settings give the same labels.

    def run_trials(method: str, variant: Variant, k_d: int) -> Iterator[dict[str, Any]]:
        for setting in grid.list_settings(method):
            params = {"density_neighbors": k_d} | setting
            with suppress(*[ValueError] if method == DLP else []):
                labels = fit_method(index, n_clusters, method, variant, **params).labels
                if (digest := sha256(labels.astype(np.int32)).digest()) not in scores:
                    scores[digest] = score_labels(dataset, labels[index.inverse_indices])
                yield {"method": method} | params | scores[digest]

    with ignore_convergence():
        fcm_rows = list(_run_fcm(dataset, index, grid, methods, seed))
    rows = {variant: list(fcm_rows) for variant in variants}
    refined_methods = [method for method in methods if method in ("DPC-KNN", "IDPC")]
    peak_methods = [method for method in methods if not method.startswith("FCM")]
    for k_d in grid.refine_density_neighbors(dataset) if refined_methods else counts:
        shared_rows: dict[tuple[Any, ...], list[dict[str, Any]]] = {}
        for variant in variants:
            result = fit_method(index, n_clusters, "DPC-KNN", variant, density_neighbors=k_d)
            for method in peak_methods if k_d in counts else refined_methods:
                size = 0 if "KNN" in method else max(k_d, variant.min_backbone_size)
                is_reset = method == NLP and variant.reset_neighbors
                key = method, result.peaks.centers.tobytes(), size, is_reset
                if key not in shared_rows:
                    shared_rows[key] = list(run_trials(method, variant, k_d))
                rows[variant] += shared_rows[key]
    columns = ["set", "method", "m", *SYMBOLS, *METRICS]
    return {v: pd.DataFrame(rows[v], columns=columns).assign(set=dataset.title) for v in variants}


def _run_fcm(
    dataset: Dataset, index: Any, grid: Grid, methods: Sequence[str], seed: int
) -> Iterator[dict[str, Any]]:
    """Score FCM from k-means at each m, and from random memberships at m = 2 as a mean of runs."""
    X, n_clusters = dataset.X, dataset.n_classes
    for m in grid.fuzzifiers if "FCM" in methods else ():
        labels = predict_fcm_labels(dataset, index, m, seed)
        yield {"method": "FCM", "m": m} | score_labels(dataset, labels)
    if FCM_RANDOM_START in methods:
        rng, scores = np.random.default_rng(seed_for(seed, dataset.name, 0)), []
        for _ in range(N_RUNS):
            weights = rng.dirichlet(np.ones(n_clusters), len(X)).T ** 2
            initial = weights @ X / weights.sum(axis=1, keepdims=True)
            centers, _ = fuzzy.fit_centers(X, initial, 2.0, max_iter=100)
            scores.append(
                score_labels(dataset, fuzzy.compute_memberships(X, centers, 2.0).argmax(1))
            )
        yield {"method": FCM_RANDOM_START, "m": 2.0, **pd.DataFrame(scores).mean().to_dict()}


def filter_dlp(runs: pd.DataFrame, settings: Sequence[tuple[int, float, int]]) -> pd.DataFrame:
    """Drop the trials of DPC-DLP whose (k, α, T) is not in `settings`."""
    return runs[(runs["method"] != DLP) | pd.MultiIndex.from_frame(runs[DLP_PARAMS]).isin(settings)]


def select_trials(runs: pd.DataFrame, grid: Grid, options: Options) -> pd.DataFrame:
    """Return the trials that `options.baselines` allows each of `METHODS`."""
    if options.baselines is dpc_nlp.Baselines.EQUAL:
        return filter_dlp(runs[runs["method"].isin(METHODS)], grid.list_dlp_settings())
    runs = filter_dlp(runs, [(dpc_nlp.DLP_N_NEIGHBORS, options.alpha, options.n_iter)])
    runs = runs[~runs["method"].isin(["FCM", "DPC-KNN"])]
    return runs.replace({"method": {FCM_RANDOM_START: "FCM", KNN_BY_CENTER: "DPC-KNN"}})


def get_trial_params(trial: pd.Series) -> dict[str, Any]:
    """Return the parameters of a density-peak method's row from `search_grid`."""
    params = trial[list(SYMBOLS)].dropna()
    return {name: value if name == "alpha" else int(value) for name, value in params.items()}


def format_params(params: dict[str, Any]) -> str:
    """Format `params`, as in "k_d = 15, k = 4"."""
    return ", ".join(f"{SYMBOLS[name]} = {value:g}" for name, value in params.items())
