"""Summarize repeated runs, each a dictionary with "seconds", "megabytes" and optionally "ari"."""

import pandas as pd


def summarize_runs(runs, prefix=""):
    """Return the median time and memory, and the mean ARI."""
    frame = pd.DataFrame(runs)
    summary = {f"{prefix}{column}": frame[column].median() for column in ("seconds", "megabytes")}
    return {**summary, f"{prefix}ari": frame["ari"].mean()} if "ari" in frame else summary


def compare_runs(runs, peer_runs):
    """Return both summaries, and the median over the pairs of the peer's time divided by ours."""
    ratios = [peer["seconds"] / run["seconds"] for run, peer in zip(runs, peer_runs, strict=True)]
    return {
        "draws": len(runs),
        "ratio": pd.Series(ratios).median(),
        **summarize_runs(runs),
        **summarize_runs(peer_runs, "peer_"),
    }
