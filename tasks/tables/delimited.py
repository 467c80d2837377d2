"""Parsing CSV or TSV bytes into named string columns. Every row below the header is returned or refused."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice

import chardet
import clevercsv
import numpy as np
import pyarrow as pa

from srcg.core.errors import UserError
from srcg.tasks.tables.cells import RawTable
from srcg.tasks.tables.memory import check_table_size

MAX_COLUMNS = 20_000
MAX_LINE_LENGTH = 4 << 20
_NUMBER = re.compile(r"\s*[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?\s*")
_SAMPLE_ROWS = 100
_BLOCK_ROWS = 256  # Small enough that Python's garbage collector seldom runs.

type Row = tuple[int, list[str]]  # the number of the row's first line, and its cells


def parse_delimited(content: bytes, source_name: str) -> RawTable:
    lines = _decode_lines(content, source_name)
    first_lines = list(islice(lines, _SAMPLE_ROWS))
    delimiter = _detect_delimiter(first_lines)
    rows = _parse_rows(chain(first_lines, lines), delimiter, source_name)
    first_rows = list(islice(rows, _SAMPLE_ROWS))
    sample = [row for row in first_rows if _get_filled_width(row[1])]
    if not sample:
        raise UserError(f"{source_name}: the file is empty")
    header_index = _find_header_index(sample)
    header_line, names = sample[header_index]
    names = names[: _get_filled_width(names)]
    if len(names) > MAX_COLUMNS:
        raise UserError(f"{source_name}: {len(names):,} columns, and the limit is {MAX_COLUMNS:,}")
    if _is_data_row(names, [cells for _, cells in sample[header_index + 1 :]]):
        raise UserError(f"{source_name}: line {header_line}: the header is missing; add a first row of column names")
    check_table_size(content.count(delimiter.encode()) // max(len(names) - 1, 1), len(names), source_name)

    # An empty line is a missing value only in a table of one column.
    rows = (row for row in chain(first_rows, rows) if row[0] > header_line and (len(names) == 1 or not _is_empty(row)))
    blocks, line_numbers, row_count, end = [], [], 0, 0
    while block := list(islice(rows, _BLOCK_ROWS)):
        for line, cells in block:
            row_count += 1
            end = row_count if cells else end
            if len(cells) != len(names):
                _resize_row(cells, len(names), f"{source_name}: line {line}", header_line)
        line_numbers.append(np.array([line for line, _ in block]))
        blocks.append([pa.array(column, pa.string()) for column in zip(*(cells for _, cells in block), strict=True)])
    if not end:
        raise UserError(f"{source_name}: the table is empty: it has a header and no rows")
    columns = [pa.chunked_array(chunks)[:end] for chunks in zip(*blocks, strict=True)]
    return RawTable(names, columns, source_name, np.hstack(line_numbers), delimiter)


def _decode_lines(content: bytes, source_name: str) -> Iterator[str]:
    era = chardet.EncodingEra.MODERN_WEB
    encoding = chardet.detect(content, encoding_era=era, max_bytes=len(content) + 1, prefer_superset=True)["encoding"]
    stream = io.TextIOWrapper(io.BytesIO(content), encoding or "utf-8", newline="")
    try:
        for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE_LENGTH + 1), ""), 1):
            if len(line) > MAX_LINE_LENGTH:
                raise UserError(f"{source_name}: line {number}: exceeds the limit of {MAX_LINE_LENGTH:,} characters")
            if "\0" in line:
                raise UnicodeError
            yield line
    except UnicodeError:
        raise UserError(
            f"{source_name}: contains bytes that are not text; save it as CSV in UTF-8, or as parquet"
        ) from None


def _detect_delimiter(lines: list[str]) -> str:
    sample = "".join(line for line in lines if line.strip())[:20_000]
    delimiters = [",", ";", "\t", "|"]
    # "weight, kg;height, cm" above "1,5;2,5" would split just as evenly at its commas.
    if any(all(other in line for line in lines if "," in line) for other in ";\t"):
        delimiters.remove(",")
    with warnings.catch_warnings(action="ignore"):
        dialect = clevercsv.Detector().detect(sample, delimiters=delimiters)
    return (dialect and dialect.delimiter) or ","


def _parse_rows(lines: Iterator[str], delimiter: str, source_name: str) -> Iterator[Row]:
    """Yield every row except separator rows of dashes."""
    # Strict parsing would refuse spaces after a closing quote, which ends an odd-length run of quotes.
    padded_quote = re.compile(rf'(?<!")("(?:"")*) +(?=[{delimiter}\r\n]|$)')
    lines = (padded_quote.sub(r"\1", line) if '" ' in line else line for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            if "".join(cells).strip("- ") or not any("---" in cell for cell in cells):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise UserError(f"{source_name}: line {line}: a quote is not closed, or a cell is too long ({error})") from None


def _find_header_index(sample: list[Row]) -> int:
    """Return the first full-width row if it is words above numbers, else the first row that is over half filled."""
    width_counts = Counter(_get_filled_width(cells) for _, cells in sample)
    width = max(width_counts, key=lambda candidate: (width_counts[candidate], candidate))
    full_index = next(index for index, (_, cells) in enumerate(sample) if _get_filled_width(cells) >= width)
    if [any(map(_NUMBER.fullmatch, cells)) for _, cells in sample[full_index : full_index + 2]] == [False, True]:
        return full_index
    for index, (_, cells) in enumerate(sample):
        # The header cell of an index column is blank.
        if 2 * (1 + sum(bool(cell.strip()) for cell in cells[1:])) > width:
            return index
    return 0


def _resize_row(cells: list[str], width: int, location: str, header_line: int) -> None:
    """Pad a blank row, or drop blank cells beyond the header. Any other width may mean that values have shifted."""
    filled_width = _get_filled_width(cells)
    if filled_width > width or (filled_width and len(cells) < width):
        raise UserError(
            f"{location}: the header on line {header_line} has {width} cells and this row has {len(cells)}, "
            f"starting with {cells[0]!r:.60}; complete the row, put its text in quotes, or delete it"
        )
    cells[:] = (cells + [""] * width)[:width]


def _is_empty(row: Row) -> bool:
    """Return True for a line with no delimiter and no text."""
    return len(row[1]) <= 1 and not _get_filled_width(row[1])


def _get_filled_width(cells: list[str]) -> int:
    return max((index for index, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _is_data_row(header: list[str], rows: list[list[str]]) -> bool:
    """Return True if `header` resembles `rows`. Numeric names are valid if they are a series, such as years."""
    numbers, has_repeated_word = [], False
    for index, name in enumerate(header):
        cells = [row[index] for row in rows if index < len(row) and row[index].strip()]
        if _NUMBER.fullmatch(name):
            numbers.append(name.strip())
        elif name.strip():
            if name in cells:
                has_repeated_word = True
            elif 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) > len(cells):
                return False
    if not numbers or has_repeated_word:
        return bool(numbers)
    if not all(re.fullmatch(r"\d+(\.\d+)?", number) for number in numbers):
        return True
    steps = np.diff(np.array(numbers, float))
    if all(map(str.isdigit, numbers)):
        return not ((steps > 0).all() or (steps == -1).all())
    return len(steps) < 3 or not (steps > 0).all()
