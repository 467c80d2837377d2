"""What identifies an SRCG run."""

import numpy as np

from srcg.core.files import hash_value
from srcg.tasks.graph.settings import GraphSettings
from srcg.tasks.training.fingerprint import compute_fingerprint
from srcg.tasks.training.identity import RunIdentity


def identify_run(
    settings: GraphSettings, data_hash: str, rule_source: bytes | None, fixed_graph: np.ndarray | None = None
) -> RunIdentity:
    code_hash = compute_fingerprint("srcg.tasks.graph.train")
    if rule_source is not None:
        code_hash = hash_value([code_hash, rule_source.hex()])
    values = settings.get_training_values()
    if fixed_graph is not None:
        values["fixed_graph"] = hash_value(fixed_graph.tolist())
    return RunIdentity("srcg", values, data_hash, code_hash)
