"""Stable hashes of rows as a model reads them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from srcg.tasks.graph.dataset import read_dataset
from srcg.tasks.graph.features import encode_inputs, fit_column
from srcg.tasks.tables.categories import find_category_codes
from srcg.tasks.tables.frames import wrap_rows
from srcg.tasks.tables.schema import Column, ColumnFormat, Values, convert_table, load_columns
from srcg.tasks.training.splits import pair_equal_keys

_MIN_ORIGINAL_ROWS = 20
_MANTISSA_SCALE = 2.0**36  # Rounding to this precision equates 0.3 and 0.30000000000000004.


def hash_dataset_rows(data_path: Path, description: Mapping[str, Any]) -> np.ndarray:
    """Return a uint64 for each row of a prepared data set. Rows that the model cannot distinguish share one."""
    columns = load_columns(description)
    values = convert_table(wrap_rows(read_dataset(data_path)[0], source_name=str(data_path)), columns)
    if "text" in description["columns"][0]:  # Format 1 models were registered with hashes of the converted values.
        return _hash_frame(pd.DataFrame(values))
    return hash_encoded_rows(values, columns)


def hash_encoded_rows(values: Mapping[str, Values], columns: Sequence[Column]) -> np.ndarray:
    return _hash_frame(pd.DataFrame(encode_inputs(values, columns) + np.float32(0), copy=False))  # -0.0 becomes 0.0.


def hash_input_rows(values: Mapping[str, Values], formats: Sequence[ColumnFormat]) -> np.ndarray:
    """Return each row's split key, which ignores column order, case, rounding error and rare categories."""
    canonical = {}
    for column_format in sorted(formats, key=lambda entry: entry.name.casefold()):
        column = values[column_format.name]
        if isinstance(column, pd.Categorical):
            categories = fit_column(column_format, column).categories
            codes = find_category_codes(column, categories)
            column = pd.Categorical.from_codes(codes, pd.Index(categories, dtype="str"))
        else:
            mantissas, exponents = np.frexp(column)
            rounded = np.ldexp(np.round(mantissas * _MANTISSA_SCALE) / _MANTISSA_SCALE, exponents)
            column = np.where(np.isnan(column), np.inf, rounded + 0.0)
        canonical[column_format.name] = column
    return _hash_frame(pd.DataFrame(canonical, copy=False))


def hash_copied_rows(
    values: Mapping[str, Values], inputs: Sequence[ColumnFormat], targets: Sequence[ColumnFormat]
) -> np.ndarray | None:
    """Return a split key without the inputs that differ in every row, or None if the table has no such copies.

    A copy of a row may have its own reference number or export time. Rows count as copies if their other inputs
    coincide 10 times more often than independent columns would, and their targets differ 10 times less often.
    """
    shared = [entry for entry in inputs if entry.type == "text" or not pd.Index(values[entry.name]).is_unique]
    if not 1 < len(shared) < len(inputs):
        return None
    keys, target_keys = (
        hash_input_rows(values, shared),
        _hash_frame(pd.DataFrame({t.name: values[t.name] for t in targets})),
    )
    pairs = pair_equal_keys(keys)
    if not len(pairs) or len(keys) - len(pairs) < _MIN_ORIGINAL_ROWS:
        return None
    if (target_keys[pairs[:, 0]] != target_keys[pairs[:, 1]]).mean() > 0.1 * (1 - _compute_match_rate(target_keys)):
        return None
    independent_rate = np.prod([_compute_match_rate(values[entry.name]) for entry in shared])
    return keys if _compute_match_rate(keys) > 10 * independent_rate else None


def _compute_match_rate(values: Values) -> float:
    """Return the probability that two different rows have equal values."""
    counts = pd.Series(values).value_counts(dropna=False)
    return float((counts * (counts - 1)).sum() / (len(values) * (len(values) - 1)))


def _hash_frame(frame: pd.DataFrame) -> np.ndarray:
    return pd.util.hash_pandas_object(frame, index=False).to_numpy()
