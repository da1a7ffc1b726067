"""The README's figures equal those in the records."""

import re
from collections import Counter

import pandas as pd

from reproduce import paths
from reproduce.report import benchmark, reference

README = " ".join((paths.PROJECT / "README.md").read_text("utf-8").split())
EXTENSIONS = {"dpc_nlp-4b", "dpc_nlp-5b", "dpc_nlp-7b", "global_center-6c", "global_center-9"}
EXTENSIONS |= {"lof_kfsc-2", "lof_kfsc-10"}


def test_readme_verdict_counts():
    claims = reference.load()["claims"]
    counts = Counter(seeds[0]["verdict"] for key, seeds in claims.items() if key not in EXTENSIONS)
    assert (
        f"Of the authors' {counts.total()} claims, {counts.pop('reproduced')} are repro" in README
    )
    for verdict, count in counts.items():
        assert f" {count} {verdict}" in README
    n_changing = sum(len({seed["verdict"] for seed in seeds}) > 1 for seeds in claims.values())
    expected = f"changes {n_changing} of the {len(claims)} verdicts, our {len(EXTENSIONS)} ext"
    assert expected in README


def test_readme_quality_scores():
    means = benchmark.load_section("real")[0].mean(numeric_only=True)
    best_peer = means[~means.index.str.contains("AutoCluster|no count")].max()
    assert f"mean ARI of {means['AutoCluster']:.2f} when" in README
    assert f"best other method {best_peer:.2f}." in README
    assert f"it has {means['AutoCluster (no count)']:.2f}, and" in README
    assert f"by silhouette {means['K-means by silhouette (no count)']:.2f}." in README


def test_readme_speed_ranges():
    runs = pd.concat(benchmark.load_section(name)[0] for name in ("races", "large", "startup"))
    ratios = runs.groupby(runs["method"].str.removesuffix(" (no count)").to_numpy())["ratio"]
    rows = re.findall(r"\| `([^`]+)` \| [^|]+ \| (\d+) \| ([\d.]+ to [\d.]+) \|", README)
    assert len(rows) == README.split("Times as fast")[1].split("We do not win")[0].count("| `")
    assert rows
    for method, input_count, interval in rows:
        values = ratios.get_group(method)
        assert int(input_count) == len(values)
        assert interval == f"{values.min():.1f} to {values.max():.1f}"
