"""The plausible readings of the paper, and its claims under each."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import product
from typing import Any

import pandas as pd

from reproduce import datasets
from reproduce.datasets import Dataset
from reproduce.papers import dpc_nlp, protocol
from reproduce.papers.claims import Finding
from reproduce.papers.dpc_nlp import (
    Baselines,
    Options,
    Variant,
    claims,
    grid,
    operations,
    results,
    shapes,
)
from reproduce.papers.multiverse import Multiverse, Reading
from reproduce.parallel import run_all

#: Each axis's labels and values, in the order of the fields of `Options` and then of `Variant`.
AXES: dict[str, dict[str, Any]] = {
    "Feature scaling": {"to [0, 1]": "minmax", "none": "none", "z-scores": "standard"},
    "Baselines": {baselines.value: baselines for baselines in Baselines},
    "Data set left out": {
        title: title.lower()
        for title in ("USPS", "ORL", "COIL20", "Mfeat", "Segment", "Abalone", "Waveform")
    },
    "DPC-DLP's steps": {"8": 8, "4": 4, "6": 6, "10": 10},
    "DPC-DLP's α": {"1": 1.0, "0.01": 0.01},
    "Length scale": {"1, as printed": False, "automatic": True},
    "Backbone size": {"k_d": 0, "max(k_d, 10)": 10},
    "A raised k": {"stays raised": False, "is reset": True},
}
STEP_COUNTS = tuple(sorted(AXES["DPC-DLP's steps"].values()))
#: The largest p on USPS, for all methods. At p = 50% its neighbour lists would take 700 MB.
MAX_USPS_FRACTION = 0.01
#: On USPS, FCM tries one in this many values of m.
USPS_FUZZIFIER_STEP = 5
N_BLOB_ROWS = 400


def parse_reading(reading: Reading) -> Options:
    """Convert the labels in `reading` to their values."""
    values = [AXES[axis][reading[axis]] for axis in AXES]
    scaling, baselines, left_out, n_iter, alpha, *variant = values
    return Options(scaling, baselines, left_out, n_iter, alpha, Variant(*variant))


def _run_distinct(function: Callable[..., Any], jobs: list[Any], description: str) -> list[Any]:
    """Call `run_all`, and run equal `jobs` only once."""
    distinct = list(dict.fromkeys(jobs))
    by_job = dict(zip(distinct, run_all(function, distinct, description), strict=True))
    return [by_job[job] for job in jobs]


def run_experiments(
    readings: Sequence[Options],
    real_sets: Sequence[Dataset],
    param_grid: grid.Grid,
    seed: int,
    *,
    n_draws: int = shapes.N_DRAWS,
    flip_sizes: Sequence[int] = shapes.FLIP_DENSITY_NEIGHBORS,
    n_blob_rows: int = N_BLOB_ROWS,
) -> Iterator[dict[str, Any]]:
    """Yield the results of every experiment, by name, under each of `readings`."""
    scale, shape_sets = cache(protocol.scale_features), shapes.load_shapes(seed)
    fixed = sorted({(dpc_nlp.DLP_N_NEIGHBORS, o.alpha, o.n_iter) for o in readings})
    param_grid = param_grid._replace(extra_dlp_settings=tuple(fixed))
    fractions = tuple(p for p in param_grid.density_fractions if p <= MAX_USPS_FRACTION)
    fuzzifiers = param_grid.fuzzifiers[::USPS_FUZZIFIER_STEP]
    grids = {"usps": param_grid._replace(density_fractions=fractions, fuzzifiers=fuzzifiers)}
    methods = list(grid.METHODS)
    if any(options.baselines is Baselines.RELEASED for options in readings):
        methods += [dpc_nlp.FCM_RANDOM_START, dpc_nlp.KNN_BY_CENTER]
    # The largest data sets are scheduled first, to balance the load on the workers.
    real_sets = sorted(real_sets, key=lambda dataset: -dataset.X.size)
    searches = [(d, grids.get(d.name, param_grid), methods) for d in real_sets]
    shape_grid = shapes.extend_grid(param_grid)
    cmc_grid = shape_grid._replace(
        density_fractions=(*shape_grid.density_fractions, shapes.CMC_FRACTION)
    )
    searches += [
        (dataset, cmc_grid if name == "cmc" else shape_grid, [dpc_nlp.DLP, dpc_nlp.NLP])
        for name, dataset in shape_sets.items()
    ]
    variants = {
        scaling: sorted({o.variant for o in readings if o.scaling == scaling})
        for scaling in sorted({options.scaling for options in readings})
    }
    jobs = [
        (scale(dataset, scaling), dataset_grid, names, variants[scaling], seed)
        for (dataset, dataset_grid, names), scaling in product(searches, variants)
    ]
    grid_runs = run_all(grid.search_grid, jobs, "grids")

    # Every k_d on CMC is at least 10, so min_backbone_size has no effect; DPC-DLP never raises k.
    noise_jobs, step_jobs = [], []
    for options in readings:
        cmc, variant = scale(shape_sets["cmc"], options.scaling), options.variant
        variant = variant._replace(min_backbone_size=0)
        noise_jobs.append((cmc, variant, param_grid.nlp_neighbors, n_draws, seed))
        step_jobs.append((cmc, variant._replace(reset_neighbors=False), options.alpha))
    flip_jobs = [(*job, STEP_COUNTS, flip_sizes) for job in step_jobs]
    count_jobs = [(n_blob_rows, options.variant, seed) for options in readings]
    outputs = {
        "flips": _run_distinct(shapes.run_single_flips, flip_jobs, "single wrong labels"),
        "steps": _run_distinct(shapes.run_diffusion_steps, step_jobs, "diffusion steps"),
        "contained": _run_distinct(shapes.run_label_noise, noise_jobs, "label noise"),
        "operations": _run_distinct(operations.measure_growth, count_jobs, "operations"),
    }
    for index, options in enumerate(readings):
        by_dataset = grid_runs[list(variants).index(options.scaling) :: len(variants)]
        runs = [by_variant[options.variant] for by_variant in by_dataset]
        yield {name: output[index] for name, output in outputs.items()} | {
            "shape_sets": {name: scale(d, options.scaling) for name, d in shape_sets.items()},
            "shape_runs": dict(zip(shape_sets, runs[len(real_sets) :], strict=True)),
            "runs": pd.concat(runs[: len(real_sets)], ignore_index=True),
        }


def fit_shape(
    name: str, output: dict[str, Any], param_grid: grid.Grid, options: Options, any_k: bool = False
) -> pd.DataFrame:
    """Fit the best settings on the shape data set `name`; with `any_k`, at any of DPC-NLP's k."""
    runs = output["shape_runs"][name]
    if any_k:
        trials = grid.filter_dlp(runs, param_grid.list_dlp_settings(param_grid.nlp_neighbors))
    else:
        trials = grid.select_trials(runs, param_grid, options)
    return shapes.fit_best_settings(output["shape_sets"][name], trials, options.variant)


