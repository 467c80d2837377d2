"""Predicting with a trained RefNet."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping
from itertools import compress
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pyarrow as pa

from srcg.core.errors import UserError
from srcg.models.refnet.config import HEADS
from srcg.tasks.refnet.dataset import Corpus
from srcg.tasks.refnet.embed import add_embeddings
from srcg.tasks.refnet.examples import Examples, map_codes, select_windows
from srcg.tasks.refnet.forecast import choose_actions, compute_forecasts
from srcg.tasks.refnet.held_out import build_comparable_examples, compute_relative_loss, reproduce_split
from srcg.tasks.refnet.overlap import hash_contexts
from srcg.tasks.refnet.ranges import INPUT_FIELDS
from srcg.tasks.refnet.saved import (
    load_chat_settings,
    load_encoder,
    load_network,
    load_ranges,
    load_schema,
    migrate_description,
)
from srcg.tasks.refnet.stream import Prediction, Stream
from srcg.tasks.refnet.training_data import require_examples
from srcg.tasks.thoughts.chat import STANDARD_PATHS, is_chat_record
from srcg.tasks.thoughts.messages import get_field, is_message
from srcg.tasks.thoughts.reader import read_batches, records_to_table
from srcg.tasks.thoughts.records import TruncatedJsonError, parse_json
from srcg.tasks.thoughts.settings import ChatSettings

Rows = str | Path | Mapping[str, Any] | Iterable[Mapping[str, Any]]
CHUNK_EXAMPLES = 4096


class Predictor:
    """The network runs on the CPU. So does the encoder, if the model was trained with `device: cpu`."""

    def __init__(self, directory: Path, description: Mapping[str, Any]) -> None:
        self.directory, self.description = directory, migrate_description(description)
        self.network, self.schema = load_network(directory, self.description), load_schema(self.description)
        self.ranges, self.chat = load_ranges(description, self.network), load_chat_settings(self.description)
        self.encoder = load_encoder(directory, description, description["settings"]["device"])

    def predict(self, rows: Rows, each_step: bool = False) -> list[Prediction]:
        """Predict what follows each record or, with `each_step`, each of its tokens.

        `rows` is a thought file or chat log, a list of records, one record, or one list of messages.
        """
        return list(self._predict_corpus(self.read_rows(rows), each_step))

    def stream(self, record: Mapping[str, Any] | None = None) -> Stream:
        """Return a scorer that takes one token or message at a time. `record` holds the features and `system`."""
        return Stream(self, record or {})

    def write_predictions(self, source: Path, stream: TextIO, each_step: bool = False) -> None:
        """Write JSON Lines. With `source` "-", each line of stdin, a token, message or record, is answered at once."""
        is_live = str(source) == "-"
        if is_live:
            predictions = self._predict_lines(sys.stdin.buffer, each_step)
        else:
            predictions = self._predict_corpus(self.read_rows(source), each_step)
        for prediction in predictions:
            print(json.dumps(prediction, ensure_ascii=False), file=stream, flush=is_live)

    def example(self) -> list[dict[str, Any]]:
        """Return a synthetic input at the center of the training range."""
        *embed, valence, smd, _ = np.nan_to_num(self.ranges.inputs.mean(0), nan=0.1).tolist()
        name = next(iter(self.schema.names), None)
        token = {"text": "example"} if self.description["hashed_text"] else {"embed": embed}
        token |= {"metrics": {"valence": valence, "smd": smd}, "edges": []}
        return [{"id": "example", "tokens": [token | ({"token_name": name} if name else {})] * 2}]

    def hash_training_examples(self, data_path: Path) -> np.ndarray:
        """Return content hashes of the examples that this model trained on, given its training file."""
        corpus = Corpus(self._read_labelled(data_path), str(data_path), embeddings=False, hashed_text=False)
        examples = require_examples(corpus, self.schema)
        return np.unique(hash_contexts(reproduce_split(examples, self.description).select("train")))

    def held_out_loss(
        self, data_path: Path, excluded: np.ndarray | None = None, split_as: Mapping[str, Any] | None = None
    ) -> float:
        """Return the relative loss on the validation split of `data_path`, without examples whose hash is `excluded`.

        `split_as` is the description of the model whose split to use, by default this one.
        """
        examples = build_comparable_examples(
            self.build_corpus(self._read_labelled(data_path), str(data_path)), self.schema
        )
        split = reproduce_split(examples, split_as or self.description)
        examples = split.select("validation")
        if excluded is not None:
            examples = examples[~np.isin(hash_contexts(examples), excluded)]
            if not len(examples):
                raise UserError(f"{data_path}: every validation example was trained on")
        elif split.validates_by_time != self.description["split_by_time"]:
            raise UserError(f"{data_path}: it is split differently from the training data of {self.directory}")
        examples = examples if self.schema.history else examples.truncate(self.schema.max_len)
        forecasts, _ = compute_forecasts(self.network, examples, self.schema, self.ranges)
        return compute_relative_loss(forecasts, examples.labels, [head in self.description["heads"] for head in HEADS])

    def build_corpus(self, batches: Iterable[pa.RecordBatch], source_name: str) -> Corpus:
        batches = add_embeddings(batches, self.encoder.encode if self.encoder else None, source_name)
        corpus = Corpus(batches, source_name, hashed_text=self.description["hashed_text"])
        corpus.require_width(self.description["width"], f"the model {self.directory}")
        corpus.named_inputs.require_kinds(self.schema.inputs, source_name)
        return corpus

    def read_file(self, path: Path) -> Iterator[pa.RecordBatch]:
        return read_batches(path, chat=self.chat, for_prediction=True)

    def read_rows(self, rows: Rows, source_name: str = "input") -> Corpus:
        if isinstance(rows, str | Path):
            return self.build_corpus(self.read_file(Path(rows)), str(rows))
        if hasattr(rows, "to_dict"):  # a DataFrame, which marks a missing cell with NaN
            frame: Any = rows
            rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
        records: Any = [rows] if isinstance(rows, Mapping) else rows
        table = records_to_table(records, source_name, self.chat, for_prediction=True)
        return self.build_corpus(table.to_batches(), source_name)

    def format_prediction(self, forecast: np.ndarray, clipped: np.ndarray, warnings: list[str]) -> Prediction:
        actions, threshold = self.schema.actions, self.description["alarm_threshold"]
        action = actions[choose_actions(forecast[None], self.description["action_bonus"])[0]]
        values = zip(HEADS, [*forecast[:3].tolist(), action], strict=True)
        result = {head: value if head in self.description["heads"] else None for head, value in values}
        result["action_probabilities"] = result["next_action"] and dict(
            zip(actions, forecast[3:].tolist(), strict=True)
        )
        for head, radius in self.description["radii"].items():
            is_valid = None not in (radius, result[head]) and not clipped.any()
            result[f"{head}_interval"] = [result[head] - radius, result[head] + radius] if is_valid else None
        warnings = warnings + [f"{name} is far outside the training range" for name in compress(INPUT_FIELDS, clipped)]
        alarm = None if threshold is None else result["quality"] < threshold
        return result | {"alarm": alarm, "warning": "; ".join(warnings) or None}

    def _read_labelled(self, path: Path) -> Iterator[pa.RecordBatch]:
        return read_batches(path, chat=ChatSettings(**self.description["chat"]))

    def _predict_corpus(self, corpus: Corpus, each_step: bool) -> Iterator[Prediction]:
        examples = select_windows(corpus, self.schema, each_step)
        forecasts, clipped = compute_forecasts(self.network, examples, self.schema, self.ranges)
        for start in range(0, len(examples), CHUNK_EXAMPLES):
            chunk = examples[start : start + CHUNK_EXAMPLES].truncate(self.schema.max_len)
            rows = zip(chunk.records, chunk.count_steps().tolist(), self._list_unknown(chunk), strict=True)
            for row, (record, step, warnings) in enumerate(rows, start):
                header = {"id": corpus.records[record].id} | (
                    {"record": record.item() + 1, "step": step} if each_step else {}
                )
                yield header | self.format_prediction(forecasts[row], clipped[row], warnings)

    def _list_unknown(self, windows: Examples) -> list[list[str]]:
        """Return, for each window, a warning about its first token name and edge type outside the vocabulary."""
        corpus, (tokens, token_windows), (edges, edge_windows) = (
            windows.corpus,
            windows.select_tokens(),
            windows.select_edges(),
        )
        warnings: list[list[str]] = [[] for _ in range(len(windows))]
        for kind, values, indices, codes, vocabulary in (
            ("token name", corpus.names[tokens], token_windows, corpus.name_codes, self.schema.names),
            ("edge type", corpus.edges[edges, 2], edge_windows, corpus.type_codes, self.schema.edge_types),
        ):
            unknown, names = (values >= 0) & (map_codes(codes, vocabulary)[values] < 0), list(codes)
            affected, first = np.unique(indices[unknown], return_index=True)
            for index, code in zip(affected, values[unknown][first], strict=True):
                warnings[index].append(f"unknown {kind} {names[code]!r:.80}")
        return warnings

    def _predict_lines(self, lines: Iterable[bytes], each_step: bool) -> Iterator[Prediction]:
        stream = self.stream()
        for number, line in enumerate(lines, 1):
            if not (line := line.removeprefix(b"\xef\xbb\xbf").strip()):
                continue
            source_name = f"stdin: line {number}"
            try:
                value = parse_json(line, source_name)
            except TruncatedJsonError:
                raise UserError(
                    f"{source_name}: the JSON is truncated, or spans several lines. Standard input takes one object "
                    "per line; pass any other file by name"
                ) from None
            if not isinstance(value, dict):
                raise UserError(f"{source_name}: expected one token or one record, or one message, as a JSON object")
            paths = [self.chat.messages or "messages", *STANDARD_PATHS]
            if any(get_field(value, path) == [] for path in paths) or (
                value.get("tokens") == [] and "features" in value
            ):
                stream.close()  # A record with no tokens yet starts a new stream, and gives it its features.
                stream = self.stream(value)
            elif (
                any(key.strip().lower() == "tokens" and not is_message(value) for key in value)
                or is_chat_record(value, self.chat.model_copy(update={"messages": None}))
                or get_field(value, paths[0])
            ):
                yield from self._predict_corpus(self.read_rows(value, source_name), each_step)
            else:
                prediction = stream.push(value, source_name)
                yield {"id": prediction["id"], "step": stream.step} | prediction if each_step else prediction
        stream.close()
