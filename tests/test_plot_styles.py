"""`ennui.plot` with the user's own axes and matplotlib settings."""

from pathlib import Path

import ennui
import matplotlib as mpl
import numpy as np
import pytest
from drawing import CAPS, GAMMAS, TAUS, legend_names, panels, replays
from helpers import cli
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from PIL import Image

pytestmark = pytest.mark.filterwarnings("ignore:.*ended capped")


@pytest.fixture(scope="module")
def grid():
    return replays(grid={"gamma": GAMMAS, "tau": TAUS})


def test_one_panel_goes_into_the_users_axes_with_its_legend_and_remark():
    result = ennui.simulate("replay", 40, grid=CAPS)
    figure = Figure((7, 3))
    left, right = figure.subplots(1, 2)
    assert ennui.plot(result.steps, ax=right) is figure
    assert figure.axes == [left, right] and not left.has_data()
    assert not figure.legends and not figure.texts and figure.get_figheight() == 3
    np.testing.assert_allclose(right.lines[1].get_ydata(), result.steps[1].mean("seed"))
    assert legend_names(right.get_legend())[1] == "max_steps=1000000"
    assert "of 80 runs" in right.texts[0].get_text()


def test_axes_are_refused_and_left_empty_if_several_panels_are_needed():
    result = ennui.simulate("replay", 2)[["steps", "replays"]]
    both = Figure().subplots(1, 2)
    with pytest.raises(ennui.BadInput, match="ax holds one panel, and this makes 2"):
        ennui.plot(result, ax=both[0])
    assert not both[0].has_data()
    with pytest.raises(ennui.BadInput, match="one matplotlib Axes, not ndarray"):
        ennui.plot(result, ax=both)


def test_the_users_rcparams_win_and_stay_as_they_were(grid):
    style = {
        "font.size": 14,
        "axes.titlelocation": "right",
        "lines.linewidth": 3,
        "figure.figsize": (5, 4),
        "axes.prop_cycle": mpl.cycler(color=["red", "black"]),
        "image.cmap": "magma",
    }
    with mpl.rc_context(style):
        before = dict(mpl.rcParams.copy())
        (axes,) = panels(ennui.simulate("replay", 2, grid={"maze": ["easy", "hard"]}).steps)
        (heat_map,) = panels(grid)
        assert dict(mpl.rcParams.copy()) == before
    assert axes.xaxis.label.get_fontsize() == 14 and axes.get_title("right")
    assert [to_hex(line.get_color()) for line in axes.lines] == ["#ff0000", "#000000"]
    assert axes.lines[0].get_linewidth() == 3
    assert axes.figure.get_size_inches().tolist() == [5, 4]
    assert heat_map.collections[0].get_cmap().name == "magma"


def test_names_are_not_read_as_tex(grid):
    with mpl.rc_context({"text.usetex": True}):
        axes = Figure().subplots()
        ennui.plot(grid, ax=axes)
        for each in (axes, ennui.plot(grid).axes[0]):
            assert not each.xaxis.label.get_usetex()


def test_the_command_follows_a_matplotlibrc():
    Path("matplotlibrc").write_text("savefig.dpi: 50\nfigure.figsize: 4, 3")
    ennui.run({"model": "replay", "seeds": 2, "keep": ["total_steps"]}, "out.h5")
    assert cli("plot", "out.h5").returncode == 0
    with Image.open("out.png") as image:
        assert image.size == (200, 150)
