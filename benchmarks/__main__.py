"""python -m benchmarks [FEATURE]... [--size SIZE]...: our times beside the plain versions', from one run."""

from functools import cache
from importlib import import_module
from typing import Annotated, Any

import torch
import typer

from benchmarks.timing import time_interleaved
from srcg.tasks.training.summary import format_table

FEATURES = "srcg_step", "curriculum", "srcg_run", "sweep", "refnet", "convert", "interfaces"
SIZES = "small", "default", "large", "odd"


@cache
def measure_product_rate(dtype: str) -> float:
    """Return the FLOP/s of a large matrix product on all cores."""
    square = torch.randn(1024, 1024, dtype=torch.bfloat16 if dtype == "bf16" else torch.float32)
    return 2 * 1024**3 / time_interleaved({"product": lambda: square @ square}, 15)["product"]


def format_row(size: str, result: dict[str, Any]) -> list[str]:
    ours = result["ours"]
    ratios = ", ".join(f"{seconds / ours:.2f}x {label}" for label, seconds in result["plain"].items())
    share = f"{result['flop'] / ours / measure_product_rate(result['dtype']):.0%}" if result.get("flop") else ""
    time = f"{ours * 1000:.3g} ms" if ours < 1 else f"{ours:.3g} s"
    return [size, result["name"], time, ratios, share, f"{result['peak_mb']:.0f} MB" if "peak_mb" in result else ""]


def main(
    features: Annotated[list[str] | None, typer.Argument(help=f"Any of {', '.join(FEATURES)}.")] = None,
    size: Annotated[list[str] | None, typer.Option(help=f"Any of {', '.join(SIZES)}.")] = None,
) -> None:
    threads = torch.get_num_threads()
    for feature in features or FEATURES:
        rows = [["size", feature, "time", "speed against", "of product rate", "peak memory"]]
        for name in size or SIZES:
            results = import_module(f"benchmarks.{feature}").measure(name)
            torch.set_num_threads(threads)
            rows += [format_row(name, result) for result in results]
        print(format_table(rows), end="\n\n", flush=True)


if __name__ == "__main__":
    typer.run(main)
