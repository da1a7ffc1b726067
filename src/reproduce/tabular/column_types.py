"""Infer each column's type from its name and its cells, and parse it accordingly."""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cache

import numpy as np
import polars as pl

from reproduce.tabular.numbers import detect_decimal_mark, is_missing, is_number, parse_number
from reproduce.tabular.preprocessing import is_low_cardinality, sample_sorted
from reproduce.tabular.table import BATCH_ROWS, Table

MAX_CATEGORIES = 12
SAMPLE_ROWS = 300
_DECIMAL_SAMPLE_CELLS = 5000
_ID_NAME = re.compile(
    r"(^| )(id|uuid|guid|row ?names?|zip|zipcode|postcode|postal code|phone)$"
    r"|^id |[編编序学學][号號]"
)
# Names of measurements can also end like this, so the values must be unique as well.
# One letter before "id" indicates an identifier, such as PID, except in "bid" and "mid".
_POSSIBLE_ID_NAME = re.compile(
    r"(^| )(index|idx|no|nr|num|number|key|code|row|serial|sku|account|#|[^\Wbm]id)$"
    r"|^(unnamed.*)?$|(nummer|\w{4}id)$"
)
_LABEL_NAME = re.compile(r"(true )?(labels?|class|target|cluster)( \d+)?")
_DATE_NAME = re.compile(r"(^| )(date|timestamp)( |$)|日期")
_CODE_NAME = re.compile(r"(^| )(code|region|district|channel|type|category|group)$")
_PERSONAL_NAME = re.compile(r"name$|(^| )e? ?mail( |$)|姓名")
_DATE = re.compile(r"\d{1,4}[-/.年]\d{1,2}[-/.月]\d{1,4}|(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d$")
_QUALIFIED_NUMBER = re.compile(r"[<>≤≥~(] ?[\d.,]+\)?")
# One number with signs or a currency around it. Codes such as "A12", "#12" or "E11.9" differ.
_DECORATED_NUMBER = re.compile(
    r"(?!(\d+\.){3}\d+$)([A-Za-z]{1,3}(?=[^\w#-]+\d+[.,]\d|\$|\. ?\d)|[A-Z]{3} )?[^\dA-Za-z#]{0,4}"
    r"\d+([.,'’]\d{2,3}|\s\d{3})*([.,]\d+( ?[A-Za-z]{1,3})?|[kKM])?[^\dA-Za-z]{0,4}"
)
_MIN_DIGIT_FRACTION = 0.75  # of the letters and digits in a column
_EMBEDDED_NUMBERS = {
    # Numbers in brackets, or several with decimal points, which excludes phone numbers and amounts.
    "with vectors in {!r} (to cluster them, save one number a column)": re.compile(
        r"[\[({]\s*(-?\d[\d.eE+-]*[,;\s]+)+-?\d[\d.eE+-]*\s*[\])}]"
        r"|(-?\d+\.\d[\deE+-]*([,;|\s]+|$)){2,}"
    ),
    "with units in {!r} (to cluster it, move the unit to its name)": re.compile(
        r"-?\d+([.,]\d+)* [°µ]?[A-Za-z]{1,3}(/[a-zL]{1,3})?"
    ),
}


def parse_measurements(
    table: Table, columns: list[int], is_explicit: bool, decimal: str | None, missing: Sequence[str]
) -> tuple[np.ndarray, dict[int, str], str]:
    """Return the measurements in `columns`, why each other one is excluded, and the decimal mark.

    If `is_explicit`, the user selected the columns, and identifiers and dates are not excluded.
    """
    sample = _sample_columns(table)
    samples = {
        column: [cell.strip() for cell in sample[column].to_list() if not is_missing(cell, missing)]
        for column in columns
    }
    excluded = {}
    for column, cells in () if is_explicit else samples.items():
        if cells and all(map(_DATE.match, cells)):
            excluded[column] = "date"
        elif len(cells) > 100 and not any(map(is_number, cells)):
            excluded[column] = _classify_text(table, column, cells)
    columns = [column for column in columns if column not in excluded]
    limit = 1 + _DECIMAL_SAMPLE_CELLS // (len(columns) or 1)
    decimal = decimal or detect_decimal_mark([samples[c][:limit] for c in columns], table.separator)
    X = parse_columns(table, columns, decimal, missing)
    for column, values in zip(columns, X.T, strict=True):
        if reason := _get_exclusion_reason(table, column, values, samples[column], is_explicit):
            excluded[column] = reason
    is_included = [column not in excluded for column in columns]
    return X if all(is_included) else X[:, is_included], excluded, decimal


