"""Detecting columns that must not be inputs: identifiers, row counters, and columns with no variation."""

import re

import numpy as np
import pandas as pd

from srcg.tasks.tables.categories import MISSING_CATEGORY, get_category_keys
from srcg.tasks.tables.schema import ColumnType, Values

IDENTIFIER, ROW_COUNTER = "identifier", "row counter"
TIME_NAME = re.compile(
    r"((?i:(^|[\W_])(year|week|day|date|time|datetime|timestamp|period|at|ts|epoch))|[a-z](Date|Time|At)|^t)"
    r"( ?\(\w+\)|_(ms|s|sec|min|h|utc))?$"
)

_ENTITY = "row|record|user|customer|client|patient|subject|sample|order|invoice|ticket|account|transaction|case|serial"
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|key|idx|sku|no\.?|nr\.?|#)|^(row|index|serial)|^id[\W_].+"
    rf"|({_ENTITY})[\W_]?(id|no|nr|num|number|code))$|[a-z]I[dD]$"
)
_EMAIL = re.compile(r"[^@\s]+@[^@\s]+\.\w+")
_MIN_FREQUENT_ROWS = 5
_MIN_EXPECTED_TIES = 10
_ROUNDING_TOLERANCE = 1e-12


def find_exclusion_reason(name: str, column_type: ColumnType, values: Values) -> str | None:
    """Return why the column is not an input, or None if it is one."""
    if isinstance(values, pd.Categorical):
        counts = get_category_keys(values).value_counts()
        counts = counts[counts > 0]
        present_counts = counts.drop(MISSING_CATEGORY, errors="ignore")
        if len(counts) == 1:
            return "constant" if len(present_counts) else "empty"
        return IDENTIFIER if _is_text_identifier(present_counts) else None
    present = values[~np.isnan(values)]
    if not len(present):
        return "empty"
    if len(present) == len(values) and is_constant(present):
        return "constant"
    if column_type != "number" or (present % 1).any():
        return None
    if _ID_NAME.search(name) and _is_integer_identifier(name, present):
        return IDENTIFIER
    return ROW_COUNTER if _is_row_counter(name, present) else None


def convert_to_labels(values: Values) -> pd.Categorical:
    return pd.Categorical(pd.Series(values).astype("str"))


def get_entity_labels(name: str, values: Values) -> pd.Categorical | None:
    """Return the labels of an identifier such as `patient_id` if rows share them, and none covers over a tenth."""
    labels = convert_to_labels(values)
    counts = get_category_keys(labels).value_counts().drop(MISSING_CATEGORY)
    return labels if _ID_NAME.search(name) and 1 < counts.max() <= len(labels) / 10 else None


def is_constant(values: np.ndarray) -> bool:
    """Return True if `values` differ by no more than float64 rounding error."""
    return bool(np.ptp(values) <= _ROUNDING_TOLERANCE * np.abs(values).max())


def _is_text_identifier(counts: pd.Series) -> bool:
    if 2 * sum(bool(_EMAIL.fullmatch(text)) for text in counts.index[:100]) > min(len(counts), 100):
        return True
    if len(counts) >= 5 and len(counts) > 0.9 * counts.sum():
        return True
    return bool(len(counts) > 20 and counts[counts >= _MIN_FREQUENT_ROWS].sum() < 0.2 * counts.sum())


def _is_integer_identifier(name: str, values: np.ndarray) -> bool:
    """Return True if most values are distinct. Only a name that ends in "id" may repeat each a few times."""
    distinct_count = len(np.unique(values))
    if name.casefold().endswith("id") and distinct_count > 20:
        return distinct_count * _MIN_FREQUENT_ROWS > len(values)
    return distinct_count > 0.95 * len(values)


def _is_row_counter(name: str, values: np.ndarray) -> bool:
    """Return True for distinct, nearly consecutive integers, unless they are times or a short sweep such as ages."""
    if len(np.unique(values)) < 0.98 * len(values) or TIME_NAME.search(name):
        return False
    steps = np.diff(values)
    is_sorted = (steps > 0).all() or (steps < 0).all()
    density = len(values) / (np.ptp(values) + 1)
    # A counter with deleted rows: a sorted measurement of this density would have ties, and a grid has equal steps.
    has_gaps = is_sorted and np.ptp(steps) > 0 and density * len(values) / 2 >= _MIN_EXPECTED_TIES
    if density < (0.7 if is_sorted else 0.9) and not has_gaps:
        return False
    are_years = values.min() >= 1500 and values.max() <= 2200
    return bool(values.min() >= 0 and (values.min() <= 1 or values.max() > 200) and not are_years)
