"""The verdicts on real runs, over 5 seeds of a small `wiring` task."""

import pytest

from benchmarks.false_verdicts import BLIND_RULES, SMALL_WIRING, judge_rule
from srcg.tasks.sweeps.arms import Arm, SweepConfig
from srcg.tasks.sweeps.runner import run_sweep


def test_the_error_rule_finds_the_pairs_and_helped(tmp_path):
    arm = judge_rule({"rule": "error"}, tmp_path)
    assert [verdict["verdict"] for verdict in arm["verdicts"]] == ["learned", "helped"]
    controls = arm["controls"]
    assert arm["scores"]["wiring/recall"]["mean"] >= 0.9
    assert controls["true"]["wiring/recall"]["mean"] == controls["true"]["wiring/precision"]["mean"] == 1
    assert controls["frozen"]["sivf/edges"] == controls["permuted"]["sivf/edges"] == arm["scores"]["sivf/edges"]
    assert (controls["complete"]["sivf/edges"]["mean"], controls["none"]["sivf/edges"]["mean"]) == (8 * 7, 0)


@pytest.mark.parametrize("rule", ["ring", "fill", "random"])
def test_a_rule_that_reads_no_signal_did_not_help(rule, tmp_path):
    arm = judge_rule(BLIND_RULES[rule], tmp_path)
    assert arm["verdicts"][1]["verdict"] == "did not help"
    assert arm["leads"]["shuffled"]["values"] == pytest.approx([0] * 5, abs=0.01)


def test_shuffled_labels_did_not_learn(tmp_path):
    summary = run_sweep(SweepConfig([Arm("arm", SMALL_WIRING | {"shuffle_labels": True})], 5, tmp_path)).summary
    assert [verdict["verdict"] for verdict in summary["arms"]["arm"]["verdicts"]] == ["did not learn", "undecided"]
