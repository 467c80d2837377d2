"""How thought tokens are stored: one row per token, with the rows of a record together and in order."""

import re
import unicodedata

import pyarrow as pa

FORMAT_VERSION = 2
VERSION_KEY = b"srcg.thoughts.format_version"
CHAT_KEY = b"srcg.thoughts.chat_settings"
MAX_WIDTH = 65_536
FLOAT32_MAX = 3.4028234663852886e38
ASSISTANT, REPLY, RESULT_EDGE = "assistant", "reply", "result_of"

EDGE = pa.struct([("to", pa.int32()), ("type", pa.string()), ("weight", pa.float32())])
TARGET = pa.struct(
    [("valence", pa.float32()), ("smd", pa.float32()), ("quality", pa.float32()), ("next_action", pa.string())]
)
NAMED_VALUE = pa.struct(  # Exactly one of `text`, `vector` and `number` is not null.
    [("name", pa.string()), ("text", pa.string()), ("vector", pa.list_(pa.float32())), ("number", pa.float64())]
)
FORMAT_2_FIELDS = [
    pa.field("role", pa.string()),  # Null unless the token is a chat message.
    pa.field("inputs", pa.list_(NAMED_VALUE)),
    pa.field("features", pa.list_(NAMED_VALUE)),  # Only on the first token of a record.
]
SCHEMA = pa.schema(
    [
        ("record", pa.int64()),  # From 0, through all the files of a directory.
        ("id", pa.string()),
        ("group", pa.string()),
        ("position", pa.int32()),  # From 0 in the record.
        ("token_name", pa.string()),
        ("text", pa.string()),
        ("embed", pa.list_(pa.float32())),
        ("valence", pa.float32()),
        ("smd", pa.float32()),
        ("quality", pa.float32()),
        ("edges", pa.list_(EDGE)),  # Never null. `to` is a position in the same record, perhaps a later one.
        ("target", TARGET),  # Only on the last token of a record that has one.
        *FORMAT_2_FIELDS,
    ],
    metadata={VERSION_KEY: str(FORMAT_VERSION)},
)


def list_actions(batch: pa.RecordBatch | pa.Table) -> list[str]:
    """Return the distinct names of the assistant's messages: the tools that it called, and `reply`."""
    pairs = zip(batch["token_name"].to_pylist(), batch["role"].to_pylist(), strict=True)
    return list(dict.fromkeys(name for name, role in pairs if role == ASSISTANT))


def normalize_name(name: str) -> str:
    """Return the canonical spelling of an action or edge name: " Refers To" and "REFERS-TO" are both `refers_to`."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).strip().lower())
