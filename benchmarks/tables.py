"""SRCG's default accuracy on a table, over random 90/10 splits: python -m benchmarks.tables TABLE TARGET."""

import time
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import typer

from srcg.models.sivf.intervals import compute_interval
from srcg.tasks.graph.job import resolve_job
from srcg.tasks.graph.train import train_model
from srcg.tasks.tables.reader import read_table
from srcg.tasks.training.output import OutputConfig
from srcg.tasks.training.summary import format_table


def main(table: Path, target: str, splits: int = 10) -> None:
    frame, errors, slowest = read_table(table), defaultdict(list), 0.0
    for seed in range(splits):
        with TemporaryDirectory() as directory:
            paths = {name: str(Path(directory, f"{name}.parquet")) for name in ("file", "test")}
            test_rows, train_rows = np.split(np.random.default_rng(seed).permutation(len(frame)), [len(frame) // 10])
            frame.iloc[train_rows].to_parquet(paths["file"], index=False)
            frame.iloc[test_rows].to_parquet(paths["test"], index=False)
            start, prepared = time.perf_counter(), Path(directory, "prepared.parquet")
            job = resolve_job({**paths, "target": target, "seed": seed}, "settings")
            job.prepare(prepared)
            metrics = train_model(job.settings, prepared, OutputConfig(Path(directory, "model"), quiet=True))
            slowest = max(slowest, time.perf_counter() - start)
        for name, scores in {"SRCG": metrics["test"], **metrics["baselines"]}.items():
            errors[name].append(scores["rmse"])
    rows = [
        [name, compute_interval(values), compute_interval(np.subtract(values, errors["SRCG"]))]
        for name, values in errors.items()
    ]
    print(format_table([["model", "test RMSE [95% interval]", "minus SRCG's"], *rows]))
    print(f"slowest fit, baselines included: {slowest:.0f} s")


if __name__ == "__main__":
    typer.run(main)