def choose_decimal_mark(table: Table, columns: list[int], default: str) -> str:
    """Detect the decimal mark of `columns`, or return `default` if it is ambiguous."""
    sample = _sample_columns(table)
    limit = 1 + _DECIMAL_SAMPLE_CELLS // (len(columns) or 1)
    try:
        return detect_decimal_mark([sample[c].to_list()[:limit] for c in columns], table.separator)
    except ValueError:
        return default


def parse_columns(
    table: Table, columns: list[int], decimal: str, missing: Collection[str]
) -> np.ndarray:
    """Return floats of shape (n_rows, len(columns)): NaN for a missing value, and inf for text."""

    def parse_cell(cell: str) -> float:
        if is_missing(cell, missing):
            return np.nan
        return np.inf if np.isnan(value := parse_number(cell, decimal)) else value

    X = np.empty((table.cells.height, len(columns)), order="F")  # Most later passes are by column.
    missing_values = [_parse_marker(marker, decimal) for marker in missing]
    for index, batch in enumerate(table.cells[:, columns].iter_slices(BATCH_ROWS)):
        cells = pl.concat(batch.get_columns())
        # "_" fails the cast, which leaves thousands separators to `parse_cell`.
        text = cells.str.replace_many([".", ","], ["_", "."]) if decimal == "," else cells
        values = text.cast(float, strict=False).to_numpy(writable=True)
        unparsed = np.flatnonzero(np.isnan(values))
        values[unparsed] = text.gather(unparsed).str.strip_chars().cast(float, strict=False)
        unparsed = np.flatnonzero(~np.isfinite(values))
        values[unparsed] = list(map(cache(parse_cell), cells.gather(unparsed).to_list()))
        values[np.isin(values, missing_values)] = np.nan
        X[index * BATCH_ROWS :][: batch.height] = values.reshape(len(columns), -1).T
    return X


def check_numbers(table: Table, column: int, values: np.ndarray) -> None:
    """Raise ValueError if the `values` that `parse_columns` returned for `column` include text."""
    if (is_text := np.isinf(values)).any():
        row = int(is_text.argmax())
        hint = "; if the header is further down, set --header to its row" if row < 10 else ""
        raise ValueError(
            f"row {table.row_numbers[row]}, column {table.format_name(column)!r}, holds "
            f"{table.get_cells(column, [row])[0][:40]!r}, which is not a number. Correct it, add "
            f"it to --missing, or exclude the column with --drop{hint}"
        )


