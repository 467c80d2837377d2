"""Train one SRCG run."""

from pathlib import Path

from srcg.core.paths import PARAMS, get_model_directory, get_training_data_path, read_entry
from srcg.core.validation import read_yaml, validate_settings
from srcg.tasks.graph.data_settings import DataSettings
from srcg.tasks.graph.settings import GeneratedRun, apply_source_defaults
from srcg.tasks.graph.table_settings import TableRun
from srcg.tasks.graph.train import train_model
from srcg.tasks.tracking.mirror import create_tracked_output


def run(section: str, name: str) -> None:
    settings = read_entry(TableRun, section, name) if section == "tables" else _read_generated_run(name)
    data_path = get_training_data_path(section, name)
    source_path = Path(getattr(settings, "file", None) or data_path)
    output = create_tracked_output(
        get_model_directory(section, name), True, f"{section}-{name}", servable=False, data_path=source_path
    )
    train_model(settings, data_path, output)


def _read_generated_run(name: str) -> GeneratedRun:
    values = read_yaml(PARAMS)["srcg"][name]
    source = read_entry(DataSettings, "datasets", values["dataset"]).source
    return validate_settings(GeneratedRun, apply_source_defaults(values, source), f"{PARAMS}: srcg.{name}")
