import numpy as np
import pytest
from scipy import stats

from srcg.models.sivf.claims import judge_claims
from srcg.models.sivf.intervals import compute_interval, compute_skill
from srcg.models.sivf.phases import measure_phases
from srcg.models.sivf.verdicts import DECIDING_CONTROLS, judge_learning, judge_learning_from_metrics, judge_plasticity


def test_interval_matches_student_t():
    values = [0.1, 0.5, 0.3, 0.9]
    interval = compute_interval(values)
    assert (interval.low, interval.high) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


@pytest.mark.parametrize(
    ("skills", "verdict"),
    [
        ([0.9, 0.8, 0.9, 0.85, 0.9], "learned"),
        ([0.0, -0.01, 0.01, 0.0, -0.02], "did not learn"),
        ([0.9, -0.5, 0.4, -0.3, 0.0], "undecided"),
        ([0.9, 0.9, 0.9, 0.9], "undecided"),
    ],
)
def test_learning_is_judged_by_the_whole_interval_and_needs_five_seeds(skills, verdict):
    assert judge_learning(skills)["verdict"] == verdict


LEAD, NO_LEAD, NOISE = [0.5, 0.6, 0.5, 0.4, 0.5], [0.0] * 5, [0.3, -0.2, 0.1, -0.3, 0.2]


@pytest.mark.parametrize(
    ("leads", "verdict"),
    [
        ((LEAD, LEAD, LEAD), "helped"),
        ((LEAD, LEAD, NO_LEAD), "did not help"),
        ((NOISE, NO_LEAD, NOISE), "did not help"),
        ((LEAD, NOISE, LEAD), "undecided"),
        ((LEAD, LEAD, []), "undecided"),
        ((LEAD, LEAD, LEAD[:4]), "undecided"),
        (([], [], []), "undecided"),
    ],
)
def test_helped_needs_a_lead_over_all_three_controls(leads, verdict):
    assert judge_plasticity(dict(zip(DECIDING_CONTROLS, leads, strict=True)))["verdict"] == verdict


def test_seeds_that_failed_leave_the_verdicts_undecided():
    verdicts = judge_learning(LEAD, seed_count=6), judge_plasticity(dict.fromkeys(DECIDING_CONTROLS, LEAD), 6)
    assert [verdict["verdict"] for verdict in verdicts] == ["undecided", "undecided"]
    assert all("5 of 6 seeds" in verdict["evidence"] for verdict in verdicts)


def test_a_saved_skill_interval_overrides_a_saved_verdict():
    saved = {"verdicts": [{"claim": "it learned", "verdict": "undecided", "evidence": ""}]}
    intervals = {"it learned": {"mean": 0.5, "low": 0.4, "high": 0.6, "count": 100}}
    assert judge_learning_from_metrics(saved) == saved["verdicts"]
    assert judge_learning_from_metrics(saved | {"skill_intervals": intervals})[0]["verdict"] == "learned"


def test_the_published_curves_reproduce_the_phase_claims_and_flat_ones_do_not():
    def judge_curves(rewards, edges):
        history = [
            {"reward": reward, "edges": count, "entropy": np.log(count), "efficiency": reward / count}
            for reward, count in zip(rewards, edges, strict=True)
        ]
        scores = {
            f"graph/{phase}/{name}": compute_interval([value] * 5)
            for phase, measures in measure_phases(history).items()
            for name, value in measures.items()
        }
        return {claim["claim"]: claim["verdict"] for claim in judge_claims(scores)}

    epochs = np.arange(1, 51)
    rewards, edges = np.interp(epochs, [1, 20, 30], [-0.44, 0, 0.64]), np.interp(epochs, [1, 10, 50], [2e3, 9e3, 9.7e3])
    assert list(judge_curves(rewards, edges).values()) == ["reproduced"] * 8
    flat = judge_curves([0.5] * 50, [1000] * 50)
    assert [claim for claim in flat if flat[claim] == "not reproduced"] == [
        "exploration: reward",
        "exploration: edges",
        "stabilization: reward",
        "self-organization: efficiency",
    ]


def test_a_size_can_fail_on_either_side():
    verdicts = [judge_claims({"sivf/edges": compute_interval([n] * 5)})[0]["verdict"] for n in (1000, 9700, 20000)]
    assert verdicts == ["not reproduced", "reproduced", "not reproduced"]


def test_the_interval_of_skill_covers_the_truth():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(400):
        signal, noise = rng.normal(size=(2, 300))
        interval = compute_skill(noise**2, (signal + noise) ** 2)
        covered += interval.low <= 0.5 <= interval.high
    assert 0.91 < covered / 400 < 0.98
