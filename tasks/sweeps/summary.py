"""A sweep's finished runs as intervals over seeds, with the verdicts that follow from them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

from threadpoolctl import threadpool_limits

from srcg.core.files import read_json
from srcg.models.refnet.config import HEADS
from srcg.models.sivf.claims import judge_claims
from srcg.models.sivf.intervals import compute_interval
from srcg.models.sivf.verdicts import DECIDING_CONTROLS, judge_learning, judge_plasticity
from srcg.tasks.refnet.settings import RefNetSettings
from srcg.tasks.sivf.evaluate import evaluate_run
from srcg.tasks.sweeps.arms import SweepConfig, describe_job
from srcg.tasks.sweeps.ranking import compare_arms, find_best_arms
from srcg.tasks.sweeps.trials import MAIN, Trial
from srcg.tasks.training.model_directory import HISTORY, METRICS, read_description

Scores = dict[str, float]  # one run's numbers, with nested keys joined by "/"

BANDS = {"reward", "task_loss", "train_loss", "validation_loss", "level", "recall", "precision"}  # keys of a history
BANDS |= {"entropy", "motif_reuse", "edges", "efficiency", "spectral_radius", "turnover"}
NOT_SCORES = {"baselines", "level_baselines", "skill_intervals", "intervals"}  # keys of metrics.json


def summarize_sweep(config: SweepConfig, trials: Sequence[Trial]) -> dict[str, Any]:
    """`trials` are the finished runs, controls included."""
    trials_by_arm = defaultdict(list)
    for trial in trials:
        trials_by_arm[trial.arm.name].append(trial)
    with threadpool_limits(1):  # the eigenproblems are too small for BLAS threads
        arms = {name: _summarize_arm(arm_trials, config) for name, arm_trials in trials_by_arm.items()}
    complete_arms = {name: arm for name, arm in arms.items() if len(arm["seeds"]) == config.seed_count}
    return {"arms": arms, "comparisons": compare_arms(complete_arms), "best": find_best_arms(complete_arms)}


def flatten_scores(metrics: Mapping[str, Any]) -> Scores:
    """SRCG's scores gain `skill`: the mean over a curriculum's levels, each clipped below at -1."""
    scores = dict(_flatten_numbers({key: value for key, value in metrics.items() if key not in NOT_SCORES}))
    if "test/skill" in scores:
        levels = metrics.get("levels") or {"": metrics["test"]}
        scores["skill"] = fmean(max(level["skill"], -1) for level in levels.values())
    return scores


def _summarize_arm(trials: Sequence[Trial], config: SweepConfig) -> dict[str, Any]:
    main_trials = {trial.settings.seed: trial for trial in trials if trial.role == MAIN}
    evaluations = {seed: _evaluate_trial(trial) for seed, trial in main_trials.items()}
    main: dict[int, Scores] = {}
    controls = _average_controls(trials, config.draw_count)
    for seed, trial in main_trials.items():
        metrics, evaluation = read_json(trial.directory / METRICS), evaluations[seed]
        measures = {"graph": evaluation.get("graph"), "validation_loss": evaluation["kept_validation_loss"]}
        main[seed] = flatten_scores(metrics | measures)
        for name, test_scores in metrics["baselines"].items():
            levels = {level: baselines[name] for level, baselines in metrics.get("level_baselines", {}).items()}
            controls.setdefault(name, {})[seed] = flatten_scores({"test": test_scores, "levels": levels})

    first = trials[0]
    settings, scores = first.settings, _aggregate_seeds(main.values())
    leads = {
        name: [main[seed]["skill"] - control["skill"] for seed, control in controls[name].items()]
        for name in DECIDING_CONTROLS
        if name in controls
    }
    verdicts, claims = [], []
    if not first.is_refnet:
        verdicts.append(judge_learning(scores["skill"]["values"], config.seed_count))
        if settings.graph == "plastic":
            verdicts.append(judge_plasticity(leads, config.seed_count))
        if settings.progressive:
            intervals = {name: compute_interval(score["values"]) for name, score in scores.items()}
            claims = judge_claims(intervals, config.seed_count)
    histories = [evaluation["epochs"] for evaluation in evaluations.values()]
    return {
        "kind": "refnet" if first.is_refnet else "srcg",
        **describe_job(first.arm.resolve_job(settings.seed)),
        "seeds": list(main),
        "runs": [evaluation["key"] for evaluation in evaluations.values()],
        "data_hashes": [evaluation["data_hash"] for evaluation in evaluations.values()],
        "updates_per_epoch": read_description(first.directory).get("updates_per_epoch"),
        "verdicts": verdicts,
        "claims": claims,
        "scores": scores,
        "leads": {name: _describe_values(values) for name, values in leads.items()},
        "controls": {name: _aggregate_seeds(by_seed.values()) for name, by_seed in controls.items()},
        "bands": {name: _compute_band(histories, name) for name in sorted(BANDS & histories[0][-1].keys())},
    }


def _evaluate_trial(trial: Trial) -> dict[str, Any]:
    if not trial.is_refnet:
        return evaluate_run(trial.directory)
    description, history = read_description(trial.directory), read_json(trial.directory / HISTORY)
    row = next((row for row in history if row["epoch"] == description["best_epoch"]), history[0])
    # The default weights of the heads, since arms with their own weights would not be comparable.
    weights = zip(HEADS, RefNetSettings.model_validate({}).loss_weights, strict=True)
    loss = sum(weight * (row.get(f"validation_{head}_loss") or 0) for head, weight in weights)
    return description | {"kept_validation_loss": loss, "epochs": history}


def _average_controls(trials: Sequence[Trial], draw_count: int) -> dict[str, dict[int, Scores]]:
    """Return each control's mean scores over its draws, for the seeds on which every draw finished."""
    draws = defaultdict(list)
    for trial in trials:
        if trial.role != MAIN:
            draws[trial.role, trial.settings.seed].append(flatten_scores(read_json(trial.directory / METRICS)))
    controls: dict[str, dict[int, Scores]] = {}
    for (role, seed), runs in draws.items():
        if role not in DECIDING_CONTROLS or len(runs) == draw_count:
            controls.setdefault(role, {})[seed] = {
                name: fmean(values) for name, values in _group_by_score(runs).items()
            }
    return controls


def _flatten_numbers(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from _flatten_numbers(value, f"{prefix}{name}/")
        elif isinstance(value, int | float):
            yield prefix + name, value


def _group_by_score(runs: Iterable[Scores]) -> dict[str, list[float]]:
    values = defaultdict(list)
    for scores in runs:
        for name, value in scores.items():
            values[name].append(value)
    return values


def _describe_values(values: list[float]) -> dict[str, Any]:
    return asdict(compute_interval(values)) | {"values": values}


def _aggregate_seeds(runs: Iterable[Scores]) -> dict[str, dict[str, Any]]:
    return {name: _describe_values(values) for name, values in _group_by_score(runs).items()}


def _compute_band(histories: Sequence[list[dict[str, Any]]], measure: str) -> dict[str, list[float | None]]:
    """Return, for each epoch, the mean, minimum and maximum of `measure` over the seeds that define it."""
    values_by_epoch: list[list[float]] = [[] for _ in range(max(map(len, histories)))]
    for history in histories:
        for values, row in zip(values_by_epoch, history, strict=False):
            if row.get(measure) is not None:
                values.append(row[measure])
    return {
        name: [float(f"{statistic(values):.4g}") if values else None for values in values_by_epoch]
        for name, statistic in (("mean", fmean), ("min", min), ("max", max))
    }
