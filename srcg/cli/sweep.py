"""`srcg sweep` and `srcg study`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from srcg.cli.graph_options import Data, Dataset, Progressive, Target, Test, merge_graph_options
from srcg.cli.options import Config, Epochs, Overrides, Preset

if TYPE_CHECKING:
    from srcg.tasks.sweeps.executors import Executor

Workers = Annotated[
    int | None, Option(min=1, help="Training processes. By default one for each core, or one on a GPU.")
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Train on this Dask scheduler's workers.")]
WorkerTimeout = Annotated[float, Option(min=0, metavar="SECONDS", help="How long to wait while Dask has no worker.")]


def sweep(
    output_dir: Annotated[Path, Option(help="The sweep's directory. Its finished runs are reused.")] = Path("sweeps"),
    vary: Annotated[list[str] | None, Option(metavar="KEY=A,B,...", help="Values to try. Repeat for a grid.")] = None,
    seeds: Annotated[int, Option(min=1, help="Seeds for each combination, counted from 0.")] = 5,
    controls: Annotated[bool, Option(help="Add the baselines, and the controls that judge plasticity.")] = False,
    draws: Annotated[int, Option(min=1, help="Runs of each random control for each seed.")] = 3,
    dataset: Dataset = None,
    progressive: Progressive = False,
    data: Data = None,
    target: Target = None,
    thoughts: Annotated[str | None, Option(metavar="FILE", help="Sweep RefNet on this thought file.")] = None,
    test: Test = None,
    preset: Preset = None,
    epochs: Epochs = None,
    config: Config = None,
    overrides: Overrides = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    worker_timeout: WorkerTimeout = 60,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the summary of a different sweep.")] = False,
) -> None:
    """Train SRCG or RefNet over settings and seeds, and judge the results."""
    from srcg.core.errors import UserError
    from srcg.core.validation import parse_overrides
    from srcg.flows.sweep import run_sweep_flow
    from srcg.tasks.sweeps.arms import SweepConfig, build_grid

    if thoughts and (dataset or progressive or data or target):
        raise UserError("--thoughts sweeps RefNet, and --dataset, --progressive, --data and --target are for SRCG")
    source = {"dataset": dataset, "progressive": progressive, "file": data, "target": target, "test": test}
    fixed = merge_graph_options(config, overrides, preset=preset, epochs=epochs, thoughts=thoughts, **source)
    for pair in vary or ():
        if "=" not in pair:
            raise UserError(f"--vary {pair}: expected KEY=A,B,...")
    varied = parse_overrides(pair.replace("=", "=[", 1) + "]" for pair in vary or ())
    sweep_config = SweepConfig(build_grid(fixed, varied, controls), seeds, output_dir, draws, overwrite)
    run_sweep_flow(sweep_config, _create_executor(workers, scheduler, worker_timeout))


def study(workers: Workers = None, scheduler: Scheduler = None, worker_timeout: WorkerTimeout = 60) -> None:
    """Run the many-seed study of study/params.yaml, and write study/summary.json."""
    from srcg.flows.sweep import run_sweep_flow
    from srcg.tasks.sweeps.executors import describe_hardware
    from srcg.tasks.sweeps.study import read_study, write_study

    config, executor = read_study(), _create_executor(workers, scheduler, worker_timeout)
    hardware = executor.call(describe_hardware)
    write_study(run_sweep_flow(config, executor), hardware)


def _create_executor(worker_count: int | None, scheduler: str | None, worker_timeout: float) -> Executor:
    from srcg.tasks.sweeps.dask_executor import DaskExecutor
    from srcg.tasks.sweeps.executors import LocalExecutor

    return DaskExecutor(scheduler, worker_count, worker_timeout) if scheduler else LocalExecutor(worker_count)
