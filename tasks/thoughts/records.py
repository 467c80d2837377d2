"""The thought-token record as users write it, and its decoding from JSON or from Python objects."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from difflib import SequenceMatcher
from functools import lru_cache
from types import GenericAlias
from typing import Any

import msgspec

from srcg.core.errors import UserError

MAX_DEPTH = 64
TRUNCATED = "the JSON is truncated: it ends before the record does"
Number = float | bool | None
Key = str | int | None


class _Object(msgspec.Struct, gc=False, forbid_unknown_fields=True):
    """An unknown key fails the fast decoder, so that `convert_record` can inspect it."""


class Metrics(_Object):
    valence: Number = None
    smd: Number = None
    quality: Number = None


class Target(Metrics):
    next_action: Key = None


class Edge(_Object):
    to: Key = None
    type: Key = None
    weight: Number = None
    source_id: Key = None
    target_id: Key = None
    edge_type: Key = None


class Token[Embed](_Object):
    embed: Embed = None  # type: ignore[assignment]
    id: Key = None
    token_name: Key = None
    text: str | None = None
    metrics: Metrics | None = None
    edges: list[Edge] | None = None
    inputs: Any = None


class Record[Embed](_Object):
    tokens: list[Token[Embed]]
    id: Key = None
    group: Key = None
    target: Target | None = None
    features: Any = None


class TruncatedJsonError(UserError):
    """The JSON is valid so far, but incomplete."""


_ANY_RECORD = Record[Any]  # BatchBuilder validates embeddings, which may also be arrays.
_SCHEMAS: dict[str, Any] = {"record": Record, "tokens": Token, "metrics": Metrics, "edges": Edge, "target": Target}
_NAMED_VALUE_KEYS = {"inputs", "features"}
# Logs use these names for other purposes too, so at another level they are ordinary unknown keys.
_GENERIC_KEYS = {"id", "text", "type", "weight", "to", "source_id", "target_id", "tokens", *_NAMED_VALUE_KEYS}
_BUILTIN_TYPES = {dict, list, tuple, str, int, float, bool, type(None)}
# A cache of (level, key) pairs that `convert_record` has dropped, which the fast decoder may then accept.
_unrelated_keys: set[tuple[str, str]] = set()


def decode_record(text: bytes, source_name: str, first_position: int = 0) -> Record:
    """Decode one record. If it is part of a longer one, `first_position` is the index of its first token."""
    record = decode_standard_record(text)
    return record or convert_record(parse_json(text, source_name), source_name, first_position)


def decode_standard_record(text: bytes) -> Record | None:
    """The fast path: return None unless `text` is a valid thought record with keys in their standard spelling."""
    try:
        return _build_decoder(frozenset(_unrelated_keys)).decode(text)
    except (ValueError, RecursionError):
        return None


@lru_cache(maxsize=1)
def _build_decoder(unrelated_keys: frozenset[tuple[str, str]]) -> msgspec.json.Decoder:
    scalar: Any = str | float | bool | None
    shallow = scalar | list[scalar] | dict[str, scalar | list[scalar]]  # Deeper values need the depth check.

    def extend(level: str, **types: Any) -> Any:
        keys = [key for key_level, key in unrelated_keys if key_level == level]
        fields: list[Any] = [(f"extra_{key}", shallow, msgspec.field(default=None, name=key)) for key in keys]
        fields += [
            (name, annotation, msgspec.NODEFAULT if name == "tokens" else None) for name, annotation in types.items()
        ]
        return msgspec.defstruct(level, fields, bases=(_SCHEMAS[level],))

    metrics, edge, target = map(extend, ("metrics", "edges", "target"))
    edges = GenericAlias(list, edge) | None
    token = extend("tokens", embed=msgspec.Raw, metrics=metrics | None, edges=edges, inputs=shallow)
    record = extend("record", tokens=GenericAlias(list, token), target=target | None, features=shallow)
    return msgspec.json.Decoder(record, strict=False)


def parse_json(text: bytes, source_name: str) -> Any:
    with suppress(ValueError, RecursionError):
        return msgspec.json.decode(text)
    # The standard parser is slower, but accepts the NaN that Python writes, which is harmless under an unknown key.
    try:
        return json.loads(text.decode())
    except (ValueError, RecursionError) as error:
        raise translate_json_error(error, source_name) from None


def translate_json_error(error: Exception, source_name: str) -> UserError:
    if isinstance(error, UnicodeError):
        return UserError(f"{source_name}: not UTF-8 text; save the file as UTF-8")
    if not isinstance(error, json.JSONDecodeError):
        return UserError(f"{source_name}: a number is too long, or it is nested more than {MAX_DEPTH} levels deep")
    # The parser reports an incomplete string, literal, number or escape sequence at its start.
    if error.msg.startswith("Unterminated") or re.fullmatch(r"[\w.+\\-]{0,12}\s*", error.doc[error.pos :]):
        return TruncatedJsonError(f"{source_name}: {TRUNCATED}")
    context = error.doc[max(error.pos - 30, 0) : error.pos + 20]
    reason = error.msg.removesuffix(" at").lower()
    return UserError(f"{source_name}: not valid JSON, or truncated: {reason}, near {context!r}")


def convert_record(record: Any, source_name: str, first_position: int = 0) -> Record:
    """Validate a record given as Python objects. Keys ignore case, and unrelated keys are dropped."""
    try:
        return msgspec.convert(_normalize_keys(record, "record", "$", 1), _ANY_RECORD, strict=False)
    except msgspec.ValidationError as error:
        reason, _, field = str(error).rpartition(" - at `$") if " - at `$" in str(error) else (str(error), "", "")
        field = re.sub(r"(?<=^tokens\[)\d+", lambda match: str(int(match[0]) + first_position), field.strip(".`"))
        if "missing required" in reason:
            field, reason = "tokens", 'missing; a record looks like {"tokens": [{"embed": [0.1, 0.2]}]}'
            reason += ', or {"messages": [{"role": "user", "content": "Hi"}]} (see --messages)'
        reason = reason.replace("`", "").replace(" | null", "").replace(" | bool", "").replace(" | ", " or ")
        raise UserError(": ".join(filter(None, [source_name, field, reason[0].lower() + reason[1:]]))) from None
    except (UnicodeError, TypeError) as error:
        raise UserError(f"{source_name}: holds a value that is not valid in JSON: {error}") from None


def _normalize_keys(value: Any, level: str, path: str, depth: int) -> Any:
    """Return `value` in built-in types, with only the known keys of `_SCHEMAS[level]`, in their standard spelling."""
    value = to_builtin(value)
    if not isinstance(value, dict):
        if not isinstance(value, list | tuple) or level not in ("tokens", "edges") or path.endswith("]"):
            return value
        return [_normalize_keys(item, level, f"{path}[{index}]", depth + 1) for index, item in enumerate(value)]
    fields: dict[str, Any] = {}
    for key, item in value.items():
        name, problem = match_key(key, level)
        if name is None or problem:
            if problem and item is not None and all(match_key(other, level) != (name, "") for other in value):
                raise msgspec.ValidationError(f"{problem} - at `{path}.{key}`")
            if _exceeds_depth(item, MAX_DEPTH - depth):
                raise msgspec.ValidationError(f"nested more than {MAX_DEPTH} levels deep - at `{path}.{key}`")
            if not problem and len(_unrelated_keys) < 64 and str(key).isidentifier():
                _unrelated_keys.add((level, str(key)))
        elif name in fields:
            raise msgspec.ValidationError(f"{name!r} is given twice, in different spellings - at `{path}.{key}`")
        elif name in _NAMED_VALUE_KEYS and _exceeds_depth(item, MAX_DEPTH - depth):
            raise msgspec.ValidationError(f"nested more than {MAX_DEPTH} levels deep - at `{path}.{key}`")
        elif name in _SCHEMAS:
            fields[name] = _normalize_keys(item, name, f"{path}.{name}", depth + 1)
        else:
            fields[name] = item if type(item) in _BUILTIN_TYPES or name == "embed" else to_builtin(item)
    return fields


@lru_cache(maxsize=4096)
def match_key(key: Any, level: str) -> tuple[str | None, str]:
    """Return the field that `key` means at `level`, if any, and an error message if it is misspelt or misplaced."""
    spelling = re.sub(r"[\s_-]", "", str(key).lower())
    levels = {name: schema.__struct_fields__ for name, schema in _SCHEMAS.items()}
    name = next((name for names in levels.values() for name in names if name.replace("_", "") == spelling), None)
    if name in levels[level] or name in _GENERIC_KEYS:
        return name if name in levels[level] else None, ""
    if name:
        parents = " or ".join(repr(other) for other, names in levels.items() if name in names)
        return None, f"this key is at the wrong level; it belongs in {parents.replace(repr('record'), 'the record')}"
    names = [name for name in levels[level] if name not in _NAMED_VALUE_KEYS]  # `input` is a common unrelated key.
    name = next((name for name in names if _is_misspelling(spelling, name.replace("_", ""))), None)
    return name, f"unknown key; did you mean {name!r}?" if name else ""


def _is_misspelling(spelling: str, name: str) -> bool:
    """Return True for another form of `name`, transposed letters, or one edit where `name` is long enough."""
    if spelling in (f"{name}s", f"{name}ding", f"{name}dings") or sorted(spelling) == sorted(name):
        return len(name) > 2
    if len(name) < 4 + (len(spelling) == len(name)):  # `std` is not `smd`, nor `next` `text`.
        return False
    matched = sum(block.size for block in SequenceMatcher(None, spelling[:32], name).get_matching_blocks())
    return matched >= max(len(spelling), len(name)) - 1


def _exceeds_depth(value: Any, limit: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return limit == 0 or any(_exceeds_depth(item, limit - 1) for item in items)


def to_builtin(value: Any) -> Any:
    if type(value) in _BUILTIN_TYPES:
        return value
    if hasattr(value, "tolist"):  # numpy and torch
        return value.tolist()
    if hasattr(value, "model_dump"):  # The message objects of the OpenAI and Anthropic clients.
        return value.model_dump()
    return dict(value) if isinstance(value, Mapping) else msgspec.to_builtins(value, enc_hook=str)
