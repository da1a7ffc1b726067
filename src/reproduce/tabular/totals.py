"""Find the rows of totals and subtotals, which are not observations."""

from collections.abc import Sequence

import numpy as np

from reproduce.tabular.table import Table

_SUM_LABEL = r"(?i)\b(sub)?totals?\b|\b(sum|(zwischen)?summe)\b|[合总總小][计計]"
_SUBTOTAL_LABEL = r"(?i)^\s*((sub[ -]?|grand )totals?|zwischensumme|小[计計])\W*$"
_FOOTER_LABEL = r"(?i)^\s*(totals?|sum|summe|mean|average|[合总總][计計]|平均)\W*$"
_MAX_FOOTER_ROWS = 3
_MAX_COMPARED_COLUMNS = 20
_MAX_NESTED_BLOCKS = 200
_MIN_BLOCK_ROWS = 5  # summed by an unlabelled total, unless there are _MIN_BLOCKS totals
_MIN_BLOCKS = 3
_MAX_CHANCE = 0.1  # that one unlabelled total is a coincidence, as a geometric mean
_MAX_JOINT_CHANCE = 1e-3  # that all of them are
_SAMPLE_ROWS = 2000
_MAX_WINDOW_ROWS = 2048  # fits the CPU cache
_RELATIVE_TOLERANCE = 1e-3


def find_total_rows(table: Table, raw: np.ndarray, numeric: Sequence[int]) -> np.ndarray:
    """Return the mask of the total rows, given the values `raw` of the columns `numeric`."""
    text_columns = sorted(set(range(len(table.names))) - set(numeric))[:_MAX_COMPARED_COLUMNS]

    def match_label(pattern: str) -> np.ndarray:
        mask = np.zeros(len(raw), bool)
        for column in text_columns:
            mask |= table.cells.to_series(column).str.contains(pattern).to_numpy()
        return mask

    values = raw[:, :_MAX_COMPARED_COLUMNS]
    rows = np.flatnonzero(((values > 0) | (values < 0)).any(axis=1))
    is_total = match_label(_SUBTOTAL_LABEL)
    if len(rows) < 3:
        return is_total
    values = values[rows] if len(rows) < len(values) else values
    has_label = (is_total | match_label(_SUM_LABEL))[rows]
    # Labelled rows come first, so that a coincidental sum cannot split their blocks.
    sums = _find_sums(values, has_label, require_label=True) if has_label.any() else []
    is_total[rows[sums or _find_sums(values, has_label, require_label=False)]] = True

    footer, footer_labels = rows[_MIN_BLOCK_ROWS:][-_MAX_FOOTER_ROWS:], match_label(_FOOTER_LABEL)
    # A label such as "average" that also occurs in earlier data rows is a category.
    if len(footer) and not (footer_labels & ~is_total)[: footer[0]].any():
        is_total[footer] |= footer_labels[footer]
    is_data = ~is_total[rows]
    data = values if is_data.all() else values[is_data]
    if len(data) > _MIN_BLOCK_ROWS:  # A grand total may be first or last.
        ends = data[[0, -1]]
        if (is_sum := _match_sums(ends, data.sum(axis=0, where=~np.isnan(data)) - ends)).any():
            is_largest = (np.abs(ends) > 2 * np.fmax.reduce(np.abs(data[1:-1]))).any(axis=1)
            is_total[rows[is_data][[0, -1]]] = is_sum & (is_largest | has_label[is_data][[0, -1]])
    return is_total


def _match_sums(values: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """Return whether each row equals `sums` in most nonzero columns; the rest may be rates."""
    is_compared = ~np.isnan(values) & ((values != 0) | (sums != 0))
    is_equal = is_compared & (np.abs(values - sums) <= _RELATIVE_TOLERANCE * np.abs(values))
    return 2 * is_equal.sum(axis=-1) > is_compared.sum(axis=-1)


def _find_sums(values: np.ndarray, has_label: np.ndarray, require_label: bool) -> list[int]:
    """Return the rows that are the sum of the block, or of several blocks, just before them."""
    sample = values[:: 1 + len(values) // _SAMPLE_ROWS]
    labelled: list[int] = []
    unlabelled: list[int] = []
    log_chances, block_sizes = [], []
    prefix_sums = [np.zeros(values.shape[1])]  # of the data rows, at the start of each block
    start = 0
    while start < len(values):
        if len(prefix_sums) > 1 and (has_label[start] or not require_label):
            starts = np.array([prefix_sums[0], *prefix_sums[-_MAX_NESTED_BLOCKS:-2]])
            if _match_sums(values[start], prefix_sums[-1] - starts).any():
                (labelled if has_label[start] else unlabelled).append(start)
                start += 1
                continue
        size, sums = _find_block_end(values[start:], has_label[start:], require_label)
        if (row := start + size) == len(values):
            break
        if not has_label[row]:
            # The frequency of each matching value, times the number of rows that were tried.
            frequencies = np.isclose(sample, sums, _RELATIVE_TOLERANCE, 0).mean(axis=0)
            is_equal = np.isclose(values[row], sums, _RELATIVE_TOLERANCE, 0)
            frequencies = frequencies[is_equal & (sums != 0)].clip(1 / len(sample))
            log_chances.append(np.log(size) + np.log(frequencies).sum())
            block_sizes.append(size)
            unlabelled.append(row)
        elif _match_sums(values[row], sums):
            labelled.append(row)
        if size:
            prefix_sums.append(prefix_sums[-1] + sums)
        start = row + 1
    is_significant = (
        (len(block_sizes) >= _MIN_BLOCKS or max(block_sizes, default=0) >= _MIN_BLOCK_ROWS)
        and np.mean(log_chances) < np.log(_MAX_CHANCE)
        and np.sum(log_chances) < np.log(_MAX_JOINT_CHANCE)
    )
    return labelled + unlabelled if is_significant else labelled


def _find_block_end(
    values: np.ndarray, has_label: np.ndarray, require_label: bool
) -> tuple[int, np.ndarray]:
    """Return the first row that is labelled or a total, or len(values), and the sums above it."""
    start, window, total = 0, 32, np.zeros(values.shape[1])
    while len(batch := values[start : start + window]):
        sums = np.vstack([total, np.where(np.isnan(batch), 0, batch)]).cumsum(axis=0)
        is_end = _match_sums(batch, sums[:-1]) & (not require_label)
        if start == 0:
            is_end[1:2] = False  # An unlabelled copy of the previous row is an observation.
        if len(ends := np.flatnonzero(is_end | has_label[start : start + window])):
            return start + int(ends[0]), sums[ends[0]]
        start, window, total = start + len(batch), min(4 * window, _MAX_WINDOW_ROWS), sums[-1]
    return start, total
