"""Reading JSON in any layout (lines, arrays, indented, one very long record) in bounded memory."""

import codecs
import json
import re
from collections.abc import Iterator
from io import BufferedIOBase

import msgspec

from srcg.core.errors import UserError
from srcg.tasks.thoughts.records import TRUNCATED, TruncatedJsonError, translate_json_error

MAX_VALUE_BYTES = 8 << 20
CHUNK_BYTES = 1 << 20

_WHITESPACE = re.compile(rb"(?:[ \t\r\n]+|\xef\xbb\xbf)*+")  # Concatenated files have a byte-order mark each.
_ARRAY_START = re.compile(rb"\[[ \t\r\n]*+")
_TRAILING_DATA = re.compile(r"trailing characters \(byte (\d+)\)")
_RAW_DECODER = msgspec.json.Decoder(msgspec.Raw)
_STANDARD_DECODER = json.JSONDecoder()


class ValueTooLargeError(UserError):
    """The next value exceeds the size limit, and has not been consumed."""


class JsonStream:
    """A cursor over the JSON values in `prefix` followed by `file`. Errors start with `source_name`."""

    def __init__(self, prefix: bytes, file: BufferedIOBase, source_name: str) -> None:
        self.source_name = source_name
        self._file, self._buffer, self._offset = file, prefix, 0

    def peek(self) -> str:
        """Skip white space and return the next byte as a character, or "" at the end of the file."""
        while True:
            self._offset = _WHITESPACE.match(self._buffer, self._offset).end()  # type: ignore[union-attr]
            if self._offset + len(codecs.BOM_UTF8) <= len(self._buffer) or not self._read_chunk():
                return self._buffer[self._offset : self._offset + 1].decode("latin-1")

    def is_object_array(self) -> bool:
        """Return True if the next value is an array whose first item is an object."""
        self.peek()
        while match := _ARRAY_START.match(self._buffer, self._offset):
            if match.end() < len(self._buffer) or len(match[0]) > MAX_VALUE_BYTES or not self._read_chunk():
                return self._buffer.startswith(b"{", match.end())
        return False

    def expect(self, character: str, description: str, consume: bool = True) -> None:
        if not (next_character := self.peek()):
            raise UserError(f"{self.source_name}: the JSON is truncated: expected {description}")
        if next_character != character:
            actual = self._buffer[self._offset : self._offset + 30].decode(errors="replace")
            raise UserError(f"{self.source_name}: not thought JSON in UTF-8: expected {description}, found {actual!r}")
        self._offset += consume

    def iterate_items(self, opening: str, closing: str) -> Iterator[int]:
        """Stop at each item of an array or object, and yield its index. The caller consumes the item."""
        self.expect(opening, f"`{opening}`")
        index = 0
        while self.peek() != closing:
            if index:
                self.expect(",", f"a comma or `{closing}`")
            yield index
            index += 1
        self._offset += 1

    def read_value(self, description: str, limit: int) -> bytes:
        """Consume one value of at most `limit` bytes, and return its JSON."""
        self.peek()
        while True:
            view = memoryview(self._buffer)[self._offset :]
            size = self._measure_value(view)
            if (size or len(view)) > limit:
                raise ValueTooLargeError(
                    f"{self.source_name}: {description} is larger than the limit of {limit >> 20} MB"
                )
            # A number may continue in the next chunk.
            if (size and len(view) - size > len("e+")) or not self._read_chunk():
                if not size:
                    raise TruncatedJsonError(f"{self.source_name}: {TRUNCATED}")
                self._offset += size
                return bytes(view[:size])

    def _measure_value(self, view: memoryview) -> int:
        """Return the size in bytes of the value at the start of `view`, or 0 if it is incomplete."""
        try:
            _RAW_DECODER.decode(view)
            return len(view)
        except (ValueError, RecursionError) as error:
            # msgspec skips a value without building objects, but gives its end only in the error message.
            if match := _TRAILING_DATA.search(str(error)):
                return int(match[1]) - 1
            if "truncated" in str(error):
                return 0
        # The standard parser accepts NaN, and gives better messages. Doubling avoids decoding the whole buffer.
        size = 1 << 12
        while True:
            text = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode(view[:size])
            try:
                return len(text[: _STANDARD_DECODER.raw_decode(text)[1]].encode())
            except (ValueError, RecursionError) as cause:
                if not isinstance(problem := translate_json_error(cause, self.source_name), TruncatedJsonError):
                    raise problem from None
            if size >= len(view):
                return 0
            size *= 2

    def _read_chunk(self) -> bool:
        # The size grows with the pending value, so that a long value is not scanned once for each chunk.
        if chunk := self._file.read(max(CHUNK_BYTES, (len(self._buffer) - self._offset) // 2)):
            self._buffer, self._offset = self._buffer[self._offset :] + chunk, 0
        return bool(chunk)
