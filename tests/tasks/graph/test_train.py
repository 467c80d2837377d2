import re
from pathlib import Path

import pytest

from srcg import load
from srcg.core.errors import UserError
from srcg.core.files import read_json
from srcg.tasks.graph.dataset import read_dataset
from srcg.tasks.graph.job import read_config, resolve_job
from srcg.tasks.sivf.evaluate import evaluate_run
from tests.tasks.graph.tiny import GENERATED, MODEL, read_directory, train_tiny_model

EXAMPLE_RULE = Path(__file__).parents[3] / "rules/example.py"


class InterruptingCallback:
    def __init__(self, epoch=None):
        self.epoch, self.resumed_after = epoch, None

    def started(self, identity, history):
        self.resumed_after = len(history)

    def epoch_ended(self, record):
        if record["epoch"] == self.epoch:
            raise KeyboardInterrupt

    def finished(self, directory): ...

    def failed(self, error): ...


@pytest.mark.parametrize("stop_epoch", [2, 6])
@pytest.mark.parametrize(
    "settings",
    [
        {"progressive": True},
        {"progressive": True, "preset": "paper", "baselines": ["linear", "mlp"]},
        {"rule": "random", "max_edges": 9},
        {"dataset": "wiring", "rule": f"{EXAMPLE_RULE}:strongest_pairs", "signal_shuffle_seed": 1},
        {"dataset": "wiring", "evidence_threshold": 1, "average": 0.9, "patience": 9},
    ],
)
def test_a_resumed_run_gives_the_same_bytes_as_an_uninterrupted_one(tmp_path, settings, stop_epoch):
    settings = GENERATED | settings | {"epochs": 6}
    train_tiny_model(tmp_path / "uninterrupted", settings)
    with pytest.raises(KeyboardInterrupt):
        train_tiny_model(tmp_path / "resumed", settings, InterruptingCallback(stop_epoch))
    train_tiny_model(tmp_path / "resumed", settings, callback := InterruptingCallback())
    assert callback.resumed_after == stop_epoch
    assert read_directory(tmp_path / "resumed") == read_directory(tmp_path / "uninterrupted")


@pytest.mark.parametrize("change", [{"learning_rate": 0.1}, {"data_seed": 5}])
def test_other_settings_or_data_never_resume(tmp_path, change):
    with pytest.raises(KeyboardInterrupt):
        train_tiny_model(tmp_path / "run", GENERATED, InterruptingCallback(2))
    train_tiny_model(tmp_path / "run", GENERATED | change, callback := InterruptingCallback())
    assert callback.resumed_after == 0


def test_the_curriculum_learns_and_the_saved_model_gives_the_reported_scores(tmp_path):
    sizes = {"epochs": 10, "samples_per_epoch": 800, "learning_rate": 0.02, "baselines": ["linear"]}
    metrics = train_tiny_model(tmp_path / "run", GENERATED | sizes | {"progressive": True})
    assert min(metrics["levels"][level]["r2"] for level in "12") > 0.95
    assert metrics["test"]["accuracy"] > metrics["baselines"]["constant"]["accuracy"] + 0.1

    frame, _ = read_dataset(tmp_path / "run.parquet")
    test = frame[(frame["split"] == "test") & (frame["level"] == 4)]
    assert (load(tmp_path / "run").predict(test)["prediction"] == test["y"]).mean() == metrics["test"]["accuracy"]

    evaluation = evaluate_run(tmp_path / "run")
    assert [row["level"] for row in evaluation["epochs"]] == [1, 1, 2, 2, 3, 3, 4, 4, 4, 4]
    assert {name: evaluation["epochs"][-1][name] for name in metrics["sivf"]} == metrics["sivf"]
    assert all(row["spectral_radius"] <= 0.5 + 1e-6 for row in evaluation["epochs"])
    assert [verdict["verdict"] for verdict in evaluation["verdicts"]][:: len(metrics["levels"])] == [
        "learned",
        "undecided",
    ]


def test_a_users_rule_is_run_and_hashed_but_is_not_needed_to_predict(tmp_path):
    rule = tmp_path / "rule.py"
    settings = GENERATED | {"dataset": "wiring", "num_nodes": None, "rule": f"{rule}:strongest_pairs"}
    for name, extra in [("a", ""), ("b", "\nCHANGED = True")]:
        rule.write_text(EXAMPLE_RULE.read_text() + extra)
        assert train_tiny_model(tmp_path / name, settings)["wiring"] == {"recall": 1, "precision": 1}
    rule.unlink()
    assert load(tmp_path / "a").description["key"] != load(tmp_path / "b").description["key"]


def test_divergence_is_one_message_and_writes_nothing(tmp_path):
    with pytest.raises(UserError, match=r"training diverged: .* in epoch"):
        train_tiny_model(tmp_path / "run", GENERATED | {"learning_rate": 1e30})
    assert not (tmp_path / "run").exists()


def test_the_published_config_file_is_read(tmp_path):
    (tmp_path / "c.yaml").write_text("SRCG:\n  dim: 5\n  w_max: 2e-1\n  enable_sivf: false\n")
    train_tiny_model(tmp_path / "run", GENERATED | read_config(tmp_path / "c.yaml"))
    settings = read_json(tmp_path / "run/model.json")["settings"]
    assert (settings["node_dim"], settings["w_max"]) == (5, 0.2)
    assert [row["epoch"] for row in evaluate_run(tmp_path / "run")["structure"]] == [4]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"num_node": 3}, "num_node: unknown setting; did you mean 'num_nodes'?"),
        ({"nosie": 3}, "nosie: unknown setting; did you mean 'noise'?"),
        ({"alpha_damping": 2}, "alpha_damping: input should be less than or equal to 1, not 2"),
        ({"dataset": "wiring", "progressive": True}, "only the hierarchical data set has levels"),
        ({"rule": "hebian"}, "'hebian' is not one of hebbian"),
        ({"num_nodes": 10**6}, "num_nodes: input should be less than or equal to 2048"),
    ],
)
def test_bad_settings_are_refused_by_name(values, message):
    with pytest.raises(UserError, match=re.escape(message)):
        resolve_job(values, "settings")


def test_a_users_rule_takes_settings_of_its_own(tmp_path):
    (tmp_path / "rule.py").write_text("def fill(A, signals, weight):\n    return A.fill_(weight)\n")
    values = GENERATED | {"rule": f"{tmp_path / 'rule.py'}:fill"}
    train_tiny_model(tmp_path / "run", values | {"rule_settings.weight": 0.0625})
    assert load(tmp_path / "run").model.A.max() == 0.0625
    with pytest.raises(UserError, match=r"rule_settings: .* 'weight'"):
        train_tiny_model(tmp_path / "other", values | {"rule_settings.wieght": 1})


def test_a_tables_reward_does_not_depend_on_the_targets_units(tmp_path):
    rewards = []
    for scale in (1, 1024):
        rows = [f"{x * 37 % 101 / 8},{x * 37 % 101 * scale}" for x in range(101)]
        (tmp_path / f"{scale}.csv").write_text("\n".join(["x,y", *rows]))
        values = MODEL | {"file": str(tmp_path / f"{scale}.csv"), "target": "y", "epochs": 30}
        rewards.append(train_tiny_model(tmp_path / f"run-{scale}", values)["sivf"]["reward"])
    assert 0.5 < rewards[0] == pytest.approx(rewards[1])
