"""Read a user's table, infer its column formats, split it, and write it as a prepared data set."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from srcg.core.errors import UserError
from srcg.tasks.graph.dataset import Layout, write_dataset
from srcg.tasks.graph.row_hashes import hash_input_rows
from srcg.tasks.graph.rules import read_rule
from srcg.tasks.graph.table_settings import TableRun
from srcg.tasks.graph.table_splits import MIN_ROWS, KeyColumns, is_time_ordered, split_table
from srcg.tasks.graph.table_targets import add_target_options, check_target, normalize_labels
from srcg.tasks.tables.cells import RawTable
from srcg.tasks.tables.description import describe_columns
from srcg.tasks.tables.identifiers import (
    IDENTIFIER,
    ROW_COUNTER,
    TIME_NAME,
    convert_to_labels,
    find_exclusion_reason,
    get_entity_labels,
)
from srcg.tasks.tables.inference import FormatOptions, infer_formats
from srcg.tasks.tables.reader import read_raw_table
from srcg.tasks.tables.schema import ColumnFormat, Values, convert_table, create_frame
from srcg.tasks.tables.totals import check_no_totals

MAX_INPUT_COLUMNS = 4096


def prepare_table(settings: TableRun, output_path: Path) -> None:
    if settings.progressive:
        raise UserError(f"{settings.file}: progressive: only the hierarchical data set has levels")
    read_rule(settings.rule)
    frame, layout = _create_dataset(settings)
    pa.default_memory_pool().release_unused()
    write_dataset(frame, layout, output_path, [Path(name) for name in (settings.file, settings.test) if name])


def _create_dataset(settings: TableRun) -> tuple[pd.DataFrame, Layout]:
    table = read_raw_table(Path(settings.file))
    targets = list(dict.fromkeys(table.find_columns(settings.target)))
    declared = FormatOptions(
        table.find_columns(settings.text_columns),
        table.find_columns(settings.number_columns),
        settings.decimal_mark,
        settings.date_order,
    )
    group = table.find_columns([settings.group])[0] if settings.group else None
    id_name = next((name for name in table.columns if name.casefold() == "id" and name not in targets), None)
    left_out = dict.fromkeys(table.find_columns(settings.ignore), "ignored")
    left_out |= {name: reason for name, reason in ((id_name, IDENTIFIER), (group, "group")) if name}
    if group in targets:
        raise UserError(f"{settings.file}: group: column {group!r} is also the target")
    left_out = {name: reason for name, reason in left_out.items() if name not in targets}
    candidates = [name for name in table.columns if name not in left_out and name not in targets]
    if len(candidates) > MAX_INPUT_COLUMNS:
        raise UserError(f"{settings.file}: has {len(candidates)} input columns, and the limit is {MAX_INPUT_COLUMNS}")

    options = add_target_options(table, targets, settings.task, declared)
    formats = infer_formats(table, [*candidates, *targets], options)
    formats |= {name: ColumnFormat(name, "text") for name in (group, id_name) if name}
    values = convert_table(table, formats.values())
    check_no_totals(table, values)
    time_name = _select_time_column(table, formats, values, targets, options, settings)
    values, notes = _drop_unlabelled(table, values, targets, declared)
    row_count = len(values[targets[0]])
    if row_count < MIN_ROWS:
        raise UserError(f"{settings.file}: too few rows to split: {row_count}, and at least {MIN_ROWS} are needed")

    excluded, counter_name = _find_excluded_columns([formats[name] for name in candidates], values, declared)
    left_out, time_name = left_out | excluded, time_name or counter_name
    inputs = [formats[name] for name in candidates if name not in left_out]
    if not inputs:
        raise UserError(" ".join([f"{settings.file}: has 0 input columns.", *describe_columns([], [], left_out)]))
    stored = [*inputs, *(formats[name] for name in targets)]
    identifiers = [name for name, reason in excluded.items() if reason == IDENTIFIER]
    if settings.test:
        for name in identifiers:
            if not id_name and name.casefold().endswith("id") and pd.Index(values[name]).is_unique:
                id_name, values[name] = name, convert_to_labels(values[name])
        values |= _append_test_rows(settings.test, values, stored, targets, group, id_name, declared, notes)
    for name in targets:
        if isinstance(labels := values[name], pd.Categorical):
            values[name] = normalize_labels(labels, keep_null_words=True)
    is_time_required = bool(counter_name or settings.time_column)
    is_ordered = is_time_required or bool(time_name and is_time_ordered(np.asarray(values[time_name])))
    if settings.split == "auto" and not (group or settings.test or is_ordered):
        for name in identifiers:
            if (entity_labels := get_entity_labels(name, values[name])) is not None:
                group, values[name] = name, entity_labels
                break
    split = split_table(
        values,
        inputs,
        [formats[name] for name in targets],
        KeyColumns(group, id_name, time_name, is_time_required),
        row_count,
        settings,
    )
    is_used = split.names != "excluded"
    values, split_names = {entry.name: values[entry.name][is_used] for entry in stored}, split.names[is_used]
    for name in targets:
        check_target(formats[name], values[name], split_names == "train", settings.task, settings.file)

    # A duration target is stored in seconds.
    frame = create_frame(values, [*inputs, *map(ColumnFormat, targets)])
    split_column = "split"
    while split_column in frame.columns:
        split_column += "_"
    layout = Layout(
        "table",
        [entry.name for entry in inputs],
        targets,
        split_column,
        classified=targets if settings.task == "classification" else [],
        regressed=targets if settings.task == "regression" else [],
        formats=[asdict(entry) for entry in inputs],
        id_columns=[name for name, reason in left_out.items() if reason in (IDENTIFIER, ROW_COUNTER)][:1],
        positional_columns=candidates,
        report={
            "notes": [*describe_columns(stored, targets, left_out), *notes, *split.notes],
            "columns": {entry.name: entry.type for entry in stored},
            "left_out": left_out,
            "split": split.method,
            "test_overlap": split.test_overlap,
        },
    )
    return pd.concat([frame, pd.Series(split_names, name=split_column, dtype="str")], axis=1), layout


def _find_excluded_columns(
    formats: Sequence[ColumnFormat], values: Mapping[str, Values], declared: FormatOptions
) -> tuple[dict[str, str], str | None]:
    """Return the reason for each column that is not an input, and the name of a counter that remains one.

    Where the other inputs are too few to split, as in x = 1..100 against y, the counter is the independent variable.
    It stays, and the caller splits in its order, so that the order of the rows cannot be scored as learned.
    """
    reasons = {}
    for entry in formats:
        reason = find_exclusion_reason(entry.name, entry.type, values[entry.name])
        is_declared = entry.name in (*declared.text_columns, *declared.number_columns)
        if reason in ("constant", "empty") or (reason and not is_declared):
            reasons[entry.name] = reason
    counter_name = next((name for name, reason in reasons.items() if reason == ROW_COUNTER), None)
    others = [entry for entry in formats if entry.name not in reasons]
    if counter_name is None or (others and len(np.unique(hash_input_rows(values, others))) >= MIN_ROWS):
        return reasons, None
    del reasons[counter_name]
    return reasons, counter_name


def _select_time_column(
    table: RawTable,
    formats: Mapping[str, ColumnFormat],
    values: dict[str, Values],
    targets: Sequence[str],
    options: FormatOptions,
    settings: TableRun,
) -> str | None:
    """Return the column that gives the time order, and add it to `values` if it is ignored as an input."""
    if settings.time_column:
        (name,) = table.find_columns([settings.time_column])
        entry = formats.get(name) or infer_formats(table, [name], options)[name]
        if entry.type == "text":
            raise UserError(f"{settings.file}: time_column: column {name!r} holds neither dates nor numbers")
        values |= convert_table(table, [entry])
        return name
    formats = dict(formats)
    for name in table.find_columns(settings.ignore):
        with suppress(UserError):  # An ignored column is never refused.
            if name not in formats and (entry := infer_formats(table, [name], options)[name]).type == "date":
                values |= convert_table(table, [entry])
                formats[name] = entry
    dates = [name for name, entry in formats.items() if entry.type == "date"]
    periods = [
        name for name, entry in formats.items() if entry.type in ("number", "duration") and TIME_NAME.search(name)
    ]
    # Separate year, month and day columns give one order, which the day of the month alone does not.
    numbers = {
        name.casefold(): name for name, entry in formats.items() if entry.type == "number" and name not in targets
    }
    parts = [numbers[part] for part in ("year", "month", "week", "day") if part in numbers]
    if len(parts) > 1:
        periods.insert(0, combined_name := " + ".join(parts))
        values[combined_name] = np.polyval(np.array([values[name] for name in parts]), 1000)
    ordered = [name for name in dates + periods if name not in targets and is_time_ordered(values[name])]
    return next(iter(ordered + dates), None)


def _drop_unlabelled(
    table: RawTable, values: Mapping[str, Values], targets: Sequence[str], declared: FormatOptions
) -> tuple[dict[str, Values], list[str]]:
    """Return the rows that have every target, and a note on the others. Blank rows are not counted."""
    is_labelled = np.ones(table.row_count, bool)
    for name in targets:
        column = values[name]
        if isinstance(column, pd.Categorical):
            column = normalize_labels(column, keep_null_words=name in declared.text_columns)
        if pd.isna(column).all():
            raise UserError(f"{table.source_name}: column {name!r}: the target is empty in every row")
        is_labelled &= pd.notna(column)
    if is_labelled.all():
        return dict(values), []
    rows = np.flatnonzero(~is_labelled & np.any([pd.notna(column) for column in values.values()], axis=0))
    notes = [
        f"Left out {len(rows):,} row(s) of {Path(table.source_name).name} with no target, "
        f"the first at {table.describe_row(row)}."
        for row in rows[:1].tolist()
    ]
    labelled = {name: column[is_labelled] for name, column in values.items()}
    return labelled, notes


def _append_test_rows(
    source_name: str,
    values: Mapping[str, Values],
    formats: Sequence[ColumnFormat],
    targets: Sequence[str],
    group: str | None,
    id_name: str | None,
    declared: FormatOptions,
    notes: list[str],
) -> dict[str, Values]:
    """Return the columns of `formats` and the key columns, with the test file's rows after the training file's."""
    table = read_raw_table(Path(source_name))
    has_id = id_name is not None and any(name.casefold() == id_name.casefold() for name in table.columns)
    keys = [ColumnFormat(name, "text") for name in (group, id_name if has_id else None) if name]
    test_values = convert_table(table, [*formats, *keys])
    if id_name and not has_id:
        test_values[id_name] = pd.Categorical.from_codes(np.full(table.row_count, -1), pd.Index([], dtype="str"))
    check_no_totals(table, test_values)
    test_values, test_notes = _drop_unlabelled(table, test_values, targets, declared)
    notes += test_notes
    return {
        name: pd.api.types.union_categoricals([values[name], column])
        if isinstance(column, pd.Categorical)
        else np.concatenate([values[name], column])
        for name, column in test_values.items()
    }
