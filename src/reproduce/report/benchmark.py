"""Load and tabulate the results that ``make bench`` recorded."""

import json

import pandas as pd

from reproduce import paths

BENCHMARK_PATH = paths.PROJECT / "book" / "benchmark.json"
#: A speedup meets its target only if our mean ARI is at most this far below the peer's.
ARI_TOLERANCE = 0.01


def load_section(name: str) -> tuple[pd.DataFrame, str]:
    """Return the rows of section `name`, and a sentence on how they were measured."""
    record = json.loads(BENCHMARK_PATH.read_text("utf-8"))[name]
    source = (
        f"Measured by “{record['command']}” on {record['date']}, on {record['Cores']} cores of "
        f"{record['Processor']}."
    )
    return pd.DataFrame(record["rows"]), source


def format_inputs(runs: pd.DataFrame) -> pd.Series:
    """Format each input's rows × columns, and its kind of data unless that is "blobs"."""
    shapes = runs["rows"].map("{:,.0f} × ".format) + runs["features"].map("{:,.0f}".format)
    return shapes + (", " + runs["data"]).replace(", blobs", "")


def tabulate_speedups(runs: pd.DataFrame) -> pd.DataFrame:
    """Tabulate each speedup over a peer, and whether it meets its target."""

    def format_pairs(column: str, format_spec: str) -> list[str]:
        pairs = zip(runs[column], runs[f"peer_{column}"], strict=True)
        return ["–" if pd.isna(a) else f"{a:{format_spec}} / {b:{format_spec}}" for a, b in pairs]

    outcome = (runs["ratio"] >= runs["target"]).map({True: "met", False: "missed"})
    is_worse = runs["ari"] < runs["peer_ari"] - ARI_TOLERANCE
    columns = {
        "Method": runs["method"],
        "Data": format_inputs(runs),
        "Clusters": runs["clusters"].astype(int),
        "Ratio": runs["ratio"],
        "Target": runs["target"].map("{:g}×: ".format) + outcome.mask(is_worse, "worse ARI"),
        "Seconds": format_pairs("seconds", ".2f"),
        "ARI": format_pairs("ari", ".2f"),
        "MB": format_pairs("megabytes", ".0f"),
    }
    return pd.DataFrame(columns)


def tabulate_costs(runs: pd.DataFrame) -> pd.DataFrame:
    """Tabulate each method's seconds and megabytes, with a row for each input."""

    def format_cost(run: pd.Series) -> str:
        if pd.isna(run["seconds"]):
            return f"over {run['over_seconds']:.0f} s"
        return f"{run['seconds']:.{2 if run['seconds'] < 1 else 1}f} s, {run['megabytes']:,.0f} MB"

    cells = runs.assign(Data=format_inputs(runs), cost=runs.apply(format_cost, axis=1))
    keys = ["data", "features", "rows", "Data", "clusters"]
    table = cells.pivot(index=keys, columns="method", values="cost")[runs["method"].unique()]
    return table.droplevel(keys[:3]).rename_axis(["Data", "Clusters"]).fillna("–").reset_index()
