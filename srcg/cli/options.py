"""Options that several commands share, and their merging into flat settings."""

from itertools import count
from pathlib import Path
from typing import Annotated, Any

from typer import Option

OutputDir = Annotated[Path | None, Option(help="The model directory to write. By default, a new one under outputs/.")]
Config = Annotated[Path | None, Option("--config", help="A YAML file of settings.")]
Preset = Annotated[str | None, Option("--preset", help="stable (the default), paper or, for SRCG, written.")]
Seed = Annotated[int | None, Option("--seed", help="The random seed.")]
Epochs = Annotated[int | None, Option("--epochs", help="How many epochs to train for.")]
Overrides = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change any setting. Repeatable.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace results that are already there.")]


def merge_options(config_values: dict[str, Any], overrides: list[str] | None, **options: Any) -> dict[str, Any]:
    """Return the settings with `--set` taking precedence over named options, and those over `config_values`."""
    from srcg.core.validation import parse_overrides

    named = {key: value for key, value in options.items() if value is not None and value is not False}
    return config_values | named | parse_overrides(overrides)


def choose_output_directory(output_dir: Path | None, source_name: str) -> Path:
    """Return `output_dir`, or else the first of outputs/NAME-1, outputs/NAME-2, ... that does not exist.

    An interrupted run has no directory yet, so the same command chooses the same path and resumes.
    """
    name = Path(source_name).name.partition(".")[0] or "run"
    candidates = (Path("outputs", f"{name}-{number}") for number in count(1))
    return output_dir or next(path for path in candidates if not path.exists())