def parse_categories(
    table: Table, columns: Sequence[int], missing: Collection[str], limit: int = MAX_CATEGORIES
) -> dict[int, np.ndarray]:
    """Return the cells ("" if missing) of the `columns` that have 2 to `limit` repeated values."""
    limit, categories = min(limit, table.cells.height // 2), {}
    for column in columns:
        cells = table.cells.to_series(column)
        for sample in cells.head(SAMPLE_ROWS), cells:  # The head rules out most columns cheaply.
            unique_cells = sample.unique().to_list()
            values = [normalize_category(cell, missing) for cell in unique_cells]
            if (value_count := len(set(values) - {""})) > limit:
                break
        has_email = any(re.search(r"\S@\S", value) for value in values)
        if 2 <= value_count <= limit and not has_email:
            codes = cells.cast(pl.Enum(unique_cells)).to_physical().to_numpy()
            categories[column] = np.array(values, object)[codes]
    return categories


def normalize_category(cell: str, missing: Collection[str] = ()) -> str:
    """Strip a cell, or return "" if it is missing. "none" is a category unless in `missing`."""
    cell = cell.strip()
    if any(_parse_marker(cell) == _parse_marker(marker) for marker in missing):
        return ""
    return "" if is_missing(cell, missing) and (cell in missing or cell.lower() != "none") else cell


def find_code_columns(table: Table, X: np.ndarray, columns: list[int]) -> dict[int, str]:
    """Return the type of each flag, code or year column, unless they outweigh the measurements."""
    types, weight = {}, 0.0
    for column, values in zip(columns, X.T, strict=True):
        sample = sample_sorted(values)
        levels = np.unique(sample)
        is_code = 0 < len(levels) <= min(MAX_CATEGORIES, len(sample) / 2) and all(levels % 1 == 0)
        if is_code and levels[0] >= 1900 and levels[-1] <= 2100:
            types[column] = "year"
        elif is_code and _CODE_NAME.search(_normalize_name(table.names[column])):
            types[column] = "code"
        elif is_low_cardinality(sample):
            types[column] = "flag or code"
        if column in types:
            # A balanced flag has the weight of one measurement, and a rare flag almost none.
            weight += min(1, 2 * np.mean(sample != sample[len(sample) // 2]))
    measurement_count = len(columns) - len(types)
    return types if measurement_count and weight <= measurement_count else {}


def describe_embedded_numbers(table: Table) -> Iterator[str]:
    """Yield a note for each text column that contains vectors or numbers with units."""
    for name, cells in zip(table.names, table.cells.head(20), strict=True):
        for note, pattern in _EMBEDDED_NUMBERS.items():
            if 2 * sum(bool(pattern.fullmatch(cell)) for cell in cells.to_list()) > len(cells):
                yield note.format(name)


def is_personal(name: str) -> bool:
    """Return whether a column name indicates personal names, email addresses or identifiers."""
    return any(pattern.search(_normalize_name(name)) for pattern in (_ID_NAME, _PERSONAL_NAME))


def _get_exclusion_reason(
    table: Table, column: int, values: np.ndarray, sample: list[str], is_explicit: bool
) -> str | None:
    """Return why a column is not a measurement, if so; raise ValueError for text among numbers."""
    numbers, is_text = values[np.isfinite(values)], np.isinf(values)
    is_integer = len(numbers) and np.all(numbers == numbers.round())
    name = _normalize_name(table.names[column])
    if is_integer and not is_explicit and (reason := _classify_integers(name, numbers, sample)):
        return reason
    if is_text.any():
        # "<0.5", "(2.8)" and numbers with the other decimal mark do not count as text.
        n_numeric = sum(bool(is_number(c) or _QUALIFIED_NUMBER.fullmatch(c)) for c in sample)
        if len(numbers) < is_text.sum() and 2 * n_numeric <= len(sample):
            return "text" if is_explicit else _classify_text(table, column, sample)
        check_numbers(table, column, values)
    if not len(numbers):
        return "empty"
    return None if numbers.min() < numbers.max() else "constant"


def _parse_marker(marker: str, decimal: str = ".") -> float:
    """Parse a missing-value marker, which may have either decimal mark; NaN if it is text."""
    value = parse_number(marker, decimal)
    return parse_number(marker, "," if decimal == "." else ".") if np.isnan(value) else value


def _classify_text(table: Table, column: int, sample: list[str]) -> str:
    """Return why a text column is excluded; raise ValueError if it holds unparsed numbers."""
    name = table.format_name(column)
    if is_personal(name) or any(
        p.fullmatch(c) for p in _EMBEDDED_NUMBERS.values() for c in sample[:1]
    ):
        return "text"
    numbers = [cell for cell in sample if _DECORATED_NUMBER.fullmatch(cell)]
    if 2 * len(numbers) > len(sample):
        example = next((cell for cell in numbers if not is_number(cell)), numbers[0])
        raise ValueError(
            f"column {name!r} holds numbers in an unknown format, such as {example[:40]!r}. Save "
            "them as plain numbers, or exclude the column with --drop"
        )
    text = "".join(cell[:100] for cell in sample[:50])
    if sum(map(str.isdigit, text)) > _MIN_DIGIT_FRACTION * sum(map(str.isalnum, text)):
        # The digits are masked, because they may be personal data.
        return f"digits that are not a number, in the form {re.sub(r'\d', '9', sample[0][:30])!r}"
    return "text"


def _classify_integers(name: str, numbers: np.ndarray, sample: list[str]) -> str | None:
    if _ID_NAME.search(name) or any(re.fullmatch(r"0\d\d+", cell) for cell in sample):
        return "id"
    is_unique = len(np.unique(numbers)) == len(numbers)
    # Integer measurements usually repeat or skip a value, but a short range may be ages.
    min_length = 5 if numbers.min() in (0, 1) else 20 if numbers.min() > 99 else 100
    if is_unique and np.ptp(numbers) == len(numbers) - 1 and len(numbers) >= min_length:
        return "row number"
    if is_unique and _POSSIBLE_ID_NAME.search(name):
        return "id"
    if _DATE_NAME.search(name):
        return "date"
    return "class labels" if _LABEL_NAME.fullmatch(name) else None


def _normalize_name(name: str) -> str:
    return " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|[^\w#]|_", " ", name).lower().split())


def _sample_columns(table: Table) -> list[pl.Series]:
    # DataFrame.gather_every takes time that is quadratic in the number of columns.
    height = table.cells.height
    return table.cells[np.arange(0, height, 1 + height // SAMPLE_ROWS)].get_columns()
