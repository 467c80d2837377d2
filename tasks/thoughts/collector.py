"""Routing each decoded value, a thought record, a chat record or a message of a bare list, into batches."""

from typing import Any

import pyarrow as pa

from srcg.core.errors import UserError
from srcg.tasks.thoughts.batches import BatchBuilder
from srcg.tasks.thoughts.chat import ChatRecordConverter, is_chat_record
from srcg.tasks.thoughts.edges import TokenIndex
from srcg.tasks.thoughts.messages import is_message
from srcg.tasks.thoughts.parquet import build_schema
from srcg.tasks.thoughts.records import Record, convert_record, decode_standard_record, parse_json
from srcg.tasks.thoughts.settings import ChatSettings


class RecordCollector:
    """Call `begin_file`, then `add_value` for each value, and `end_array` after the items of an array."""

    def __init__(self, chat: ChatSettings, for_prediction: bool) -> None:
        self.builder = BatchBuilder(chat)
        self._chat, self._for_prediction, self._schema = chat, for_prediction, build_schema(chat)
        self._chat_converter = ChatRecordConverter(chat, for_prediction)
        self._messages: list[Any] = []  # The items so far of an array that is a bare list of messages.
        self.begin_file("")

    @property
    def source_name(self) -> str:
        """The file and number of the next record, for error messages."""
        return f"{self._file_name}: record {self.record_count + 1}"

    def begin_file(self, file_name: str) -> None:
        self._file_name, self.record_count = file_name, 0

    def decode_value(self, text: bytes) -> Any:
        record = None if self._chat.messages or self._messages else decode_standard_record(text)
        return record or parse_json(text, self.source_name)

    def add_value(self, value: Any, is_first_item: bool = False) -> None:
        source_name, list_name = self.source_name, "tokens"
        if self._messages:
            self._messages.append(value)
            return
        if isinstance(value, Record):
            record = value
        elif is_chat_record(value, self._chat):
            record, list_name = self._chat_converter.convert_record(value, source_name)
        elif not is_message(value):
            record = convert_record(value, source_name)
        elif is_first_item:
            self._messages.append(value)
            return
        else:
            raise UserError(
                f"{source_name}: a single message, where a record is expected; "
                'put the messages of each run in a list: {"messages": [...]} or [...]'
            )
        token_index = TokenIndex()
        token_index.extend(record.tokens)
        self.builder.begin_record(record, token_index, source_name, list_name)
        self.builder.add_tokens(record.tokens)
        self.record_count += 1

    def end_array(self) -> None:
        messages, self._messages = self._messages, []
        if messages:
            self.add_value(messages)

    def flush(self) -> pa.RecordBatch:
        return self.builder.flush().replace_schema_metadata(self._schema.metadata)

    def require_named_fields(self, source_name: str) -> None:
        """Raise UserError if a setting names a field that had no value in any record, as a misspelt one has not."""
        if self._for_prediction:
            return
        present = self._chat_converter.present_fields | self.builder.list_named_values()
        for setting in ChatSettings.model_fields:
            paths = getattr(self._chat, setting) or ()
            for path in [paths] if isinstance(paths, str) else paths:
                if (setting, path) not in present:
                    owner = {"inputs": "message or token", "features": "record"}.get(setting, "chat record")
                    raise UserError(f"{source_name}: --{setting} {path}: no {owner} has a value in this field")
