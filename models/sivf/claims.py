"""The claims published for SRCG's curriculum, each with the range in which it counts as reproduced.

A published number has a tolerance of 10%. It is one-sided for a final score, and two-sided for a size or a start value.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf, ulp

from srcg.models.sivf.intervals import Interval
from srcg.models.sivf.verdicts import MIN_SEEDS, REPRODUCED, Verdict, decide_verdict


@dataclass(frozen=True)
class Claim:
    name: str
    published: str
    measure: str  # a key of a run's scores
    rule: str
    low: float = -inf
    high: float = inf


_PHASE_CLAIMS = (
    ("exploration", "reward", "negative", "reward", "mean reward is at most 0", -inf, 0),
    ("exploration", "edges", "grow from 2,000 to 9,000", "edge_growth", "grow at least 4.05 times", 4.05, inf),
    ("stabilization", "reward", "approaches zero", "last_reward", "last reward is -0.1 to 0.1", -0.1, 0.1),
    ("stabilization", "edges", "stabilise", "edge_drift", "range is at most 10% of the mean", -inf, 0.1),
    ("self-organization", "reward", "positive", "reward", "mean reward is at least 0", 0, inf),
    ("self-organization", "entropy", "flattens", "entropy_drift", "range is at most 10% of the mean", -inf, 0.1),
    ("self-organization", "efficiency", "increases", "efficiency_gain", "mean is above the prior phase's", ulp(0), inf),
    ("adaptation", "reward", "sustained", "reward_gain", "mean is at most 0.064 below the prior phase's", -0.064, inf),
)
CLAIMS = (
    Claim("reward", "ends at +0.64", "sivf/reward", "last epoch's reward is at least 0.576", low=0.576),
    Claim("efficiency", "ends at +6.5e-5", "sivf/efficiency", "last reward per edge is at least 5.85e-5", low=5.85e-5),
    Claim("edge count", "settles near 9,700", "sivf/edges", "last count is 8,730 to 10,670", 8730, 10670),
    Claim("motif reuse", "0.88", "graph/mean_motif_reuse", "mean over epochs is at least 0.792", low=0.792),
    Claim(
        "entropy",
        "stabilises",
        "graph/entropy_drift",
        "its range in the second half is at most 10% of its mean",
        high=0.1,
    ),
    Claim(
        "growing sparsity",
        "fewer edges after epoch 10",
        "graph/edge_ratio",
        "last edges over epoch 10's is at most 0.9",
        high=0.9,
    ),
    Claim(
        "growing structure",
        "blocks form after epoch 10",
        "graph/structure_gain",
        "modularity above a shuffled graph's grows by at least 0.02",
        low=0.02,
    ),
    *(
        Claim(
            f"level {level}, {task}", published, f"levels/{level}/skill", "skill on test rows is at least 0.5", low=0.5
        )
        for level, task, published in [
            (1, "sum", "learned"),
            (2, "alternating sum", "adapted"),
            (3, "parity", "peak performance"),
            (4, "majority", "high performance"),
        ]
    ),
    Claim("parameter count", "about 0.4M", "parameters", "the count rounds to 0.4M", 350_000, 450_000),
    Claim("starting reward", "-0.44", "graph/first_reward", "first epoch's reward is -0.484 to -0.396", -0.484, -0.396),
    Claim(
        "starting efficiency",
        "-1.68e-4",
        "graph/first_efficiency",
        "first reward per edge is -1.848e-4 to -1.512e-4",
        -1.848e-4,
        -1.512e-4,
    ),
    *(
        Claim(f"{phase}: {name}", published, f"graph/{phase}/{measure}", rule, low, high)
        for phase, name, published, measure, rule, low, high in _PHASE_CLAIMS
    ),
)


def judge_claims(scores: Mapping[str, Interval], seed_count: int = 0) -> list[Verdict]:
    """Judge each claim whose measure is in `scores`. A verdict needs a value from all `seed_count` seeds."""
    min_count = max(MIN_SEEDS, seed_count)
    return [
        {
            "claim": claim.name,
            "published": claim.published,
            "rule": claim.rule,
            "evidence": str(scores[claim.measure]),
            "verdict": decide_verdict(scores[claim.measure], REPRODUCED, claim.low, claim.high, min_count),
        }
        for claim in CLAIMS
        if claim.measure in scores
    ]
