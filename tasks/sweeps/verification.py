"""The text of `srcg verify`: SIVF's measures and verdicts for a model directory or a sweep."""

from pathlib import Path

from srcg.core.errors import UserError
from srcg.core.files import read_json
from srcg.models.sivf.claims import CLAIMS
from srcg.models.sivf.phases import compute_mean, compute_phase_epochs
from srcg.tasks.sivf.evaluate import evaluate_run
from srcg.tasks.sweeps.directory import SUMMARY_JSON, read_sweep_summary
from srcg.tasks.sweeps.formatting import format_summary
from srcg.tasks.sweeps.summary import flatten_scores
from srcg.tasks.training.model_directory import DESCRIPTION, METRICS, read_description
from srcg.tasks.training.summary import format_table, format_training_summary, format_verdicts

MEASURES = ("reward", "validation_loss", "edges", "entropy", "motif_reuse", "efficiency", "turnover")


def format_verification(path: Path) -> str:
    """`path` is a model directory, a sweep's directory, or a summary.json."""
    if (path / DESCRIPTION).exists():
        return _format_graph_run(path) if read_description(path)["kind"] == "srcg" else format_training_summary(path)
    if summary := read_sweep_summary(path if path.is_file() else path / SUMMARY_JSON):
        return format_summary(summary)
    raise UserError(f"{path}: expected a model directory with {DESCRIPTION}, or a sweep's with {SUMMARY_JSON}")


def _format_graph_run(directory: Path) -> str:
    evaluation = evaluate_run(directory)
    history = evaluation["epochs"]
    spans = {"first epoch": range(1, 2), **compute_phase_epochs(len(history))}
    spans["last epoch"] = range(len(history), len(history) + 1)
    rows: list[list[object]] = [["Mean over", "epochs", *MEASURES]]
    for name, epochs in spans.items():
        span = history[epochs.start - 1 : epochs.stop - 1]
        label = f"{epochs[0]}-{epochs[-1]}" if len(epochs) > 1 else epochs[0]
        rows.append([name, label, *(compute_mean(span, measure) for measure in MEASURES)])
    graph_rows = [[name, value] for name, value in evaluation["graph"].items() if not isinstance(value, dict)]
    sections = [format_table(rows), format_table(graph_rows), format_verdicts(evaluation["verdicts"])]
    if read_description(directory)["settings"]["progressive"]:
        scores = flatten_scores(read_json(directory / METRICS) | {"graph": evaluation["graph"]})
        claim_rows = [
            [claim.name, claim.published, value, "in range" if claim.low <= value <= claim.high else "out of range"]
            for claim in CLAIMS
            if (value := scores.get(claim.measure)) is not None
        ]
        table = format_table([["Claim", "published", "this run", ""], *claim_rows])
        sections.append(f"{table}\nA verdict on a claim needs several seeds: run srcg sweep --progressive")
    return "\n\n".join(sections)
