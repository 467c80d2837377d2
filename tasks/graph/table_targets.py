"""Reading and checking the target columns of a user's table."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from srcg.core.errors import UserError
from srcg.tasks.tables.categories import NULL_WORDS, get_category_key
from srcg.tasks.tables.cells import RawTable
from srcg.tasks.tables.inference import FormatOptions
from srcg.tasks.tables.schema import ColumnFormat, Values, convert_table

MAX_CLASSES = 256
_MISSING_LABELS = (NULL_WORDS - {"none"}) | {"?", "\\n"}  # "none" and "-" are common class names.
_INTEGER_LABEL = re.compile(r"-?(0|[1-9]\d{0,14})(\.0)?|true|false")


def add_target_options(table: RawTable, targets: list[str], task: str, options: FormatOptions) -> FormatOptions:
    """Return `options` with the targets whose type `task` decides. Labels such as 4.10 and 007 keep their spelling."""
    if task == "regression":
        return replace(options, number_columns=[*options.number_columns, *targets])
    if task == "auto":
        return options
    text_targets = []
    for name, labels in convert_table(table, [ColumnFormat(name, "text") for name in targets]).items():
        keys = {get_category_key(label) for label in pd.Categorical(labels).categories} - _MISSING_LABELS
        is_typed = table.delimiter is None and str(table.columns[name].type) in ("float", "double")
        if not is_typed and not all(map(_INTEGER_LABEL.fullmatch, keys)):
            text_targets.append(name)
    return replace(options, text_columns=[*options.text_columns, *text_targets])


def normalize_labels(labels: pd.Categorical, keep_null_words: bool) -> pd.Categorical:
    """Give each class its most frequent spelling, so that `Yes` equals `yes`, and make words such as NA missing."""
    spellings = {get_category_key(label): label for label in labels.value_counts().sort_values(kind="stable").index}
    if not keep_null_words:
        spellings = {key: label for key, label in spellings.items() if key not in _MISSING_LABELS}
    codes, classes = pd.factorize(np.array([*(spellings.get(get_category_key(c)) for c in labels.categories), None]))
    return pd.Categorical.from_codes(codes[labels.codes], pd.Index(classes, dtype="str"))


def check_target(
    column_format: ColumnFormat, values: Values, is_train: np.ndarray, task: str, source_name: str
) -> None:
    location, distinct_count = f"{source_name}: column {column_format.name!r}", len(pd.unique(values))
    if column_format.type == "date":
        raise UserError(f"{location}: a date cannot be the target; convert it to a number, such as a count of days")
    if len(pd.unique(values[is_train])) < 2:
        raise UserError(f"{location}: the target has one value in every training row, so there is nothing to learn")
    if column_format.type == "text" and task == "regression":
        raise UserError(f"{location}: regression needs numbers, and the column is listed in `text_columns`")
    is_classified = column_format.type == "text" or task == "classification"
    if is_classified and distinct_count > min(MAX_CLASSES, len(values) // 2):
        raise UserError(
            f"{location}: {distinct_count} distinct values in {len(values)} rows are too many to be classes "
            f"(at most {MAX_CLASSES}, and at most half as many as rows)"
        )
