"""The look of Ennui's figures, and how one is put together from panels and saved.

Figures are drawn without pyplot, so no display is needed. Ennui's look applies only to the rcParams
that the user has left at Matplotlib's defaults.
"""

import contextlib
import io
import math
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.text import Text

from ennui.errors import BadInput, printable
from ennui.exports import check_export, exporting

Panel = Callable[[Axes], None]
"""A function that draws one part of a figure into the axes that it is given."""

_LONGEST_WORD = 44  # characters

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
PANEL_FONT_POINTS = 9
"""The size of text that fits in a panel of PANEL_INCHES. Panels grow in proportion to it."""
_LEGEND_COLUMN_INCHES = 2.6
_REMARK_CHARACTERS = 55  # that fit under one panel
_FORMATS = (".png", ".svg", ".pdf")
_MAKER = "Ennui, with Matplotlib"
_SETTINGS: Any = {
    "axes.titlesize": "medium",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.min_exponent": 4,
    "legend.frameon": False,
    "legend.fontsize": "small",
    "legend.title_fontsize": "small",
    "lines.markersize": 4,
    "svg.fonttype": "none",
    "svg.hashsalt": "ennui",
    "pdf.fonttype": 42,
    "savefig.dpi": 200,
}
_WITHOUT_TEX: Any = {"text.usetex": False}  # which would read names and "95%" as markup


def _is_set(key: Any) -> bool:
    """Tell whether the user has changed an rcParam from Matplotlib's default."""
    return bool(mpl.rcParams[key] != mpl.rcParamsDefault[key])


def _styled() -> contextlib.AbstractContextManager[None]:
    """Apply those of Ennui's settings that the user has not set, for the time of a `with`."""
    unset: Any = {key: value for key, value in _SETTINGS.items() if not _is_set(key)}
    return mpl.rc_context(unset | _WITHOUT_TEX)


def literal(text: object, width: int = 44) -> str:
    """Wrap a user's text to at most three lines, and keep it from being read as mathematics."""
    lines = _wrapped(str(text), width)
    if len(lines) > 3:
        lines = [*lines[:2], f"{lines[2]} ..."]
    return _escaped("\n".join(lines))


def _wrapped(text: str, width: int) -> list[str]:
    """Break a text only between words. A word that would not fit in a whole panel is cut short."""
    words = [
        word if len(word) <= _LONGEST_WORD else f"{word[:_LONGEST_WORD]}..."
        for word in printable(text).split(" ")
    ]
    return textwrap.wrap(" ".join(words), width, break_long_words=False, break_on_hyphens=False)


def _escaped(text: str) -> str:
    return text.replace("$", r"\$") if mpl.rcParams["text.parse_math"] else text


def ordered_colours(count: int) -> list[Any]:
    """Give colours along the default colour map, for lines that have an order."""
    return list(mpl.colormaps.get_cmap(mpl.rcParams["image.cmap"])(np.linspace(0, 0.85, count)))


def distinct_colours(count: int) -> list[str]:
    """Give colours for things that have no order: the user's cycle, if it is set and has enough."""
    cycle = mpl.rcParams["axes.prop_cycle"].by_key().get("color", [])
    for palette in (cycle if _is_set("axes.prop_cycle") else [], COLOURS):
        if len(palette) >= count:
            return [to_hex(colour) for colour in palette[:count]]
    return [to_hex(colour) for colour in ordered_colours(count)]


def ink() -> Any:
    """Give the colour of marks that belong to no series, which is that of text."""
    return mpl.rcParams["text.color"]


def _text_scale() -> float:
    return float(mpl.rcParams["font.size"] / PANEL_FONT_POINTS)


class _ComposedFigure(Figure):
    """A figure of Ennui's own. A notebook shows it even if pyplot was never imported."""

    is_being_composed = False

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi="figure")
        return image.getvalue()


def compose(
    panels: Sequence[Panel],
    lettered: bool = False,
    remark: str = "",
    inches: tuple[float, float] | None = None,
) -> Figure:
    """Draw panels of this size into one figure, with the remark beneath them.

    They stand in rows of three, except that four make a square. A panel's size is by default the
    user's `figure.figsize`, if that is set.
    """
    columns = 2 if len(panels) == 4 else min(3, len(panels))
    rows = math.ceil(len(panels) / columns)
    if inches:
        width, height = inches
    elif _is_set("figure.figsize"):
        width, height = mpl.rcParams["figure.figsize"]
    else:
        width, height = (length * _text_scale() for length in PANEL_INCHES)
    with _styled():
        figure = _ComposedFigure((width * columns, height * rows), layout="constrained")
        figure.is_being_composed = True
        for index, draw in enumerate(panels):
            axes = figure.add_subplot(rows, columns, index + 1)
            draw(axes)
            if lettered:
                add_letter(axes, index)
        figure.is_being_composed = False
        if remark:
            text = _wrapped_remark(remark, figure.get_figwidth())
            figure.supxlabel(text, color=VERMILION, fontsize="medium")
    return figure


def draw_into(axes: Axes, panel: Panel, remark: str = "") -> Figure:
    """Draw a panel into a user's axes, in their style, and give the figure that holds them."""
    figure = axes.figure.figure
    users_texts = list(axes.texts)
    with mpl.rc_context(_WITHOUT_TEX):
        panel(axes)
        if remark:
            axes.annotate(
                _wrapped_remark(remark, axes.bbox.width / figure.dpi),
                (0.5, 0),
                (0, -3),
                xycoords=axes.xaxis.label,
                textcoords="offset points",
                ha="center",
                va="top",
                color=VERMILION,
            )
        for text in axes.findobj(Text):  # the title and the labels were made with the axes
            if text not in users_texts:
                text.set_usetex(False)
    return figure


def _wrapped_remark(remark: str, inches: float) -> str:
    """Wrap the whole of a remark to this width."""
    characters = _REMARK_CHARACTERS * inches / (PANEL_INCHES[0] * _text_scale())
    return _escaped("\n".join(_wrapped(remark, max(int(characters), 20))))


def shared_legend(axes: Axes, handles: Sequence[Any], names: Sequence[str], title: str) -> None:
    """Put a legend above all the panels, unless there is one. In a user's axes it goes inside."""
    figure = axes.figure.figure
    if not getattr(figure, "is_being_composed", False):
        axes.legend(handles, names, title=literal(title, 30))
        return
    if figure.legends:
        return
    columns = max(int(figure.get_figwidth() / (_LEGEND_COLUMN_INCHES * _text_scale())), 1)
    title = literal(title, 44 * columns)
    legend = figure.legend(handles, names, loc="outside upper center", ncols=columns, title=title)
    if not _is_set("figure.figsize"):
        legend_inches = legend.get_window_extent().height / figure.dpi
        figure.set_figheight(figure.get_figheight() + legend_inches)


def title_of(axes: Axes) -> str:
    """Read a panel's title, wherever the style has put it."""
    return axes.get_title("left") or axes.get_title("center") or axes.get_title("right")


def add_letter(axes: Axes, index: int) -> None:
    """Begin a panel's title with its letter: (a) for the first."""
    letter = chr(ord("a") + index)
    with _styled():
        axes.set_title(f"({letter})  {title_of(axes)}")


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
    with _styled():
        figure.savefig(target, format=kind, metadata={maker_key: _MAKER})


def save(figure: Figure, path: Path, overwrite: bool = False) -> None:
    """Export a figure as the kind of image that the path's suffix names."""
    kind = path.suffix.lower().removeprefix(".")
    with exporting(path, overwrite) as temporary:
        write(figure, temporary, kind)