def check_claims(
    output: dict[str, Any], param_grid: grid.Grid, options: Options, equal_treatment: bool = False
) -> dict[str, Finding]:
    """Test every claim on one `output` of `run_experiments`, and return findings by number."""
    cmc, flips = output["shape_sets"]["cmc"], output["flips"]
    losses = flips.loc[flips["is_valid"] & (flips["n_iter"] == options.n_iter), "loss"]
    equal = options._replace(baselines=Baselines.EQUAL)
    findings = [
        claims.check_error_spread(cmc, losses),
        *(claims.check_containment(stage, cmc, output["contained"]) for stage in shapes.Stage),
        claims.check_extra_iterations(cmc, output["steps"]["errors"]),
        claims.check_time_bound(operations.fit_exponents(output["operations"])),
    ]
    for name, dataset in output["shape_sets"].items():
        fits = fit_shape(name, output, param_grid, options)
        equal_fits = fit_shape(name, output, param_grid, equal) if equal_treatment else None
        findings.append(claims.check_shape(name, dataset, fits, equal_fits))
        if name in claims.TUNED_K_CLAIMS:
            fits = fit_shape(name, output, param_grid, options, any_k=True)
            findings.append(claims.check_tuned_k(name, dataset, fits, equal_fits))
    tables = results.build_tables(output["runs"], param_grid, options)
    equal_tables = (
        results.build_tables(output["runs"], param_grid, equal) if equal_treatment else {}
    )
    findings += [claims.check_table(n, options, tables, equal_tables) for n in claims.TABLE_CLAIMS]
    return {str(finding.claim.number): finding for finding in findings if finding.claim}


def evaluate_readings(readings: list[Reading], seed: int) -> Iterator[list[Finding]]:
    """Yield the findings under each of `readings`. A missing download raises an error."""
    all_options, param_grid = list(map(parse_reading, readings)), grid.Grid()
    names = {name for o in all_options for n in (4, 7) for name in results.list_claim_sets(n, o)}
    names -= set() if datasets.available("drivface") else {"drivface"}
    real_sets = protocol.load_sets(sorted(names), [], seed)
    outputs = run_experiments(all_options, real_sets, param_grid, seed)
    for options, output in zip(all_options, outputs, strict=True):
        yield list(check_claims(output, param_grid, options).values())


MULTIVERSE = Multiverse({axis: list(AXES[axis]) for axis in AXES}, evaluate_readings, 168)
#: The reading that the authors most plausibly used.
PROTOCOL = parse_reading(MULTIVERSE.protocol)
