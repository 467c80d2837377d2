"""Scoring a stream one token or one chat message at a time."""

from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np
import torch

from srcg.core.errors import UserError
from srcg.models.refnet.batch import Batch
from srcg.tasks.refnet.examples import select_windows
from srcg.tasks.refnet.forecast import convert_results, predict_batch
from srcg.tasks.refnet.windows import read_windows
from srcg.tasks.thoughts.chat import select_features
from srcg.tasks.thoughts.edges import TokenIndex
from srcg.tasks.thoughts.messages import MessageConverter, get_field, is_message
from srcg.tasks.thoughts.records import Edge, Token, convert_record

if TYPE_CHECKING:
    from srcg.tasks.refnet.predictor import Predictor

Prediction = dict[str, Any]
TOKEN_FIELDS = ("embeddings", "names", "metrics", "inputs")


class ResolvedEdge(NamedTuple):
    source: int
    target: int
    type: str
    weight: float


class Entry(NamedTuple):
    batch: Batch  # of one token, without edges or a derived SMD
    distance: float  # the cosine distance from the previous token
    unknown_name: str | None
    edges: list[ResolvedEdge]  # whose later end is this token


class Stream:
    """After each `push`, the prediction equals that for a record of all tokens so far.

    A model with `history` computes only the new token, from a state of fixed size. Any other recomputes its window.
    An edge may point to a later token, and takes effect when that token arrives.
    """

    def __init__(self, predictor: "Predictor", record: Mapping[str, Any]) -> None:
        self._predictor, self._schema = predictor, predictor.schema
        features = record.get("features")
        self._features = select_features(record, predictor.chat) | (features if isinstance(features, dict) else {})
        self._converter = MessageConverter(predictor.chat.inputs or (), get_field(record, "system"))
        self._window: deque[Entry] = deque(maxlen=self._schema.max_len)
        self._memory: dict[str, torch.Tensor] = {}
        self._positions = TokenIndex()
        self._pending_edges: list[tuple[str, Edge, ResolvedEdge]] = []  # whose target has not arrived

    @property
    def step(self) -> int:
        """The number of tokens so far."""
        return self._positions.length

    def push(self, token: Any, source_name: str | None = None) -> Prediction:
        """Append a token or a chat message, and predict what follows. An invalid one leaves the stream unchanged."""
        message = token if self._is_message(token) else None
        source_name, position = source_name or f"{'message' if message else 'token'} {self.step}", self.step
        if message:
            token = self._converter.convert_message(message, source_name, commit=False)
        parsed, entry = self._read_token(token, source_name)
        if message:
            self._converter.convert_message(message, source_name)
        self._positions.extend([parsed])
        edges = zip(parsed.edges or (), entry.edges, strict=True)
        self._pending_edges += [
            (f"{source_name}: edges[{index}]", edge, resolved._replace(source=position))
            for index, (edge, resolved) in enumerate(edges)
        ]
        self._window.append(entry._replace(edges=self._resolve_edges()))
        predictor = self._predictor
        with torch.inference_mode():
            results = predict_batch(predictor.network, predictor.ranges, self._build_batch())
        forecasts, clipped = convert_results(results, predictor.ranges, lambda _: source_name)
        return {"id": parsed.id} | predictor.format_prediction(forecasts[0], clipped[0], self._list_unknown())

    def close(self) -> None:
        """Raise UserError if an edge's target token never arrived."""
        for source_name, edge, resolved in self._pending_edges:
            try:
                self._positions.other_end(edge, resolved.source)
            except ValueError as error:
                raise UserError(f"{source_name}: {error}") from None

    def _is_message(self, value: Any) -> bool:
        """A thought token may have an unrelated `role` key."""
        value = value.model_dump() if hasattr(value, "model_dump") else value
        return is_message(value) and {"embed", "text", "token_name"}.isdisjoint(value)

    def _read_token(self, token: Any, source_name: str) -> tuple[Token, Entry]:
        try:
            (parsed,) = convert_record({"tokens": [token]}, source_name).tokens
            # Edge targets lie outside this one-token record, so they are resolved separately.
            edges = [
                {"to": 0, "type": edge.type or edge.edge_type, "weight": edge.weight} for edge in parsed.edges or ()
            ]
            fields = msgspec.structs.asdict(parsed) | {"id": None, "edges": edges}
            corpus = self._predictor.read_rows({"tokens": [fields], "features": self._features}, source_name)
        except UserError as error:
            raise UserError(str(error).replace(": record 1", "", 1).replace("tokens[0].", "", 1)) from None
        for index, edge in enumerate(parsed.edges or ()):
            if (edge.to is None and edge.target_id is None) or (isinstance(edge.to, int) and edge.to < 0):
                raise UserError(
                    f"{source_name}: edges[{index}]: an edge to nowhere: `to` must be a token's index or id"
                )
        batch, types = read_windows(select_windows(corpus, self._schema), self._schema), list(corpus.type_codes)
        distance = np.nan
        if self._window and self._schema.derive_smd:
            previous = self._window[-1].batch.embeddings.double()
            distance = 1 - torch.cosine_similarity(batch.embeddings.double(), previous, eps=1e-30).item()
        unknown_name = next((name for name in corpus.name_codes if name not in self._schema.names), None)
        pairs = zip(corpus.edges[:, 2], corpus.edge_weights.tolist(), strict=True)
        return parsed, Entry(
            batch, distance, unknown_name, [ResolvedEdge(0, 0, types[code], weight) for code, weight in pairs]
        )

    def _resolve_edges(self) -> list[ResolvedEdge]:
        """Remove and return the pending edges whose target is now known."""
        edges, pending = [], []
        for source_name, edge, resolved in self._pending_edges:
            try:
                edges.append(resolved._replace(target=self._positions.other_end(edge, resolved.source)))
            except ValueError:
                pending.append((source_name, edge, resolved))
        self._pending_edges = pending
        return edges

    def _build_batch(self) -> Batch:
        entries = [self._window[-1]] if self._schema.history else list(self._window)
        start, types = self.step - len(entries), self._schema.edge_types
        origin = 0 if self._schema.history else start
        fields = {name: torch.cat([getattr(entry.batch, name) for entry in entries]) for name in TOKEN_FIELDS}
        distances = torch.tensor(
            [np.nan if index == origin else entry.distance for index, entry in enumerate(entries, start)]
        )
        fields["metrics"][:, 1] = distances.where(fields["metrics"][:, 1].isnan(), fields["metrics"][:, 1])
        edges = [edge for entry in entries for edge in entry.edges if edge.type in types and min(edge[:2]) >= origin]
        rows = [[edge.source - start, edge.target - start, types.index(edge.type)] for edge in edges]
        terms = [
            entry.batch.terms + torch.tensor([index, 0, 0])
            for index, entry in enumerate(entries)
            if entry.batch.terms is not None
        ]
        return replace(
            Batch(lengths=torch.tensor([len(entries)]), **fields),  # type: ignore[arg-type]
            edges=torch.tensor(rows, dtype=torch.long).view(-1, 3),
            edge_weights=torch.tensor([edge.weight for edge in edges]),
            terms=torch.cat(terms),
            offset=start - origin,
            memory=self._memory,
        )

    def _list_unknown(self) -> list[str]:
        start = self.step - len(self._window)
        names = [entry.unknown_name for entry in self._window if entry.unknown_name is not None]
        edges = (edge for entry in self._window for edge in entry.edges if min(edge[:2]) >= start)
        types = [edge.type for edge in edges if edge.type not in self._schema.edge_types]
        return [
            f"unknown {kind} {values[0]!r:.80}"
            for kind, values in (("token name", names), ("edge type", types))
            if values
        ]
