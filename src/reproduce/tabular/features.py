"""Convert a table to the feature matrix to cluster, with notes on each step for the summary."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from reproduce.tabular import column_types, preprocessing
from reproduce.tabular.missing_codes import find_missing_codes
from reproduce.tabular.notes import (
    describe_clipped_cells,
    describe_file,
    describe_format,
    describe_missing_codes,
    describe_transforms,
    format_exclusions,
    join_items,
)
from reproduce.tabular.readers import read_table
from reproduce.tabular.scaling import SCALINGS
from reproduce.tabular.table import Table
from reproduce.tabular.totals import find_total_rows

_MAX_SELECTED_CATEGORIES = 50
# More copies of one row than this, or than this fraction of the rows, could form a cluster.
_MAX_PLACEHOLDERS = 10
_MAX_PLACEHOLDER_FRACTION = 0.001


class Features(NamedTuple):
    """The preprocessed rows that have enough measurements."""

    X: np.ndarray  # the measurements, then the indicators of the selected categorical columns
    names: list[str]  # of the table's columns that X is computed from
    complete: np.ndarray  # boolean mask of the table's rows that are in X
    notes: list[str]
    measurements: dict[str, np.ndarray]  # for the rows of X, in original units; NaN if missing
    categories: dict[str, np.ndarray]  # for the rows of X, whether used or not; "" if missing
    # A transformer cannot drop a row, so it repeats another as a placeholder. `AutoCluster` is
    # fitted to the same X[fit_rows], so that a pipeline and the commands give the same clusters.
    fit_rows: np.ndarray | slice = slice(None)


@dataclass(frozen=True)
class ReadOptions:
    """The options for reading and preprocessing a file; see ``reproduce cluster --help``."""

    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    header: int | None = None
    decimal: str | None = None
    missing: Sequence[str] = ()
    columns: Sequence[str] = ()
    drop: Sequence[str] = ()
    scale: str = "auto"

    @classmethod
    def from_arguments(cls, arguments: Any) -> Self:
        """Take the options from parsed command-line arguments."""
        return cls(**{option.name: getattr(arguments, option.name) for option in fields(cls)})

    def read_table(self, file: str | Path) -> Table:
        """Read a file."""
        return read_table(Path(file), self.encoding, self.separator, self.sheet, self.header)

    def load(self, file: str | Path) -> tuple[Table, Features]:
        """Read a file, and extract its features."""
        table = self.read_table(file)
        return table, FeatureExtractor(self).fit_transform(table)


@dataclass
class FeatureExtractor:
    """The preprocessing of both the commands and `TablePreprocessor`. Columns are keyed by name."""

    options: ReadOptions
    decimal: str = field(init=False)
    excluded: dict[str, str] = field(init=False)  # the reason for each unused column
    missing_codes: dict[str, list[float]] = field(init=False)  # has every numeric column
    levels: dict[str, list[str]] = field(init=False)  # of each categorical column
    transforms: list[preprocessing.ColumnTransform] = field(init=False)
    offsets: np.ndarray = field(init=False)
    divisors: np.ndarray = field(init=False)
    donors: np.ndarray = field(init=False)  # scaled rows, before imputation

    def fit_transform(self, table: Table) -> Features:
        """Fit to `options.columns`, by default every measurement, except `options.drop`."""
        options, names, is_auto = (
            self.options,
            get_unique_names(table),
            self.options.scale == "auto",
        )
        if not is_auto and options.scale not in SCALINGS:
            raise ValueError(f"scale must be auto or one of {', '.join(SCALINGS)}")
        raw, numeric, categorical, excluded = self._parse_table(table)
        is_total = find_total_rows(table, raw, numeric)
        raw[is_total] = np.nan
        codes, code_notes = _remove_missing_codes(table, raw, numeric) if is_auto else ({}, [])
        if is_auto and not options.columns:
            excluded |= column_types.find_code_columns(table, raw, numeric)
            if not all(is_kept := [column not in excluded for column in numeric]):
                raw, numeric = raw[:, is_kept], np.compress(is_kept, numeric).tolist()
        self.excluded = {names[column]: reason for column, reason in excluded.items()}
        self.missing_codes = {names[column]: codes.get(column, []) for column in numeric}
        self.levels = {names[c]: sorted(set(cells) - {""}) for c, cells in categorical.items()}
        used, cells = [*numeric, *categorical], list(categorical.values())
        complete, row_notes = self._select_rows(table, raw, cells, used, is_total, min_rows=2)

        X = self._encode_columns(raw, cells)
        X, incomplete = (X if complete.all() else X[complete]), X[~complete]
        self.transforms = [
            preprocessing.fit_column(values) if is_auto else preprocessing.ColumnTransform()
            for values in X.T[: len(numeric)]
        ]
        is_clipped = self._scale_columns(X, is_fit=True)
        donor_rows = preprocessing.choose_donor_rows(len(X))
        self.donors = X[donor_rows]
        preprocessing.impute_missing(X, self.donors)
        fit_rows: np.ndarray | slice = slice(None)
        limit = max(_MAX_PLACEHOLDERS, _MAX_PLACEHOLDER_FRACTION * len(X))
        if is_auto and 0 < len(incomplete) <= limit and not is_total.any():
            self._scale_columns(incomplete)
            fit_rows = complete.cumsum() - 1
            nearest = preprocessing.find_nearest_donors(incomplete, self.donors)
            fit_rows[~complete] = donor_rows[nearest]

        scaling = SCALINGS["standard" if is_auto else options.scale]
        notes = [
            describe_file(table, self.decimal),
            f"Used {table.format_names(used)}; {scaling}.",
        ]
        notes += code_notes
        notes += describe_transforms(table, numeric, self.transforms)
        notes += describe_clipped_cells(table, is_clipped, numeric, np.flatnonzero(complete))
        if categorical:
            notes.append(f"As categories: {table.format_names(list(categorical))}.")
        if excluded:
            notes.append(f"Left out {format_exclusions(table, excluded)}.")

        descriptive = [
            column
            for column in sorted(excluded.keys() - table.find_columns(options.drop))
            if excluded[column] not in ("id", "row number", "constant", "empty")
            and not column_types.is_personal(table.names[column])
        ]
        categorical |= column_types.parse_categories(table, descriptive, options.missing)
        categories = {names[column]: cells for column, cells in categorical.items()}
        features = self._build_features(X, raw, categories, complete, notes + row_notes)
        return features._replace(fit_rows=fit_rows)

    def transform(self, table: Table) -> Features:
        """Apply the fitted preprocessing to another file, whose decimal mark may differ."""
        used = self._find_used_columns(table)
        numeric = used[: len(self.missing_codes)]
        decimal = self.options.decimal or column_types.choose_decimal_mark(
            table, numeric, self.decimal
        )
        raw, cells = self._parse_used_columns(table, used, decimal)
        is_total = find_total_rows(table, raw, numeric)
        complete, notes = self._select_rows(table, raw, cells, used, is_total, min_rows=0)
        X = self._encode_columns(raw, cells)
        X = X if complete.all() else X[complete]
        self._scale_columns(X)
        preprocessing.impute_missing(X, self.donors)
        categories = dict(zip(self.levels, cells, strict=True))
        notes.insert(0, describe_file(table, decimal))
        return self._build_features(X, raw, categories, complete, notes)

    def transform_all_rows(self, table: Table) -> np.ndarray:
        """Transform each row independently. One with too few values becomes its nearest donor."""
        raw, cells = self._parse_used_columns(table, self._find_used_columns(table), self.decimal)
        X = self._encode_columns(raw, cells)
        self._scale_columns(X)
        is_missing = _mask_missing(raw, cells)
        is_incomplete = is_missing.sum(axis=1) > is_missing.shape[1] // 2
        nearest = preprocessing.find_nearest_donors(X[is_incomplete], self.donors)
        X[is_incomplete] = self.donors[nearest]
        preprocessing.impute_missing(X, self.donors)
        return X

    def _parse_table(self, table: Table) -> tuple[np.ndarray, list[int], dict, dict[int, str]]:
        """Return the measurements, their columns, the selected categories, and the exclusions."""
        options, all_columns = self.options, range(len(table.names))
        if table.cells.is_empty():
            raise ValueError("the file has no rows below its header")
        selected = table.find_columns(options.columns)
        candidates = set(selected or all_columns) - set(table.find_columns(options.drop))
        raw, reasons, self.decimal = column_types.parse_measurements(
            table, sorted(candidates), bool(selected), options.decimal, options.missing
        )
        numeric = sorted(candidates - reasons.keys())
        text_columns = [column for column in selected if reasons.get(column) == "text"]
        categorical = _parse_selected_categories(table, text_columns, options.missing)
        excluded = {column: "as asked" for column in all_columns if column not in candidates}
        excluded |= {c: reason for c, reason in reasons.items() if c not in categorical}
        if not numeric and not categorical:
            listing, description = format_exclusions(table, excluded), describe_format(table)
            raise ValueError(f"no column is a measurement: {listing}. The file is {description}")
        return raw, numeric, categorical, excluded

    def _find_used_columns(self, table: Table) -> list[int]:
        indices = {name: index for index, name in enumerate(get_unique_names(table))}
        names = [*self.missing_codes, *self.levels]
        if absent := [repr(name) for name in names if name not in indices]:
            raise ValueError(
                f"the table lacks columns that the fit used: {join_items(absent, len(absent))}"
            )
        return [indices[name] for name in names]

    def _parse_used_columns(
        self, table: Table, used: list[int], decimal: str
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Return the measurements and the categories. An unseen category is a missing value."""
        numeric, missing = used[: len(self.missing_codes)], self.options.missing
        raw = column_types.parse_columns(table, numeric, decimal, missing)
        for column, values, codes in zip(numeric, raw.T, self.missing_codes.values(), strict=True):
            column_types.check_numbers(table, column, values)
            if codes:
                values[np.isin(values, codes)] = np.nan
        categories = []
        for column, levels in zip(used[len(numeric) :], self.levels.values(), strict=True):
            cells = table.cells.to_series(column).str.strip_chars()
            categories.append(np.where(cells.is_in(levels), cells.to_numpy(), ""))
        return raw, categories

    def _encode_columns(self, raw: np.ndarray, categories: list[np.ndarray]) -> np.ndarray:
        encoded = map(preprocessing.encode_one_hot, categories, self.levels.values(), strict=True)
        blocks = [raw, *encoded]
        width = sum(block.shape[1] for block in blocks)
        return np.concatenate(blocks, axis=1, out=np.empty((len(raw), width)))  # in C order

    def _scale_columns(self, X: np.ndarray, is_fit: bool = False) -> np.ndarray:
        """Transform and scale `X` in place, and return the mask of the clipped cells."""
        measurements = X[:, : len(self.transforms)]
        is_clipped = preprocessing.transform_columns(measurements, self.transforms)
        is_auto = self.options.scale == "auto"
        scaled = measurements if is_auto else X
        if is_fit:
            by_range = [transform.scale_by_range for transform in self.transforms]
            is_ignored = is_clipped if is_auto else np.zeros(X.shape, bool)
            self.offsets, self.divisors = preprocessing.fit_scaling(
                scaled, is_ignored, self.options.scale, by_range
            )
        scaled -= self.offsets
        scaled /= self.divisors
        return is_clipped

    def _select_rows(
        self,
        table: Table,
        raw: np.ndarray,
        categories: list[np.ndarray],
        used: list[int],
        is_total: np.ndarray,
        min_rows: int,
    ) -> tuple[np.ndarray, list[str]]:
        """Return the mask of the data rows that have enough values, and notes on the others."""

        def format_missing_columns(rows: np.ndarray) -> str:
            columns = np.compress(is_missing[rows].any(axis=0), used).tolist()
            return table.format_names(columns, limit=8)

        is_missing = _mask_missing(raw, categories)
        is_missing[is_total] = False
        missing_counts, notes = is_missing.sum(axis=1), []
        mask = missing_counts <= (len(used) // 2 if self.options.scale == "auto" else 0)
        if (is_partial := mask & (missing_counts > 0)).any():
            notes.append(
                f"Placed {is_partial.sum():,} of the rows by the measurements that they have, "
                f"despite values missing in {format_missing_columns(is_partial)}."
            )
        if not mask.all():
            detail = f"{np.sum(~mask):,} of the rows for values missing in "
            detail += format_missing_columns(~mask)
            if mask.sum() < min_rows:
                raise ValueError(f"fewer than 2 rows remain after excluding {detail}; try --drop")
            first = table.row_numbers[~mask][0]
            notes.append(f"No cluster for {detail}; the first is row {first}.")
        numbers = list(map(str, table.row_numbers[is_total]))
        if len(numbers) == 1:
            notes.append(f"No cluster for row {numbers[0]}, which sums up the others.")
        elif numbers:
            notes.append(f"No cluster for the totals in rows {join_items(numbers, len(numbers))}.")
        if min_rows and not (mask & ~is_total).any():
            raise ValueError("every row is a total, or has too many missing values")
        return mask & ~is_total, notes

    def _build_features(
        self, X: np.ndarray, raw: np.ndarray, categories: dict, complete: np.ndarray, notes: list
    ) -> Features:
        raw = raw if complete.all() else raw[complete]
        measurements = dict(zip(self.missing_codes, raw.T, strict=True))
        categories = {name: cells[complete] for name, cells in categories.items()}
        return Features(X, [*measurements, *self.levels], complete, notes, measurements, categories)


def _parse_selected_categories(
    table: Table, columns: list[int], missing: Sequence[str]
) -> dict[int, np.ndarray]:
    categories = column_types.parse_categories(table, columns, missing, _MAX_SELECTED_CATEGORIES)
    if invalid := [column for column in columns if column not in categories]:
        raise ValueError(
            f"column {table.format_name(invalid[0])!r} holds neither numbers nor 2 to "
            f"{_MAX_SELECTED_CATEGORIES} repeated categories; remove it from --columns"
        )
    return categories


def _mask_missing(raw: np.ndarray, categories: list[np.ndarray]) -> np.ndarray:
    return np.column_stack([np.isnan(raw), *(cells == "" for cells in categories)])


def _remove_missing_codes(
    table: Table, raw: np.ndarray, columns: list[int]
) -> tuple[dict[int, list[float]], list[str]]:
    """Set probable codes for missing values to NaN in `raw`; return them by column, and notes."""
    codes, removed, kept = {}, defaultdict(list), defaultdict(list)
    for column, values in zip(columns, raw.T, strict=True):
        codes[column], suspects = find_missing_codes(values)
        for code in codes[column]:
            values[values == code] = np.nan
            removed[f"{code:.15g}"].append(column)
        for value in suspects:
            kept[f"{value:.15g}"].append(column)
    return codes, describe_missing_codes(table, removed, kept)


def get_unique_names(table: Table) -> list[str]:
    """Return the printable column names, with the position appended to duplicates."""
    names = [table.format_name(column) for column in range(len(table.names))]
    counts = Counter(names)
    return [
        name if counts[name] == 1 else f"{name} (column {i})" for i, name in enumerate(names, 1)
    ]
