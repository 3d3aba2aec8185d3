"""The marks that figures are made of: bands, intervals, mazes and rasters."""

import json
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator, NullLocator
from scipy.special import stdtrit

from ennui.analysis.moments import Moments
from ennui.models.declaration import Array
from ennui.plots.style import COLOURS
from ennui.store.dataset import events
from ennui.store.reading import windows

RASTER_RUNS = 10
_MOST_SPIKES = 20_000


def mean_and_margin(values: xr.DataArray) -> tuple[Array, Array]:
    """Each condition's mean over its good seeds, and half of the 95% confidence interval."""
    values = values.transpose("condition", "seed", ...)
    conditions, seeds, *shape = values.shape
    moments = Moments(conditions, tuple(shape))
    for rows, columns, numbers in windows(conditions, seeds, 8 * int(np.prod(shape))):
        block = values.variable[rows, columns].values.astype(float)
        moments.add(numbers // seeds, block.reshape(len(numbers), *shape))
    return moments.mean, moments.sem * stdtrit((moments.count - 1).clip(min=1), 0.975)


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


def log_x_if_wide(axes: Axes, x: Array) -> None:
    if x.min() > 0 and x.max() >= 20 * x.min() and np.median(x) < 0.3 * x.max():
        axes.set_xscale("log")
        if len(ticks := np.unique(x)) <= 8:
            axes.set_xticks(ticks, [f"{tick:.3g}" for tick in ticks])
            axes.xaxis.set_minor_locator(NullLocator())


def maze_cells(result: xr.Dataset, position: int) -> Array:
    """The marks, by row and column, of the maze of the condition at this position."""
    study = json.loads(result.attrs["study"])
    name = result["maze"].values[position] if "maze" in result.coords else study["params"]["maze"]
    lines = study["documents"]["maze"][name].splitlines()
    return np.array([list(line) for line in lines if "=" not in line])


def maze(axes: Axes, cells: Array, rests: Array | None = None) -> None:
    height, width = cells.shape
    heat = np.zeros(cells.shape) if rests is None else np.nan_to_num(rests[:height, :width])
    colours = mpl.colormaps["Oranges" if rests is not None else "binary"].with_extremes(
        bad="#4d4d4d"
    )
    top = heat.max() or 1.0
    image = axes.pcolormesh(
        np.arange(width + 1) - 0.5,
        np.arange(height + 1) - 0.5,
        np.ma.masked_where(cells == "#", heat),
        cmap=colours,
        vmin=0,
        vmax=top,
        edgecolors="#cccccc",
        linewidth=0.4 * (width <= 30),
    )
    for row, column in np.argwhere(np.char.isalpha(cells))[:200]:
        ink = "white" if heat[row, column] > 0.6 * top else "black"
        axes.text(
            column, row, cells[row, column], ha="center", va="center", weight="bold", color=ink
        )
    axes.add_patch(Rectangle((-0.5, -0.5), width, height, fill=False, linewidth=0.8, clip_on=False))
    axes.set(xlabel="Column", ylabel="Row", aspect="equal", ylim=(height - 0.5, -0.5))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(10, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    if rests is not None:
        axes.figure.colorbar(
            image, cax=axes.inset_axes((1.04, 0, 0.04, 1)), label="Replays in a run"
        )


def replay_times(result: xr.Dataset, condition: int, from_episode: int = 0) -> list[Array]:
    """When the first few runs replayed, counted from the start of `from_episode`."""
    found = []
    for seed in result["seed"].values[:RASTER_RUNS]:
        log = events(result, condition, seed)
        log = log[log.event_episode >= from_episode] if from_episode else log
        found.append((log.event_time - log.event_time.min())[log.event_kind == 1].to_numpy())
    return found


def raster(axes: Axes, times: list[Array]) -> None:
    for run, spikes in enumerate(times, start=1):
        # Spikes closer together than any screen can show are drawn once.
        grain = max(spikes.max(initial=0), 1) / _MOST_SPIKES
        axes.vlines(
            np.unique(np.round(spikes / grain)) * grain,
            run - 0.4,
            run + 0.4,
            COLOURS[0],
            linewidth=0.5,
        )
    axes.set(ylabel="Run", yticks=range(1, len(times) + 1), ylim=(len(times) + 0.6, 0.4))
    axes.set_xlim(left=0)
