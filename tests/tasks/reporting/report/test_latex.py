"""The LaTeX form of the result tables."""

import shutil
import subprocess

import pytest

from srcg.tasks.reporting.report.cells import Cell, Table
from srcg.tasks.reporting.report.latex import escape_latex, format_latex
from srcg.tasks.reporting.results import TABLES
from srcg.tasks.stages import report


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r"\emph{x}", r"\textbackslash{}emph\{x\}"),
        ("50% & $5 #1", r"50\% \& \symbol{36}5 \#1"),
        ("a--b\n\n[-1, 2e-3]", "a-{}-b [$-$1, 2e-3]"),
        ("R² é 水", r"R\textsuperscript{2} é \srcgchar{水}{6C34}"),
    ],
)
def test_special_characters_are_escaped(text, expected):
    assert escape_latex(text) == expected


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_every_table_compiles_without_packages(results):
    report.run()
    characters = "".join(map(chr, [*range(0x250), 0x6C34, 0x2212, 0x1F600]))
    rows = [["[x]", Cell("*", "[0, 1]", "helped")], [characters, r"\end{tabular} ^^41"]]
    (TABLES / "characters.tex").write_text(format_latex(Table(["a_b [long title]", "%"], rows)), encoding="utf-8")
    names = {path.stem for path in TABLES.glob("*.tex")}
    assert names >= {"headline", "claims", "controls", "rewiring", "baselines", "refnet", "tables-mix-interactions"}
    body = "\n\n".join(rf"\input{{{TABLES / name}}}" for name in sorted(names))
    (results / "page.tex").write_text(rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-draftmode", "page.tex"]
    process = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert process.returncode == 0, process.stdout[-2000:]
