"""The marks that figures are made of: bands, intervals and legends."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullLocator
from scipy.special import stdtrit

from ennui.analysis.summaries import Moments
from ennui.arrays import Array
from ennui.plots.style import COLOURS
from ennui.store.result import windows


def mean_and_margin(values: xr.DataArray) -> tuple[Array, Array]:
    """Each condition's mean over its good seeds, and half of the 95% confidence interval."""
    values = values.transpose("condition", "seed", ...)
    conditions, seeds, *shape = values.shape
    moments = Moments(conditions, tuple(shape))
    for rows, columns, numbers in windows(conditions, seeds, 8 * int(np.prod(shape))):
        block = values.variable[rows, columns].values.astype(float)
        moments.add(numbers // seeds, block.reshape(len(numbers), *shape))
    return moments.mean, moments.sem * stdtrit((moments.count - 1).clip(min=1), 0.975)


def empty_runs(values: xr.DataArray) -> Array:
    """How many of each condition's runs have no number."""
    conditions, seeds, *shape = values.shape
    counts = np.zeros(conditions, int)
    for rows, columns, numbers in windows(conditions, seeds, 8 * int(np.prod(shape))):
        block = values.variable[rows, columns].isnull().values.reshape(len(numbers), -1)
        np.add.at(counts, numbers // seeds, block.all(axis=1))
    return counts


def band(axes: Axes, x: Any, mean: Array, margin: Array, colour: Any, **line: Any) -> Any:
    axes.fill_between(x, mean - margin, mean + margin, color=colour, alpha=0.2, linewidth=0)
    if np.asarray(x).dtype.kind == "i" and axes.get_xscale() == "linear":
        axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    if len(x) == 1:
        line.setdefault("marker", "o")
    return axes.plot(x, mean, color=colour, **line)[0]


def legend_above(
    axes: Axes, handles: Sequence[Any], names: Sequence[str], title: str | None = None
) -> None:
    """In room made for it over the data, so that it covers none."""
    lines = -(-len(names) // max(1, min(4, 52 // (max(map(len, names)) + 6))))
    columns, rows = -(-len(names) // lines), lines + bool(title)
    bottom, top = axes.get_ylim()
    axes.set_ylim(bottom, bottom + (top - bottom) / (1 - 0.07 * rows))
    axes.legend(
        handles, names, title=title, loc="upper right", ncols=columns, borderaxespad=0,
        borderpad=0, columnspacing=1.2, handlelength=1.6, labelspacing=0.3,
    )  # fmt: skip


def intervals(axes: Axes, names: Sequence[str], mean: Array, margin: Array) -> None:
    axes.errorbar(range(len(names)), mean, margin, fmt="o", color=COLOURS[0], capsize=3)
    slant: dict[str, Any] = {}
    if len(names) > 8:
        slant = {"rotation": 90, "fontsize": 7}
    elif len(names) * max(map(len, names)) > 42:
        slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(range(len(names)), names, **slant)
    axes.set_xlim(-0.6, len(names) - 0.4)


def phase_lines(axes: Axes, names: Sequence[str], lengths: Sequence[int], first: float = 0) -> None:
    """Where each phase begins, on a course whose first point is at `first`."""
    starts = first - 0.5 + np.cumsum([0, *lengths[:-1]])
    for start in np.unique(starts):
        here = [
            name
            for name, at in zip(names, starts, strict=True)
            if at == start and not name.isdigit()
        ]
        if start > first:
            axes.axvline(start, color=COLOURS[7], linewidth=0.8, linestyle=":")
        style: dict[str, Any] = {"rotation": 90, "va": "top", "fontsize": 7, "color": "#555555"}
        axes.text(
            start,
            0.99,
            "\n" + ", ".join(here),
            transform=axes.get_xaxis_transform(),
            linespacing=0.4,
            **style,
        )


def log_x_if_wide(axes: Axes, x: Array) -> None:
    if x.min() > 0 and x.max() >= 20 * x.min() and np.median(x) < 0.3 * x.max():
        axes.set_xscale("log")
        if len(ticks := np.unique(x)) <= 8:
            axes.set_xticks(ticks, [f"{tick:.3g}" for tick in ticks])
            axes.xaxis.set_minor_locator(NullLocator())
