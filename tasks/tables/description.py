"""The sentences of the training summary that state how each column was read."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from srcg.tasks.tables.schema import ColumnFormat

_MAX_LISTED_NAMES = 8


def describe_columns(formats: Sequence[ColumnFormat], targets: Sequence[str], left_out: Mapping[str, str]) -> list[str]:
    """Return a sentence for each way in which columns were read or left out."""
    groups = defaultdict(list)
    for entry in formats:
        details = ["with a decimal comma" * (entry.decimal_mark == ","), (entry.date_order or "").replace("_", " ")]
        kind = "categories" if entry.type == "text" else f"{entry.type}s"
        role = "Target read as" if entry.name in targets else "Read as"
        groups[" ".join(filter(None, [role, kind, *details]))].append(entry.name)
    for name, reason in left_out.items():
        groups[f"Left out ({reason})"].append(name)
    notes = []
    for label, names in groups.items():
        remainder = f" and {len(names) - _MAX_LISTED_NAMES} more" if len(names) > _MAX_LISTED_NAMES else ""
        notes.append(f"{label}: {', '.join(names[:_MAX_LISTED_NAMES])}{remainder}.")
    return notes
