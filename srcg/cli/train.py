"""`srcg train`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from srcg.cli.graph_options import Data, Dataset, Progressive, Target, Test, merge_graph_options
from srcg.cli.options import Config, Epochs, OutputDir, Overrides, Overwrite, Preset, Seed, choose_output_directory


def train(
    output_dir: OutputDir = None,
    dataset: Dataset = None,
    progressive: Progressive = False,
    data: Data = None,
    target: Target = None,
    test: Test = None,
    graph: Annotated[str | None, Option(help="plastic (the default), frozen or none.")] = None,
    preset: Preset = None,
    seed: Seed = None,
    epochs: Epochs = None,
    config: Config = None,
    overrides: Overrides = None,
    overwrite: Overwrite = False,
) -> None:
    """Train SRCG on a synthetic data set or on your own table."""
    from tempfile import TemporaryDirectory

    from srcg.tasks.graph.job import resolve_job
    from srcg.tasks.training.model_directory import check_writable
    from srcg.tasks.training.summary import format_training_summary

    source = {"dataset": dataset, "progressive": progressive, "file": data, "target": target, "test": test}
    values = merge_graph_options(config, overrides, graph=graph, preset=preset, seed=seed, epochs=epochs, **source)
    job = resolve_job(values, str(config or "settings"))
    output_dir = choose_output_directory(output_dir, job.source_name)
    check_writable(output_dir, overwrite)
    with TemporaryDirectory() as temporary_directory:
        data_path = Path(temporary_directory, "data.parquet")
        job.prepare(data_path)

        from srcg.tasks.graph.train import train_model
        from srcg.tasks.reporting.plot import write_figures
        from srcg.tasks.tracking.mirror import create_tracked_output

        table_path = None if job.data else Path(job.source_name)
        output = create_tracked_output(output_dir, overwrite, data_path=table_path, draw_figures=write_figures)
        train_model(job.settings, data_path, output)
    print(format_training_summary(output_dir))
