"""The choices that the paper leaves open, and all experiments under any reading of them."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from reproduce.datasets import Dataset
from reproduce.papers import protocol
from reproduce.papers.claims import Finding
from reproduce.papers.lof_kfsc import DATASET_NAMES, KFSC, LOF, NJW, UNWEIGHTED, claims, noise
from reproduce.papers.lof_kfsc.curves import SIGMAS, Options, run_curves
from reproduce.papers.multiverse import Multiverse, Reading
from reproduce.parallel import run_all
from reproduce.study.methods import T_VALUES

N_RUNS = 10
GRIDS: dict[str, Sequence[float]] = {
    NJW: SIGMAS,
    KFSC: T_VALUES,
    LOF: T_VALUES,
    UNWEIGHTED: T_VALUES,
}
#: For each field of `Options`, in order: the name of its axis, and its values by label.
AXES: dict[str, dict[str, Any]] = {
    "Scaling": {"[0, 1]": "minmax", "z-scores": "standard", "none": "none"},
    "NJW's σ": {"absolute": False, "relative to range": True},
    "Prototypes C": {"20": 20, "10": 10, "one per cluster": None},
    "Fuzzifier m": {"1.3": 1.3, "2": 2.0},
    "Kernel width s²": {"2 × variance": 2.0, "0.5 × variance": 0.5},
    "Fuzzy iterations": {"to convergence": True, "none": False},
    "Neighbours": {"by distance": False, "by affinity": True},
    "Extra components": {"joined": True, "not joined": False},
    "k-means starts": {"10": True, "1": False},
}


def parse_reading(reading: Reading) -> Options:
    """Convert the labels in `reading` to `Options`."""
    return Options(*(values[reading[axis]] for axis, values in AXES.items()))


def run_experiments(
    data_sets: Sequence[Dataset],
    grids: dict[str, Sequence[float]],
    readings: Sequence[Options],
    n_runs: int,
    seed: int,
) -> list[claims.Results]:
    """Run every experiment under each of `readings`, with `n_runs` runs or draws."""
    seeds = [protocol.seed_for(seed, "draw", draw) for draw in range(n_runs)]
    jobs = [(options, seeds) for options in readings]
    tables: list[list[pd.DataFrame]] = [
        run_curves(data_sets, grids, readings, n_runs, seed),
        run_all(noise.run_detection, jobs, "detection"),
        run_all(noise.run_noise, jobs, "noise"),
        run_all(noise.run_sweep, jobs, "sweep"),
        run_all(noise.run_with_outliers, [(data_sets, *job) for job in jobs], "outliers"),
    ]
    return list(map(claims.Results, *tables, strict=True))


def evaluate_readings(readings: list[Reading], seed: int) -> Iterator[list[Finding]]:
    """Yield the findings under each of `readings`."""
    data_sets = protocol.load_sets(None, DATASET_NAMES, seed)
    options = list(map(parse_reading, readings))
    return map(claims.check_all, run_experiments(data_sets, GRIDS, options, N_RUNS, seed))


MULTIVERSE = Multiverse(
    {axis: list(values) for axis, values in AXES.items()}, evaluate_readings, max_readings=48
)
