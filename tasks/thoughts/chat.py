"""Converting a chat record, an object with a message list or a bare list of messages, to a stream of tokens."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import msgspec

from srcg.core.errors import UserError
from srcg.tasks.thoughts.messages import MessageConverter, get_field, is_message
from srcg.tasks.thoughts.records import Edge, Key, Metrics, Record, Token, match_key, to_builtin
from srcg.tasks.thoughts.settings import ChatSettings

STANDARD_PATHS = ("messages", "traj")
_SEARCH_DEPTH = 4


class ChatToken(Token[Any]):
    role: str | None = None


def is_chat_record(value: Any, settings: ChatSettings) -> bool:
    """Return False for a thought record, also an invalid one, and for a single message."""
    if not isinstance(value, Mapping):
        return isinstance(value, list | tuple)
    if settings.messages and get_field(value, settings.messages) is not None:
        return True
    tokens = [to_builtin(item) for key, item in value.items() if match_key(key, "record")[0] == "tokens"]
    if any(isinstance(item, list | tuple) and item and isinstance(item[0], Mapping) for item in tokens):
        return False
    if not tokens and not is_message(value) and (settings.messages or any(path in value for path in STANDARD_PATHS)):
        return True
    return any(_find_message_lists(value))


def select_features(record: Any, settings: ChatSettings) -> dict[str, Any]:
    """Return the fields of a chat record that `settings.features` names."""
    return {path: get_field(record, path) for path in settings.features or ()}


class ChatRecordConverter:
    """Converts the chat records of one source. `for_prediction` skips the outcome and the group."""

    def __init__(self, settings: ChatSettings, for_prediction: bool) -> None:
        self._settings, self._for_prediction = settings, for_prediction
        self._detected_path: str | None = None
        self.present_fields: set[tuple[str, str]] = set()  # (setting, path) pairs that had a value.

    def convert_record(self, value: Any, source_name: str) -> tuple[Record, str]:
        """Return the record as tokens, and the path of its message list."""
        header = value if isinstance(value, Mapping) else {}
        path = self._find_path(header, source_name) if header else "messages"
        messages = get_field(header, path) if header else value
        if not isinstance(messages, list | tuple):
            raise UserError(f"{source_name}: {path}: expected a list of messages, got {messages!r:.40}")
        converter = MessageConverter(self._settings.inputs or (), get_field(header, _join_sibling(path, "system")))
        metrics, tokens = Metrics(quality=self._read_outcome(header, source_name)), []
        for index, message in enumerate(messages):
            fields = converter.convert_message(message, f"{source_name}: {path}[{index}]")
            fields["edges"] = [Edge(**edge) for edge in fields["edges"]]
            tokens.append(ChatToken(**fields, metrics=metrics))
        self.present_fields.add(("messages", self._settings.messages or path))
        record_id = get_field(header, "id")
        record: Record = Record(
            tokens=list(tokens),
            id=record_id if isinstance(record_id, str | int) else None,
            group=self._read_group(header, source_name),
            features=select_features(header, self._settings),
        )
        return record, path

    def _find_path(self, record: Mapping[str, Any], source_name: str) -> str:
        if (path := self._settings.messages) and get_field(record, path) is not None:
            return path
        candidates = list(_find_message_lists(record))
        if not path or self._for_prediction:
            paths = [name for name in STANDARD_PATHS if name in candidates]
            paths = paths or [name for name in STANDARD_PATHS if name in record]
            # Another list, such as a reference dialogue, must not replace one that this record lacks.
            paths = paths or [name for name in candidates if "." not in name and self._detected_path in (None, name)]
            if len(paths) == 1:
                self._detected_path = paths[0]
                return paths[0]
        problem = f"{path}: missing" if path else "the message list is missing or ambiguous"
        options = " or ".join(f"--messages {name}" for name in candidates[:5] or ["FIELD"])
        raise UserError(f"{source_name}: {problem}; pass {options}")

    def _read_label(self, record: Mapping[str, Any], setting: str) -> Any:
        path = getattr(self._settings, setting)
        value = get_field(record, path) if path and not self._for_prediction else None
        if value is not None:
            self.present_fields.add((setting, path))
        return value

    def _read_outcome(self, record: Mapping[str, Any], source_name: str) -> float | None:
        if (value := self._read_label(record, "outcome")) is None:
            return None
        with suppress(ValueError):
            if 0 <= (outcome := float(msgspec.convert(value, float | bool, strict=False))) <= 1:
                return outcome
        raise UserError(
            f"{source_name}: {self._settings.outcome}: the outcome must be true, false or a number from 0 to 1 "
            f"(null if unknown), got {value!r:.40}"
        )

    def _read_group(self, record: Mapping[str, Any], source_name: str) -> Key:
        value = self._read_label(record, "group")
        if isinstance(value, float):  # pandas writes integers as floats in a column with missing values.
            return None if value != value else str(value).removesuffix(".0")
        if not isinstance(value, str | int | None):
            raise UserError(f"{source_name}: {self._settings.group}: expected a string or a number, got {value!r:.40}")
        return value


def _join_sibling(path: str, key: str) -> str:
    return "".join(path.rpartition(".")[:2]) + key


def _find_message_lists(record: Mapping[str, Any], prefix: str = "", depth: int = 1) -> Iterator[str]:
    for key, item in record.items():
        if isinstance(item := to_builtin(item), list | tuple) and item and is_message(item[0]):
            yield f"{prefix}{key}"
        elif isinstance(item, dict) and depth < _SEARCH_DEPTH:
            yield from _find_message_lists(item, f"{prefix}{key}.", depth + 1)
