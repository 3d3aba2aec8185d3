"""Where `ennui.plot` puts a result's factors: their values, order, scales and labels."""

import itertools

import ennui
import numpy as np
import pytest
import xarray as xr
from drawing import BRIEF, GAMMAS, TAUS, colour_at, legend_names, panels, replays, ticks

pytestmark = pytest.mark.filterwarnings("ignore:.*ended capped")


def assert_is_map_of(axes, means):
    x, y = axes.get_xlabel(), axes.get_ylabel()
    assert {x, y} == set(means.dims)
    assert not axes.xaxis_inverted() and not axes.yaxis_inverted()
    for across, up in itertools.product(means[x].values, means[y].values):
        assert colour_at(axes, across, up) == pytest.approx(means.sel({x: across, y: up}).item())


@pytest.fixture(scope="module")
def grid():
    return replays(grid={"gamma": GAMMAS, "tau": TAUS})


# Results that were rearranged


@pytest.mark.parametrize(
    "arrange",
    [
        lambda result: result,
        lambda result: result.total_replays,
        lambda result: result.isel(condition=slice(None, None, -1)),
        lambda result: result.total_replays.set_index(condition=["gamma", "tau"]),
        lambda result: ennui.unstack(result),
        lambda result: ennui.unstack(result).drop_attrs(),
        lambda result: ennui.unstack(result).total_replays,
        lambda result: ennui.unstack(result).total_replays.transpose("seed", "tau", "gamma"),
        lambda result: ennui.unstack(result).total_replays.sortby("tau", ascending=False),
    ],
)
def test_a_map_has_each_mean_at_its_values_however_the_result_is_arranged(grid, arrange):
    (axes,) = panels(arrange(grid))
    assert_is_map_of(axes, ennui.unstack(grid).total_replays.mean("seed"))


@pytest.mark.parametrize("choose", [lambda each: each, lambda each: each.total_replays])
def test_a_difference_of_two_results_is_a_map(grid, choose):
    first = ennui.unstack(grid)
    second = ennui.unstack(replays(grid={"gamma": GAMMAS, "tau": TAUS}, beta=1))
    (axes,) = panels(choose(first) - choose(second))
    assert_is_map_of(axes, (first - second).total_replays.mean("seed"))


@pytest.mark.parametrize(
    "reduce",
    [
        lambda result: ennui.unstack(result).total_replays.sel(gamma=0.9),
        lambda result: ennui.unstack(result).total_replays.mean("gamma"),
        lambda result: result.total_replays.groupby("tau").mean(),
        lambda result: result.total_replays[:5].swap_dims(condition="tau"),
    ],
)
def test_one_factor_that_is_left_makes_a_sweep(grid, reduce):
    reduced = reduce(grid)
    (axes,) = panels(reduced)
    assert axes.get_xlabel() == "tau"
    np.testing.assert_array_equal(axes.lines[0].get_xdata(), sorted(TAUS))
    np.testing.assert_allclose(axes.lines[0].get_ydata(), reduced.mean("seed").sortby("tau"))


def test_unstacked_pools_make_a_map():
    means = ennui.unstack(replays(4, pool=2, grid={"gamma": GAMMAS, "tau": TAUS})).total_replays
    (axes,) = panels(means)
    assert_is_map_of(axes, means.mean("pool"))


def test_an_unstacked_course_has_a_line_for_each_level_in_colours_that_rise():
    steps = ennui.unstack(ennui.simulate("replay", 3, grid={"tau": [1, 0.1, 0.5]})).steps
    (axes,) = panels(steps.isel(episode=[9, 5, 7]))
    assert legend_names(axes.figure.legends[0]) == ["tau=1", "tau=0.1", "tau=0.5"]
    assert axes.get_xlabel() == "episode"
    for line, expected in zip(axes.lines, steps.mean("seed"), strict=True):
        np.testing.assert_array_equal(line.get_xdata(), [5, 7, 9])
        np.testing.assert_allclose(line.get_ydata(), expected[[5, 7, 9]])
    greens = [line.get_color()[1] for line in axes.lines]
    assert greens[1] < greens[2] < greens[0]


def test_results_that_were_concatenated_are_told_apart():
    both = [replays(beta=beta).total_replays for beta in (1, 5)]
    (axes,) = panels(xr.concat(both, xr.DataArray(["low", "high"], dims="group")))
    assert list(ticks(axes.xaxis)) == ["low", "high"]
    np.testing.assert_allclose(axes.lines[0].get_ydata().astype(float), np.mean(both, (1, 2)))


def test_a_dimension_that_lost_its_values_is_called_an_index(grid):
    (axes,) = panels(ennui.unstack(grid).total_replays.drop_vars("tau"))
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("tau (index)", "gamma")


