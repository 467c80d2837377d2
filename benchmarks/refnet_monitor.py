"""RefNet as a monitor on the InterCode-SQL log, tested on the tasks with `task_id % 5 == 0`.

    python -m benchmarks.refnet_monitor intercode-sql.jsonl.gz OUTPUT_DIRECTORY [--validate-on 1] [--set NAME=VALUE]

With `--validate-on R`, the test tasks are not read, and those with `task_id % 5 == R` are scored in their place.
"""

import gzip
import json
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from srcg.core.validation import parse_overrides, validate_settings
from srcg.tasks.refnet.settings import RefNetSettings
from srcg.tasks.refnet.summary import format_refnet_summary
from srcg.tasks.refnet.train import train_model
from srcg.tasks.training.output import OutputConfig


def measure_monitor(
    log: Path,
    output_directory: Path,
    validate_on: Annotated[int | None, typer.Option(min=1, max=4)] = None,
    overrides: Annotated[list[str] | None, typer.Option("--set")] = None,
) -> None:
    values = {"outcome": "success", "group": "task_id"} | parse_overrides(overrides)
    with gzip.open(log) as file:
        runs = [(json.loads(line)["task_id"] % 5, line) for line in file]
    with TemporaryDirectory() as temp_directory:
        train, test, held_out = (
            Path(temp_directory, "train.jsonl"),
            Path(temp_directory, "test.jsonl"),
            validate_on or 0,
        )
        train.write_bytes(b"".join(line for remainder, line in runs if remainder not in (0, held_out)))
        test.write_bytes(b"".join(line for remainder, line in runs if remainder == held_out))
        start, output = time.process_time(), OutputConfig(output_directory, overwrite=True)
        train_model(validate_settings(RefNetSettings, values, "--set"), train, output, test)
    print(f"{format_refnet_summary(output_directory)}\nCPU time: {time.process_time() - start:.0f} s")


if __name__ == "__main__":
    typer.run(measure_monitor)
