"""A sweep's summary as tables and text."""

from collections.abc import Iterator, Mapping
from typing import Any

from srcg.models.sivf.intervals import Interval, compute_interval
from srcg.models.sivf.verdicts import Verdict
from srcg.tasks.sweeps.ranking import COMPARED_SCORES, Arms
from srcg.tasks.training.summary import format_table, format_verdicts

HEADLINE_SCORES = (
    "validation_loss",
    "test/rmse",
    "test/r2",
    "test/accuracy",
    "sivf/edges",
    "wiring/recall",
    "wiring/precision",
    "test/action_accuracy",
    *(score for score in COMPARED_SCORES if score != "skill"),
)
MAX_PRINTED_ARMS = 6  # with more, the comparisons between arms that are printed are those of the best arms


def iterate_models(arms: Arms) -> Iterator[tuple[str, str, dict[str, Interval]]]:
    """Yield (arm, model, intervals by score) for each arm's model and then for each of its controls."""
    for name, arm in arms.items():
        models = {"RefNet" if arm.get("kind") == "refnet" else "SRCG": arm["scores"], **arm["controls"]}
        for model, scores in models.items():
            yield name, model, {key: compute_interval(score["values"]) for key, score in scores.items()}


def build_headline_table(arms: Arms) -> list[list[str]]:
    models = list(iterate_models(arms))
    columns = [key for key in HEADLINE_SCORES if any(key in scores for _, _, scores in models)]
    rows = ([name, model, *(str(scores.get(key, "-")) for key in columns)] for name, model, scores in models)
    return [["settings", "model", *columns], *rows]


def list_verdicts(arms: Arms) -> list[Verdict]:
    return [
        {"claim": f"{name}: {verdict['claim']}", "verdict": verdict["verdict"], "evidence": verdict["evidence"]}
        for name, arm in arms.items()
        for verdict in arm["verdicts"] + arm["claims"]
    ]


def format_summary(summary: Mapping[str, Any]) -> str:
    """`summary` may be the study's or an older sweep's, which have no `comparisons` and no `best`."""
    arms, best_arms = summary["arms"], summary.get("best", [])
    sections = [f"Means over seeds [95% interval]\n{format_table(build_headline_table(arms))}"]
    if verdicts := list_verdicts(arms):
        sections.append(format_verdicts(verdicts))
    best_names = {best["arm"] for best in best_arms}
    rows = [
        [row["arm"], row["against"], row["score"], Interval(**row["difference"]), row["p_value"], row["verdict"]]
        for row in summary.get("comparisons", [])
        if len(arms) <= MAX_PRINTED_ARMS or row["kind"] == "baseline" or row["arm"] in best_names
    ]
    if rows:
        table = format_table([["settings", "against", "score", "difference", "p", "verdict"], *rows])
        sections.append(f"Comparisons, paired by seed, with Holm's correction of p\n{table}")
    lines = [
        f"Best by validation loss: {best['arm']} ({best['validation_loss']:.4g})"
        + ("" if len(best["among"]) == len(arms) else f", among {'; '.join(best['among'])}")
        for best in best_arms
        if len(best["among"]) > 1
    ]
    if len(arms) > 1 and best_arms:
        sections.append("\n".join(lines) or "No best arm: no two complete arms have the same validation targets.")
    return "\n\n".join(sections)
