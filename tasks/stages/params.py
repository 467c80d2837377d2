"""The schema of params.yaml: the settings of each part, and the rules between them."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from pydantic import ValidationInfo, field_validator, model_validator

from srcg.core.config import Config
from srcg.core.paths import PARAMS
from srcg.core.validation import find_nearest, read_yaml, validate_settings
from srcg.tasks.graph.data_settings import DataSettings
from srcg.tasks.graph.rules import read_rule
from srcg.tasks.graph.settings import GeneratedRun, GraphSettings, apply_source_defaults
from srcg.tasks.graph.table_settings import TableRun
from srcg.tasks.refnet.settings import RefNetSettings
from srcg.tasks.stages.raw_data import RAW
from srcg.tasks.stages.thought_run import ThoughtRun
from srcg.tasks.thoughts.settings import SyntheticThoughts

RULES = Path("rules")


class Params(Config):
    datasets: dict[str, DataSettings]
    """The synthetic data sets for SRCG, by name."""
    srcg: dict[str, GeneratedRun]
    """SRCG runs on those data sets."""
    synthetic_thoughts: SyntheticThoughts
    """The synthetic thought tokens."""
    refnet: dict[str, RefNetSettings]
    """RefNet runs on the synthetic thoughts."""
    tables: dict[str, TableRun]
    """SRCG runs on your own tables."""
    thoughts: dict[str, ThoughtRun]
    """RefNet runs on your own thought files."""

    def list_graph_runs(self) -> Iterator[tuple[str, GraphSettings]]:
        yield from ((f"srcg.{name}", run) for name, run in self.srcg.items())
        yield from ((f"tables.{name}", run) for name, run in self.tables.items())

    def list_raw_files(self) -> dict[str, Path]:
        """Return the users' data files and local encoders, by settings key."""
        runs: dict[str, TableRun | ThoughtRun] = {f"tables.{name}": run for name, run in self.tables.items()}
        runs |= {f"thoughts.{name}": run for name, run in self.thoughts.items()}
        paths = {f"{key}.{field}": getattr(run, field) for key, run in runs.items() for field in ("file", "test")}
        for name, run in self.thoughts.items():
            if run.encoder and (Path(run.encoder).is_dir() or Path(run.encoder).is_relative_to(RAW)):
                paths[f"thoughts.{name}.encoder"] = run.encoder
        return {key: Path(os.path.normpath(path)) for key, path in paths.items() if path is not None}

    @field_validator("datasets", "srcg", "refnet", "tables", "thoughts", mode="before")
    @classmethod
    def _validate_names(cls, entries: Any) -> Any:
        """A name becomes part of a command, a path and a stage's address."""
        if not isinstance(entries, dict):
            raise ValueError("expected names, each with its settings under it; write {} for none")
        for name in entries:
            if not isinstance(name, str) or not re.fullmatch(r"[^\W\d][\w-]{0,63}", name):
                raise ValueError(f"{name!r}: a name starts with a letter, and has at most 64 letters, digits, _ and -")
        if len({name.casefold() for name in entries}) < len(entries):
            raise ValueError("two names differ only in letter case, and on some file systems would share a directory")
        return entries

    @field_validator("srcg", mode="before")
    @classmethod
    def _apply_source_defaults(cls, runs: Any, info: ValidationInfo) -> Any:
        if not isinstance(runs, dict):
            return runs
        sources = {name: dataset.source for name, dataset in info.data.get("datasets", {}).items()}
        return {
            name: apply_source_defaults(values, sources.get(str(values.get("dataset")), ""))
            if isinstance(values, dict)
            else values
            for name, values in runs.items()
        }

    @model_validator(mode="after")
    def _validate_datasets(self) -> Self:
        if not (self.srcg or self.refnet or self.tables or self.thoughts):
            raise ValueError("there is nothing to train: srcg, refnet, tables and thoughts are all empty")
        for name, run in self.srcg.items():
            if run.dataset not in self.datasets:
                hint = f"; did you mean {find_nearest(run.dataset, self.datasets)!r}?" if self.datasets else ""
                raise ValueError(f"srcg.{name}.dataset: {run.dataset!r} is not under datasets{hint}")
            if run.progressive and self.datasets[run.dataset].source != "hierarchical":
                raise ValueError(f"srcg.{name}.progressive: only the hierarchical data set has levels")
        return self

    @model_validator(mode="after")
    def _validate_paths(self) -> Self:
        """Require files to be where dvc.yaml depends on them: a change elsewhere would leave stale results."""
        for key, path in self.list_raw_files().items():
            if not path.is_relative_to(RAW):
                raise ValueError(f"{key}: {path}: put it in {RAW}/, where DVC watches it, and name it as {RAW}/NAME")
            if not path.exists():
                raise ValueError(f"{key}: {path}: no such file. In a new clone, `dvc pull` fetches it")
        for key, run in self.list_graph_runs():
            if read_rule(run.rule) is not None and not Path(os.path.normpath(run.rule)).is_relative_to(RULES):
                raise ValueError(f"{key}.rule: {run.rule}: put the file in {RULES}/, where DVC watches it")
        return self


def read_params() -> Params:
    return validate_settings(Params, read_yaml(PARAMS), str(PARAMS))
