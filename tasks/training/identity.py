"""The identity of a run: its settings, its data hash and its code fingerprint."""

from dataclasses import dataclass
from typing import Any

from srcg.core.files import hash_value


@dataclass(frozen=True)
class RunIdentity:
    kind: str  # "srcg" or "refnet"
    settings: dict[str, Any]
    data_hash: str
    code_hash: str

    @property
    def key(self) -> str:
        return hash_value([self.kind, self.settings, self.data_hash, self.code_hash])
