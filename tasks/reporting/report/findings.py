"""The summary sentences at the top of the report, generated from the verdicts."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from srcg.models.sivf.verdicts import HELPED, LEARNED, REPRODUCED, UNDECIDED
from srcg.tasks.reporting.report.cells import format_percent
from srcg.tasks.reporting.report.run_tables import replace_model_keys
from srcg.tasks.reporting.results import ArmSummaries, Run


def describe_study(arms: ArmSummaries) -> Iterator[tuple[str, str]]:
    """Yield (subject, sentences) for each arm with published claims, and for plasticity."""
    arms_by_verdict = defaultdict(list)
    for name, arm in arms.items():
        verdicts = {row["claim"]: row["verdict"] for row in arm["verdicts"]}
        arms_by_verdict[verdicts.get("plasticity helped")].append(name)
        if counts := Counter(claim["verdict"] for claim in arm["claims"]):
            totals = ", ".join(f"{counts[label]} {label}" for label in (*REPRODUCED, UNDECIDED) if counts[label])
            learned = verdicts["it learned"]
            prefix = "Whether it learned is undecided" if learned == UNDECIDED else f"It {learned}"
            yield name, f"{prefix}. Of the {counts.total()} published claims: {totals}."
    if sentences := [f"It {label} in {', '.join(names)}." for label in HELPED if (names := arms_by_verdict[label])]:
        yield "plasticity", " ".join(sentences)


def describe_run(run: Run) -> str:
    return " ".join(_describe_srcg(run.metrics) if run.is_srcg else _describe_refnet(run.metrics))


def _describe_srcg(metrics: Mapping[str, Any]) -> Iterator[str]:
    rows = [row for row in metrics["verdicts"] if row["claim"].startswith("it learned")]
    for verdict, prefix in {LEARNED[0]: "Learned", LEARNED[1]: "Did not learn", UNDECIDED: "Undecided on"}.items():
        if levels := [row["claim"].rpartition(" ")[2] for row in rows if row["verdict"] == verdict]:
            subject = f"level{'s' * (len(levels) > 1)} {', '.join(levels)}" if "levels" in metrics else "its task"
            yield f"{prefix} {subject}."
    if "wiring" in metrics:
        yield f"Its graph joins {format_percent(metrics['wiring']['recall'])} of the hidden pairs."


def _describe_refnet(metrics: Mapping[str, Any]) -> Iterator[str]:
    heads_by_prefix = defaultdict(list)
    prefixes = {"yes": "Beats every baseline on", UNDECIDED: "Undecided on", "not trained": "Has no labels for"}
    for row in metrics["verdicts"]:
        head, is_comparison, _ = row["claim"].partition(" beats the baselines")
        if is_comparison:
            prefix = prefixes.get(row["verdict"], f"{replace_model_keys(row['verdict']).capitalize()} on")
            heads_by_prefix[prefix].append(head.replace("_", " ").replace("smd", "SMD"))
    return (f"{prefix} {', '.join(heads)}." for prefix, heads in heads_by_prefix.items())
