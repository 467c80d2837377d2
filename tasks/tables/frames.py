"""In-memory input routes: DataFrames, Arrow tables, dicts, arrays and tensors."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from srcg.core.errors import UserError
from srcg.tasks.tables.cells import RawTable


def wrap_rows(rows: Any, positional_names: Sequence[Sequence[str]] = (), source_name: str = "rows") -> RawTable:
    """Wrap `rows` without converting a value. Unnamed columns take the entry of `positional_names` of their length."""
    if isinstance(rows, pa.Table | pa.RecordBatch):
        return wrap_arrow_table(pa.table(rows), source_name)
    frame = _create_frame(rows, source_name)
    names = list(frame.columns)
    if positional_names and isinstance(frame.columns, pd.RangeIndex):
        by_length = {len(candidate): candidate for candidate in positional_names}
        if len(names) not in by_length:
            expected_count = len(positional_names[0])
            raise UserError(f"{source_name}: expected {expected_count} values in each row, not {len(names)}")
        names = list(by_length[len(names)])
    columns = [column for _, column in frame.items()]
    for level, name in enumerate(frame.index.names):
        if name is not None and name not in names:
            names.append(name)
            columns.append(frame.index.get_level_values(level).to_series())
    return RawTable(names, columns, source_name)


def wrap_arrow_table(table: pa.Table, source_name: str) -> RawTable:
    """Wrap `table`, restoring periods and a named RangeIndex, which pandas describes only in the metadata."""
    metadata = table.schema.pandas_metadata or {}
    for column in metadata.get("columns", []):
        position = table.schema.get_field_index(column.get("field_name") or "")
        if position >= 0 and str(column["numpy_type"]).startswith("period["):
            ordinals = table.column(position).cast(pa.int64()).fill_null(pd.NaT.value).to_numpy()
            periods = pd.PeriodIndex.from_ordinals(ordinals, freq=pd.PeriodDtype(column["numpy_type"]).freq)
            table = table.set_column(position, column["field_name"], pa.array(periods.start_time))
    for index in metadata.get("index_columns", []):
        if isinstance(index, dict) and index["name"] not in (None, *table.column_names):
            values = np.arange(index["start"], index["stop"], index["step"])
            if len(values) == len(table):
                table = table.append_column(str(index["name"]), pa.array(values))
    return RawTable(table.column_names, table.columns, source_name)


def _create_frame(rows: Any, source_name: str) -> pd.DataFrame:
    if isinstance(rows, pd.DataFrame):
        return rows
    if hasattr(rows, "detach"):  # A torch tensor.
        rows = rows.detach().cpu().double().numpy()
    if isinstance(rows, pd.Series):
        rows = rows.to_dict()
    try:
        if isinstance(rows, Mapping) and not any(map(np.ndim, rows.values())):
            rows = [rows]
        # With dtype=object, pandas does not coerce a value to the type of the other rows.
        return pd.DataFrame(rows, dtype=None if isinstance(rows, np.ndarray) else object)
    except (ValueError, TypeError) as error:
        raise UserError(f"{source_name}: not a table: {error}") from None
