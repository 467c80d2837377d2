"""The result tables of the README and the docs, between `<!-- results:NAME -->` and `<!-- /results -->`."""

import re
from pathlib import Path

from srcg.core.errors import UserError
from srcg.core.paths import ALL_METRICS
from srcg.core.validation import find_nearest
from srcg.tasks.reporting.report.cells import Cell, Table
from srcg.tasks.reporting.report.provenance import find_stale_arms
from srcg.tasks.reporting.report.run_tables import build_refnet_table
from srcg.tasks.reporting.report.study_tables import build_study_tables
from srcg.tasks.reporting.results import read_all_metrics, read_study_summary
from srcg.tasks.sweeps.study import SUMMARY

PAGES = Path("README.md"), Path("docs/results.md")
END_MARKER = "<!-- /results -->"
# A match ends at the next marker of either kind, so an unclosed block never consumes the following one.
_BLOCK = re.compile(r"(<!-- results:\s*(\S*?)\s*-->).*?(?:(<!-- /results -->)|(?=<!-- results:)|\Z)", re.DOTALL)


def insert_result_tables(page: Path) -> bytes:
    """Return the content of `page` with the current table in each block."""
    text, arms = page.read_bytes().decode(), read_study_summary().get("arms", {})
    tables = build_study_tables(arms) | {"refnet": build_refnet_table(read_all_metrics().get("refnet", {}))}

    def render_block(match: re.Match[str]) -> str:
        start_marker, name, end_marker = match.groups()
        location = f"{page}: line {text.count('\n', 0, match.start()) + 1}: results:{name}"
        if not end_marker:
            raise UserError(f"{location}: has no {END_MARKER} after it")
        if name not in tables:
            raise UserError(f"{location}: no such table; did you mean {find_nearest(name, list(tables))!r}?")
        if not (table := tables[name]):
            source, command = (ALL_METRICS, "srcg run") if name == "refnet" else (SUMMARY, "srcg study")
            raise UserError(f"{location}: {source} has no results for this table; `{command}` writes them")
        notes = [f"\nStale: {arm}: {reason}." for arm, reason in find_stale_arms(arms).items() if arm in table.arms]
        block = "\n".join([start_marker, "", format_markdown(table), *notes, "", END_MARKER])
        return block.replace("\n", "\r\n") if "\r\n" in text else block

    return _BLOCK.sub(render_block, text).encode()


def format_markdown(table: Table) -> str:
    rows = table.header, ["---"] * len(table.header), *table.rows
    return "\n".join(f"| {' | '.join(map(_format_cell, row))} |" for row in rows)


def _format_cell(cell: str | Cell) -> str:
    if isinstance(cell, str):
        return re.sub(r"[\\`*<|$~&]|\]\(|(?<!\w)_", r"\\\g<0>", " ".join(cell.split()))
    numbers = _format_cell(f"{cell.text} {cell.detail}")
    return f"**{cell.verdict}** {numbers}".strip() if cell.verdict else numbers