def test_a_variable_is_not_repeated_along_a_factor_that_it_lacks(grid):
    result = ennui.unstack(grid)
    assert len(panels(result.assign(overall=result.total_replays.mean("tau")))) == 1


def test_an_unstacked_table_is_named_by_its_columns_and_not_by_its_rows_numbers():
    result = replays(conditions={"beta": [1, 1, 5], "gamma": [0.5, 0.9, 0.9]})
    (axes,) = panels(ennui.unstack(result))
    assert list(ticks(axes.xaxis)) == ["1, 0.5", "1, 0.9", "5, 0.9"]


def test_an_empty_selection_is_refused(grid):
    with pytest.raises(ennui.BadInput, match="holds no runs"):
        ennui.plot(ennui.unstack(grid).isel(tau=[]))


def test_an_image_of_a_selection_keeps_its_coordinates():
    weights = ennui.simulate("control", 2, steps=2, record=["weights"], **BRIEF).w1
    chosen = weights.isel(time=-1, hidden_unit=[7, 3, 5], input_unit=slice(2, None))
    (axes,) = panels(chosen)
    assert ticks(axes.yaxis) == {"3": 3, "5": 5, "7": 7}
    assert colour_at(axes, 2, 7) == pytest.approx(weights[0, :, -1, 7, 2].mean().item())


# Scales and levels


@pytest.mark.parametrize(
    ("levels", "scale"),
    [
        ([0.5, 0.52, 0.54, 0.9], "linear"),
        ([0.9991, 0.9992, 0.9995], "linear"),
        (np.geomspace(1e-4, 10, 7).tolist(), "log"),
        ([0.001, 0.0011, 0.0012, 0.1, 10], "log"),
        ([0, 0.01, 0.1, 1, 10], "symlog"),
    ],
)
def test_ticks_stand_at_their_values_and_do_not_overprint(levels, scale):
    result = replays(grid={"gamma": [0.5, 0.9], "beta": levels})
    (axes,) = panels(result)
    assert axes.get_xscale() == scale
    assert_is_map_of(axes, ennui.unstack(result).total_replays.mean("seed"))
    found = ticks(axes.xaxis)
    assert len(found) >= 2
    assert [float(text) for text in found] == pytest.approx(list(found.values()), rel=0.005)
    boxes = [label.get_window_extent() for label in axes.get_xticklabels()]
    assert not any(left.overlaps(right) for left, right in itertools.pairwise(boxes))


def test_booleans_and_texts_name_their_cells():
    result = replays(grid={"known_map": [True, False], "maze": ["hard", "easy"]})
    (axes,) = panels(ennui.unstack(result).total_replays)
    assert ticks(axes.yaxis) == {"true": 0, "false": 1}
    assert ticks(axes.xaxis) == {"hard": 0, "easy": 1}
    assert colour_at(axes, 0, 1) == pytest.approx(result.total_replays[2].mean().item())


def test_a_table_is_named_by_all_of_its_columns():
    table = {"beta": [1, 1, 5], "gamma": [0.5, 0.9, 0.9]}
    (axes,) = panels(replays(conditions=table))
    assert list(ticks(axes.xaxis)) == ["1, 0.5", "1, 0.9", "5, 0.9"]
    (axes,) = panels(replays(conditions=table, grid={"tau": [0.1, 0.2]}))
    assert axes.get_ylabel() == "beta, gamma"
    assert list(ticks(axes.yaxis)) == ["1, 0.5", "1, 0.9", "5, 0.9"]


@pytest.mark.parametrize("choose", [lambda each: each, lambda each: each.total_replays])
def test_a_third_factor_gets_a_map_for_each_level_on_one_colour_scale(choose):
    result = replays(grid={"maze": ["hard", "easy"], "gamma": GAMMAS[:3], "tau": TAUS})
    means = ennui.unstack(result).total_replays.mean("seed")
    for axes, maze in zip(panels(choose(result)), ["hard", "easy"], strict=True):
        assert axes.get_title("left").endswith(f"maze={maze}")
        assert_is_map_of(axes, means.sel(maze=maze))
        assert axes.collections[0].get_clim() == pytest.approx(
            (means.values.min(), means.values.max())
        )


def test_a_figure_says_when_it_shows_only_some_maps():
    levels = [0.5, 0.6, 0.7, 0.8]
    found = panels(replays(1, grid=dict.fromkeys(["gamma", "tau", "beta", "reward_scale"], levels)))
    assert len(found) == 12
    assert "12 of 16 maps" in found[0].get_title("left").replace("\n", " ")


def test_a_users_text_is_not_read_as_mathematics():
    table = {"label": ["$x^$", "_b"], "beta": [1, 2]}
    (axes,) = panels(replays(conditions=table, grid={"tau": [0.1, 0.2]}))
    assert list(ticks(axes.yaxis)) == [r"\$x^\$", "_b"]
