"""The overhead of each interface over the Python API, on a table for SRCG and on thoughts for RefNet."""

import json
import os
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import numpy as np
import pandas as pd
import yaml

from benchmarks.timing import time_interleaved
from srcg import load
from srcg.cli.scaffold import create_project
from srcg.core.processes import ProcessGroup
from srcg.tasks.graph import table, train
from srcg.tasks.refnet.train import train_model as train_refnet
from srcg.tasks.stages.params import read_params
from srcg.tasks.thoughts.settings import SyntheticThoughts
from srcg.tasks.thoughts.synthetic import generate_thoughts
from srcg.tasks.training.output import OutputConfig

SIZES = {  # the table's rows and columns, and the thoughts
    "small": (100, 8, SyntheticThoughts(sequences=40)),
    "default": (1000, 8, SyntheticThoughts(sequences=200)),
    "large": (10_000, 8, SyntheticThoughts(sequences=2000)),
    "odd": (777, 61, SyntheticThoughts(sequences=90, min_tokens=40, max_tokens=130, width=48)),
}
TABLE, THOUGHTS = Path("data/raw/table.csv"), Path("data/raw/thoughts.jsonl")
API = "Python API"


def measure(size: str) -> list[dict[str, Any]]:
    for name in ("MLFLOW_TRACKING_URI", "PREFECT_API_URL"):  # Keep these runs off the user's servers.
        os.environ.pop(name, None)
    with TemporaryDirectory() as temporary_directory, ProcessGroup() as processes:

        def time_command(
            name: str, command: str, rounds: int, api: Callable[[], object] | None = None
        ) -> dict[str, Any]:
            def run_command() -> None:
                if processes.run(command, {}, lambda line: None):
                    raise RuntimeError(f"{command} failed")

            seconds = time_interleaved({"ours": run_command} | ({API: api} if api else {}), rounds, warm_up=0)
            return {"name": name, "ours": seconds.pop("ours"), "plain": seconds}

        with chdir(_create_project(Path(temporary_directory, "by_dvc"), size)):
            _train_both()  # so that its imports are not timed
            rows = [time_command("dvc repro, from nothing", "dvc repro", 1, _train_both)]
            rows.append(time_command("dvc repro, nothing new", "dvc repro", 3))
        with chdir(_create_project(Path(temporary_directory, "by_prefect"), size)):
            rows.append(time_command("srcg run, from nothing", "srcg run", 1, _train_both))
            rows.append(time_command("srcg run, nothing new", "srcg run", 1))
            rows.append(time_command("srcg --help", "srcg --help", 5))
            records = {
                ("tables", TABLE): pd.read_csv(TABLE).drop(columns="y").to_dict("records"),
                ("thoughts", THOUGHTS): list(map(json.loads, THOUGHTS.read_text().splitlines())),
            }
            for (section, file), inputs in records.items():
                model, command = load(f"outputs/{section}/user"), f"srcg predict outputs/{section}/user {file}"
                rows.append(time_command(f"srcg predict, {section}", command, 3, lambda m=model, f=file: m.predict(f)))
                with _serve_model(f"models:/{section}-user@champion") as request:
                    for label, part in (("one record", inputs[:1]), ("all records", inputs)):
                        candidates = {"ours": lambda p=part: request(p), API: lambda m=model, p=part: m.predict(p)}
                        seconds = time_interleaved(candidates, rounds=20 if len(part) == 1 else 3)
                        name = f"served model, {section}, {label}"
                        rows.append({"name": name, "ours": seconds.pop("ours"), "plain": seconds})
    return rows


def _create_project(root: Path, size: str) -> Path:
    rows, columns, thoughts = SIZES[size]
    create_project(root, quick=False)
    x = np.random.default_rng(0).random((rows, columns)).round(4)
    pd.DataFrame(x).add_prefix("x").assign(y=x[:, 0] * x[:, 1] + x[:, 2]).to_csv(root / TABLE, index=False)
    generate_thoughts(thoughts, root / THOUGHTS)
    params = {"datasets": {}, "srcg": {}, "refnet": {}, "synthetic_thoughts": {"sequences": 1}}
    params["tables"] = {"user": {"file": str(TABLE), "target": "y", "epochs": 10, "baselines": ["linear"]}}
    params["thoughts"] = {"user": {"file": str(THOUGHTS), "epochs": 3}}
    (root / "params.yaml").write_text(yaml.safe_dump(params))
    return root


def _train_both() -> None:
    params = read_params()
    with TemporaryDirectory() as temporary_directory:
        table.prepare_table(params.tables["user"], data := Path(temporary_directory, "table.parquet"))
        train.train_model(params.tables["user"], data, OutputConfig(Path(temporary_directory, "srcg"), quiet=True))
        train_refnet(params.thoughts["user"], THOUGHTS, OutputConfig(Path(temporary_directory, "refnet"), quiet=True))


@contextmanager
def _serve_model(model_uri: str) -> Iterator[Callable[[Any], Any]]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = ["mlflow", "models", "serve", "-m", model_uri, "--env-manager", "local", "--port", str(port)]
    with ProcessGroup() as processes, httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=600) as client:
        server = processes.start(command, {}, stdout=DEVNULL, stderr=DEVNULL)
        while server.poll() is None:
            with suppress(httpx.TransportError):
                client.get("/health")
                break
            time.sleep(0.5)
        yield lambda rows: client.post("/invocations", json={"dataframe_records": rows}).raise_for_status().json()


if __name__ == "__main__":
    for row in measure(sys.argv[1] if len(sys.argv) > 1 else "default"):
        print(f"{row['name']:40} {row['ours']:8.3f} s", *(f"  {k}: {v:.3f} s" for k, v in row["plain"].items()))
