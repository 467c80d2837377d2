"""The summary printed after training RefNet: the common summary, then the monitor and cross-validation scores."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from srcg.core.files import read_json
from srcg.tasks.refnet.scores import SCORES
from srcg.tasks.training.model_directory import METRICS
from srcg.tasks.training.summary import format_table, format_training_summary, format_verdicts

PRINTED_STEPS = (1, 2, 3, 4, 5, 7, 9, 13, 17, 25, 33, 49, 65)


def format_refnet_summary(directory: Path) -> str:
    metrics = read_json(directory / METRICS)
    common, _, location = format_training_summary(directory).rpartition("\n\n")
    sections = [common, *format_monitor_tables(metrics)]
    if pooled := metrics.get("cross_validation"):
        models = {"RefNet": pooled["test"], **pooled["baselines"]}
        rows = [[name, *scores.values()] for name, scores in models.items()]
        rows.insert(
            1, ["  95% interval", *(_format_interval(value) for value in pooled["intervals"]["refnet"].values())]
        )
        sections += [format_table([[f"Pooled over {pooled['folds']} folds", *SCORES], *rows])]
        sections += [format_verdicts(pooled["verdicts"]), *format_monitor_tables(pooled)]
    return "\n\n".join([*filter(None, sections), location])


def format_monitor_tables(metrics: Mapping[str, Any]) -> list[str]:
    tables = []
    if monitor := metrics.get("monitor"):
        names, alarms = list(monitor["alarm"]), {name: scores for name, scores in monitor["alarm"].items() if scores}
        rows = [
            [row["step"], row["runs"], *(_format_score(row[name]) for name in names)]
            for row in monitor["auc_by_step"]
            if row["step"] in PRINTED_STEPS
        ]
        rows.append(["pooled", "", *(_format_score(monitor["pooled_auc"][name]) for name in names)])
        tables += [format_table([["AUC at step", "runs", *names], *rows])]
        setting = f"{monitor['false_alarm_setting']:.3g}"
        if alarms:
            rows = [[name, *map(_format_score, scores.values())] for name, scores in alarms.items()]
            tables.append(format_table([[f"Alarm set for {setting}", *alarms["refnet"]], *rows]))
        else:
            tables.append(f"No alarm: there are too few successful validation runs for false_alarm_rate={setting}.")
    if actions := metrics.get("actions"):
        top_k = actions["top_k_accuracy"]
        rows = [[name, _format_score(loss), *top_k[name].values()] for name, loss in actions["log_loss"].items()]
        tables.append(format_table([["Next action", "log_loss", *(f"top_{k}" for k in top_k["refnet"])], *rows]))
    return tables


def _format_score(score: Mapping[str, Any]) -> str | None:
    return None if score["value"] is None else f"{score['value']:.3f} {_format_interval(score['interval'])}".strip()


def _format_interval(interval: list[float] | None) -> str:
    return f"[{interval[0]:.3f}, {interval[1]:.3f}]" if interval else ""
