"""A trained SRCG with its schema and class names, which predicts from any form of table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from safetensors.torch import load_file

from srcg.core.errors import UserError
from srcg.models.graph.config import GraphConfig
from srcg.models.graph.migration import fold_indicators
from srcg.models.graph.network import SRCG
from srcg.models.graph.step import compute_outputs
from srcg.models.graph.targets import Target, compute_estimates, split_outputs
from srcg.tasks.graph.dataset import read_dataset
from srcg.tasks.graph.features import compute_warnings, encode_inputs, list_inputs
from srcg.tasks.graph.training_data import encode_targets
from srcg.tasks.tables.cells import RawTable, get_name_key
from srcg.tasks.tables.frames import wrap_rows
from srcg.tasks.tables.reader import read_raw_table
from srcg.tasks.tables.schema import Column, Values, convert_table, load_columns
from srcg.tasks.tables.writer import write_csv
from srcg.tasks.training.model_directory import WEIGHTS

type Table = str | Path | pd.DataFrame | pa.Table | np.ndarray | torch.Tensor | Mapping[str, Any] | Sequence[Any]


class Predictor:
    def __init__(self, directory: Path, description: dict[str, Any]) -> None:
        self.description = description
        self.columns = load_columns(description)
        self.targets = [Target(**target) for target in description["targets"]]
        input_keys = {get_name_key(column.name) for column in self.columns}
        input_keys |= {get_name_key(target.name) for target in self.targets}
        id_names = {get_name_key(name): name for name in ("id", *description.get("id_columns", []))}
        self.id_columns = [name for key, name in id_names.items() if key not in input_keys]

        # The rule is left out: a prediction changes no edge, and loading a model must not run a user's code.
        settings = description["settings"]
        config = {key: value for key, value in settings.items() if key in GraphConfig.model_fields and key != "rule"}
        input_columns, counts = list_inputs(self.columns)
        output_dim = sum(target.width for target in self.targets)
        with torch.random.fork_rng(devices=[]):
            self.model = SRCG(len(counts), output_dim, columns=input_columns, category_counts=counts, **config)
        weights = load_file(directory / WEIGHTS)
        if "text" in description["columns"][0]:  # Format 1.
            self.columns = _recover_ranges(self.columns, weights.get("encoder.knots"))
            weights = fold_indicators(weights, self.model)
        self.model.load_state_dict(weights)
        self.model.to("cuda" if settings["device"] == "cuda" and torch.cuda.is_available() else "cpu").eval()

    def predict(self, rows: Table) -> pd.DataFrame:
        """Return the id column if there is one, `prediction`, `probability_CLASS` for classes, and `warning`.

        `rows` is a path, a DataFrame, an Arrow table or dicts, matched by column name; or an array with the training
        columns in order. With several targets, `prediction` and `probability` get the suffix `_NAME`.
        """
        if isinstance(rows, str | Path):
            table = read_raw_table(Path(rows))
        else:
            names = [column.name for column in self.columns]
            table = wrap_rows(rows, [names, self.description.get("positional_columns") or names])
        values = convert_table(table, self.columns)
        result = self._get_ids(table)
        for target, estimate in split_outputs(self.targets, self._compute_estimates(values, table)):
            suffix = f"_{target.name}" if len(self.targets) > 1 else ""
            if not target.classes:
                result[f"prediction{suffix}"] = estimate[:, 0].numpy()
                continue
            result[f"prediction{suffix}"] = np.array(target.classes)[target.select_class(estimate).numpy()]
            probabilities = torch.cat([1 - estimate, estimate], 1) if target.width == 1 else estimate
            for name, probability in zip(target.classes, probabilities.T.numpy(), strict=True):
                result[f"probability{suffix}_{name}"] = probability
        result["warning"] = pd.array(compute_warnings(values, self.columns), dtype="str")
        return pd.DataFrame(result, index=rows.index if isinstance(rows, pd.DataFrame) else None)

    def write_predictions(self, source: Path, stream: TextIO) -> None:
        if str(source) == "-" or {".json", ".jsonl"} & set(source.suffixes):
            raise UserError(f"{source}: this is an SRCG model, which predicts from a CSV or parquet file")
        write_csv(self.predict(source), stream)

    def example(self) -> pd.DataFrame:
        """Return one valid row that contains no training data."""
        placeholders = {"number": 0.0, "text": "text", "date": "2000-01-01", "duration": "00:00:00"}
        return pd.DataFrame([{column.name: placeholders[column.type] for column in self.columns}])

    def held_out_loss(self, data: Path) -> float:
        """Return the squared error on the validation rows. A numeric target's is divided by its variance there."""
        frame, layout = read_dataset(data)
        frame = frame[frame[layout.split] == "validation"]
        if layout.level:
            settings = self.description["settings"]
            level = len(layout.phase_pairs) or (4 if settings["progressive"] else settings["level"])
            frame = frame[frame[layout.level] == level]
        if set(layout.targets) != {target.name for target in self.targets}:
            raise UserError(f"{data}: its targets, {', '.join(layout.targets)}, are not those of the model")
        for target in self.targets:
            if not target.classes and not pd.api.types.is_numeric_dtype(frame[target.name]):
                raise UserError(f"{data}: its target {target.name!r} is text, and the model predicts a number")
        table = wrap_rows(frame, source_name=str(data))
        estimates = split_outputs(self.targets, self._compute_estimates(convert_table(table, self.columns), table))
        losses = []
        for (target, estimate), y in zip(
            estimates, torch.from_numpy(encode_targets(frame, self.targets)).T, strict=True
        ):
            errors = (target.encode_truth(y.clamp_min(0) if target.classes else y) - estimate).square().mean(1)
            if target.classes:  # A class that the model lacks gets the maximum error.
                losses.append(errors.where(y >= 0, 2 / target.width if target.width > 1 else 1).mean().item())
            else:
                is_binary = set(y.tolist()) <= {0, 1}  # Unscaled, to be comparable with the loss of two classes.
                losses.append(errors.mean().item() / (1 if is_binary else y.var(correction=0).item() or 1))
        return float(np.mean(losses))

    def _get_ids(self, table: RawTable) -> dict[str, Any]:
        """Return the first of `id_columns` that `table` has, with its values unchanged."""
        names = {get_name_key(name): name for name in table.columns}
        for key in map(get_name_key, self.id_columns):
            if key in names:
                column = table.columns[names[key]]
                series = column if isinstance(column, pd.Series) else column.to_pandas(integer_object_nulls=True)
                return {names[key]: series.array}
        return {}

    def _compute_estimates(self, values: Mapping[str, Values], table: RawTable) -> torch.Tensor:
        x = torch.from_numpy(encode_inputs(values, self.columns)).to(self.model.A.device)
        if not len(x):
            return torch.zeros(0, sum(target.width for target in self.targets), dtype=torch.float64)
        estimates = compute_estimates(self.targets, compute_outputs(self.model, x)).cpu()
        for row in (~estimates.isfinite().all(1)).nonzero()[:1]:
            location = f"{table.source_name}: {table.describe_row(int(row))}"
            raise UserError(f"{location}: the prediction is not finite; its inputs are far outside the training range")
        return estimates


def _recover_ranges(columns: list[Column], knots: torch.Tensor | None) -> list[Column]:
    """Format 1 saved no ranges, but an input's first and last knot are its scaled training minimum and maximum."""
    if knots is None or knots.shape[1] < 2:
        return columns
    recovered, input_index = [], 0
    for column in columns:
        minimum, maximum = (knots[input_index, [0, -1]].double() * column.scale + column.mean).tolist()
        recovered.append(column if column.type == "text" else replace(column, minimum=minimum, maximum=maximum))
        input_index += len(column.categories) or 1 + column.flags_missing
    return recovered
