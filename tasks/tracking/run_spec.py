"""The values from which an MLflow run is created. This module does not import MLflow."""

from dataclasses import dataclass, field
from typing import Any

from srcg.tasks.tracking.origin import get_origin_tags
from srcg.tasks.training.identity import RunIdentity

KIND_TAG, DATA_TAG, CODE_TAG = "srcg.kind", "srcg.data_hash", "srcg.code_hash"
PARENT_TAG = "mlflow.parentRunId"


@dataclass
class RunSpec:
    name: str
    key: str  # equal keys share one run
    params: dict[str, Any] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    start_time: int | None = None  # milliseconds since the epoch; None is the time of the call to MLflow
    end_time: int | None = None

    @classmethod
    def from_identity(cls, name: str, identity: RunIdentity) -> "RunSpec":
        hashes = {KIND_TAG: identity.kind, DATA_TAG: identity.data_hash, CODE_TAG: identity.code_hash}
        return cls(name, identity.key, identity.settings, get_origin_tags() | hashes)
