"""Write the HTML report from the results and the saved figures, and each result table as LaTeX."""

from srcg.core.files import write_bytes
from srcg.tasks.reporting.report.latex import format_latex
from srcg.tasks.reporting.report.page import render_page
from srcg.tasks.reporting.report.run_tables import build_pipeline_tables
from srcg.tasks.reporting.report.study_tables import build_study_tables
from srcg.tasks.reporting.results import REPORT, TABLES, read_runs, read_study_summary


def run() -> None:
    runs, study = read_runs(), read_study_summary()
    tables = build_study_tables(study.get("arms", {})) | build_pipeline_tables(runs)
    write_bytes(REPORT, render_page(runs, study, tables).encode())
    for name, table in tables.items():
        if table:
            write_bytes(TABLES / f"{name}.tex", format_latex(table).encode())
