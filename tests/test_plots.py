"""What `ennui.plot` puts on the axes: values, order, spacing, labels, notes and style."""

import itertools
from pathlib import Path

import ennui
import matplotlib as mpl
import numpy as np
import pytest
import xarray as xr
from helpers import DATA, cli, loaded
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from PIL import Image

pytestmark = pytest.mark.filterwarnings("ignore:.*ended capped")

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


def assert_is_map_of(axes, means):
    x, y = axes.get_xlabel(), axes.get_ylabel()
    assert {x, y} == set(means.dims)
    assert not axes.xaxis_inverted() and not axes.yaxis_inverted()
    for across, up in itertools.product(means[x].values, means[y].values):
        assert colour_at(axes, across, up) == pytest.approx(means.sel({x: across, y: up}).item())


def remark(drawn):
    return ennui.plot(drawn).get_supxlabel().replace("\n", " ")


def legend_names(legend):
    return [text.get_text().replace("\n", " ") for text in legend.get_texts()]


def switches(axes):
    return [line.get_xdata()[0] for line in axes.lines if line.get_linestyle() == ":"]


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


# Time and phases


@pytest.mark.parametrize("choose", [lambda each: each[["fatigue_rate"]], lambda e: e.fatigue_rate])
@pytest.mark.parametrize("source", ["memory", "pools", "an earlier file"])
def test_runs_of_equal_duration_end_together(source, choose):
    if source == "an earlier file":
        result = loaded(DATA / "format_2_control.h5")
    else:
        table = {"dt": [0.02, 0.01], "steps": [4, 8]}
        pool = 2 if source == "pools" else None
        result = ennui.simulate("control", 4, conditions=table, pool=pool, **BRIEF)
    (axes,) = panels(choose(result))
    assert axes.get_xlabel() == "elapsed_time"
    np.testing.assert_allclose(axes.lines[0].get_xdata(), np.linspace(0, 0.08, 5))
    np.testing.assert_allclose(axes.lines[1].get_xdata(), np.linspace(0, 0.08, 9))


def test_a_course_that_was_relabelled_is_still_a_course():
    result = ennui.simulate("bandit", 5, trials=20, grid={"beta": [1, 2]})
    figure = ennui.plot(result.boredom.assign_coords(trial=np.arange(1, 21)))
    [axes] = figure.axes
    assert [line.get_xdata()[-1] for line in axes.lines] == [20, 20]
    assert not figure.get_supxlabel()


def test_elapsed_time_may_be_made_the_dimension():
    lengths = {"dt": [0.01, 0.005], "steps": [20, 40]}
    result = ennui.simulate("control", 2, conditions=lengths, **BRIEF)
    figure = ennui.plot(result.fatigue_rate.isel(condition=0).swap_dims(time="elapsed_time"))
    assert figure.axes[0].lines[0].get_xdata()[-1] == pytest.approx(0.2)
    assert not figure.get_supxlabel()


def test_participants_who_differ_in_dt_are_averaged_by_step():
    result = ennui.simulate("control", participants={"dt": [0.01, 0.02]}, steps=4, **BRIEF)
    (axes,) = panels(result.fatigue_rate)
    assert axes.get_xlabel() == "time (steps)"
    np.testing.assert_array_equal(axes.lines[0].get_xdata(), range(5))


def test_the_elapsed_time_of_one_step_is_no_factor():
    result = ennui.simulate("control", 2, grid={"dt": [0.01, 0.02]}, steps=4, **BRIEF)
    (axes,) = panels(result.fatigue_rate.isel(time=-1))
    assert axes.get_xlabel() == "dt"


@pytest.mark.parametrize(("steps", "expected"), [([2, 4], [0.04]), ([4, 4], [])])
def test_a_switch_is_marked_where_the_conditions_agree_on_its_time(steps, expected):
    table = {"dt": [0.02, 0.01], "0.steps": steps}
    phases = [{}, {"steps": 3, "task": 0}]
    result = ennui.simulate("control", 2, conditions=table, phases=phases, **BRIEF)
    rate, loss = panels(result[["fatigue_rate", "loss"]])
    assert switches(rate) == pytest.approx(expected)
    assert switches(loss) == pytest.approx(expected)


def test_a_selection_of_trials_marks_only_its_own_phases():
    phases = [{"name": name, "trials": 10} for name in ("early", "middle", "late")]
    result = ennui.simulate("bandit", 2, phases=phases)[["reward"]]
    (axes,) = panels(result.sel(trial=slice(15, None)))
    assert switches(axes) == [19.5]
    assert [text.get_text().strip() for text in axes.texts] == ["middle", "late"]


def test_phases_whose_lengths_differ_among_participants_are_not_marked():
    people = {"0.trials": [5, 10]}
    result = ennui.simulate("bandit", participants=people, phases=[{}, {"trials": 5}])
    assert switches(*panels(result[["reward"]])) == []


# Mazes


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


# Notes


@pytest.mark.parametrize("names", ["total_steps", ["total_steps"]])
def test_a_pooled_selection_speaks_of_flagged_runs_only_if_there_are_some(names):
    assert remark(ennui.simulate("replay", 20, pool=5)[names]) == ""
    path = ennui.run({"model": "replay", "seeds": 40, "pool": 10, "grid": CAPS}, "out.h5")
    flagged = 80 - loaded(path).runs.sum().item()
    for result in (loaded(path), ennui.simulate("replay", 40, pool=10, grid=CAPS)):
        assert f"The whole study has {flagged}," in remark(result[names])


def test_a_pooled_selection_with_its_counts_says_how_many_runs_it_lacks():
    result = ennui.simulate("replay", 40, pool=10, grid=CAPS)
    chosen = result[["total_steps", "total_steps_sd", "total_steps_count"]]
    assert remark(chosen).startswith(f"{80 - result.runs.sum().item()} of 80 runs")
    assert remark(chosen.isel(condition=[1])) == ""
    with pytest.raises(ennui.BadInput, match="total_steps_count no longer counts runs"):
        ennui.plot(chosen.isel(condition=0) - chosen.isel(condition=1))


def test_runs_that_merely_have_no_value_are_not_called_flagged():
    result = ennui.simulate("replay", 3, grid={"episodes": [2, 4]})
    assert remark(result.steps.sel(episode=3)).startswith("3 of 6 runs have no value")
    assert remark(result[["total_steps", "status"]] - 1) == ""


def test_a_cross_is_explained_only_where_there_is_one():
    result = ennui.simulate("replay", 40, grid=CAPS)
    assert "cross" in remark(result[["total_steps", "status"]])
    assert remark(result[["steps", "status"]]).endswith("are flagged, and left out.")


# Fits and answers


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


# Users' axes and styles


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
