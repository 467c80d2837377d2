"""The print style, a user's style file, and fallback fonts."""

import logging
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib import RcParams, font_manager, rcParams
from matplotlib.ft2font import FT2Font
from matplotlib.rcsetup import cycler

from srcg.core.errors import UserError

# Okabe and Ito's palette, which is safe for colour blindness, ordered so that neighbours differ in luminance.
COLOURS = "#0072b2", "#e69f00", "#000000", "#56b4e9", "#d55e00", "#009e73", "#cc79a7", "#999999"
LINE_STYLES = "-", (0, (4, 1.2)), "-.", (0, (4, 1, 1, 1, 1, 1))
MARKERS = "os^DvPX"
GREY, LIGHT_GREY, SHADING = "#59636e", "#b4bcc5", "#eceff2"

DEFAULTS = {
    "figure.figsize": (5.5, 4),  # each figure computes its own height
    "savefig.dpi": 220,
    "font.family": ["STIXGeneral"],  # ships with matplotlib, matches Times, and is quick to embed
    "font.size": 9,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": "medium",
    "axes.titlepad": 3,
    "legend.fontsize": "medium",
    "legend.frameon": False,
    "lines.linewidth": 1.1,
    "lines.markersize": 3,
    "image.cmap": "magma",
    "image.interpolation": "none",
    **{f"{axis}tick.major.{key}": value for axis in "xy" for key, value in (("size", 2), ("pad", 2), ("width", 0.6))},
    **{f"{axis}tick.labelsize": "small" for axis in "xy"},
}
# A style file cannot override these.
REQUIRED = {
    "text.parse_math": False,  # labels are users' text
    "text.usetex": False,
    "pdf.fonttype": 42,  # embedded TrueType; publishers reject Type 3
    "pdf.use14corefonts": False,
    "svg.hashsalt": "srcg",  # reproducible element ids
    "savefig.bbox": "standard",  # keeps the requested width
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "axes.titley": 1.0,  # otherwise matplotlib measures every tick label to position a title
}


def read_style_file(path: Path) -> dict[str, Any]:
    """Parse a .mplstyle file. matplotlib's own reader skips invalid lines, which would hide a misspelt key."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise UserError(f"{path}: a style file must be UTF-8 text") from None
    params: Any = RcParams()  # validates on assignment
    for line_number, line in enumerate(lines, 1):
        if content := re.sub(r'("[^"]*")|#.*', r"\1", line).strip():
            key, _, value = (part.strip() for part in content.partition(":"))
            if key not in rcParams:
                raise UserError(f"{path}: line {line_number}: {key!r} is not a matplotlib setting")
            try:
                params[key] = value.strip('"')
            except ValueError as error:
                raise UserError(f"{path}: line {line_number}: {error}") from None
    return dict(params)


@contextmanager
def use_style(overrides: Mapping[str, Any] | None = None, text: str = "") -> Iterator[None]:
    """Apply the style with `overrides`, and fonts that cover `text`. The user's matplotlibrc has no effect."""
    styles: list[Any] = ["default", DEFAULTS, dict(overrides or {}), REQUIRED]
    with matplotlib.style.context(styles), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # _find_fallback_fonts logs them once
        font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
        if missing := frozenset(
            char for char in set(text) if char.isprintable() and not font.get_char_index(ord(char))
        ):
            rcParams["font.family"] = [*rcParams["font.family"], *_find_fallback_fonts(missing)]
        yield


def get_series_style(index: int) -> dict[str, Any]:
    """Return line properties that tell series `index` apart without colour too."""
    cycle = list(rcParams["axes.prop_cycle"])
    defaults = {
        "color": "black",
        "linestyle": LINE_STYLES[index % len(LINE_STYLES)],
        "marker": MARKERS[index % len(MARKERS)],
    }
    return defaults | cycle[index % len(cycle)]


@cache
def _find_fallback_fonts(characters: frozenset[str]) -> list[str]:
    """Register and return font families that cover `characters`. Regular TrueType faces come first."""
    bundled, families, missing = font_manager.findfont("DejaVu Sans"), [], set(characters)
    installed = sorted(font_manager.findSystemFonts(), key=lambda path: (path.endswith(".otf"), "Bold" in path, path))
    for path in (bundled, *installed):
        with suppress(RuntimeError, OSError):  # a file that FreeType cannot read or scale
            font = FT2Font(path)
            if font.scalable and (covered := {char for char in missing if font.get_char_index(ord(char))}):
                font_manager.fontManager.addfont(path)
                families.append(font.family_name)
                missing -= covered
        if not missing:
            return families
    logging.getLogger(__name__).warning("No installed font has the characters %s", "".join(sorted(missing))[:40])
    return families
