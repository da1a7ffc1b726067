"""Run the benchmarks, and save each part's result to ``book/benchmark.json`` as it completes."""

import argparse
import json
from datetime import date
from functools import partial

from benchmarks import interfaces, quality, races, speed, startup
from benchmarks.measure import stop_workers
from reproduce.atomic import open_atomic
from reproduce.papers.timing import describe_machine
from reproduce.report.benchmark import BENCHMARK_PATH

PARTS = {
    "races": races.benchmark_synthetic_data,
    "growth": speed.benchmark_scaling,
    "sizes": speed.benchmark_default_fits,
    "odd": speed.benchmark_edge_cases,
    "calls": interfaces.benchmark_interfaces,
    "startup": startup.benchmark_startup,
    "sampling": quality.benchmark_sampling,
}


def main():
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("--sets", metavar="FOLDER", help="labelled CSV files to score")
    parser.add_argument(
        "--real", metavar="FOLDER", help="like --sets, with the peers for real data"
    )
    parser.add_argument("--large", metavar="FOLDER", help="labelled CSV files to time")
    parser.add_argument("--only", default="", help=f"some of: sets real large {' '.join(PARTS)}")
    options = parser.parse_args()
    parts = {"sets": partial(quality.score_labelled_files, options.sets)} if options.sets else {}
    if options.real:
        parts["real"] = partial(quality.score_labelled_files, options.real, quality.REAL_METHODS)
    if options.large:
        parts["large"] = partial(races.benchmark_real_data, options.large)
    parts |= PARTS
    if unknown := set(options.only.split()) - set(parts):
        parser.error(f"unknown part {unknown.pop()!r}; 'sets', 'real' and 'large' need a FOLDER")
    for name in options.only.split() or parts:
        rows = []
        try:
            for row in parts[name]():
                rows.append({key: _round_float(value) for key, value in row.items()})
                print(name, *(f"{key}={value}" for key, value in rows[-1].items()), flush=True)
        finally:
            stop_workers()
        command = f"make bench ONLY={name}"
        if name not in PARTS:
            command += f" {name.upper()}=FOLDER"
        _save_part(
            name,
            {"command": command, "date": str(date.today()), **describe_machine(), "rows": rows},
        )


def _round_float(value):
    return float(f"{value:.4g}") if isinstance(value, float) else value


def _save_part(name, part):
    saved_parts = json.loads(BENCHMARK_PATH.read_text("utf-8")) if BENCHMARK_PATH.exists() else {}
    # One line per row keeps the file small and its diffs readable.
    text = json.dumps(saved_parts | {name: part}, ensure_ascii=False).replace("{", "\n{")
    with open_atomic(BENCHMARK_PATH) as file:
        file.write(text.strip() + "\n")


if __name__ == "__main__":
    main()
