"""The look of Ennui's figures, and how one is put together from panels and saved.

Figures are drawn without pyplot, so no display is needed.
"""

import io
import math
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ennui.errors import BadInput, printable
from ennui.exports import check_export, exporting

Panel = Callable[[Axes], None]
"""A function that draws one part of a figure into the axes that it is given."""

# The palette of Okabe & Ito, which is safe for colour blindness.
BLUE = "#0072B2"
VERMILION = "#D55E00"
GREEN = "#009E73"
PURPLE = "#CC79A7"
ORANGE = "#E69F00"
SKY_BLUE = "#56B4E9"
BLACK = "#000000"
GREY = "#999999"
COLOURS = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY_BLUE, BLACK, GREY)

PANEL_INCHES = (3.9, 3.0)
_LEGEND_COLUMN_INCHES = 2.6
_REMARK_CHARACTERS = 55  # that fit under one panel
_FORMATS = (".png", ".svg", ".pdf")
_MAKER = "Ennui, with Matplotlib"
_SETTINGS: Any = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.min_exponent": 4,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "legend.title_fontsize": 8,
    "lines.linewidth": 1.6,
    "lines.markersize": 4,
    "svg.fonttype": "none",
    "svg.hashsalt": "ennui",
    "pdf.fonttype": 42,
    "text.usetex": False,
}


def literal(text: object, width: int = 44) -> str:
    """Wrap a user's text to at most three lines, and keep it from being read as mathematics."""
    lines = textwrap.wrap(printable(str(text)), width, max_lines=3, placeholder=" ...")
    return "\n".join(lines).replace("$", r"\$")


def ordered_colours(count: int) -> list[Any]:
    """Give colours from dark to light, for lines that have an order."""
    return list(mpl.colormaps["viridis"](np.linspace(0, 0.85, count)))


class _NotebookFigure(Figure):
    """A figure that a notebook shows even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=100)
        return image.getvalue()


def compose(
    panels: Sequence[Panel],
    lettered: bool = False,
    remark: str = "",
    inches: tuple[float, float] = PANEL_INCHES,
) -> Figure:
    """Draw panels of this size into one figure, with the remark beneath them.

    They stand in rows of three, except that four make a square.
    """
    columns = 2 if len(panels) == 4 else min(3, len(panels))
    rows = math.ceil(len(panels) / columns)
    width, height = inches
    with mpl.rc_context(_SETTINGS):
        figure = _NotebookFigure((width * columns, height * rows), layout="constrained")
        for index, draw in enumerate(panels):
            axes = figure.add_subplot(rows, columns, index + 1)
            draw(axes)
            if lettered:
                add_letter(axes, index)
        if remark:
            text = literal(remark, _REMARK_CHARACTERS * columns)
            figure.supxlabel(text, color=VERMILION, fontsize=9)
    return figure


def legend_on_top(axes: Axes, handles: Sequence[Any], names: Sequence[str], title: str) -> None:
    """Put one legend above all the panels, and make the figure taller to hold it."""
    figure = axes.figure.figure
    columns = int(figure.get_figwidth() / _LEGEND_COLUMN_INCHES)
    legend = figure.legend(handles, names, loc="outside upper center", ncols=columns, title=title)
    legend_inches = legend.get_window_extent().height / figure.dpi
    figure.set_figheight(figure.get_figheight() + legend_inches)


def add_letter(axes: Axes, index: int) -> None:
    """Begin a panel's title with its letter: (a) for the first."""
    letter = chr(ord("a") + index)
    with mpl.rc_context(_SETTINGS):
        axes.set_title(f"({letter})  {axes.get_title('left')}")


def check_image_name(path: Path, overwrite: bool, needed: Sequence[Path] = ()) -> None:
    """Refuse a path that names no known kind of image, or a file that must not be replaced."""
    if path.suffix.lower() not in _FORMATS:
        raise BadInput(
            f"cannot tell the kind of image from {path}. End it in {', '.join(_FORMATS)}."
        )
    check_export(path, overwrite, needed)


def write(figure: Figure, target: Path | IO[bytes], kind: str) -> None:
    """Write a figure as "png", "svg" or "pdf", with Ennui named as its maker."""
    maker_key = "Software" if kind == "png" else "Creator"
    with mpl.rc_context(_SETTINGS):
        figure.savefig(target, format=kind, dpi=200, metadata={maker_key: _MAKER})


def save(figure: Figure, path: Path, overwrite: bool = False) -> None:
    """Export a figure as the kind of image that the path's suffix names."""
    kind = path.suffix.lower().removeprefix(".")
    with exporting(path, overwrite) as temporary:
        write(figure, temporary, kind)
