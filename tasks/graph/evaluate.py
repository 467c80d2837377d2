"""The entries of metrics.json and model.json for runs that have finished training."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from torch import Tensor

from srcg.tasks.graph.baselines import fit_baselines, fit_mlps
from srcg.tasks.graph.scores import measure_skill, score_level, score_targets
from srcg.tasks.graph.trainee import Trainee
from srcg.tasks.graph.verdicts import judge_run

REPORTED_EVIDENCE = 4.5  # a z-score: an edge may be useful on less, but a claim to the user is not
RECOVERED = {"recall": 0.9, "precision": 0.8}


def fit_mlp_baselines(trainees: Sequence[Trainee]) -> dict[Trainee, list[Tensor]]:
    """Return the MLP's test estimates, level by level, for each of `trainees` whose settings name it."""
    if not (trainees := [trainee for trainee in trainees if "mlp" in trainee.settings.baselines]):
        return {}
    first, runs = trainees[0], [trainee.settings for trainee in trainees]
    by_level = [
        fit_mlps(levels, runs, first.model.category_counts, len(first.state.parameters), first.run.device)
        for levels in zip(*(trainee.data.levels for trainee in trainees), strict=True)
    ]
    return {trainee: [estimates[index] for estimates in by_level] for index, trainee in enumerate(trainees)}


def compute_metrics(trainee: Trainee, mlp_estimates: Sequence[Tensor] | None) -> dict[str, Any]:
    levels, history = trainee.data.levels, trainee.run.history
    scores, baselines, skill_intervals = {}, {}, {}
    for index, (level, estimates) in enumerate(zip(levels, trainee.state.test_estimates, strict=True)):
        name, others = str(level.number), fit_baselines(level, trainee.settings, trainee.model.category_counts)
        others |= {"mlp": mlp_estimates[index]} if mlp_estimates else {}
        scores[name] = score_level(level, estimates)
        baselines[name] = {kind: score_level(level, others[kind]) for kind in sorted(others)}
        claim = f"it learned level {name}" if len(levels) > 1 else "it learned"
        skill_intervals[claim] = asdict(measure_skill(level, estimates))
    metrics: dict[str, Any] = {"test": scores[name], "baselines": baselines[name], "skill_intervals": skill_intervals}
    metrics["verdicts"] = judge_run(metrics)
    if len(levels) > 1:
        metrics |= {"levels": scores, "level_baselines": baselines}
    if len(level.targets) > 1:
        metrics["targets"] = score_targets(level, estimates)
    kept_record = history[trainee.state.kept_epoch - 1]
    metrics["sivf"] = {name: kept_record[name] for name in ("reward", "entropy", "motif_reuse", "edges", "efficiency")}
    if "recall" in kept_record:
        metrics["wiring"] = {name: kept_record[name] for name in RECOVERED}
        if trainee.data.phase_pairs:
            metrics["phases"] = {
                str(level.number): _score_phase([history[epoch - 1] for epoch in level.epochs], level.updates_per_epoch)
                for level in levels
            }
    return metrics | {"parameters": len(trainee.state.parameters), **trainee.data.metrics}


def describe_model(trainee: Trainee, metrics: dict[str, Any]) -> dict[str, Any]:
    # Repeated rows of noise build up evidence too, so pairs are listed only for a model that predicts test rows.
    has_skill = (list(metrics["skill_intervals"].values())[-1]["low"] or 0) > 0
    return trainee.data.description | {
        "nodes": len(trainee.state.A),
        "epochs": len(trainee.run.history),
        "kept_epoch": trainee.state.kept_epoch,
        "updates_per_epoch": trainee.data.levels[0].updates_per_epoch,
        "reward_scale": trainee.reward_scale,
        "pairs": trainee.data.pairs,
        "interactions": _list_interactions(trainee) if has_skill else [],
    }


def _score_phase(records: Sequence[dict[str, Any]], updates_per_epoch: int) -> dict[str, Any]:
    """`recovery_updates` runs to the end of the first epoch from which the graph stays at `RECOVERED` or above."""
    holds = [all((record[name] or 0) >= least for name, least in RECOVERED.items()) for record in records]
    epoch_count = next((index + 1 for index in range(len(holds)) if all(holds[index:])), None)
    scores = {name: records[-1][name] for name in RECOVERED}
    return scores | {"recovery_updates": epoch_count and epoch_count * updates_per_epoch}


def _list_interactions(trainee: Trainee) -> list[dict[str, Any]]:
    """Return the pairs of columns whose product the `error` rule found in the error, strongest evidence first."""
    names, evidence = trainee.data.column_names, trainee.state.memory.get("evidence")
    has_node_per_column = getattr(trainee.model.encoder, "column_node_count", 0) == len(names)
    if trainee.settings.rule != "error" or evidence is None or not has_node_per_column:
        return []
    evidence = evidence[: len(names), : len(names)].cpu()
    pairs = [(round(evidence[i, j].item(), 2), i, j) for i, j in (evidence > REPORTED_EVIDENCE).nonzero().tolist()]
    return [{"columns": [names[i], names[j]], "z": z} for z, i, j in sorted(pairs, reverse=True)]
