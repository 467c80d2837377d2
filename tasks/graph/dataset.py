"""The parquet file that SRCG trains from: inputs, targets and each row's split, with their roles in its metadata."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from srcg.core.errors import UserError
from srcg.core.files import write_atomically

FORMAT_VERSION = 2
_METADATA_KEY = b"srcg.table"


@dataclass(frozen=True)
class Layout:
    source: str  # a generator's name, or "table"
    inputs: list[str]
    targets: list[str]
    split: str = "split"  # the column that holds train, validation or test
    level: str | None = None  # the column that holds the curriculum's level, or the phase
    classified: list[str] = field(default_factory=list)  # targets that are classes even if they are numbers
    regressed: list[str] = field(default_factory=list)  # targets that are numbers even if they are all 0 or 1
    pairs: list[list[int]] = field(default_factory=list)  # the hidden pairs: for scoring, never for training
    phase_pairs: list[list[list[int]]] = field(default_factory=list)  # the hidden pairs of each phase
    formats: list[dict[str, Any]] = field(default_factory=list)  # the ColumnFormat of each input of a table
    id_columns: list[str] = field(default_factory=list)  # copied from a prediction's input to its output
    positional_columns: list[str] = field(default_factory=list)  # the inputs, and columns left out automatically
    report: dict[str, Any] = field(default_factory=dict)  # how a table was read and split: `data` in metrics.json


def write_dataset(frame: pd.DataFrame, layout: Layout, path: Path, sources: Sequence[Path] = ()) -> None:
    """Write `frame` to `path`, with permissions no wider than those of `sources`."""
    metadata = {_METADATA_KEY: json.dumps({"format_version": FORMAT_VERSION, **asdict(layout)})}
    table = pa.Table.from_pandas(frame, preserve_index=False, nthreads=1).replace_schema_metadata(metadata)
    categorical = [name for name, dtype in frame.dtypes.items() if isinstance(dtype, pd.CategoricalDtype)]
    with write_atomically(path, sources) as partial:
        pq.write_table(table, partial, use_dictionary=[layout.split, *categorical])


def read_dataset(path: Path) -> tuple[pd.DataFrame, Layout]:
    try:
        table = pq.ParquetFile(path).read(use_threads=False)
        metadata = json.loads(table.schema.metadata[_METADATA_KEY])
    except (pa.ArrowInvalid, KeyError, TypeError):
        raise UserError(f"{path}: not a data set that srcg prepared, or damaged") from None
    if metadata.pop("format_version") > FORMAT_VERSION:
        raise UserError(f"{path}: written by a newer srcg; upgrade srcg")
    return table.to_pandas(use_threads=False), Layout(**metadata)
