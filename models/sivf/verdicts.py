"""SIVF's decision rule: a 95% interval must lie wholly inside or wholly outside the claimed range."""

from collections.abc import Mapping, Sequence
from math import inf
from typing import Any

from srcg.models.sivf.intervals import Interval, compute_interval

MIN_SEEDS = 5
MIN_TEST_ROWS = 10
MIN_SKILL = 0.05  # the fraction of the constant predictor's squared error that a model must remove
MIN_LEAD = 0.02  # the skill that a plastic run must gain over a control
DECIDING_CONTROLS = ("frozen", "permuted", "shuffled")

REPRODUCED = ("reproduced", "not reproduced")
LEARNED = ("learned", "did not learn")
HELPED = ("helped", "did not help")
UNDECIDED = "undecided"

Verdict = dict[str, str]  # `claim`, `verdict` and `evidence`


def decide_verdict(
    interval: Interval, labels: tuple[str, str], low: float = -inf, high: float = inf, min_count: int = MIN_SEEDS
) -> str:
    """Return `labels[0]` if `interval` is inside [low, high], `labels[1]` if it is outside, and else UNDECIDED."""
    if interval.low is None or interval.high is None or interval.count < min_count:
        return UNDECIDED
    if low <= interval.low and interval.high <= high:
        return labels[0]
    return labels[1] if interval.high < low or interval.low > high else UNDECIDED


def judge_learning_from_rows(skill: Interval, claim: str = "it learned") -> Verdict:
    verdict = decide_verdict(skill, LEARNED, low=MIN_SKILL, min_count=MIN_TEST_ROWS)
    return {"claim": claim, "verdict": verdict, "evidence": f"skill {skill} over {skill.count} test rows"}


def judge_learning_from_metrics(metrics: Mapping[str, Any]) -> list[Verdict]:
    """Judge one run's saved `skill_intervals`. RefNet and format 1 save their verdicts instead."""
    if "skill_intervals" not in metrics:
        return list(metrics.get("verdicts", []))
    return [judge_learning_from_rows(Interval(**skill), claim) for claim, skill in metrics["skill_intervals"].items()]


def judge_learning(skills: Sequence[float], seed_count: int = 0) -> Verdict:
    """`skills` has a value for each seed that finished. All `seed_count` must have: survivors are a biased sample."""
    skill = compute_interval(skills)
    verdict = decide_verdict(skill, LEARNED, low=MIN_SKILL, min_count=max(MIN_SEEDS, seed_count))
    evidence = f"skill {skill} over {_format_seed_count(skill.count, seed_count)}"
    return {"claim": "it learned", "verdict": verdict, "evidence": evidence}


def judge_plasticity(leads: Mapping[str, Sequence[float]], seed_count: int = 0) -> Verdict:
    """`leads` holds, for each of DECIDING_CONTROLS, the plastic run's skill minus the control's on each seed.

    "helped" needs a lead over every control. That is an intersection-union test, so it needs no correction.
    """
    intervals = {name: compute_interval(leads[name]) for name in DECIDING_CONTROLS if leads.get(name)}
    verdict, evidence = UNDECIDED, f"needs controls over {MIN_SEEDS} seeds: run srcg sweep --controls"
    if intervals:
        min_count = max(MIN_SEEDS, seed_count)
        verdicts = [decide_verdict(lead, HELPED, low=MIN_LEAD, min_count=min_count) for lead in intervals.values()]
        if HELPED[1] in verdicts:
            verdict = HELPED[1]
        elif verdicts.count(HELPED[0]) == len(DECIDING_CONTROLS):
            verdict = HELPED[0]
        listing = ", ".join(f"{name} {intervals.get(name, 'missing')}" for name in DECIDING_CONTROLS)
        finished_count = min(lead.count for lead in intervals.values())
        evidence = f"lead in skill over {listing}; {_format_seed_count(finished_count, seed_count)}"
    return {"claim": "plasticity helped", "verdict": verdict, "evidence": evidence}


def _format_seed_count(finished_count: int, seed_count: int) -> str:
    return f"{finished_count} of {seed_count} seeds" if finished_count < seed_count else f"{finished_count} seed(s)"
