import json
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

from srcg import load
from srcg.core.errors import UserError
from srcg.core.files import read_json
from srcg.core.validation import validate_settings
from srcg.models.refnet.config import ACTIONS
from srcg.tasks.refnet.ceiling import compute_best_possible_scores
from srcg.tasks.refnet.finetune import BaseModelDirectory
from srcg.tasks.refnet.settings import RefNetSettings
from srcg.tasks.refnet.train import train_model
from srcg.tasks.thoughts.settings import SyntheticThoughts
from srcg.tasks.thoughts.synthetic import generate_thoughts
from srcg.tasks.training.output import OutputConfig

SYNTHETIC = SyntheticThoughts(sequences=2000, max_tokens=8, width=8)


def read_files(directory):
    return {file.name: file.read_bytes() for file in directory.iterdir()}


def write_synthetic(directory, **overrides):
    path = directory / "synthetic.jsonl"
    generate_thoughts(SYNTHETIC.model_copy(update=overrides), path)
    return path


@pytest.fixture(scope="module")
def model(train_tiny, tmp_path_factory):
    return train_tiny(write_synthetic(tmp_path_factory.mktemp("data")), epochs=3)


def test_the_paper_preset_is_the_published_recipe():
    paper = RefNetSettings(preset="paper")
    assert (paper.learning_rate, paper.weight_decay, paper.epochs, paper.batch_size) == (3e-4, 0.01, 20, 32)
    assert (paper.loss_weights, paper.max_len, paper.patience) == ((1, 1, 0.5, 0.5), 64, None)
    assert RefNetSettings(preset="paper", layers=3, actions="Ask, Look-Up").actions == ("ask", "look_up")
    with pytest.raises(UserError, match="multiple of heads"):
        validate_settings(RefNetSettings, {"heads": 5}, "settings")


def test_every_head_beats_the_constant_and_nears_the_best_possible(model):
    metrics, best = read_json(model / "metrics.json"), compute_best_possible_scores(model, SYNTHETIC)
    assert list(best) == list(metrics["test"])
    for key, score in metrics["test"].items():
        constant = metrics["baselines"]["constant"][key]
        assert 0.8 < (score - constant) / (best[key] - constant) < 1.2, key


def test_intervals_cover_and_probabilities_are_calibrated(model):
    calibration, rows = (
        read_json(model / "metrics.json")["calibration"],
        pd.read_parquet(model / "test_predictions.parquet"),
    )
    for head, radius in read_json(model / "model.json")["radii"].items():
        covered = ((rows[f"true_{head}"] - rows[f"predicted_{head}"]).abs() <= radius).mean()
        assert 0.85 <= covered <= 0.95
        assert calibration[f"{head}_coverage"] == pytest.approx(covered)
    assert max(calibration["action_ece"], calibration["quality_ece"]) < 0.1


def test_only_edge_aware_attention_learns_from_edges(train_tiny, tmp_path):
    data = write_synthetic(tmp_path, signal="edges", sequences=600)
    aware, plain = (
        read_json(train_tiny(data, edge_aware=aware, linear_path=False, epochs=6) / "metrics.json")["test"]
        for aware in (True, False)
    )
    assert aware["valence_mae"] < 0.2
    assert plain["valence_mae"] > 0.5


def test_attention_follows_an_edge_that_nothing_else_marks(train_tiny, write_records):
    random, records = np.random.default_rng(0), []
    for number in range(400):
        # Every token has one edge out and one in, so only the attention bias can say where the last one's leads.
        kinds, ends = random.integers(4, size=8), random.permutation(8).tolist()
        tokens = [
            {"embed": np.eye(4)[kind].tolist(), "edges": [{"to": to}]} for kind, to in zip(kinds, ends, strict=True)
        ]
        records.append({"id": number, "tokens": tokens, "target": {"next_action": ACTIONS[kinds[ends[-1]]]}})
    aware, plain = (
        read_json(train_tiny(write_records(records), edge_aware=aware, epochs=12) / "metrics.json")["test"][
            "action_accuracy"
        ]
        for aware in (True, False)
    )
    assert aware > 0.9
    assert plain < 0.6


def test_the_best_epoch_is_the_one_kept(train_tiny, write_records, generate_stream):
    data, settings = write_records([generate_stream(60)]), {"preset": "paper", "learning_rate": 0.03}
    long = train_tiny(data, epochs=25, **settings)
    best = min(read_json(long / "history.json"), key=lambda row: row["validation_loss"])["epoch"]
    assert read_json(long / "model.json")["best_epoch"] == best < 25
    assert (
        read_files(train_tiny(data, epochs=best, **settings))["weights.safetensors"]
        == read_files(long)["weights.safetensors"]
    )
    stopped = read_json(train_tiny(data, epochs=25, patience=2, **settings) / "history.json")
    assert min(stopped, key=lambda row: row["validation_loss"]) == stopped[-3]


