"""Detecting a spreadsheet's row of totals, which must not be trained or scored on."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from srcg.core.errors import UserError
from srcg.tasks.tables.cells import RawTable
from srcg.tasks.tables.schema import Values


def check_no_totals(table: RawTable, values: Mapping[str, Values]) -> None:
    """Refuse a last row that sums the others: in most of its numbers, or in any if it is labelled as a total."""
    for row in np.flatnonzero(np.any([pd.notna(column) for column in values.values()], axis=0))[-1:]:
        numbers = [column for column in values.values() if isinstance(column, np.ndarray) and pd.notna(column[row])]
        sum_count = sum(_is_sum(column[row], np.nan_to_num(column[:row])) for column in numbers)
        is_labelled = any(re.match(r"(?i)(grand )?total|sum", str(column[row])) for column in values.values())
        if sum_count and (is_labelled or sum_count > max(1, len(numbers) / 2)):
            location = f"{table.source_name}: {table.describe_row(int(row))}"
            raise UserError(f"{location}: this row holds the totals of the others; delete it")


def _is_sum(value: float, terms: np.ndarray) -> bool:
    return bool(value and np.count_nonzero(terms) >= 4 and np.isclose(terms.sum(), value, rtol=1e-4, atol=0))
