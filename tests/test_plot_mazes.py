"""How `ennui.plot` draws what happened in a maze."""

import ennui
import pytest
from drawing import colour_at, panels, ticks

pytestmark = pytest.mark.filterwarnings("ignore:.*ended capped")


@pytest.fixture(scope="module")
def rests():
    return ennui.simulate("replay", 4, grid={"tau": [0.04, 1]}, record=["rest_map", "events"])


def test_a_transposed_rest_map_lies_on_its_maze(rests):
    axes, _ = panels(rests[["rest_map"]].transpose("column", "row", ...))
    assert axes.get_xlabel() == "Column"
    assert colour_at(axes, 0, 2) == pytest.approx(rests.rest_map[0, :, 2, 0].mean().item())


def test_a_part_of_a_rest_map_keeps_its_rows(rests):
    axes, _ = panels(rests[["rest_map"]].isel(row=slice(2, None)))
    assert list(ticks(axes.yaxis)) == ["2", "3", "4", "5"]


def test_a_difference_of_rest_maps_shows_its_negative_values(rests):
    difference = rests[["rest_map"]].isel(condition=[1])
    difference["rest_map"] = difference.rest_map - rests.rest_map.values[:1]
    (axes,) = panels(difference)
    assert axes.collections[0].get_clim()[0] == difference.rest_map.mean("seed").min() < 0


def test_participants_in_different_mazes_are_drawn_on_neither():
    people = {"maze": ["easy", "hard"]}
    (axes,) = panels(ennui.simulate("replay", participants=people, keep=["rest_map"]))
    assert not axes.texts


def test_events_are_not_given_to_conditions_that_were_reordered(rests):
    reordered = ennui.unstack(rests).sortby("tau", ascending=False)
    assert "Run" not in [axes.get_ylabel() for axes in panels(reordered)]
