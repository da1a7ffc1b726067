"""Write output files atomically, and never over the input."""

import gzip
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import chain, count
from pathlib import Path
from typing import IO, Any

import polars as pl

from reproduce.atomic import open_atomic
from reproduce.tabular.arrow_schema import add_pandas_metadata
from reproduce.tabular.formulas import FORMULA_PREFIX, escape_formula
from reproduce.tabular.readers import STANDARD_STREAM
from reproduce.tabular.table import BATCH_ROWS, Table, build_frame

_SEPARATORS = {"": ",", ".csv": ",", ".txt": ",", ".tsv": "\t", ".tab": "\t"}
# Excludes leading zeros, as in 007, and more digits than an Int64 holds.
_PLAIN_NUMBER = r"^(-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?([eE][-+]?[0-9]+)?|NA|NaN)$"
_WRITER_THREADS = 2

type Batches = Iterable[pl.DataFrame]  # a table's cells, BATCH_ROWS rows at a time


@contextmanager
def open_output(path: Path | None, source: Path) -> Iterator[IO[bytes]]:
    """Yield a binary stream to `path`, or to standard output if it is None or "-"."""
    path = None if path == STANDARD_STREAM else path
    if path is None or (path.exists() and not path.is_file()):
        with open(path or sys.stdout.fileno(), "wb", closefd=bool(path)) as stream:
            yield stream
        return
    source = Path("/dev/stdin") if source == STANDARD_STREAM else source
    if path.exists() and source.exists() and path.samefile(source):
        raise ValueError(f"{path} is the input, which is never overwritten; choose another --out")
    target = path.resolve()
    if not os.access(target.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise ValueError(f"cannot write {path}: its directory is missing, or it is read-only")
    with open_atomic(target, binary=True) as file:
        yield file


def spool_cells(table: Table, file: IO[bytes]) -> tuple[Table, Batches]:
    """Move the cells to the temporary `file`; return `table` without them, and their batches."""
    batches = table.cells.iter_slices(BATCH_ROWS)
    sizes = [file.write(batch.write_ipc_stream(None).getbuffer()) for batch in batches]
    file.seek(0)
    return replace(table, cells=pl.DataFrame()), map(pl.read_ipc_stream, map(file.read, sizes))


def get_table_writer(path: Path | None) -> Callable[[IO[bytes], Table, Batches, pl.Series], None]:
    """Return ``write(file, table, batches, labels)`` for the format of the suffix of `path`."""
    name = path.name.lower() if path else ""
    if name.endswith(".parquet"):
        return _write_parquet
    if (suffix := Path(name.removesuffix(".gz")).suffix) not in _SEPARATORS:
        raise ValueError(f"cannot write {path}: end its name in .csv, .tsv, .csv.gz or .parquet")
    return partial(_write_text, separator=_SEPARATORS[suffix], compress=name.endswith(".gz"))


def choose_label_name(names: Sequence[str]) -> str:
    """Return the first of "cluster", "cluster_2" and so on that is not in `names`."""
    existing = {name.strip().lower() for name in names}
    candidates = ["cluster", *(f"cluster_{n}" for n in range(2, len(names) + 3))]
    return next(name for name in candidates if name not in existing)


def _write_text(
    file: IO[bytes],
    table: Table,
    batches: Batches,
    labels: pl.Series,
    separator: str,
    compress: bool,
) -> None:
    first_row, *other_rows = table.header_rows or [table.names]
    header_rows = [[*first_row, labels.name], *([*row, ""] for row in other_rows)]
    header = build_frame(zip(*header_rows, strict=True))
    body = (
        batch.with_columns(labels.slice(start, BATCH_ROWS).cast(pl.String))
        for batch, start in zip(batches, count(step=BATCH_ROWS))
    )

    def encode_batch(batch: pl.DataFrame) -> tuple[bytes, int]:
        escaped, row_count = _escape_formulas(batch)
        # The guessed encoding restores the input's bytes, even if the guess is wrong.
        return _format_csv(escaped, separator).encode(table.guessed_encoding or "utf-8"), row_count

    escaped_count = 0
    # Without a file name or a timestamp, the gzip output is reproducible.
    output = gzip.GzipFile("", "wb", 6, file, mtime=0) if compress else nullcontext(file)
    with output as stream, ThreadPoolExecutor(_WRITER_THREADS) as pool:
        results = pool.map(encode_batch, chain([header], body), buffersize=_WRITER_THREADS)
        for content, row_count in results:
            stream.write(content)
            escaped_count += row_count
    if escaped_count:
        print(
            f"In {escaped_count:,} of the rows, text that a spreadsheet would run as a formula is "
            "written with an apostrophe before it.",
            file=sys.stderr,
        )


def _format_csv(frame: pl.DataFrame, separator: str) -> str:
    if (pl.concat(frame.get_columns()) == "").any():  # polars quotes "", but not null.
        frame = frame.select(pl.when(pl.all() != "").then(pl.all()))
    return frame.write_csv(include_header=False, separator=separator)


def _escape_formulas(frame: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    """Return `frame` with `escape_formula` applied, and the number of rows that changed."""
    cells, height = pl.concat(frame.get_columns()), frame.height
    indices = cells.cast(float, strict=False).is_null().arg_true()
    indices = indices.filter(cells.gather(indices).str.contains(FORMULA_PREFIX))
    original = cells.gather(indices)
    escaped = pl.Series(map(escape_formula, original.to_list()), dtype=pl.String)
    if escaped.equals(original):
        return frame, 0
    cells = cells.scatter(indices, escaped)
    frame = build_frame(cells.slice(start, height) for start in range(0, len(cells), height))
    return frame, (indices.filter(escaped != original) % height).n_unique()


def _write_parquet(file: IO[bytes], table: Table, batches: Batches, labels: pl.Series) -> None:
    if table.guessed_encoding:
        raise ValueError(
            f"Parquet requires Unicode, and the input's encoding, {table.guessed_encoding}, is "
            "only a guess; set --encoding, or write CSV"
        )
    if table.typed_frame is not None:
        frame = table.typed_frame
    elif len(set(table.names)) < len(table.names):
        raise ValueError("several columns have the same name, which Parquet forbids; write CSV")
    else:
        frame = _infer_dtypes(pl.concat(batches))
        frame.columns = table.names
    frame.with_columns(labels).write_parquet(file, metadata=partial(_build_metadata, table))


def _build_metadata(table: Table, context: Any) -> dict[str, str]:
    if pandas_json := table.pandas_metadata:
        schema = add_pandas_metadata(context.arrow_schema, pandas_json)
        return {"pandas": pandas_json, "ARROW:schema": schema}
    return {"header_rows": json.dumps(table.header_rows)} if len(table.header_rows) > 1 else {}


def _infer_dtypes(cells: pl.DataFrame) -> pl.DataFrame:
    """Cast each column of plain numbers to integers or floats, and each empty cell to null."""
    cells = cells.select(pl.when(pl.all() != "").then(pl.all()))
    is_plain = pl.all().str.contains(_PLAIN_NUMBER).all() & pl.all().is_not_null().any()
    is_numeric = cells.select(is_plain).row(0)
    is_float = cells.select(pl.all().str.contains("[.eE]").any()).row(0)
    columns = [
        column.cast(float if is_float[i] else int, strict=False) if is_numeric[i] else column
        for i, column in enumerate(cells)
    ]
    return pl.DataFrame(columns)
