"""Result tables as LaTeX fragments for `\\input`. They need no package, and compile with any engine."""

import re
import unicodedata
from dataclasses import astuple

from srcg.tasks.reporting.report.cells import Cell, Row, Table

MAX_LINE_LENGTH = 26  # a column with longer cells wraps them
ESCAPES = {char: f"\\{char}" for char in "&%#_{}"} | {
    "$": r"\symbol{36}",  # \$ would load a font that many installations have only as Type 3
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": "{`}",
    "²": r"\textsuperscript{2}",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
}
# Latin letters that pdfLaTeX's default font encoding can set: with these combining accents, and some others.
_LATIN = re.compile("[A-Za-z][\u0300-\u0304\u0306-\u0308\u030a-\u030c\u0327]|[ßæÆøØœŒłŁ]")
_TEMPLATE = r"""%% Written by srcg. With graphicx loaded, a table that is wider than the line is scaled to fit.
\begingroup\small\setlength{\tabcolsep}{4pt}\renewcommand{\arraystretch}{1.15}%%
\def\srcgchar#1#2{\ifdefined\Umathchar#1\else[U+#2]\fi}%%
\def\srcgstack#1{\begin{tabular}[t]{@{}l@{}}#1\end{tabular}}%%
\sbox0{\begin{tabular}{@{}%s@{}}
\hline
%s
\hline
%s
\hline
\end{tabular}}%%
\ifdefined\resizebox\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi
\noindent\usebox0\endgroup
"""


def format_latex(table: Table) -> str:
    wraps = [_needs_wrapping(column) for column in zip(*table.rows, strict=True)]
    header = [_format_header(title) for title in table.header]
    rows = [
        [r"\raggedright" * wrap + _format_cell(cell, wrap) for cell, wrap in zip(row, wraps, strict=True)]
        for row in table.rows
    ]
    lines = [" & ".join(row) + r" \tabularnewline" for row in (header, *rows)]
    return _TEMPLATE % ("".join("p{13em}" if wrap else "l" for wrap in wraps), lines[0], "\n".join(lines[1:]))


def escape_latex(text: str) -> str:
    """Return `text` as literal LaTeX. pdfLaTeX prints a non-Latin character as its code point."""
    escaped = "".join(map(_escape_character, unicodedata.normalize("NFC", " ".join(text.split()))))
    escaped = re.sub(r"(?<![^\s\[])-(?=\d)", "$-$", escaped)
    return re.sub("-(?=-)", "-{}", escaped).replace(r"\_", r"\_\allowbreak{}")


def _escape_character(char: str) -> str:
    if char in ESCAPES:
        return ESCAPES[char]
    if not char.isprintable():
        return ""
    if char.isascii() or (char < "\u0180" and _LATIN.fullmatch(unicodedata.normalize("NFD", char))):
        return char
    return rf"\srcgchar{{{char}}}{{{ord(char):04X}}}"


def _needs_wrapping(column: Row) -> bool:
    """A word that is longer than a line would overprint the next column, so its column keeps its natural width."""
    texts = [text for cell in column for text in ((cell,) if isinstance(cell, str) else astuple(cell))]
    word_length = max(len(word) for text in texts for word in re.split("[ _]", text))
    return word_length <= MAX_LINE_LENGTH < max(map(len, texts))


def _format_header(title: str) -> str:
    """Break a long title at the space nearest to its middle."""
    spaces = [match.start() for match in re.finditer(r" (?=\w)", title)] if len(title) > 11 else []
    index = min(spaces, key=lambda index: abs(2 * index - len(title)), default=0)
    return _stack([rf"\textbf{{{escape_latex(part)}}}" for part in (title[:index], title[index:]) if part])


def _format_cell(cell: str | Cell, wrap: bool) -> str:
    """Braces keep a leading `[` or `*` from being read as an argument of the line break before it."""
    if isinstance(cell, str):
        return f"{{{escape_latex(cell)}}}"
    parts = (r"\bfseries ", cell.verdict), ("", cell.text), (r"\scriptsize ", cell.detail)
    lines = [f"{{{font}{escape_latex(text)}}}" for font, text in parts if text]
    return " ".join(lines) if wrap else _stack(lines)


def _stack(lines: list[str]) -> str:
    return r"\srcgstack{" + r"\\[-3pt]".join(lines) + "}" if len(lines) > 1 else "".join(lines)
