"""RefNet's training step against the same network on stock `nn.TransformerEncoder`, and the time of one prediction."""

import json
from collections.abc import Callable
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import Tensor, nn

from benchmarks.timing import time_interleaved
from srcg.models.hardware import select_precision
from srcg.models.refnet.batch import Batch
from srcg.models.refnet.config import PAPER
from srcg.models.refnet.encoder import encode_positions
from srcg.models.refnet.loss import compute_head_losses
from srcg.models.refnet.network import RefNet
from srcg.tasks.refnet.fit import TrainingState
from srcg.tasks.refnet.settings import RefNetSettings
from srcg.tasks.refnet.train import train_model
from srcg.tasks.thoughts.settings import SyntheticThoughts
from srcg.tasks.thoughts.synthetic import generate_thoughts
from srcg.tasks.tracking.loading import load
from srcg.tasks.training.output import OutputConfig

# Sequences in a batch, their minimum and maximum length, the embedding's width, and how many batches are timed.
SIZES = {
    "small": (8, 4, 24, 256, 8),
    "default": (32, 4, 64, 256, 8),
    "large": (320, 4, 64, 256, 2),
    "odd": (13, 1, 150, 384, 5),
}
SETTINGS = RefNetSettings.model_validate({"preset": "paper"})


class StockRefNet(nn.Module):
    """The published design as it is usually written: padded batches and a mask."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.projection, self.heads = nn.Linear(width, PAPER.d_model), nn.Linear(PAPER.d_model, 7)
        layer = nn.TransformerEncoderLayer(
            PAPER.d_model, PAPER.heads, PAPER.feedforward, PAPER.dropout, batch_first=True
        )
        self.encoder = nn.TransformerEncoder(layer, PAPER.layers, enable_nested_tensor=False)

    def forward(self, embeddings: Tensor, lengths: Tensor) -> Tensor:
        positions = torch.arange(embeddings.shape[1])
        mask = positions < lengths[:, None]
        states = self.projection(embeddings) + encode_positions(positions, PAPER.d_model)
        states = self.encoder(states, src_key_padding_mask=~mask)
        return self.heads((states * mask[..., None]).sum(1) / lengths[:, None])


def build_stock_step(width: int, bf16: bool) -> Callable[[Tensor, Tensor, Tensor], None]:
    network, weights = StockRefNet(width), torch.tensor(SETTINGS.loss_weights)
    optimizer = torch.optim.AdamW(network.parameters(), SETTINGS.learning_rate, weight_decay=SETTINGS.weight_decay)

    def step(embeddings: Tensor, lengths: Tensor, labels: Tensor) -> None:
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            outputs = network(embeddings, lengths)
        optimizer.zero_grad()
        (weights @ compute_head_losses(outputs.float(), labels)[0]).backward()
        optimizer.step()

    return step


def build_refnet_step(width: int, dtype: torch.dtype) -> Callable[[Tensor, Tensor, Tensor], object]:
    state = TrainingState(RefNet(width), SETTINGS, dtype)
    return lambda embeddings, lengths, labels: state.step(Batch.from_padded(embeddings, lengths), labels)


def measure_training(size: str) -> list[dict[str, Any]]:
    """Time each implementation on the same batches, whose lengths vary. All apply the same dropouts."""
    count, min_length, max_length, width, rounds = SIZES[size]
    torch.manual_seed(0)
    batches = []
    for lengths in torch.randint(min_length, max_length + 1, (rounds + 1, count)):
        labels = torch.cat([torch.randn(count, 2), torch.randint(2, (count, 1)), torch.randint(4, (count, 1))], 1)
        batches.append((torch.randn(count, int(lengths.max()), width), lengths, labels))

    def cycle_batches(step: Callable[..., object]) -> Callable[[], object]:
        iterator = cycle(batches)
        return lambda: step(*next(iterator))

    steps: dict[str, Callable[..., object]] = {"fp32": build_refnet_step(width, torch.float32)}
    stock = {"stock fp32": build_stock_step(width, bf16=False)}
    if select_precision("auto", torch.device("cpu")) == torch.bfloat16:
        steps = {"bf16": build_refnet_step(width, torch.bfloat16)} | steps
        stock["stock bf16"] = build_stock_step(width, bf16=True)
    seconds = time_interleaved({name: cycle_batches(step) for name, step in (steps | stock).items()}, rounds)
    per_token = width * PAPER.d_model + PAPER.layers * PAPER.d_model * (4 * PAPER.d_model + 2 * PAPER.feedforward)
    tokens = torch.stack([lengths.sum() for _, lengths, _ in batches[1:]]).float().mean().item()
    common = {"plain": {name: seconds[name] for name in stock}, "flop": 6 * per_token * tokens}
    return [
        {"name": f"RefNet training step, {dtype}", "ours": seconds[dtype], "dtype": dtype, **common} for dtype in steps
    ]


def measure_prediction(preset: str) -> list[dict[str, Any]]:
    """Time one 64-token sequence: through the network alone, from a record, and as a stream's next token."""
    with TemporaryDirectory() as temp_directory:
        data, directory = Path(temp_directory, "thoughts.jsonl"), Path(temp_directory, "model")
        generate_thoughts(SyntheticThoughts.model_validate({"sequences": 8, "min_tokens": 64, "max_tokens": 64}), data)
        train_model(
            RefNetSettings.model_validate({"preset": preset, "epochs": 1}), data, OutputConfig(directory, quiet=True)
        )
        predictor, record = load(directory), json.loads(data.read_text().splitlines()[0])
    embeddings = torch.tensor([[token["embed"] for token in record["tokens"]]])
    stream, tokens = predictor.stream(), cycle(record["tokens"])
    routes = {
        "network": torch.no_grad()(lambda: predictor.network(embeddings)),
        "predict": lambda: predictor.predict([record]),
        "stream": lambda: stream.push(next(tokens)),
    }
    seconds = time_interleaved(routes, rounds=50, warm_up=64)
    return [
        {"name": f"RefNet {preset}, 64 tokens, {route}", "ours": duration, "plain": {}}
        for route, duration in seconds.items()
    ]


def measure(size: str) -> list[dict[str, Any]]:
    return measure_training(size) + (
        measure_prediction("stable") + measure_prediction("paper") if size == "default" else []
    )
