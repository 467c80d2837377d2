"""The study's tables. Each number is a mean over seeds, with its 95% interval."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from srcg.models.sivf.claims import CLAIMS
from srcg.models.sivf.intervals import compute_interval
from srcg.tasks.reporting import results
from srcg.tasks.reporting.report import cells
from srcg.tasks.reporting.report.cells import MISSING, Cell, Row, Table, format_estimate
from srcg.tasks.reporting.results import ArmSummaries, ArmSummary

QUESTIONS = "It learned", "Plasticity helped"


def build_study_tables(arms: ArmSummaries) -> dict[str, Table]:
    """Return each table by its name in the docs and in reports/tables. A table without results has no rows."""
    verdict_rows: list[Row] = [[name, *_format_verdicts(arm)] for name, arm in arms.items() if arm["verdicts"]]
    return {
        "headline": _build_headline_table(arms),
        "wiring": _build_wiring_table(arms),
        "rewiring": _build_rewiring_table(arms),
        "claims": _build_claim_table(arms),
        "controls": _build_control_table(arms),
        "seeds": _build_seed_table(arms),
        "verdicts": Table(["Arm", *QUESTIONS], verdict_rows, list(arms)),
    }


def _build_headline_table(arms: ArmSummaries) -> Table:
    names = [name for name in ("paper", "stable") if name in arms and arms[name]["settings"].get("progressive")]
    if not names:
        return Table([], [])
    arm = arms[names[-1]]
    columns = list(_list_primary_scores(arm))
    constant = {
        "sivf/reward": _summarise(results.compute_constant_rewards(arm, "test/")),
        "sivf/edges": _summarise([0]),
    }
    models = {name: arms[name]["scores"] for name in names} | {
        "constant predictor": arm["controls"]["constant"] | constant
    }
    rows = [
        [name, *(format_estimate(scores.get(key), formatter).text for _, key, formatter in columns)]
        for name, scores in models.items()
    ]
    return Table(["Model", *(label[0].upper() + label[1:] for label, _, _ in columns)], rows, names)


def _build_claim_table(arms: ArmSummaries) -> Table:
    claims = {name: {row["claim"]: row for row in arm["claims"]} for name, arm in arms.items() if arm["claims"]}
    measures, rows = {claim.name: claim.measure for claim in CLAIMS}, []
    for claim, definition in {claim: row for by_name in claims.values() for claim, row in by_name.items()}.items():
        row: list[str | Cell] = [claim, definition["published"], definition["rule"]]
        measure = measures.get(claim, "")
        formatter = cells.format_score if measure.endswith("skill") else cells.format_number
        for name, by_name in claims.items():
            cell = format_estimate(arms[name]["scores"].get(measure), formatter)
            row.append(replace(cell, verdict=by_name.get(claim, {}).get("verdict", "")))
        rows.append(row)
    return Table(["Claim", "Published", "Rule", *claims], rows, list(claims))


def _build_control_table(arms: ArmSummaries) -> Table:
    tasks = list(results.list_controlled_tasks(arms))
    models = list(dict.fromkeys(model for task in tasks for model in task.scores))
    rows: list[Row] = []
    for _, task_label, prefix, scores in tasks:
        key, label, formatter = cells.select_primary_score(f"{prefix}accuracy" in scores["SRCG"])
        estimates = (format_estimate(scores.get(model, {}).get(prefix + key), formatter) for model in models)
        rows.append([task_label, label, *estimates])
    return Table(["Task", "Score", *models], rows, [task.arm for task in tasks])


def _build_wiring_table(arms: ArmSummaries) -> Table:
    arms = {name: arm for name, arm in arms.items() if arm["data"].get("source") == "wiring"}
    rows: list[Row] = []
    for name, arm in arms.items():
        plastic, frozen = _summarise_mse(arm["scores"]), _summarise_mse(arm["controls"].get("frozen"))
        ratio = cells.format_number(plastic["mean"] / frozen["mean"] if plastic and frozen and frozen["mean"] else None)
        recovery = (
            format_estimate(arm["scores"].get(f"wiring/{key}"), cells.format_percent) for key in ("recall", "precision")
        )
        verdicts = (replace(cell, detail="") for cell in _format_verdicts(arm))
        rows.append([name, *recovery, format_estimate(plastic), format_estimate(frozen), ratio, *verdicts])
    return Table(
        ["Arm", "Recall", "Precision", "Test MSE", "Frozen graph's MSE", "Ratio", *QUESTIONS], rows, list(arms)
    )


def _build_rewiring_table(arms: ArmSummaries) -> Table:
    """The recovery time is the mean over the seeds that recovered."""
    arms = {name: arm for name, arm in arms.items() if arm["data"].get("source") == "rewiring"}
    rows: list[Row] = []
    for name, arm in arms.items():
        for label, prefix in results.get_score_prefixes(arm).items():
            phase, scores = label.removeprefix("phase "), arm["scores"]
            keys = f"phases/{phase}/recall", f"phases/{phase}/precision", f"{prefix}r2"
            formatters = cells.format_percent, cells.format_percent, cells.format_score
            recovery = scores.get(f"phases/{phase}/recovery_updates")
            recovered = f"{len(recovery['values']) if recovery else 0} of {len(arm['seeds'])}"
            quality = map(_format_mean_and_minimum, map(scores.get, keys), formatters)
            rows.append([name, phase, *quality, format_estimate(recovery, cells.format_count), recovered])
    header = ["Arm", "Phase", "Recall", "Precision", "Test R²", "Updates to recover", "Seeds recovered"]
    return Table(header, rows, list(arms))


def build_score_table(arms: ArmSummaries) -> Table:
    keys = [key for key in results.ARM_SCORES if any(key in arm["scores"] for arm in arms.values())]
    rows: list[Row] = [[name, *(format_estimate(arm["scores"].get(key)) for key in keys)] for name, arm in arms.items()]
    return Table(["Arm", *(results.ARM_SCORES[key] for key in keys)], rows, list(arms))


def build_comparison_table(comparisons: Sequence[Mapping[str, Any]]) -> Table:
    """`comparisons` are a sweep's paired tests, with Holm's correction."""
    rows: list[Row] = []
    for row in comparisons:
        against = (
            results.MODEL_LABELS.get(row["against"], row["against"]) if row["kind"] == "baseline" else row["against"]
        )
        test = format_estimate(row["difference"]), cells.format_number(row["p_value"]), Cell(verdict=row["verdict"])
        rows.append([row["arm"], against, row["score"], *test])
    return Table(["Arm", "Against", "Score", "Difference", "p (Holm)", "Verdict"], rows)


def _build_seed_table(arms: ArmSummaries) -> Table:
    names = [name for name in ("stable", "synthetic", "parity") if name in arms]
    rows: list[Row] = []
    for name in names:
        for label, key, formatter in _list_primary_scores(arms[name]):
            if score := arms[name]["scores"].get(key):
                worst = (max if key == "sivf/edges" else min)(score["values"])
                rows.append(
                    [name, label, formatter(worst), format_estimate(score, formatter), str(len(score["values"]))]
                )
    return Table(["Arm", "Score", "Worst seed", "Mean", "Seeds"], rows, names)


def _list_primary_scores(arm: ArmSummary) -> Iterator[tuple[str, str, cells.Formatter]]:
    """Yield the label, key and formatter of each level's primary score, of the reward and of the edge count."""
    for level, prefix in results.get_score_prefixes(arm).items():
        key, label, formatter = cells.select_primary_score(f"{prefix}accuracy" in arm["scores"])
        yield f"{level or 'test'} {label}", prefix + key, formatter
    yield "last reward", "sivf/reward", cells.format_score
    yield "edges", "sivf/edges", cells.format_count


def _format_verdicts(arm: ArmSummary) -> list[Cell]:
    verdicts = {row["claim"].capitalize(): Cell("", row["evidence"], row["verdict"]) for row in arm["verdicts"]}
    if "frozen" not in arm["controls"] and QUESTIONS[1] in verdicts:
        verdicts[QUESTIONS[1]] = replace(verdicts[QUESTIONS[1]], detail="the arm has no controls")
    return [verdicts.get(question, Cell(MISSING)) for question in QUESTIONS]


def _format_mean_and_minimum(score: Mapping[str, Any] | None, formatter: cells.Formatter) -> Cell:
    return Cell(formatter(score["mean"]), f"(min. {formatter(min(score['values']))})") if score else Cell(MISSING)


def _summarise_mse(scores: Mapping[str, Any] | None) -> dict[str, Any] | None:
    return _summarise([rmse**2 for rmse in scores["test/rmse"]["values"]]) if scores else None


def _summarise(values: Sequence[float]) -> dict[str, Any]:
    return asdict(compute_interval(values))
