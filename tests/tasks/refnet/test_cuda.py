from unittest.mock import Mock

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

from srcg.core.files import read_json
from srcg.tasks.refnet.finetune import BaseModelDirectory
from srcg.tasks.refnet.predictor import Predictor
from srcg.tasks.refnet.saved import read_refnet_description
from srcg.tasks.refnet.train import train_model
from srcg.tasks.training.output import OutputConfig

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
DEVICE = "cuda"


@pytest.fixture(scope="module")
def data_path(write_records, generate_stream):
    targets = (
        {"valence": np.sin(i), "smd": i % 3, "quality": i % 2, "next_action": "recall" if i % 3 else "reframe"}
        for i in range(200)
    )
    return write_records([generate_stream(4 + i % 20, i, target=target) for i, target in enumerate(targets)])


def assert_cpu_prediction_agrees(directory, data_path):
    """The saved test predictions were computed on the training device, and the predictor runs on the CPU."""
    predictions = Predictor(directory, read_refnet_description(directory)).predict(data_path)
    for row in pq.read_table(directory / "test_predictions.parquet").to_pylist():
        for head in ("valence", "smd", "quality"):
            assert predictions[row["record"]][head] == pytest.approx(row[f"predicted_{head}"], abs=1e-4)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("preset", ["stable", "paper"])
def test_a_resumed_run_gives_the_same_weights(train_tiny, data_path, tmp_path, preset, precision):
    settings = {"preset": preset, "precision": precision, "device": DEVICE, "epochs": 4, "learn_loss_weights": True}
    callback = Mock(**{"epoch_ended.side_effect": [None, KeyboardInterrupt, None, None]})
    output = OutputConfig(tmp_path / "model", callback=callback, quiet=True)
    with pytest.raises(KeyboardInterrupt):
        train_tiny(data_path, output=output, **settings)
    resumed, uninterrupted = train_tiny(data_path, output=output, **settings), train_tiny(data_path, **settings)
    assert callback.epoch_ended.call_count == 4
    for name in ("weights.safetensors", "history.json"):
        assert (resumed / name).read_bytes() == (uninterrupted / name).read_bytes()
    assert_cpu_prediction_agrees(resumed, data_path)


@pytest.mark.parametrize("preset", ["stable", "paper"])
def test_losses_agree_with_the_cpu(train_tiny, data_path, preset):
    directories = (train_tiny(data_path, preset=preset, precision="fp32", device=device) for device in (DEVICE, "cpu"))
    for actual, expected in zip(*(read_json(directory / "history.json") for directory in directories), strict=True):
        assert actual == pytest.approx(expected, rel=1e-2)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_causal_training_on_text_streams_agrees_with_the_cpu_stream(
    train_tiny, write_records, generate_stream, monkeypatch, precision
):
    monkeypatch.setattr("srcg.tasks.refnet.windows.BATCH_TOKENS", 50)  # so that memory is carried on the device
    records = [generate_stream(60, seed, features={"agent": "ab"[seed % 2]}) for seed in range(14)]
    for token in (token for record in records for token in record["tokens"]):
        first, second, *_ = token.pop("embed")
        token |= {"text": f"{token['token_name']} {first:.0f}", "inputs": {"latency": second}}
    directory = train_tiny(write_records(records), device=DEVICE, precision=precision, max_len=8, layers=2, folds=2)
    rows = pq.read_table(directory / "test_predictions.parquet").to_pylist()
    record = records[rows[0]["record"]]
    stream = Predictor(directory, read_refnet_description(directory)).stream(record)
    predictions = [stream.push(token) for token in record["tokens"]]
    for row in rows:
        if row["record"] == rows[0]["record"]:
            assert predictions[row["position"] - 1]["valence"] == pytest.approx(row["predicted_valence"], abs=1e-4)


def test_fine_tuning(train_tiny, data_path, tmp_path):
    base = BaseModelDirectory(train_tiny(data_path, device="cpu"))
    settings = base.merge_settings({"epochs": 2, "device": DEVICE, "fine_tune": "all"})
    train_model(settings, data_path, OutputConfig(tmp_path / "tuned", quiet=True), base=base)
    assert_cpu_prediction_agrees(tmp_path / "tuned", data_path)
