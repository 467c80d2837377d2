"""Fitting the schema's statistics on training rows, and encoding converted columns as the network's inputs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict

import numpy as np
import pandas as pd

from srcg.tasks.tables.categories import MISSING_CATEGORY, UNKNOWN_CODE, find_category_codes, get_category_keys
from srcg.tasks.tables.dates import SECONDS_PER_DAY
from srcg.tasks.tables.identifiers import is_constant
from srcg.tasks.tables.inference import MAX_CATEGORIES
from srcg.tasks.tables.schema import Column, ColumnFormat, Values

MIN_CATEGORY_ROWS = 2  # A value that occurs once says nothing about another row.
EXTRAPOLATION_MARGIN = 1.0  # Inputs are clipped this many training ranges beyond the minimum and the maximum.
_EXTREME_DISTANCE = 1000  # in multiples of the range between the 5th and 95th percentile of the distinct values
_MIN_INLIER_SHARE = 0.75

# Each calendar feature, with the span of training dates in days that it requires. All are in UTC, within [-1.5, 1.5].
_CALENDAR_FEATURES: dict[str, tuple[int, Callable[[pd.DatetimeIndex], np.ndarray]]] = {
    "year_sine": (330, lambda dates: np.sin(2 * np.pi * dates.day_of_year / 365.25)),
    "year_cosine": (330, lambda dates: np.cos(2 * np.pi * dates.day_of_year / 365.25)),
    "day_of_month": (56, lambda dates: (dates.day - 16) / 10),
    "weekday": (6, lambda dates: (dates.day_of_week - 3) / 2),
    "weekend": (6, lambda dates: dates.day_of_week >= 5),
    "hour_sine": (1, lambda dates: np.sin(2 * np.pi * (dates.hour + dates.minute / 60) / 24)),
    "hour_cosine": (1, lambda dates: np.cos(2 * np.pi * (dates.hour + dates.minute / 60) / 24)),
}


def fit_column(column_format: ColumnFormat, values: Values, standardise: bool = True) -> Column:
    """Return the column with the statistics of `values`, which are its training rows."""
    fields = asdict(column_format)
    if isinstance(values, pd.Categorical):
        counts = get_category_keys(values).value_counts()
        frequent = counts[counts >= MIN_CATEGORY_ROWS]
        categories = sorted(frequent.index, key=lambda key: (key != MISSING_CATEGORY, -frequent[key], key))
        return Column(**fields, categories=categories[: MAX_CATEGORIES + (MISSING_CATEGORY in categories)])
    present = values[~np.isnan(values)]
    if not len(present):
        return Column(**fields, minimum=0.0, maximum=0.0)
    has_missing, present = len(present) < len(values), _drop_extreme_values(present)
    mean, scale = compute_moments(present)
    if standardise or column_format.type == "date":
        fields |= {"mean": mean, "scale": scale}
    if column_format.type == "date":
        fields["calendar"] = _select_calendar_features(present)
    minimum, maximum = (mean, mean) if is_constant(present) else (float(present.min()), float(present.max()))
    return Column(**fields, fill=mean, flags_missing=has_missing, minimum=minimum, maximum=maximum)


def _drop_extreme_values(values: np.ndarray) -> np.ndarray:
    """Drop sentinels such as 9999999 or 9999-12-31, which would scale all other values to one point."""
    low, high = np.quantile(np.unique(values), [0.05, 0.95], method="nearest")
    margin = _EXTREME_DISTANCE * (high - low)
    inliers = values[(values >= low - margin) & (values <= high + margin)]
    return values if len(inliers) < _MIN_INLIER_SHARE * len(values) or is_constant(inliers) else inliers


def compute_moments(values: np.ndarray) -> tuple[float, float]:
    """Return the mean and the standard deviation, which is 1 for constant values."""
    return float(values.mean()), 1.0 if is_constant(values) else float(values.std())


def _select_calendar_features(seconds: np.ndarray) -> list[str]:
    dates, span_days = _to_dates(seconds), np.ptp(seconds) / SECONDS_PER_DAY
    return [
        name
        for name, (required_days, compute) in _CALENDAR_FEATURES.items()
        if span_days >= required_days and np.ptp(np.asarray(compute(dates), float)) > 1e-9
    ]


def _to_dates(seconds: np.ndarray) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(np.floor(seconds).astype("datetime64[s]"))


def get_category_counts(column: Column) -> list[int]:
    """Return an entry for each input of `column`: its number of categories, or 0 if it is numeric."""
    return [len(column.categories)] + [0] * (len(column.calendar) + column.flags_missing)


def list_inputs(columns: Sequence[Column]) -> tuple[list[int], list[int]]:
    """Return, for each input of the network, the index of its column and its number of categories."""
    counts = [get_category_counts(column) for column in columns]
    return [index for index, entry in enumerate(counts) for _ in entry], [count for entry in counts for count in entry]


def encode_inputs(values: Mapping[str, Values], columns: Sequence[Column], clip: bool = True) -> np.ndarray:
    """Return float32 inputs (rows, inputs). A text column is one input: its category code."""
    inputs = np.empty((len(values[columns[0].name]), len(list_inputs(columns)[0])), np.float32)
    features = (feature for column in columns for feature in _encode_column(values[column.name], column, clip))
    for index, feature in enumerate(features):
        inputs[:, index] = feature
    return inputs


def _encode_column(values: Values, column: Column, clip: bool) -> Iterator[np.ndarray]:
    if isinstance(values, pd.Categorical):
        yield find_category_codes(values, column.categories)
        return
    is_missing = np.isnan(values)
    filled = np.where(is_missing, column.fill, values)
    yield ((filled.clip(*_get_bounds(column)) if clip else filled) - column.mean) / column.scale
    for name in column.calendar:
        yield np.where(is_missing, 0, _CALENDAR_FEATURES[name][1](_to_dates(filled)))
    if column.flags_missing:
        yield is_missing


def _get_bounds(column: Column) -> tuple[float, float]:
    if column.minimum is None or column.maximum is None:
        return -np.inf, np.inf
    margin = EXTRAPOLATION_MARGIN * (column.maximum - column.minimum)
    return column.minimum - margin, column.maximum + margin


def compute_warnings(values: Mapping[str, Values], columns: Sequence[Column]) -> np.ndarray:
    """Return a string for each row that names the values the model was not trained on, or "" if there are none."""
    warnings = np.full(len(values[columns[0].name]), "", object)
    for column in columns:
        for problem, rows in _find_problems(values[column.name], column).items():
            warnings[rows] += f"; {column.name}: {problem}"
    return np.array([warning.removeprefix("; ") for warning in warnings], object)


def _find_problems(values: Values, column: Column) -> dict[str, np.ndarray]:
    if isinstance(values, pd.Categorical):
        is_unknown = find_category_codes(values, column.categories) == UNKNOWN_CODE
        is_missing = get_category_keys(values) == MISSING_CATEGORY
        return {"unknown category": is_unknown & ~is_missing, "missing": is_unknown & is_missing}
    is_clipped = ~np.isclose(values.clip(*_get_bounds(column)), values, rtol=1e-7, atol=0, equal_nan=True)
    return {"out of range": is_clipped, "missing": np.isnan(values) & (not column.flags_missing)}
