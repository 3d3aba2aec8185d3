"""How `ennui.plot` draws fits and power curves."""

import ennui
import numpy as np
import pytest
from drawing import panels, replays, ticks
from helpers import DATA, loaded

pytestmark = pytest.mark.filterwarnings("ignore:.*ended capped")


def test_a_fits_titles_and_legend_name_only_what_is_drawn():
    fit = loaded(DATA / "format_2_fit.h5")  # which has no predictions
    assert "Bands" not in ennui.plot(fit).legends[0].get_title().get_text()
    assert [axes.get_title("left") for axes in panels(fit[["beta"]])] == ["Estimates and median"]


@pytest.mark.parametrize("name", ["format_2_fit.h5", "format_4_fit.h5"])
def test_one_variable_of_a_fit_is_drawn_by_candidate(name):
    beta = loaded(DATA / name).beta
    (axes,) = panels(beta)
    assert list(ticks(axes.xaxis)) == beta.candidate.values.tolist()
    np.testing.assert_allclose(axes.lines[0].get_ydata().astype(float), beta.mean("participant"))


def test_a_power_curve_rises_from_left_to_right():
    result = replays(20, grid={"tau": [0.04, 1]})
    curve = ennui.power_curve(result, "total_replays", {"tau": 0.04}, {"tau": 1}, [50, 5, 20])
    (axes,) = panels(curve)
    np.testing.assert_array_equal(axes.lines[1].get_xdata(), [5, 20, 50])
    np.testing.assert_array_equal(axes.lines[1].get_ydata(), curve[[1, 2, 0]])
