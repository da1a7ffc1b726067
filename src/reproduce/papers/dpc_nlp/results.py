"""The chapter's tables of scores on the real data sets."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache

import pandas as pd

from reproduce import datasets
from reproduce.cluster import neighbor_index
from reproduce.cluster._peaks import convert_fraction_to_count
from reproduce.datasets import Dataset
from reproduce.papers.dpc_nlp import (
    DLP,
    DLP_N_NEIGHBORS,
    KNN_BY_CENTER,
    NLP,
    Baselines,
    Options,
    Variant,
    grid,
)
from reproduce.papers.summaries import aggregate_runs

LOW_DIM = "iris parkinsons sonar seeds new-thyroid ecoli wdbc diabetes vehicle".split()  # noqa: SIM905
#: Seyedi et al.'s nine data sets, of which the paper used eight.
HIGH_DIM = "orl drivface coil20 yeast mfeat segment abalone waveform usps".split()  # noqa: SIM905
#: The metric in each of the paper's tables.
TABLE_METRICS = {4: "f_measure", 5: "rand", 6: "ari", 7: "rand", 8: "ari", 9: "nmi"}
HIGH_DIM_TABLES = (7, 8, 9)
#: By published density-peak method: our name for that form, and its parameters other than k_d.
PUBLISHED_SETTINGS: dict[str, tuple[str, dict[str, float]]] = {
    "DPC-KNN": (KNN_BY_CENTER, {}),
    "IDPC": ("IDPC", {}),
    DLP: (DLP, {"n_neighbors": DLP_N_NEIGHBORS, "alpha": 0.01, "n_iter": 8}),
}
#: By table: the paper's mean lead over DPC-DLP.
PUBLISHED_LEADS = {4: 0.0583, 5: 0.044, 6: 0.3523, 7: 0.043, 8: 0.029}
# The feature count of Sonar, the largest among the paper's low-dimensional data sets.
_MAX_LOW_DIM_FEATURES = 60


def list_claim_sets(number: int, options: Options) -> list[str]:
    """List the data sets that decide Table `number`'s claims. Our Waveform is another sample."""
    names = HIGH_DIM if number in HIGH_DIM_TABLES else LOW_DIM
    return [name for name in names if name not in (options.left_out, "waveform")]


def select_datasets(
    data_sets: Sequence[Dataset], high_dim: bool, options: Options
) -> list[Dataset | str]:
    """List the paper's low- or high-dimensional data sets, by name if not run, then any others."""
    by_name = {dataset.name: dataset for dataset in data_sets}
    paper_names = [name for name in LOW_DIM + HIGH_DIM if name != options.left_out]
    extra = [dataset for dataset in data_sets if dataset.name not in paper_names]
    extra = [d for d in extra if (d.X.shape[1] > _MAX_LOW_DIM_FEATURES) == high_dim]
    names = [name for name in paper_names if (name in HIGH_DIM) == high_dim]
    if any(datasets.available(name) and name not in by_name for name in paper_names):
        names = [name for name in names if name in by_name]  # The user selected a subset.
    return [*(by_name.get(name, name) for name in names), *extra]


@cache
def load_published_table(metric: str) -> pd.DataFrame:
    """Load the baselines' `metric` from Seyedi et al. (2019), by data set and method."""
    scores = grid.load_published_scores()
    scores = scores[scores["metric"] == metric]
    return aggregate_runs(scores.assign(set=scores["name"].map(datasets.get_title)), "value")


def build_tables(
    runs: pd.DataFrame, param_grid: grid.Grid, options: Options
) -> dict[int, pd.DataFrame]:
    """Return each method's best score on every data set of `runs`, in each table's metric."""
    trials = grid.select_trials(runs, param_grid, options)
    best = trials.groupby(["set", "method"])[grid.METRICS].max()
    tables = {}
    for number, metric in TABLE_METRICS.items():
        table = best[metric].unstack()
        if options.baselines is Baselines.PUBLISHED:
            table = load_published_table(metric).join(table[NLP], how="outer")
        tables[number] = table.reindex(columns=grid.METHODS).rename_axis("Data set")
    return tables


def select_claim_rows(number: int, table: pd.DataFrame, options: Options) -> pd.DataFrame:
    """Return the rows of `table` that decide Table `number`'s claims and have every score."""
    return table.reindex(map(datasets.get_title, list_claim_sets(number, options))).dropna()


def compute_implied_mean(number: int) -> float:
    """Return DPC-DLP's published mean in Table `number`, 4 to 6, plus DPC-NLP's published lead."""
    scores = load_published_table(TABLE_METRICS[number])[DLP]
    return scores[list(map(datasets.get_title, LOW_DIM))].mean() + PUBLISHED_LEADS[number]


def rerun_published_settings(dataset: Dataset, seed: int) -> pd.DataFrame:
    """Rerun the baselines at Seyedi et al.'s p or k. ``value`` is their ARI, and ``ari`` ours."""
    scores = grid.load_published_scores().query("metric == 'ari' and name == @dataset.name")
    counts = scores["p"].dropna().apply(convert_fraction_to_count, args=(len(dataset.y),))
    counts, index, rows = scores["k"].fillna(counts), neighbor_index(dataset.X), []
    index.cache_neighbors(int(max([DLP_N_NEIGHBORS, *counts.dropna()])))
    for method, value, k_d in zip(scores["method"], scores["value"], counts, strict=True):
        with suppress(*[ValueError] if method == DLP else []):  # An overflow has no row.
            if method == "FCM":
                labels = grid.predict_fcm_labels(dataset, index, 2.0, seed)
            else:
                name, params = PUBLISHED_SETTINGS[method]
                params = params | {"density_neighbors": int(k_d)}
                result = grid.fit_method(index, dataset.n_classes, name, Variant(), **params)
                labels = result.labels[index.inverse_indices]
            rows.append((method, value, grid.score_labels(dataset, labels)["ari"]))
    return pd.DataFrame(rows, columns=["method", "value", "ari"])
