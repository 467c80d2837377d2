"""`srcg train` and `srcg predict` on a synthetic table, as whole commands, with their peak memory."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.memory import run_srcg

# Each table's rows, numeric columns and text columns.
SIZES = {
    "small": [(200, 4, 1)],
    "default": [(10_000, 12, 1)],
    "large": [(100_000, 12, 1), (100_000, 2, 50)],
    "odd": [(1_500, 150, 1)],
}
COMMANDS = "train --data table.csv --target y --output-dir model --set device=cpu", "predict model table.csv"


def measure(size: str) -> list[dict[str, Any]]:
    results = []
    for row_count, number_count, text_count in SIZES[size]:
        with TemporaryDirectory() as directory:
            _generate_table(row_count, number_count, text_count).to_csv(Path(directory, "table.csv"), index=False)
            for command in COMMANDS:
                seconds, peak_mb = run_srcg(command.split(), directory)
                name = f"srcg {command.split()[0]}, {row_count:,} x ({number_count} numeric + {text_count} text)"
                results.append({"name": name, "plain": {}, "ours": seconds, "peak_mb": peak_mb})
    return results


def _generate_table(row_count: int, number_count: int, text_count: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    x, codes = random.normal(size=(row_count, number_count)).round(4), random.integers(60, size=(text_count, row_count))
    texts = {f"kind{index}": np.char.add("k", column.astype(str)) for index, column in enumerate(codes)}
    return pd.DataFrame(x).add_prefix("x").assign(**texts, y=x[:, 0] * x[:, 1] + codes[0] % 2)
