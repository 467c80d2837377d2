"""`srcg refnet train`, `fine-tune` and `attention`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from srcg.cli.convert import Features, Group, Inputs, Messages, Outcome
from srcg.cli.options import (
    Config,
    Epochs,
    OutputDir,
    Overrides,
    Overwrite,
    Preset,
    Seed,
    choose_output_directory,
    merge_options,
)

refnet = Typer(help="Train, fine-tune and inspect RefNet.", no_args_is_help=True, rich_markup_mode=None)

File = Annotated[Path, Argument(help="Thought tokens or chat logs: JSON, JSON Lines, a directory of them, or parquet.")]
Model = Annotated[Path, Argument(help="A RefNet model directory.")]
TestFile = Annotated[Path | None, Option(help="Score on this file instead of on a held-out part of FILE.")]
Actions = Annotated[str | None, Option(metavar="A,B,...", help="Your own action names.")]
Folds = Annotated[int | None, Option(help="Also cross-validate with this many folds.")]
Encoder = Annotated[
    str | None, Option(help="The sentence encoder for text: a hub name or a directory. Default: hashed n-grams.")
]


@refnet.command()
def train(
    file: File,
    output_dir: OutputDir = None,
    test: TestFile = None,
    messages: Messages = None,
    outcome: Outcome = None,
    group: Group = None,
    features: Features = None,
    inputs: Inputs = None,
    folds: Folds = None,
    actions: Actions = None,
    encoder: Encoder = None,
    preset: Preset = None,
    seed: Seed = None,
    epochs: Epochs = None,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: Overwrite = False,
) -> None:
    """Train RefNet on a thought file or a chat log."""
    from srcg.core.validation import read_yaml

    config_values = read_yaml(config) if config else {}
    chat = {"messages": messages, "outcome": outcome, "group": group, "features": features, "inputs": inputs}
    values = merge_options(
        config_values,
        overrides,
        actions=actions,
        encoder=encoder,
        preset=preset,
        seed=seed,
        epochs=epochs,
        folds=folds,
        **chat,
    )
    _run_training(values, str(config or "settings"), file, test, output_dir, overwrite)


@refnet.command()
def fine_tune(
    model: Model,
    file: File,
    output_dir: OutputDir = None,
    test: TestFile = None,
    messages: Messages = None,
    outcome: Outcome = None,
    group: Group = None,
    actions: Actions = None,
    seed: Seed = None,
    epochs: Epochs = None,
    overrides: Overrides = None,
    overwrite: Overwrite = False,
) -> None:
    """Adapt a trained RefNet to a few new examples."""
    chat = {"messages": messages, "outcome": outcome, "group": group}
    values = merge_options({}, overrides, actions=actions, seed=seed, epochs=epochs, **chat)
    _run_training(values, "settings", file, test, output_dir, overwrite, model)


@refnet.command()
def attention(
    model: Model,
    file: File,
    output: Annotated[Path, Option(help="The figure to write: .png, .pdf or .svg.", show_default=False)],
    record: Annotated[int, Option(min=1, help="Which record of FILE, counted from 1.")] = 1,
    overwrite: Overwrite = False,
) -> None:
    """Draw the attention maps for one record."""
    from srcg.tasks.refnet.attention import compute_attention
    from srcg.tasks.reporting.plot import save_attention

    save_attention(output, overwrite, lambda: compute_attention(model, file, record))
    print(f"Wrote {output}")


def _run_training(
    values: dict[str, Any],
    source_name: str,
    file: Path,
    test: Path | None,
    output_dir: Path | None,
    overwrite: bool,
    model: Path | None = None,
) -> None:
    from srcg.core.validation import validate_settings
    from srcg.tasks.refnet.finetune import BaseModelDirectory
    from srcg.tasks.refnet.settings import RefNetSettings
    from srcg.tasks.refnet.summary import format_refnet_summary
    from srcg.tasks.refnet.train import train_model
    from srcg.tasks.reporting.plot import write_figures
    from srcg.tasks.tracking.mirror import create_tracked_output

    base = BaseModelDirectory(model) if model else None
    settings = base.merge_settings(values) if base else validate_settings(RefNetSettings, values, source_name)
    directory = choose_output_directory(output_dir, str(file))
    output = create_tracked_output(directory, overwrite, data_path=file, draw_figures=write_figures)
    train_model(settings, file, output, test, base)
    print(format_refnet_summary(directory))
