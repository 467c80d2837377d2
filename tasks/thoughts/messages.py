"""Converting OpenAI-style and Anthropic-style chat messages to thought tokens, one token for each message."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from srcg.core.errors import UserError
from srcg.tasks.thoughts.records import to_builtin
from srcg.tasks.thoughts.schema import ASSISTANT, REPLY, RESULT_EDGE, normalize_name

_ROLE_ALIASES = {"developer": "system", "function": "tool", "human": "user", "ai": ASSISTANT, "model": ASSISTANT}
# Keys and block types are compared in the spelling that `_fold_key` returns.
_TEXT_KEYS = ("reasoningcontent", "content", "refusal")
_CONTENT_KEYS = {*_TEXT_KEYS, "toolcalls", "functioncall"}
_HEADER_KEYS = {"role", "name", "id", "toolcallid"}
_TEXT_KEY_BY_TYPE = dict.fromkeys(("text", "inputtext", "outputtext"), "text") | {
    "thinking": "thinking",
    "refusal": "refusal",
}
_CALL_TYPES = ("tooluse", "toolcall", "functioncall")
_MEDIA_TYPES = {"image", "imageurl", "inputimage", "audio", "inputaudio", "file", "inputfile", "document"}


def is_message(value: Any) -> bool:
    """Return True for an object that has a `role`, and is neither a record nor a thought token."""
    if not isinstance(value, Mapping):
        return False
    fields = _fold_keys(value)
    lists = [fields.get(key) for key in ("tokens", "messages", "traj")]
    is_record = any(isinstance(items, list) and items and isinstance(items[0], Mapping) for items in lists)
    is_token = "embed" in fields or "tokenname" in fields or ("text" in fields and _CONTENT_KEYS.isdisjoint(fields))
    return "role" in fields and not is_record and not is_token


def get_field(value: Any, path: str) -> Any:
    """Return the value at a dotted `path`, or None. A key may contain dots, and a number indexes a list."""
    value = to_builtin(value)
    if isinstance(value, list | tuple):
        value = {str(index): item for index, item in enumerate(value)}
    if not isinstance(value, dict):
        return None
    if path in value:
        return to_builtin(value[path])
    prefixes = (path[: dot.start()] for dot in re.finditer(r"\.", path))
    return next((get_field(value[key], path[len(key) + 1 :]) for key in prefixes if key in value), None)


class MessageConverter:
    """Converts the messages of one run in order. A token depends only on its message and the earlier ones."""

    def __init__(self, input_paths: Sequence[str] = (), system: Any = None) -> None:
        """`system` is a top-level system prompt, which precedes the text of the first message."""
        self._input_paths, self._system = input_paths, system
        self._position = 0
        # The position of the latest call with each id, with each tool name, and (None) of any tool.
        self._call_positions: dict[tuple[str, str] | None, int] = {}

    def convert_message(self, message: Any, source_name: str, commit: bool = True) -> dict[str, Any]:
        """Return the token for `message`. The state is unchanged after a UserError, or if `commit` is False."""
        content = _Content()
        try:
            if not self._position and isinstance(self._system, str | list):
                content.add_blocks(self._system, "system")
            role = content.add_message(to_builtin(message), self._input_paths)
        except (ValueError, TypeError, RecursionError) as error:
            reason = "its values are nested too deeply" if isinstance(error, RecursionError) else error
            raise UserError(f"{source_name}: {reason}") from None
        ends = sorted({self._call_positions[key] for key in content.results if key in self._call_positions})
        token = {
            "role": role,
            "token_name": _name_action(content.tools) if role == ASSISTANT else f"<{role}>",
            "text": "\n".join(filter(None, content.texts)),
            "edges": [{"to": end, "type": RESULT_EDGE} for end in ends],
            "inputs": {path: get_field(message, path) for path in self._input_paths},
        }
        if commit:
            self._call_positions |= dict.fromkeys(content.calls, self._position)
            self._position += 1
        return token


@dataclass
class _Content:
    """The parts of one message. Methods raise ValueError, with the field's path."""

    texts: list[str] = field(default_factory=list)
    tools: list[str] = field(default_factory=list)
    calls: list[tuple[str, str] | None] = field(default_factory=list)
    results: list[tuple[str, str] | None] = field(default_factory=list)

    def add_message(self, message: Any, input_paths: Sequence[str]) -> str:
        """Add all parts of `message`, and return its role."""
        if not isinstance(message, dict):
            raise ValueError(f'expected a message such as {{"role": "user", "content": "Hi"}}, got {message!r:.40}')
        fields = _fold_keys(message)
        if not isinstance(role := fields.get("role"), str) or not (role := normalize_name(role)):
            raise ValueError(f"role: expected a name such as 'user' or 'assistant', got {role!r:.40}")
        role = _ROLE_ALIASES.get(role, role)
        if _CONTENT_KEYS.isdisjoint(fields):
            expected_keys = _HEADER_KEYS | {_fold_key(path.partition(".")[0]) for path in input_paths}
            if unknown := [key for key in message if _fold_key(key) not in expected_keys]:
                raise ValueError(f"content: missing, and {unknown[0]!r:.40} is not read in its place")
        for key in _TEXT_KEYS:
            self.add_blocks(fields.get(key), "content", is_result=role == "tool")
        calls = to_builtin(fields.get("toolcalls")) or []
        if not isinstance(calls, list | tuple):
            raise ValueError(f"tool_calls: expected a list, got {calls!r:.40}")
        for index, call in enumerate(calls):
            self._add_call(call, f"tool_calls[{index}]")
        if fields.get("functioncall"):
            self._add_call(fields["functioncall"], "function_call")
        if role == "tool" and not self.results:
            self._add_result_key(fields)
        if self.tools and role not in ("user", "system", "tool"):  # An agent with a role name of its own.
            return ASSISTANT
        return "tool" if role == "user" and self.results else role

    def add_blocks(self, content: Any, path: str, is_result: bool = False) -> None:
        content = to_builtin(content)
        if isinstance(content, list | tuple):
            for index, block in enumerate(content):
                self._add_block(to_builtin(block), f"{path}[{index}]", is_result)
        elif content is not None:
            self._add_block(content, path, is_result=is_result or isinstance(content, dict))

    def _add_block(self, block: Any, path: str, is_result: bool) -> None:
        """`is_result` allows arbitrary data, which tools return, in place of a content block."""
        if not isinstance(block, dict):
            self.texts.append(_render_value(block))
            return
        fields = _fold_keys(block)
        kind = _fold_key(str(fields.get("type") or ("text" if list(fields) == ["text"] else "")))
        if (text_key := _TEXT_KEY_BY_TYPE.get(kind)) in fields:
            self.texts.append(_render_value(fields[text_key] or ""))
        elif kind.endswith("toolresult"):
            self._add_result_key(fields)
            self.texts.append("[error]" if fields.get("iserror") is True else "")
            self.add_blocks(fields.get("content"), f"{path}.content", is_result=True)
        elif is_result and kind not in _MEDIA_TYPES:
            self.texts.append(_render_value(block))
        elif kind.endswith(_CALL_TYPES):
            self._add_call(block, path)
        elif text_key or not kind:
            raise ValueError(f"{path}.{text_key or 'type'}: missing; the block has the keys {list(block)!r:.80}")
        else:
            self.texts.append(f"[{fields['type']}]")

    def _add_call(self, call: Any, path: str) -> None:
        fields = _fold_keys(call) if isinstance(call := to_builtin(call), dict) else {}
        details = to_builtin(fields.get("function") or fields.get("custom"))
        fields |= _fold_keys(details) if isinstance(details, dict) else {}
        if not isinstance(name := fields.get("name"), str) or not name.strip():
            raise ValueError(f"{path}: expected a tool call with a `name`, got {call!r:.80}")
        arguments = next((fields[key] for key in ("arguments", "input", "args") if fields.get(key) is not None), "")
        if isinstance(arguments, str):
            with suppress(ValueError):  # Models also write arguments that are not valid JSON.
                arguments = json.loads(arguments)
        if isinstance(arguments, dict):  # Strings stay unescaped, so that `\n` does not join the word after it.
            arguments = ", ".join(f"{key}={_render_value(arguments[key])}" for key in sorted(arguments))
        self.texts.append(f"{name.strip()}({_render_value(arguments)})")
        self.tools.append(name)
        self.calls += [None, ("name", normalize_name(name)), ("id", str(fields.get("id")).strip())]

    def _add_result_key(self, fields: dict[str, Any]) -> None:
        call_id = next((fields[key] for key in ("toolcallid", "tooluseid") if fields.get(key) not in (None, "")), None)
        if call_id is not None:
            self.results.append(("id", str(call_id).strip()))
        else:
            self.results.append(("name", normalize_name(str(fields["name"]))) if fields.get("name") else None)


def _name_action(tools: list[str]) -> str:
    if not tools:
        return REPLY
    name = normalize_name(tools[0])
    return f"tool:{name}" if name == REPLY or name.startswith(("<", "tool:")) else name


def _render_value(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, sort_keys=True, default=to_builtin)


def _fold_keys(value: Mapping[Any, Any]) -> dict[str, Any]:
    return {_fold_key(key): item for key, item in value.items()}


@lru_cache(maxsize=1024)
def _fold_key(key: Any) -> str:
    return re.sub(r"[\s_-]", "", str(key).lower())
