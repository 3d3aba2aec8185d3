"""Small results to draw, and ways to read what a figure shows."""

import ennui
import numpy as np

GAMMAS = [0.95, 0.9, 0.6, 0.5, 0.45]
TAUS = [0.3, 0.1, 0.2, 0.8, 0.9]
CAPS = {"max_steps": [800, 10**6]}
BRIEF = {"iterations": 0, "pretrain_steps": 5}


def replays(seeds=3, **study):
    return ennui.simulate("replay", seeds, episodes=3, keep=["total_replays"], **study)


def panels(drawn):
    figure = ennui.plot(drawn)
    figure.draw_without_rendering()
    return [axes for axes in figure.axes if axes.get_label() != "<colorbar>"]


def ticks(axis):
    low, high = sorted(axis.get_view_interval())
    labelled = zip(axis.get_ticklocs(), axis.get_ticklabels(), strict=True)
    return {text.get_text(): place for place, text in labelled if low <= place <= high}


def colour_at(axes, x, y):
    """The value of the cell that covers a point."""
    mesh = axes.collections[0]
    corners = mesh.get_coordinates()
    column = np.searchsorted(corners[0, :, 0], x) - 1
    row = np.searchsorted(corners[:, 0, 1], y) - 1
    return mesh.get_array()[row, column]


def legend_names(legend):
    return [text.get_text().replace("\n", " ") for text in legend.get_texts()]
