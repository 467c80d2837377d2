"""The paths of the stages' settings and files, relative to the project root. dvc.yaml names the same paths."""

from pathlib import Path
from typing import Any

from srcg.core.errors import UserError
from srcg.core.validation import Schema, read_yaml, validate_settings

PARAMS = Path("params.yaml")
CHECKED, FINGERPRINTS = Path("data/checked"), Path("data/fingerprints")
SYNTHETIC_JSON, SYNTHETIC_PARQUET = Path("data/synthetic_thoughts.jsonl"), Path("data/synthetic_thoughts.parquet")
ALL_METRICS, SIVF_DIRECTORY = Path("reports/metrics.json"), Path("reports/sivf")
SRCG_SECTIONS, REFNET_SECTIONS = ("srcg", "tables"), ("refnet", "thoughts")
TRAIN, TEST, ENCODER = "train.parquet", "test.parquet", "encoder.json"  # in get_thoughts_directory()


def read_entry(schema: type[Schema], *keys: str) -> Schema:
    """Validate and return one entry of params.yaml, so that a stage imports no other model's schema."""
    values: Any = read_yaml(PARAMS)
    for key in keys:
        values = values.get(key) if isinstance(values, dict) else None
    if not isinstance(values, dict):
        raise UserError(f"{PARAMS}: {'.'.join(keys)}: no such entry")
    return validate_settings(schema, values, f"{PARAMS}: {'.'.join(keys)}")


def list_runs() -> list[tuple[str, str]]:
    """Return the section and name of each run. outputs/ may also hold runs that params.yaml no longer names."""
    params = read_yaml(PARAMS)
    return [(section, name) for section in (*SRCG_SECTIONS, *REFNET_SECTIONS) for name in params.get(section) or {}]


def get_model_directory(section: str, name: str) -> Path:
    return Path("outputs", section, name)


def get_sivf_path(section: str, name: str) -> Path:
    return SIVF_DIRECTORY / section / f"{name}.json"


def get_dataset_path(name: str) -> Path:
    return Path("data/datasets", f"{name}.parquet")


def get_thoughts_directory(name: str, embedded: bool) -> Path:
    return Path("data/embedded" if embedded else "data/thoughts", name)


def get_training_data_path(section: str, name: str) -> Path:
    if section == "srcg":
        return get_dataset_path(read_yaml(PARAMS)[section][name]["dataset"])
    if section == "tables":
        return Path("data/tables", f"{name}.parquet")
    return SYNTHETIC_PARQUET if section == "refnet" else get_thoughts_directory(name, embedded=True) / TRAIN
