"""The preprocessing of ``--scale auto``, which keeps any one column or cell from dominating."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

# Between two categories: the root mean square distance of two rows in a column of unit variance.
_CATEGORY_DISTANCE = 2**0.5
_MAX_CATEGORICAL_VALUES = 3  # Columns with at most this many unique values are categorical.
_MIN_ROWS = 20  # to estimate a column's distribution
_MIN_SKEWNESS = 1.0
_FENCE_WIDTHS = 3  # Outliers lie this many widths of the trimmed range beyond its ends.
_MIN_LEVEL_FRACTION = 0.02
_MIN_ROUNDED_FRACTION = 0.9
_MIN_LOG_STEPS = 10  # A logarithm below this many steps would separate the smallest counts.
_SAMPLE_ROWS = 20_000
_DONOR_ROWS = 500
_IMPUTATION_NEIGHBORS = 5
_BATCH_ROWS = 2000
# Sums of products of its multiples are exact, so distances do not depend on the batch size.
_DISTANCE_RESOLUTION = 2.0**-12


class ColumnTransform(NamedTuple):
    """The parameters fitted to one column."""

    scale_by_range: bool = False
    log_unit: float | None = None  # u in arcsinh(x / u)
    rounding_step: float | None = None
    lower: float = -np.inf  # the outlier fences, after the logarithm or the rounding
    upper: float = np.inf

    def apply(self, values: np.ndarray) -> np.ndarray:
        """Return `values` after the logarithm or the rounding, if any."""
        if self.log_unit:
            return np.arcsinh(values / self.log_unit)
        step = self.rounding_step
        return step * np.round(values / step) if step else values

    def mask_outliers(self, values: np.ndarray) -> np.ndarray:
        """Return whether each of `values`, in original units, is beyond the fences."""
        values = self.apply(values)
        return (values < self.lower) | (values > self.upper)


def fit_column(values: np.ndarray) -> ColumnTransform:
    """Fit the transform of a column, in which NaN marks a missing value."""
    sample = sample_sorted(values)
    if len(sample) < _MIN_ROWS or is_low_cardinality(sample):
        return ColumnTransform(scale_by_range=len(sample) >= _MIN_ROWS)
    unit = _fit_log_unit(sample)
    transform = ColumnTransform(False, unit, None if unit else _fit_rounding_step(sample))
    low, high = _get_trimmed_range(transform.apply(sample))
    margin = _FENCE_WIDTHS * (high - low)
    return transform._replace(lower=low - margin, upper=high + margin)


def transform_columns(X: np.ndarray, transforms: list[ColumnTransform]) -> np.ndarray:
    """Apply `transforms` to `X` in place, and return the mask of the clipped cells."""
    for values, transform in zip(X.T, transforms, strict=True):
        if transform.log_unit or transform.rounding_step:
            values[:] = transform.apply(values)
    lower, upper = np.array([(t.lower, t.upper) for t in transforms]).reshape(-1, 2).T
    is_clipped = (lower > X) | (upper < X)
    X.clip(lower, upper, out=X)
    return is_clipped


def fit_scaling(
    X: np.ndarray, is_ignored: np.ndarray, scale: str, by_range: list[bool]
) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's offset and divisor, from the cells that are not NaN or `is_ignored`."""
    if scale == "none":
        return np.zeros(X.shape[1]), np.ones(X.shape[1])
    is_used = ~(is_ignored | np.isnan(X))
    counts = is_used.sum(axis=0)
    low = np.where(counts, X.min(axis=0, where=is_used, initial=np.inf), 0)
    width = X.max(axis=0, where=is_used, initial=-np.inf) - low
    width[width <= 0] = 1
    if scale == "minmax":
        return low, width

    def compute_moment(center: np.ndarray | float, order: int) -> np.ndarray:
        total = np.zeros(X.shape[1])
        for start in range(0, len(X), _SAMPLE_ROWS):  # Batches avoid a copy of X.
            batch = slice(start, start + _SAMPLE_ROWS)
            unit = (X[batch] - low) / width  # Squares of values in [0, 1] cannot overflow.
            total += ((unit - center) ** order).sum(axis=0, where=is_used[batch])
        return total / counts.clip(1)

    mean = compute_moment(0, 1)
    deviation = np.sqrt(compute_moment(mean, 2))
    deviation[deviation == 0] = 1
    deviation[np.flatnonzero(by_range)] = 1 / _CATEGORY_DISTANCE
    return low + mean * width, deviation * width


def get_encoded_levels(levels: list[str]) -> list[str]:
    """Return the categories that have an indicator column; two categories share one."""
    return levels[1:] if len(levels) == 2 else levels


def encode_one_hot(cells: np.ndarray, levels: list[str]) -> np.ndarray:
    """Return the indicator columns of `levels`, with NaN where a cell is ""."""
    columns = np.column_stack([cells == level for level in get_encoded_levels(levels)])
    distance = _CATEGORY_DISTANCE if len(levels) == 2 else 1
    return np.where((cells == "")[:, None], np.nan, columns * distance)


