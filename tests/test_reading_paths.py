"""Reading people's paths through a maze."""

from pathlib import Path

import ennui
import pandas as pd
import pytest
import xarray as xr
from choices import BETA, paths_of
from lab_tables import CLEAN, as_workbook, saved, scores


def test_paths_are_read_by_the_same_rules():
    result = ennui.simulate("replay", 2, record="events", episodes=3, maze="easy")
    table = paths_of(result).rename(columns={"state": "cell"}).drop(columns=["reward", "rests"])

    def total(data, **keys):
        return ennui.likelihood("replay", data, maze="easy", **keys)([])

    expected = total(table)
    assert total(saved(table.replace({"participant": {0: "3.1", 1: "3.10"}}))) == expected
    assert total(pd.concat([pd.DataFrame({"participant": [0, None]}), table])) == expected
    assert total(as_workbook(table)) == expected
    for person, own in table.groupby("participant"):
        saved(own.drop(columns="participant").assign(trial=1), f"walks/{person}.csv")
    assert total("walks") == expected
    with pytest.raises(ennui.BadInput, match='participant = "subject"'):
        total(table.rename(columns={"participant": "subject"}))
    with pytest.raises(ennui.BadInput, match="maze = false"):
        total(table.assign(maze_id=1))
    with pytest.raises(ennui.BadInput, match="reads none"):
        total(table, missed=[-1])
    assert total(table.assign(maze_id=1), columns={"maze": False}) == expected


def walks(*episodes, count_from=0, as_cells=False):
    """Paths through the room of `walk_total`, from each episode's rows and columns."""
    Path("room.txt").write_text("S....\n.....\n..G..\n.....\n.....\n")
    visits = [(number, *place) for number, places in enumerate(episodes) for place in places]
    table = pd.DataFrame(visits, columns=["episode", "row", "column"])
    if as_cells:
        return table[["episode"]].assign(cell=5 * table.row + table.column + count_from)
    return table.assign(row=table.row + count_from, column=table.column + count_from)


def walk_total(data, **keys):
    return ennui.likelihood("replay", data, maze="room.txt", bumps=False, **keys)([])


FROM_THE_START = [(0, 0), (0, 1), (0, 2), (1, 2), (2, 2)]
FROM_ELSEWHERE = [(0, 2), (1, 2), (2, 2)]


@pytest.mark.parametrize("as_cells", [False, True])
@pytest.mark.parametrize(
    ("episodes", "evidence"),
    [
        ([FROM_THE_START, FROM_THE_START, FROM_THE_START[:3]], "begin at a start"),
        ([FROM_THE_START[1:], FROM_THE_START, FROM_THE_START[:3]], "begin at a start"),
        ([FROM_THE_START, FROM_ELSEWHERE], "end at a goal"),
    ],
)
def test_paths_that_count_from_one_need_count_from(episodes, evidence, as_cells):
    expected = walk_total(walks(*episodes))
    table = walks(*episodes, count_from=1, as_cells=as_cells)
    with pytest.raises(ennui.BadInput, match=f"{evidence}. Add count_from = 1"):
        walk_total(table)
    assert walk_total(table, count_from=1) == expected != walk_total(table, count_from=0)


def test_paths_may_begin_anywhere():
    table = walks([(1, 1), (1, 2)], [(3, 3), (3, 2)])
    assert walk_total(table) == walk_total(table, count_from=0)


def test_a_fit_of_paths_keeps_count_from():
    episodes = [FROM_THE_START] * 3
    fit = {"model": "replay", "params": {"maze": "room.txt", "rest": "never"}, "draws": 100}
    fit |= {"free": {"beta": BETA}}
    table = walks(*episodes, count_from=1)
    found = ennui.fit(fit | {"data": table, "count_from": 1}, "fit.h5")
    xr.testing.assert_equal(found, ennui.fit(fit | {"data": walks(*episodes)}))
    by_move = ennui.posterior("fit.h5", data=table).log_likelihood.to_dataset().to_dataarray()
    assert by_move.shape[-1] == 12
    assert (by_move < 0).all()
    with pytest.raises(ennui.BadInput, match="count_from is 1 there, and 0 here"):
        ennui.fit(fit | {"data": table, "count_from": 0}, "fit.h5")


def test_count_from_is_refused_where_it_does_not_suit():
    with pytest.raises(ennui.BadInput, match="row 0: row 0 is not one of 1 to 5"):
        walk_total(walks(FROM_THE_START), count_from=1)
    with pytest.raises(ennui.BadInput, match=r"row 5 is not one of 0 to 4.* count_from = 1"):
        walk_total(walks([(3, 3), (4, 3)], count_from=1))
    with pytest.raises(ennui.BadInput, match="count_from must be"):
        walk_total(walks(FROM_THE_START), count_from=2)
    with pytest.raises(ennui.BadInput, match=r"options = \[1, 2\]"):
        scores(CLEAN, count_from=1)
