"""Count false "plasticity helped" verdicts over independent sweeps: `python -m benchmarks.false_verdicts`."""

from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from srcg.tasks.sweeps.arms import Arm, SweepConfig
from srcg.tasks.sweeps.runner import run_sweep

SWEEP_COUNT, SEED_COUNT = 20, 5
RULE_FILE = Path(__file__).with_name("blind_rules.py")
BLIND_RULES: dict[str, dict[str, Any]] = {
    "ring": {"rule": f"{RULE_FILE}:connect_ring"},
    "fill": {"rule": f"{RULE_FILE}:connect_all", "max_edges": None},
    "random": {"rule": "random"},
    "random pairs": {"rule": f"{RULE_FILE}:connect_random_pairs"},
}
SMALL_WIRING = {"dataset": "wiring", "inputs": 8, "max_edges": 16, "node_dim": 8, "head_dim": 8, "reasoning_steps": 2}
SMALL_WIRING |= {"train_rows": 3200, "test_rows": 300, "epochs": 1, "samples_per_epoch": 6400, "batch_size": 64}
SMALL_WIRING |= {"learning_rate": 0.03, "baselines": []}


def judge_rule(values: dict[str, Any], directory: Path, first_seed: int = 0) -> dict[str, Any]:
    """Return the summary of one controlled arm on a small `wiring` task."""
    arm = Arm("arm", SMALL_WIRING | values, controls=True)
    result = run_sweep(SweepConfig([arm], SEED_COUNT, directory, first_seed=first_seed))
    result.raise_failures()
    return result.summary["arms"]["arm"]


def main() -> None:
    counts: Counter[str] = Counter()
    for index in range(SWEEP_COUNT):
        name = list(BLIND_RULES)[index % len(BLIND_RULES)]
        with TemporaryDirectory() as directory:
            verdict = judge_rule(BLIND_RULES[name], Path(directory), index * SEED_COUNT)["verdicts"][1]
        counts[verdict["verdict"]] += 1
        print(f"{name}: {verdict['verdict']}; {verdict['evidence']}", flush=True)
    print(f"{SWEEP_COUNT} sweeps: {dict(counts)}")


if __name__ == "__main__":
    main()
