"""docs/settings.md, written from the fields' own descriptions: python -m srcg.tasks.settings_page."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from srcg.tasks.graph.data_settings import DataSettings
from srcg.tasks.graph.settings import GraphSettings
from srcg.tasks.graph.table_settings import TableRun
from srcg.tasks.refnet.settings import RefNetSettings
from srcg.tasks.thoughts.settings import SyntheticThoughts
from srcg.tasks.training.settings import RunSettings

INTRODUCTION = """\
# Settings

Each key can stand in `params.yaml`, in a `--config` file, or after `--set`. A misspelt key or a value out of range is
refused before any work. Where a preset or a kind of data changes a default, that value follows in brackets.

`python -m srcg.tasks.settings_page` writes this page from the descriptions in the code.
"""


def render_page() -> str:
    graph = {name: GraphSettings.model_validate({"tuned_for": name}) for name in ("wiring", "rewiring", "table")}
    graph |= {name: GraphSettings.model_validate({"preset": name}) for name in ("paper", "written")}
    sections = [
        _render_section("Every run", RunSettings),
        _render_section("SRCG", GraphSettings, RunSettings, graph),
        _render_section("SRCG on a table", TableRun, GraphSettings),
        _render_section("SRCG's synthetic data", DataSettings),
        _render_section(
            "RefNet", RefNetSettings, RunSettings, {"paper": RefNetSettings.model_validate({"preset": "paper"})}
        ),
        _render_section("Synthetic thoughts", SyntheticThoughts),
    ]
    return "\n".join([INTRODUCTION, *sections])


def _render_section(
    title: str,
    schema: type[BaseModel],
    inherited: type[BaseModel] | None = None,
    variants: Mapping[str, BaseModel] | None = None,
) -> str:
    lines = [f"## {title}", "", "| Key | Default | Meaning |", "|---|---|---|"]
    # A preset may override a field's own default, so the defaults come from an instance where variants exist.
    defaults = schema() if variants else None
    for key, field in schema.model_fields.items():
        if inherited and key in inherited.model_fields:
            continue
        default = getattr(defaults, key) if defaults else field.get_default(call_default_factory=True)
        default_text = "required" if field.is_required() else _format_value(default)
        values = {name: getattr(variant, key) for name, variant in (variants or {}).items()}
        variant_texts = [
            f"{name}: {_format_value(value)}" for name, value in values.items() if value not in (default, name)
        ]
        default_text += f" ({', '.join(variant_texts)})" if variant_texts else ""
        lines.append(f"| `{key}` | {default_text} | {' '.join((field.description or '').split())} |")
    return "\n".join(lines) + "\n"


def _format_value(value: Any) -> str:
    return f"`{json.dumps(value)}`".replace('"', "")


if __name__ == "__main__":
    Path("docs/settings.md").write_text(render_page(), encoding="utf-8")
