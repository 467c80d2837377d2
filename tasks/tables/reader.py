"""File input routes: delimited text, gzip, parquet, and a directory of parquet parts."""

import gzip
import zlib
from collections.abc import Collection
from pathlib import Path

import pandas as pd
import pyarrow as pa

from srcg.core.errors import UserError
from srcg.tasks.tables.cells import RawTable, find_columns
from srcg.tasks.tables.frames import wrap_arrow_table
from srcg.tasks.tables.inference import FormatOptions, infer_formats
from srcg.tasks.tables.memory import check_table_size
from srcg.tasks.tables.schema import convert_table, create_frame

__all__ = ["find_columns", "read_raw_table", "read_table"]

MAX_BYTES = 512 << 20


def read_table(path: Path, text_columns: Collection[str] = ()) -> pd.DataFrame:
    """Return every column with its inferred type, without blank rows. Text has the dtype str."""
    table = read_raw_table(path)
    formats = infer_formats(table, table.columns, FormatOptions(table.find_columns(text_columns))).values()
    frame = create_frame(convert_table(table, formats), formats).dropna(how="all", ignore_index=True)
    return frame.astype({column.name: "str" for column in formats if column.type == "text"})


def read_raw_table(path: Path) -> RawTable:
    table = _read_parquet(path) if path.is_dir() else _read_file(path)
    if not table.columns or not table.row_count:
        raise UserError(f"{path}: the table is empty")
    return table


def _read_file(path: Path) -> RawTable:
    with path.open("rb") as file:
        signature = file.peek(4)[:4]
        if signature == b"PAR1":
            return _read_parquet(path)
        if signature in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            raise UserError(f"{path}: a workbook or archive, not a table; save the sheet as CSV")
        stream = gzip.GzipFile(fileobj=file) if signature.startswith(b"\x1f\x8b") else file
        try:
            # Seeking checks the size, of a gzip file too, without holding the content in memory.
            if file.seekable():
                stream.seek(MAX_BYTES)
                if stream.read(1):
                    raise UserError(f"{path}: more than the limit of {MAX_BYTES >> 20} MB of text; save it as parquet")
                stream.seek(0)
            content = stream.read()
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise UserError(f"{path}: the gzip file is truncated or damaged: {error}") from None

    from srcg.tasks.tables.delimited import parse_delimited

    return parse_delimited(content, str(path))


def _read_parquet(path: Path) -> RawTable:
    import pyarrow.dataset as ds

    try:
        dataset = ds.dataset(path, format="parquet", partitioning="hive")
        RawTable(dataset.schema.names, dataset.schema.empty_table().columns, str(path))  # Checks the column names.
        for part in dataset.get_fragments():
            if set(part.physical_schema.names) - set(dataset.schema.names):
                raise UserError(f"{part.path}: has other columns than {dataset.files[0]}")
        check_table_size(dataset.count_rows(), len(dataset.schema), str(path))
        return wrap_arrow_table(dataset.to_table(), str(path))
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{path}: the parquet file is truncated or damaged: {' '.join(str(error).split())}") from None
