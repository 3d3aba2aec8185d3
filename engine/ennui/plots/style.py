"""The look of Ennui's figures. They are drawn without pyplot, so no display is needed."""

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

# The palette of Okabe & Ito, which is safe for colour blindness.
COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999"
_FORMATS = (".png", ".svg", ".pdf")
PANEL_INCHES = 3.9, 3.0
_MAKER = "Ennui, with Matplotlib"
_LEGEND_INCHES = 2.6  # for one of its columns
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
    """Users' text, wrapped, and never taken for mathematics."""
    lines = textwrap.wrap(printable(str(text)), width, max_lines=3, placeholder=" ...")
    return "\n".join(lines).replace("$", r"\$")


def ordered_colours(count: int) -> list[Any]:
    return list(mpl.colormaps["viridis"](np.linspace(0, 0.85, count)))


class _Figure(Figure):
    """A notebook shows it even if pyplot was never imported."""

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
    columns = 2 if len(panels) == 4 else min(3, len(panels))
    rows, (width, height) = math.ceil(len(panels) / columns), inches
    with mpl.rc_context(_SETTINGS):
        figure = _Figure((width * columns, height * rows), layout="constrained")
        for index, draw in enumerate(panels):
            axes = figure.add_subplot(rows, columns, index + 1)
            draw(axes)
            if lettered:
                add_letter(axes, index)
        if remark:
            figure.supxlabel(literal(remark, 55 * columns), color=COLOURS[1], fontsize=9)
    return figure


def legend_on_top(axes: Axes, handles: Sequence[Any], names: Sequence[str], title: str) -> None:
    """One legend for the whole figure, which grows to hold it."""
    figure = axes.figure.figure
    columns = int(figure.get_figwidth() / _LEGEND_INCHES)
    legend = figure.legend(handles, names, loc="outside upper center", ncols=columns, title=title)
    figure.set_figheight(figure.get_figheight() + legend.get_window_extent().height / figure.dpi)


def add_letter(axes: Axes, index: int) -> None:
    with mpl.rc_context(_SETTINGS):
        axes.set_title(f"({chr(ord('a') + index)})  {axes.get_title('left')}")


def check_image_name(path: Path, overwrite: bool, needed: Sequence[Path] = ()) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise BadInput(
            f"cannot tell the kind of image from {path}. End it in {', '.join(_FORMATS)}."
        )
    check_export(path, overwrite, needed)


def write(figure: Figure, target: Path | IO[bytes], kind: str) -> None:
    with mpl.rc_context(_SETTINGS):
        maker = {"Software" if kind == "png" else "Creator": _MAKER}
        figure.savefig(target, format=kind, dpi=200, metadata=maker)


def save(figure: Figure, path: Path, overwrite: bool = False) -> None:
    with exporting(path, overwrite) as temporary:
        write(figure, temporary, path.suffix.lower()[1:])
