"""Assigning a table's rows to splits, through the split module that both models share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from srcg.core.errors import UserError
from srcg.tasks.graph.features import fit_column
from srcg.tasks.graph.row_hashes import hash_copied_rows, hash_encoded_rows, hash_input_rows
from srcg.tasks.graph.table_settings import TableRun
from srcg.tasks.tables.categories import get_category_keys
from srcg.tasks.tables.schema import ColumnFormat, Values
from srcg.tasks.training import splits

MIN_ROWS = 10
_MIN_TIME_VALUES = 6
_MIN_SORTED_SHARE = 0.9  # Below 1, so that a table sorted by store and then by date counts as time-ordered.


@dataclass(frozen=True)
class KeyColumns:
    group: str | None
    id: str | None
    time: str | None
    is_time_required: bool  # `auto` selects a split by time even if the rows are not sorted


@dataclass(frozen=True)
class TableSplit:
    names: np.ndarray  # each row's split, or "excluded"
    method: str
    notes: list[str]
    test_overlap: int  # the number of rows of the training file that are linked to the test file


def is_time_ordered(times: np.ndarray) -> bool:
    steps = np.diff(times[~np.isnan(times)])
    if len(np.unique(times)) < _MIN_TIME_VALUES or not steps.any():
        return False
    return bool(max((steps > 0).sum(), (steps < 0).sum()) >= _MIN_SORTED_SHARE * np.count_nonzero(steps))


def split_table(
    values: Mapping[str, Values],
    inputs: Sequence[ColumnFormat],
    targets: Sequence[ColumnFormat],
    columns: KeyColumns,
    row_count: int,
    settings: TableRun,
) -> TableSplit:
    """Split the first `row_count` rows of `values`. Any further rows are those of the test file."""
    keys = {name: _hash_labels(values[name]) for name in (columns.group, columns.id) if name}
    repeated = [
        name for name, key in keys.items() if name == columns.group or len(splits.pair_equal_keys(key[:row_count]))
    ]
    times = np.asarray(values[columns.time][:row_count]) if columns.time else None
    is_ordered = times is not None and (columns.is_time_required or is_time_ordered(times))
    method = splits.resolve_mode(settings.split, bool(repeated), is_ordered, settings.file)
    if method != "group":  # A repeated id is a group, unless `split` selects another method.
        keys = {name: key for name, key in keys.items() if name not in repeated or name == columns.group}
    all_keys, notes = [*keys.values(), hash_input_rows(values, inputs)], []
    if (copy_keys := hash_copied_rows(values, inputs, targets)) is not None:
        all_keys.append(copy_keys)
        notes.append("Some rows are copies of others apart from a column of unique values, and share their split.")

    names = np.full(len(all_keys[0]), "test", object)
    rows, overlap_count = np.arange(row_count), 0
    if settings.test:
        overlap = splits.find_test_overlap([key[:row_count] for key in all_keys], [key[row_count:] for key in all_keys])
        names[rows[overlap]], rows, overlap_count = "excluded", rows[~overlap], int(overlap.sum())
        overlap_note = f"{overlap_count:,} of {row_count:,} rows share an id, a group or all inputs with the test file"
        if len(rows) < MIN_ROWS:
            raise UserError(f"{settings.file}: {overlap_note} {settings.test}, which leaves too few rows to train on")
        notes.append(f"{overlap_note}, and are not trained on." if overlap_count else "No overlap with the test file.")

    row_keys = [key[rows] for key in all_keys]
    shares = settings.validation_share, 0 if settings.test else settings.test_share
    if method == "time":
        if times is None:
            raise UserError(f"{settings.file}: split: 'time' needs a date column; name one in `time_column`")
        # A row with no time sorts first, so that it is never tested on.
        names[rows] = splits.split_by_time(np.nan_to_num(times[rows], nan=-np.inf), row_keys, *shares, settings.file)
        method_text = f"by time ({columns.time})"
    else:
        unit = f"values of {repeated[0]!r}" if method == "group" else "rows"
        names[rows] = splits.split_by_hash(row_keys, *shares, settings.file, unit)
        method_text = f"by group ({', '.join(repeated)})" if method == "group" else "at random"
    _exclude_encoded_duplicates(names, values, inputs, bool(settings.test), settings.file)

    counts = ", ".join(f"{(names == name).sum():,} {name}" for name in ("train", "validation", "test"))
    notes.insert(0, f"Split {method_text}, with equal inputs in one split: {counts}.")
    if excluded_count := (names == "excluded").sum() - overlap_count:
        notes.append(f"Left out {excluded_count:,} row(s) that would repeat a group or inputs of another split.")
    if (distinct_count := len(np.unique(all_keys[-1]))) < MIN_ROWS:
        notes.append(
            f"The inputs take only {distinct_count} distinct values, and the held-out ones are not trained on."
        )
    return TableSplit(names, method, notes, overlap_count)


def _hash_labels(labels: pd.Categorical) -> np.ndarray:
    keys = get_category_keys(labels)
    # An id of 7 is written as 7.0 once its column has a missing value.
    return splits.hash_keys(key.removesuffix(".0") or None for key in keys.categories)[keys.codes]


def _exclude_encoded_duplicates(
    names: np.ndarray, values: Mapping[str, Values], inputs: Sequence[ColumnFormat], keep_test: bool, source_name: str
) -> None:
    """Exclude rows that only the fitted schema makes equal across splits, as when a category is rare in training."""
    while True:
        is_train = names == "train"
        hashes = hash_encoded_rows(values, [fit_column(entry, values[entry.name][is_train]) for entry in inputs])
        test_duplicates = is_train & np.isin(hashes, hashes[names == "test"])
        if not (keep_test and test_duplicates.any()):
            break
        names[test_duplicates] = "excluded"  # This changes the fitted schema, so check again.
        if not (names == "train").any():
            break
    names[~is_train & np.isin(hashes, hashes[is_train])] = "excluded"
    if not {"train", "validation", "test"} <= set(names):
        raise UserError(f"{source_name}: too few rows to split: the model cannot tell the splits' inputs apart")
