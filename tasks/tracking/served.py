"""The script that MLflow runs to load either model. It is stored as source, so no pickle is involved.

A stored copy runs against whichever srcg the process has imported, so it uses only srcg's public API.
"""

import sys
from typing import Any, TextIO

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext

import srcg


class ServedModel(PythonModel):
    def load_context(self, context: PythonModelContext) -> None:
        [directory] = context.artifacts.values()
        self.predictor = srcg.load(directory)
        # The scoring server infers a CSV request's types, so that `4.10` is 4.1 and `1.250` is never 1250. Only a
        # string signature would stop that, and it would refuse numbers on every other route.
        if scoring_server := sys.modules.get("mlflow.pyfunc.scoring_server"):
            scoring_server.parse_csv_input = parse_csv_as_text  # type: ignore[attr-defined]

    def predict(self, context: PythonModelContext, model_input: pd.DataFrame, params: Any = None) -> Any:
        """`model_input` can be any input of the predictor. MLflow enforces other annotations, but not this one."""
        try:
            return self.predictor.predict(unwrap_arrays(model_input))
        except ValueError as error:  # srcg's errors about input
            raise MlflowException.invalid_parameter_value(str(error)) from None


def parse_csv_as_text(csv_input: TextIO, schema: Any = None) -> pd.DataFrame:
    try:
        cells = pd.read_csv(csv_input, header=None, dtype=str, keep_default_na=False, skip_blank_lines=False)
    except ValueError as error:
        raise MlflowException.invalid_parameter_value(f"the request is not valid CSV: {error}") from None
    return pd.DataFrame(cells.to_numpy()[1:], columns=cells.iloc[0].tolist())  # a duplicate name stays an error


def unwrap_arrays(value: Any, depth: int = 2) -> Any:
    """Undo the scoring server's conversion of each field of `inputs` or `instances` to a NumPy array."""
    if isinstance(value, np.ndarray) and value.dtype.kind not in "Mm":  # tolist() can turn times into integers
        value = value.tolist()
    if depth and isinstance(value, dict):
        return {key: unwrap_arrays(item, depth - 1) for key, item in value.items()}
    if depth and isinstance(value, list):
        return [unwrap_arrays(item, depth - 1) for item in value]
    return value


set_model(ServedModel())
