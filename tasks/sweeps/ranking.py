"""Compare a sweep's arms with each other and with their baselines, and find the best."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict
from itertools import combinations
from typing import Any

from srcg.core.files import hash_value
from srcg.models.sivf.comparisons import adjust_p_values, compute_p_value, judge_improvement
from srcg.models.sivf.intervals import compute_interval

Arms = Mapping[str, Mapping[str, Any]]  # the `arms` of summary.json

GRAPH_CONTROLS = ("frozen", "permuted", "shuffled", "none", "complete", "true")  # any other control is a baseline
# 1 where higher is better, and -1 where lower is. The first is SRCG's, and the others are RefNet's.
COMPARED_SCORES = {
    "skill": 1,
    "test/action_macro_f1": 1,
    "test/quality_auc": 1,
    "test/valence_mae": -1,
    "test/smd_mae": -1,
}
TASK_SETTINGS = ("progressive", "level", "shuffle_labels", "actions")  # these change the validation targets
TRAINING_DATA_SETTINGS = ("train_rows", "test_rows", "sparse_start", "ignore")  # these do not


def compare_arms(arms: Arms) -> list[dict[str, Any]]:
    """Compare test scores, paired by seed, with Holm's correction over all comparisons. `arms` share their seeds."""
    ranking = sorted(arms, key=lambda name: _get_validation_loss(arms[name]))
    pairs = [(name, other, "arm", arms[other]["scores"]) for name, other in combinations(ranking, 2)]
    for name, arm in arms.items():
        baselines = {key: scores for key, scores in arm["controls"].items() if key not in GRAPH_CONTROLS}
        pairs += [(name, baseline, "baseline", scores) for baseline, scores in baselines.items()]
    comparisons, p_values = [], []
    for name, other, kind, other_scores in pairs:
        for score in COMPARED_SCORES:
            values, other_values = (
                side.get(score, {}).get("values", []) for side in (arms[name]["scores"], other_scores)
            )
            if len(values) == len(other_values) == len(arms[name]["seeds"]):
                differences = [value - other_value for value, other_value in zip(values, other_values, strict=True)]
                comparison: dict[str, Any] = {"arm": name, "against": other, "kind": kind, "score": score}
                comparisons.append(comparison | {"difference": asdict(compute_interval(differences))})
                p_values.append(compute_p_value(differences))
    for comparison, p_value in zip(comparisons, adjust_p_values(p_values), strict=True):
        improvement = COMPARED_SCORES[comparison["score"]] * comparison["difference"]["mean"]
        comparison |= {"p_value": p_value, "verdict": judge_improvement(improvement, p_value)}
    return comparisons


def find_best_arms(arms: Arms) -> list[dict[str, Any]]:
    """Return the arm with the lowest mean validation loss for each task. Losses on different tasks do not compare."""
    names_by_task = defaultdict(list)
    for name, arm in arms.items():
        data = {key: value for key, value in arm["data"].items() if key not in TRAINING_DATA_SETTINGS}
        names_by_task[hash_value([data, [arm["settings"].get(key) for key in TASK_SETTINGS]])].append(name)
    best_arms = []
    for names in names_by_task.values():
        best = min(names, key=lambda name: _get_validation_loss(arms[name]))
        best_arms.append({"arm": best, "validation_loss": _get_validation_loss(arms[best]), "among": names})
    return best_arms


def _get_validation_loss(arm: Mapping[str, Any]) -> float:
    return arm["scores"]["validation_loss"]["mean"]
