"""One SRCG run from flat settings, as the command line and sweeps give them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from srcg.core.errors import UserError
from srcg.core.files import hash_value
from srcg.core.validation import find_nearest, read_yaml, validate_settings
from srcg.tasks.graph.data_settings import DataSettings, GeneratorSettings
from srcg.tasks.graph.rules import read_source
from srcg.tasks.graph.settings import GeneratedRun, GraphSettings, apply_source_defaults
from srcg.tasks.graph.table_settings import TableRun

SOURCES = "synthetic", "hierarchical", "wiring", "rewiring"
_DATA_KEYS = [key for key in DataSettings.model_fields if key != "source"]


@dataclass(frozen=True)
class Job:
    settings: GeneratedRun | TableRun
    data: GeneratorSettings | None  # None for a table

    @property
    def source_name(self) -> str:
        return self.settings.file if isinstance(self.settings, TableRun) else self.settings.dataset

    def get_data_values(self) -> dict[str, Any]:
        """Return the settings that shape the data set."""
        values = (self.data or self.settings).model_dump(mode="json", exclude=set(GraphSettings.model_fields))
        if self.data and not isinstance(self.data, DataSettings):
            values["generator_hash"] = hash_value(read_source(self.data.source, "dataset").hex())
        return values

    def prepare(self, output_path: Path) -> None:
        """Write the data set that this run trains on."""
        if isinstance(self.settings, TableRun):
            from srcg.tasks.graph.table import prepare_table

            prepare_table(self.settings, output_path)
        elif isinstance(self.data, DataSettings):
            from srcg.tasks.graph.generate import generate_dataset

            generate_dataset(self.data, output_path)
        elif self.data:
            from srcg.tasks.graph.user_generator import generate_user_dataset

            generate_user_dataset(self.data, output_path)


def read_config(path: Path) -> dict[str, Any]:
    """Read flat settings, or the published config.yaml, which has them under `SRCG` and calls `node_dim` `dim`."""
    values = read_yaml(path)
    if isinstance(values.get("SRCG"), dict):
        values = values.pop("SRCG") | values
    return {"node_dim" if key == "dim" else key: value for key, value in values.items()}


def resolve_job(values: Mapping[str, Any], source_name: str) -> Job:
    """Return a run on the table `file`, or else on a generated data set, whose settings may be among `values`."""
    if "file" in values:
        if "dataset" in values:
            raise UserError("give either --dataset or --data, not both")
        return Job(validate_settings(TableRun, values, source_name), None)
    run = {"dataset": "hierarchical" if values.get("progressive") else "synthetic", **values}
    source = str(run["dataset"])
    if source not in SOURCES and ".py:" not in source:
        expected = f"one of {', '.join(SOURCES)}, nor of the form FILE.py:NAME"
        raise UserError(f"{source_name}: dataset: {source!r} is not {expected}")
    # A misspelt key goes to the schema that has its nearest neighbour, which then suggests it.
    known_keys = [*_DATA_KEYS, *GeneratedRun.model_fields]
    unknown_keys = [key for key in values if key not in known_keys and "." not in str(key)]
    data_keys = [*_DATA_KEYS, *(key for key in unknown_keys if find_nearest(str(key), known_keys) in _DATA_KEYS)]
    data = {key: run.pop(key) for key in data_keys if key in run}
    settings = validate_settings(GeneratedRun, apply_source_defaults(run, source), source_name)
    if settings.progressive and source != "hierarchical":
        raise UserError(f"{source_name}: progressive: only the hierarchical data set has levels")
    data = {"source": source, "data_seed": settings.seed} | data
    return Job(settings, validate_settings(DataSettings if source in SOURCES else GeneratorSettings, data, source_name))
