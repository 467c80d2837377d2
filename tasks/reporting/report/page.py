"""The report: one HTML page with its images, styles and script inline."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from srcg.core.files import read_json
from srcg.models.sivf import verdicts
from srcg.tasks.graph.snapshots import read_graphs
from srcg.tasks.reporting.report import cells
from srcg.tasks.reporting.report.animation import render_sprite_sheet
from srcg.tasks.reporting.report.findings import describe_run, describe_study
from srcg.tasks.reporting.report.provenance import describe_project_commit, describe_study_commit, find_stale_arms
from srcg.tasks.reporting.report.run_tables import group_refnet_runs
from srcg.tasks.reporting.results import FIGURES, SOURCES, ArmSummaries, Run


def render_page(runs: Sequence[Run], study: Mapping[str, Any], tables: Mapping[str, cells.Table]) -> str:
    arms, graph_runs = study.get("arms", {}), [run for run in runs if run.is_srcg]
    loader = FileSystemLoader(Path(__file__).parent)
    jinja = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    jinja.filters.update(number=cells.format_number, percent=cells.format_percent, data_uri=_encode_data_uri)
    jinja.globals.update(
        sources=read_json(SOURCES),
        read_png=lambda name: (FIGURES / f"{name}.png").read_bytes(),
        commits={
            "project": describe_project_commit(),
            "study": describe_study_commit(study.get("commit", "")),
        },
        stale=find_stale_arms(arms, runs),
    )
    return jinja.get_template("page.html").render(
        arms=arms,
        arm_settings=_read_arm_settings(arms) if arms else {},
        seed_counts=sorted({len(arm["seeds"]) for arm in arms.values()}),
        hardware=study.get("hardware"),
        rules=verdicts,
        tables=tables,
        graph_runs=graph_runs,
        refnet_groups=group_refnet_runs(runs),
        study_findings=list(describe_study(arms)),
        run_findings=[(run.label, describe_run(run)) for run in runs],
        animations=[(run, sheet) for run in graph_runs if (sheet := render_sprite_sheet(read_graphs(run.directory)))],
    )


def _read_arm_settings(arms: ArmSummaries) -> dict[str, Any]:
    from srcg.tasks.sweeps.study import read_study

    return {arm.name: arm.values for arm in read_study().arms if arm.name in arms}


def _encode_data_uri(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"
