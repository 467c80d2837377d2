"""A prepared data set, encoded as the tensors that training reads."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from pandas.api.types import is_numeric_dtype

from srcg.core.errors import UserError
from srcg.models.graph.targets import Target
from srcg.tasks.graph import features
from srcg.tasks.graph.dataset import Layout, read_dataset
from srcg.tasks.graph.levels import Level, Rows
from srcg.tasks.graph.settings import GraphSettings, compute_level_starts
from srcg.tasks.tables.frames import wrap_rows
from srcg.tasks.tables.schema import ColumnFormat, convert_table

AUTO_UPDATES = 3000


@dataclass(frozen=True)
class TrainingData:
    levels: list[Level]  # with tensors on the CPU
    column_names: list[str]
    input_columns: list[int]  # for each input of the network, the index of its column
    pairs: list[list[int]]  # the pairs of columns that are known to interact: for scoring only
    description: dict[str, Any]  # entries of model.json: all that prediction needs beside the weights
    metrics: dict[str, Any]  # entries of metrics.json
    category_counts: list[int]  # for each input, its number of categories, or 0 if it is numeric
    phase_pairs: list[list[list[int]]] = field(default_factory=list)  # `pairs` for each phase, where they change


def load_training_data(path: Path, settings: GraphSettings) -> TrainingData:
    """Fit the schema's statistics on the training rows, encode every split, and plan the epochs."""
    frame, layout = read_dataset(path)
    if settings.progressive and (not layout.level or layout.phase_pairs):
        raise UserError(f"progressive: only the hierarchical data set has levels, and this is {layout.source}")
    level_count = len(layout.phase_pairs) or 4 * settings.progressive
    numbers = list(range(1, level_count + 1)) or [settings.level]
    in_split = [(frame[layout.split] == name).to_numpy() for name in ("train", "validation", "test")]
    in_level = [frame[layout.level].to_numpy() == number if layout.level else True for number in numbers]
    level_rows = [[np.flatnonzero(split & level) for split in in_split] for level in in_level]
    train_rows = np.concatenate([rows[0] for rows in level_rows])

    # Synthetic data sets and format 1 tables record no formats.
    formats = [ColumnFormat(**saved) for saved in layout.formats] or [
        ColumnFormat(name, "number" if is_numeric_dtype(frame[name]) else "text") for name in layout.inputs
    ]
    values = convert_table(wrap_rows(frame, source_name=str(path)), formats)
    columns = [features.fit_column(entry, values[entry.name][train_rows], settings.standardise) for entry in formats]

    samples = settings.samples_per_epoch or len(train_rows) // len(numbers)
    batch_size = settings.batch_size or int(np.clip(2 ** int(np.log2(samples)) // 32, 32, 256))
    epochs = settings.epochs or int(np.clip(AUTO_UPDATES * batch_size // samples, 10, 200))
    starts = compute_level_starts(epochs, len(numbers))

    levels, is_table = [], layout.source == "table"
    for number, split_rows, start, stop in zip(numbers, level_rows, starts, starts[1:], strict=False):
        targets = [_fit_target(frame[name], split_rows, layout, settings) for name in layout.targets]
        splits = []
        for rows in split_rows:
            x = features.encode_inputs({name: column[rows] for name, column in values.items()}, columns, clip=is_table)
            y = encode_targets(frame[layout.targets].iloc[rows], targets)
            if settings.shuffle_labels:
                y = np.random.default_rng(settings.seed).permutation(y)
            splits.append(Rows(torch.from_numpy(x), torch.from_numpy(y)))
        levels.append(Level(number, range(start, stop), samples, batch_size, targets, *splits))

    description: dict[str, Any] = {
        "source": layout.source,
        "columns": [asdict(column) for column in columns],
        "targets": [asdict(target) for target in levels[-1].targets],
    }
    metrics = {}
    if is_table:
        description |= {"id_columns": layout.id_columns, "positional_columns": layout.positional_columns}
        description |= {key: layout.report[key] for key in ("left_out", "split") if key in layout.report}
        notes = [*layout.report.get("notes", []), *_describe_undefined_scores(levels[-1])]
        metrics["data"] = layout.report | {"notes": notes}
    input_columns, counts = features.list_inputs(columns)
    return TrainingData(
        levels, layout.inputs, input_columns, layout.pairs, description, metrics, counts, layout.phase_pairs
    )


def encode_targets(frame: pd.DataFrame, targets: Sequence[Target]) -> np.ndarray:
    """Return float64 (rows, targets), in the targets' own units. A class is its index, or -1 if it is unknown."""
    columns = [
        pd.Index(target.classes).get_indexer(frame[target.name]) if target.classes else frame[target.name]
        for target in targets
    ]
    return np.stack(columns, 1, dtype=np.float64)


def _fit_target(column: pd.Series, split_rows: list[np.ndarray], layout: Layout, settings: GraphSettings) -> Target:
    name, is_numeric = str(column.name), is_numeric_dtype(column)
    distinct = column.iloc[np.concatenate(split_rows)].unique()  # Every split: training may lack a rare class.
    is_binary = len(distinct) == 2 and set(distinct) == {0, 1} and settings.class_loss == "cross_entropy"
    if name in layout.classified or not is_numeric or (is_binary and name not in layout.regressed):
        classes = sorted(distinct.tolist())
        are_integers = is_numeric and all(float(value).is_integer() for value in classes)
        return Target(name, classes=[int(value) for value in classes] if are_integers else classes)
    if not settings.standardise:
        return Target(name)
    return Target(name, *features.compute_moments(column.to_numpy(np.float64)[split_rows[0]]))


def _describe_undefined_scores(level: Level) -> list[str]:
    notes = []
    for target, y in zip(level.targets, level.test.y.T, strict=True):
        present = set(y.tolist())
        absent = [repr(name) for index, name in enumerate(target.classes) if index not in present]
        if absent:
            subject = f"Accuracy and r2 of {target.name} are undefined"
            if len(present) > 1:
                subject = f"Accuracy of {target.name} is undefined for {len(absent)} of {len(target.classes)} classes"
            notes.append(f"{subject}: the test split has no row of class {', '.join(absent[:8])}.")
        elif len(present) == 1:
            notes.append(f"r2 of {target.name} is undefined: every test row has the same value.")
    return notes
