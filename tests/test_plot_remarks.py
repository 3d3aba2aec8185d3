"""What a figure says about the runs that it leaves out."""

import ennui
import pytest
from drawing import CAPS
from helpers import loaded

pytestmark = pytest.mark.filterwarnings("ignore:.*ended capped")


def remark(drawn):
    return ennui.plot(drawn).get_supxlabel().replace("\n", " ")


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
