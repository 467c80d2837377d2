"""A user's own code, named as `FILE.py:NAME`: a plasticity rule or a data generator."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from srcg.core.errors import UserError
from srcg.models.graph.config import BUILT_IN_RULES


def read_source(reference: str, setting_name: str) -> bytes:
    """Return the file of `reference`. As bytes it can be hashed, and sent to another machine."""
    path = Path(reference.rpartition(":")[0])
    if not path.is_file():
        raise UserError(f"{setting_name}: {path}: no such file")
    return path.read_bytes()


def load_function(reference: str, source: bytes, setting_name: str) -> Callable[..., Any]:
    """Only training calls this: opening a model runs no user's code."""
    path, _, name = reference.rpartition(":")
    module = ModuleType(__name__)  # an importable name, which `@dataclass` looks up
    try:
        exec(compile(source, path, "exec"), vars(module))
    except (SyntaxError, ImportError) as error:
        raise UserError(f"{setting_name}: {path} cannot be loaded: {error}") from None
    if not callable(function := getattr(module, name, None)):
        raise UserError(f"{setting_name}: {path} defines no function named {name!r}")
    return function


def read_rule(rule: str) -> bytes | None:
    return None if rule in BUILT_IN_RULES else read_source(rule, "rule")


def load_rule(rule: str, source: bytes | None, rule_settings: Mapping[str, Any]) -> str | Callable[..., Any]:
    if source is None:
        return rule
    function = load_function(rule, source, "rule")
    try:
        inspect.signature(function).bind("A", "signals", **rule_settings)
    except TypeError as error:
        raise UserError(f"rule_settings: {rule} cannot be called as f(A, signals, **rule_settings): {error}") from None
    return function