@pytest.mark.parametrize("preset", ["stable", "paper"])
def test_a_resumed_run_gives_the_same_bytes(train_tiny, write_records, generate_stream, tmp_path, preset):
    data, settings = write_records([generate_stream(120)]), {"preset": preset, "epochs": 4, "learn_loss_weights": True}
    callback = Mock(**{"epoch_ended.side_effect": [None, KeyboardInterrupt, None, None]})
    output = OutputConfig(tmp_path / "model", callback=callback)
    with pytest.raises(KeyboardInterrupt):
        train_tiny(data, output=output, **settings)
    resumed = read_files(train_tiny(data, output=output, **settings))
    assert callback.epoch_ended.call_count == 4
    assert resumed == read_files(train_tiny(data, **settings))
    assert resumed["history.json"] != read_files(train_tiny(data, seed=1, **settings))["history.json"]


@pytest.mark.parametrize("preset", ["stable", "paper"])
def test_a_small_typed_file_trains_and_unlabelled_heads_predict_null(train_tiny, write_records, preset):
    tokens = [
        {"token_name": "reflect", "embed": [0.1 * n, 1], "metrics": {"valence": 0.2, "smd": 0.1 * n}, "edges": []}
        for n in range(6)
    ]
    data = write_records([{"tokens": tokens}])
    directory = train_tiny(data, preset=preset)
    (actual,) = load(directory).predict(data)
    assert [name for name, value in actual.items() if value is not None and name != "warning"] == ["valence", "smd"]
    verdicts = [actual["verdict"] for actual in read_json(directory / "metrics.json")["verdicts"]]
    assert verdicts == ["undecided", "undecided", "not trained", "not trained", "undecided"]


def test_divergence_is_refused_and_writes_nothing(train_tiny, write_records, generate_stream, tmp_path):
    with pytest.raises(UserError, match="training diverged"):
        train_tiny(write_records([generate_stream(60)]), output=OutputConfig(tmp_path / "model"), learning_rate=1e30)
    assert not (tmp_path / "model").exists()


def test_fine_tuning_adapts_the_labelled_head_and_leaves_the_others(model, write_records, tmp_path):
    records = [json.loads(line) for line in write_synthetic(tmp_path, sequences=80).read_text().splitlines()]
    data = write_records([record | {"target": {"valence": record["target"]["valence"] + 0.5}} for record in records])
    base = BaseModelDirectory(model)
    metrics = train_model(base.merge_settings({"epochs": 30}), data, OutputConfig(tmp_path / "tuned"), base=base)
    assert metrics["test"]["valence_mae"] < 0.4 * metrics["baselines"]["before_fine_tuning"]["valence_mae"]
    for before, after in zip(load(model).predict(data), load(tmp_path / "tuned").predict(data), strict=True):
        for key in ("smd", "quality", "action_probabilities", "smd_interval"):
            assert after[key] == pytest.approx(before[key], abs=1e-5)
    with pytest.raises(UserError, match="layers: fine-tuning cannot change it"):
        base.merge_settings({"layers": 3})


def test_fine_tuning_learns_new_actions(model, write_records, tmp_path):
    records = [json.loads(line) for line in write_synthetic(tmp_path, sequences=150).read_text().splitlines()]
    data = write_records(
        [r | {"target": {"next_action": "up" if r["target"]["valence"] > 0 else "down"}} for r in records]
    )
    base = BaseModelDirectory(model)
    settings = base.merge_settings({"epochs": 10, "actions": "up,down", "fine_tune": "all"})
    assert train_model(settings, data, OutputConfig(tmp_path / "tuned"), base=base)["test"]["action_accuracy"] > 0.75
    assert load(tmp_path / "tuned").predict(data)[0]["valence"] is None


def test_held_out_loss_ranks_models(model, train_tiny, write_records, tmp_path):
    data = write_synthetic(tmp_path, sequences=300)
    assert load(model).held_out_loss(data) < load(train_tiny(data, preset="paper", epochs=1)).held_out_loss(data)
    narrow = [{"tokens": [{"embed": [n]}], "target": {"next_action": ACTIONS[n % 4]}} for n in np.arange(9).tolist()]
    with pytest.raises(UserError, match=r"its width is 1, but the model .* has 8"):
        load(model).held_out_loss(write_records(narrow))


def test_training_prints_nothing_at_exit_and_skips_the_compiler(write_records, generate_stream, tmp_path):
    script = """
import sys
from pathlib import Path
from srcg.tasks.refnet.settings import RefNetSettings
from srcg.tasks.refnet.train import train_model
from srcg.tasks.training.output import OutputConfig
train_model(RefNetSettings(epochs=1, device="cpu"), Path(sys.argv[1]), OutputConfig(Path(sys.argv[2]), quiet=True))
assert "torch._dynamo" not in sys.modules
"""
    command = [sys.executable, "-c", script, write_records([generate_stream(30)]), tmp_path / "model"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (0, "")
