"""Step attribution: how a record's last forecast changes when one of its steps is removed."""

import textwrap
from collections.abc import Iterator
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from srcg.models.refnet.config import HEADS
from srcg.tasks.refnet.embed import add_embeddings
from srcg.tasks.refnet.examples import select_windows
from srcg.tasks.refnet.forecast import choose_actions, compute_forecasts
from srcg.tasks.refnet.predictor import Predictor
from srcg.tasks.refnet.saved import read_refnet_description
from srcg.tasks.thoughts.schema import SCHEMA
from srcg.tasks.training.summary import format_table

MAX_REMOVALS = 64  # per record. A longer one is removed in spans of consecutive steps.

Row = dict[str, Any]


def explain_steps(model_directory: Path, source: Path, step: int | None = None) -> Iterator[Row]:
    """Yield, for each record, its forecast after `step` (None, or beyond its end: the last) and each step's effect.

    An effect is the forecast minus the forecast without that step. For `next_action`, it is on the probability of the
    predicted action. This explains the model, not the agent.
    """
    predictor = Predictor(model_directory, read_refnet_description(model_directory))
    encode = predictor.encoder.encode if predictor.encoder else None
    batches = add_embeddings(predictor.read_file(source), encode, str(source))
    for _, rows in groupby((row for batch in batches for row in batch.to_pylist()), lambda row: row["record"]):
        yield _explain_record(predictor, list(rows)[:step], str(source))


def format_explanation(explanation: Row, max_rows: int = 10) -> str:
    """Return a table of the steps with the largest effects on the quality or, without that head, on the first head."""
    heads = list(explanation["forecast"])
    head = "quality" if "quality" in heads else heads[0]
    largest = sorted(explanation["effects"], key=lambda effect: -abs(effect[head]))[:max_rows]
    rows = [["Steps", *(f"P({explanation['next_action']})" if name == HEADS[3] else name for name in heads), "Token"]]
    rows.append(["forecast", *(f"{value:.3f}" for value in explanation["forecast"].values()), ""])
    for effect in sorted(largest, key=lambda effect: effect["first_step"]):
        span = "-".join(map(str, dict.fromkeys([effect["first_step"], effect["last_step"]])))
        rows.append([span, *(f"{effect[name]:+.3f}" for name in heads), effect["token"]])
    record_id = "" if explanation["id"] is None else f" (id {explanation['id']!r:.80})"
    return f"Record {explanation['record']}{record_id}, after step {explanation['step']}\n{format_table(rows)}"


def _explain_record(predictor: Predictor, rows: list[Row], source_name: str) -> Row:
    schema, count = predictor.schema, len(rows)
    first = 0 if schema.history else max(0, count - schema.max_len)
    cuts = np.linspace(first, count, min(count - first, MAX_REMOVALS) + 1).astype(int).tolist()
    spans = list(pairwise(cuts)) if count > 1 else []
    batches = (_remove_span(rows, *span) for span in [(0, 0), *spans])
    corpus = predictor.build_corpus(batches, source_name)
    forecasts, _ = compute_forecasts(predictor.network, select_windows(corpus, schema), schema, predictor.ranges)
    action, heads = choose_actions(forecasts, predictor.description["action_bonus"])[0], predictor.description["heads"]
    values = forecasts[:, [0, 1, 2, 3 + action]][:, [HEADS.index(head) for head in heads]]
    effects = [
        {"first_step": start + 1, "last_step": end, "token": _describe_token(rows[start])}
        | dict(zip(heads, effect, strict=True))
        for (start, end), effect in zip(spans, (values[0] - values[1:]).tolist(), strict=True)
    ]
    return {
        "record": rows[0]["record"] + 1,
        "id": rows[0]["id"],
        "step": count,
        "next_action": schema.actions[action] if HEADS[3] in heads else None,
        "forecast": dict(zip(heads, values[0].tolist(), strict=True)),
        "effects": effects,
    }


def _remove_span(rows: list[Row], start: int, end: int) -> pa.RecordBatch:
    """Return the record without the tokens from `start` to `end`, and without their edges."""
    positions = {old: new for new, old in enumerate([*range(start), *range(end, len(rows))])}
    remaining = [
        rows[old]
        | {"position": new, "features": None if new else rows[0]["features"]}
        | {"edges": [edge | {"to": positions[edge["to"]]} for edge in rows[old]["edges"] if edge["to"] in positions]}
        for old, new in positions.items()
    ]
    return pa.RecordBatch.from_pylist(remaining, SCHEMA)


def _describe_token(row: Row) -> str:
    text = " ".join(filter(None, [row["token_name"], row["text"] and row["text"][:200]]))
    return textwrap.shorten("".join(char if char.isprintable() else " " for char in text), 70, placeholder="…")
