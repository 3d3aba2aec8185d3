"""How `ennui.plot` draws time courses, and the switches between phases."""

import ennui
import numpy as np
import pytest
from drawing import BRIEF, panels
from helpers import DATA, loaded

pytestmark = pytest.mark.filterwarnings("ignore:.*ended capped")


def switches(axes):
    return [line.get_xdata()[0] for line in axes.lines if line.get_linestyle() == ":"]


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
