"""Resume state: nested dicts, lists, tensors and JSON values in one safetensors file."""

import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from srcg.core.files import write_bytes

WRITE_INTERVAL = 1.0  # seconds: a small model's epoch takes less time than writing it does


class Checkpoint:
    def __init__(self, path: Path, key: str, sources: Sequence[Path]) -> None:
        self._path, self._key, self._sources = path, key, sources
        self._written_at = -WRITE_INTERVAL
        self._unwritten: tuple[dict[str, torch.Tensor], Any] | None = None

    def load(self) -> dict[str, Any] | None:
        """Return the saved state, or None where the file is absent, damaged or has another key."""
        try:
            with safe_open(self._path, "pt") as file:
                metadata = file.metadata()
                return _unpack(json.loads(metadata["layout"]), file) if metadata["key"] == self._key else None
        except (FileNotFoundError, SafetensorError):
            return None

    def update(self, state: dict[str, Any]) -> None:
        """Copy `state`, and write it unless the last write was within `WRITE_INTERVAL`."""
        tensors: dict[str, torch.Tensor] = {}
        self._unwritten = tensors, _pack(state, tensors)
        if time.monotonic() - self._written_at >= WRITE_INTERVAL:
            self.flush()

    def flush(self) -> None:
        if self._unwritten:
            (tensors, layout), self._unwritten = self._unwritten, None
            content = save(tensors, {"key": self._key, "layout": json.dumps(layout)})
            write_bytes(self._path, content, self._sources)
            self._written_at = time.monotonic()

    def delete(self) -> None:
        self._unwritten = None
        self._path.unlink(missing_ok=True)


def _pack(value: Any, tensors: dict[str, torch.Tensor]) -> Any:
    if isinstance(value, torch.Tensor):
        name = str(len(tensors))
        tensors[name] = value.detach().to("cpu", copy=True).contiguous()
        return {"tensor": name}
    if isinstance(value, dict):  # as pairs, because keys may be integers
        return {"pairs": [[name, _pack(item, tensors)] for name, item in value.items()]}
    return [_pack(item, tensors) for item in value] if isinstance(value, list | tuple) else value


def _unpack(value: Any, file: Any) -> Any:
    if isinstance(value, dict) and "tensor" in value:
        return file.get_tensor(value["tensor"]).clone()
    if isinstance(value, dict):
        return {name: _unpack(item, file) for name, item in value["pairs"]}
    return [_unpack(item, file) for item in value] if isinstance(value, list) else value
