"""``reproduce cluster``: write the user's table with a column of cluster labels."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import polars as pl

from reproduce.commands import methods, summary
from reproduce.commands.options import import_without_gc
from reproduce.commands.output import choose_label_name, get_table_writer, open_output, spool_cells
from reproduce.commands.progress import Progress
from reproduce.tabular.features import FeatureExtractor, Features, ReadOptions
from reproduce.tabular.profiles import Profiles
from reproduce.tabular.readers import STANDARD_STREAM
from reproduce.tabular.table import Table


def run_command(options: Namespace) -> None:
    """Read, cluster and write the table, and print the summary to standard error."""
    fit: Callable[..., methods.Clustering] = methods.fit_default
    n_clusters = options.n_clusters
    if options.method != methods.DEFAULT_METHOD or options.set:
        import_without_gc("reproduce.study")
        method, model = methods.build_estimator(options.method, options.seed, options.set)
        fit = partial(methods.fit_method, method, model)
        if any(assignment.startswith("n_clusters=") for assignment in options.set):
            n_clusters = model.n_clusters
    progress, write_table = Progress(), get_table_writer(options.out)
    old_file, out = options.fit_on, options.out
    if old_file and out and old_file.exists() and out.exists() and out.samefile(old_file):
        raise ValueError(f"{out} is an input, which is never overwritten; choose another --out")
    extractor = FeatureExtractor(ReadOptions.from_arguments(options))
    with open_output(options.out, options.file) as file, TemporaryFile() as spool:
        with progress.show_stage("Reading"):
            with _name_file_in_errors(old_file):
                table = extractor.options.read_table(old_file or options.file)
                features = extractor.fit_transform(table)
            if old_file:
                with _name_file_in_errors(options.file):
                    table = extractor.options.read_table(options.file)
                    new_features = extractor.transform(table)
            # The cells take twice the memory of the features, and the fit does not need them.
            table, batches = spool_cells(table, spool)
        with progress.show_stage("Clustering"):
            clustering = fit(features.X, n_clusters, options.seed, features.fit_rows)
            labels = np.full(len(table.row_numbers), np.nan)
            if old_file:
                from reproduce.tabular.novelty import find_novel_rows

                is_novel = find_novel_rows(features, new_features, extractor.transforms)
                new_labels, new_notes = _label_new_rows(clustering, table, new_features, is_novel)
                labels[new_features.complete] = new_labels
            else:
                labels[features.complete] = clustering.labels
        column = pl.Series(choose_label_name(table.names), labels, nan_to_null=True).cast(int)
        profiles = Profiles(features, clustering.labels)
        notes = features.notes + list(
            _summarize_clustering(options, clustering, profiles, column.name)
        )
        del features, profiles  # The writer reuses their memory.
        # Standard output may be the terminal that shows the progress.
        with progress.show_stage("Writing", enabled=options.out not in (None, STANDARD_STREAM)):
            write_table(file, table, batches, column)
    if old_file:
        notes = [f"Fitted on {old_file}:", *notes, "", f"Applied to {options.file}:", *new_notes]
    print(*notes, sep="\n", file=sys.stderr)


@contextmanager
def _name_file_in_errors(file: Path | None) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if file is None:
            raise
        raise ValueError(f"{file}: {error}") from None


def _label_new_rows(
    clustering: methods.Clustering, table: Table, new: Features, is_novel: np.ndarray
) -> tuple[np.ndarray, list[str]]:
    """Return the labels of `new.X`, with NaN where `is_novel`, and notes."""
    labels, notes = np.full(len(new.X), np.nan), list(new.notes)
    if is_novel.any():
        notes.append(
            f"No cluster for {is_novel.sum():,} of the rows, unlike any in the fitted table; the "
            f"first is row {table.row_numbers[new.complete][is_novel][0]}."
        )
    if clustering.predict and not is_novel.all():
        labels[~is_novel] = predicted = clustering.predict(new.X[~is_novel])
        sizes = np.bincount(predicted)[: summary.MAX_DESCRIBED_CLUSTERS]
        counts = ", ".join(f"{size:,} in cluster {i}" for i, size in enumerate(sizes) if size)
        notes.append(f"Labelled {len(predicted):,} of the rows: {counts}.")
    return labels, notes


def _summarize_clustering(
    options: Namespace, clustering: methods.Clustering, profiles: Profiles, column: str
) -> Iterator[str]:
    n_clusters, scores = len(profiles.sizes), clustering.count_scores
    if n_clusters == 1 and scores and clustering.structure == "none":
        count = summary.choose_segment_count(scores)
        yield f"No natural groups: the rows form one cloud, so the column {column!r} is all 0."
        yield f"To divide them all the same, the best choice is {count} segments:"
        yield f"  {summary.format_command(options, clustering.method, count, options.out)}"
        return
    result = f"{n_clusters:,} clusters" if n_clusters > 1 else "1 cluster"
    estimate = " (an estimate; -k sets the number)" if scores else ""
    if isinstance(bounds := options.n_clusters, range) and scores:
        estimate = f" (the best count from {bounds[0]:,} to {bounds[-1]:,})"
    yield f"{clustering.method} made {result}{estimate}, in the column {column!r}."
    if scores and clustering.structure:
        yield summary.STRUCTURE_TEXTS[clustering.structure]
        yield from summary.describe_other_counts(n_clusters, scores)
    if n_clusters > 1:
        yield "What sets each apart, with its median against that of the other rows:"
        for cluster in range(min(n_clusters, summary.MAX_DESCRIBED_CLUSTERS)):
            yield f"  Cluster {cluster}, {profiles.describe_cluster(cluster)}"
        if n_clusters > summary.MAX_DESCRIBED_CLUSTERS:
            yield f"  … and {n_clusters - summary.MAX_DESCRIBED_CLUSTERS:,} more."
        yield from summary.describe_dominant_column(profiles)
