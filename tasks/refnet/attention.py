"""The attention maps of a trained RefNet for one record."""

import textwrap
from pathlib import Path

import numpy as np
import torch

from srcg.core.errors import UserError
from srcg.tasks.refnet.examples import select_windows
from srcg.tasks.refnet.predictor import Predictor
from srcg.tasks.refnet.saved import read_refnet_description
from srcg.tasks.refnet.windows import read_windows


def compute_attention(model: Path, source: Path, record: int) -> tuple[np.ndarray, list[str], np.ndarray, str]:
    """Return the maps (layers, heads, L, L), token labels, edges (E, 2) and title for `record`, counted from 1."""
    predictor = Predictor(model, read_refnet_description(model))
    rows = [
        part
        for batch in predictor.read_file(source)
        if (part := batch.filter(batch["record"].to_numpy() == record - 1))
    ]
    if not rows:
        raise UserError(f"{source}: has no record {record}")
    corpus = predictor.build_corpus(rows, str(source))
    window = select_windows(corpus, predictor.schema).truncate(predictor.schema.max_len)
    batch, _ = predictor.ranges.clip_inputs(read_windows(window, predictor.schema), predictor.schema.max_len)
    with torch.no_grad():
        maps = predictor.network.compute_attention(batch).numpy()
    tokens = [token for part in rows for token in part.select(["position", "token_name", "text"]).to_pylist()]
    labels = [
        textwrap.shorten(" ".join(str(part) for part in token.values() if part is not None), 36, placeholder="…")
        for token in tokens[window.starts[0] :]
    ]
    edges = np.empty((0, 2)) if batch.edges is None else batch.edges[:, :2].numpy()
    return maps, labels, edges, f"{corpus.describe_record(0)}, read by {model}"