def choose_donor_rows(row_count: int) -> np.ndarray:
    """Return the indices of the rows whose values are used for imputation."""
    return np.random.default_rng(0).choice(row_count, min(row_count, _DONOR_ROWS), replace=False)


def impute_missing(X: np.ndarray, donors: np.ndarray) -> None:
    """Replace each NaN, in place, with the median of the nearest `donors` that have a value.

    Unlike a mean, that median is a value of the column, so a rounded column stays rounded.
    """
    is_present = ~np.isnan(donors)
    for batch, distances in _iter_distances(X, np.flatnonzero(np.isnan(X).any(axis=1)), donors):
        is_missing, points = np.isnan(X[batch]), np.nan_to_num(X[batch])
        for column in np.flatnonzero(is_missing.any(axis=0) & is_present.any(axis=0)):
            targets, sources = is_missing[:, column], is_present[:, column]
            count = min(_IMPUTATION_NEIGHBORS, sources.sum())
            nearest = distances[targets][:, sources].argpartition(count - 1)[:, :count]
            points[targets, column] = np.sort(donors[sources, column][nearest])[:, count // 2]
        X[batch] = points


def find_nearest_donors(X: np.ndarray, donors: np.ndarray) -> np.ndarray:
    """Return the index of each row's nearest donor, by the columns that the row has."""
    nearest = np.zeros(len(X), np.intp)
    for batch, distances in _iter_distances(X, np.arange(len(X)), donors):
        nearest[batch] = distances.argmin(axis=1)
    return nearest


def _iter_distances(X: np.ndarray, rows: np.ndarray, donors: np.ndarray) -> Iterator[tuple]:
    """Yield batches of `rows`, and their squared distances to `donors` minus a constant per row."""
    donors = np.round(np.nan_to_num(donors) / _DISTANCE_RESOLUTION)
    for start in range(0, len(rows), _BATCH_ROWS):
        batch = rows[start : start + _BATCH_ROWS]
        points = np.round(np.nan_to_num(X[batch]) / _DISTANCE_RESOLUTION)
        yield batch, ~np.isnan(X[batch]) @ (donors**2).T - 2 * points @ donors.T


def sample_sorted(values: np.ndarray) -> np.ndarray:
    """Return the sorted values other than NaN; for a long column, those of a random sample."""
    if len(values) > _SAMPLE_ROWS:
        values = np.random.default_rng(0).choice(values, _SAMPLE_ROWS)
    return np.sort(values[~np.isnan(values)])


def is_low_cardinality(sample: np.ndarray) -> bool:
    """Return whether a sorted sample has few unique values, or is almost constant.

    Unit variance would move such a column's rare values far from all other rows.
    """
    if len(sample) < _MIN_ROWS:
        return False
    low, high = _get_trimmed_range(sample)
    return bool(low == high or np.count_nonzero(np.diff(sample)) < _MAX_CATEGORICAL_VALUES)


def _get_trimmed_range(sample: np.ndarray) -> tuple[float, float]:
    """Return the range of a sorted sample without 1% of its values, at least 2, at each end."""
    trim_count = max(2, len(sample) // 100)
    return sample[trim_count], sample[-1 - trim_count]


def _fit_log_unit(sample: np.ndarray) -> float | None:
    """Return u if the winsorized sample is right-skewed and arcsinh(x / u) halves its skewness.

    That is logarithmic above u, the lower quartile of |x|, and is defined for x <= 0 too.
    """
    values = sample.clip(*_get_trimmed_range(sample))
    if (skewness := _compute_skewness(values)) < _MIN_SKEWNESS:
        return None
    step = np.diff(np.unique(values)).min()
    unit = max(np.quantile(np.abs(values[values != 0]), 0.25), _MIN_LOG_STEPS * step)
    return unit if abs(_compute_skewness(np.arcsinh(values / unit))) < skewness / 2 else None


def _fit_rounding_step(sample: np.ndarray) -> float | None:
    """Return the step to which most, but not all, values are rounded.

    The exceptions hide the rounding from an estimator, which then finds a cluster per level.
    """
    if len(sample) < _MIN_ROWS * (_MAX_CATEGORICAL_VALUES + 1):
        return None
    levels, counts = np.unique(sample, return_counts=True)
    frequent_levels = levels[counts >= max(_MIN_LEVEL_FRACTION * len(sample), _MIN_ROWS)]
    if len(frequent_levels) <= _MAX_CATEGORICAL_VALUES:
        return None
    step = np.diff(frequent_levels).min()
    is_rounded = np.abs(sample / step - np.round(sample / step)) < 1e-6
    return step if _MIN_ROUNDED_FRACTION <= is_rounded.mean() < 1 else None


def _compute_skewness(values: np.ndarray) -> float:
    """Return the skewness of sorted values that are not all equal."""
    centered = (values - values[0]) / (values[-1] - values[0])
    centered -= centered.sum() / len(values)
    squares = centered * centered
    return float((squares * centered).sum() * len(values) ** 0.5 / squares.sum() ** 1.5)
