"""The spec's synthetic data as torch datasets, with the same rows as the pipeline's."""

from typing import Any

import torch
from torch.utils.data import TensorDataset

from srcg.core.errors import UserError
from srcg.core.validation import validate_settings
from srcg.tasks.graph.data_settings import DataSettings
from srcg.tasks.graph.generate import LEVELS, SPLITS, create_formulas, generate_rows


class SyntheticDataset(TensorDataset):
    """Pairs of float32 inputs (inputs,) and target (1,). `settings` are the synthetic data's, such as `noise`."""

    def __init__(self, split: str = "train", **settings: Any) -> None:
        super().__init__(*_generate_tensors("synthetic", 0, split, settings))


class HierarchicalPatternDataset(TensorDataset):
    """One level of the curriculum: 1 is the sum, 2 the alternating sum, 3 parity and 4 majority."""

    def __init__(self, level: int = 1, split: str = "train", **settings: Any) -> None:
        if level not in LEVELS:
            raise UserError(f"level: {level!r} is not one of 1, 2, 3 and 4")
        super().__init__(*_generate_tensors("hierarchical", level, split, settings))


def _generate_tensors(source: str, level: int, split: str, values: dict[str, Any]) -> list[torch.Tensor]:
    if split not in SPLITS:
        raise UserError(f"split: {split!r} is not one of {', '.join(SPLITS)}")
    settings = validate_settings(DataSettings, values | {"source": source}, "settings")
    x, y = generate_rows(settings, create_formulas(settings)[0][level], level, split)
    return [torch.from_numpy(x), torch.from_numpy(y).float()[:, None]]
