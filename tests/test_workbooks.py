"""Workbooks: merged cells have their value, and cells without a value are refused."""

import re
import zipfile

import ennui
import numpy as np
import openpyxl
import pandas as pd
import pytest
from helpers import study_of

ROW = np.arange(16)
TRIALS = pd.DataFrame(
    {
        "participant": np.repeat(["kiwi", "lark"], 8),
        "forced": (ROW % 8 < 3).astype(int),
        "trial": ROW % 8 + 1,
        "choice": ROW % 3 % 2,
        "reward": np.random.default_rng(0).normal(size=16).round(2),
        "rt": 0.5,
    }
)
CONDITIONS = pd.DataFrame({"label": ["a", "b"], "tau": [0.5, 0.5], "group": [1, 2]})
WORLD = pd.DataFrame(
    {
        "state": [0, 0],
        "action": [0, 1],
        "probability": 1,
        "next_state": [0, 1],
        "reward": [0, 1],
        "done": [0, 1],
    }
)
NO_VALUE = {"#DIV/0!": "the error #DIV/0!", "#N/A": "the error #N/A", "=1+0": "a formula with no"}


def workbook(table, merge=(), **cells):
    """Save a table with these cells replaced, and these ranges merged."""
    table.to_excel("data.xlsx", index=False, engine="openpyxl")
    book = openpyxl.load_workbook("data.xlsx")
    for address, value in cells.items():
        book.active[address] = value
    for cell_range in merge:
        book.active.merge_cells(cell_range)
    book.save("data.xlsx")
    return "data.xlsx"


def with_stored_values(path, values, calculated=True):
    """Store a value for each formula in turn, which openpyxl cannot do."""
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    remaining = iter(values)

    def store(match):
        value = next(remaining)
        kind = ' t="str"' if isinstance(value, str) else ""
        return f"{kind}>{match[1]}<v>{value}</v>"

    sheet = "xl/worksheets/sheet1.xml"
    parts[sheet] = re.sub(r">(<f>[^<]*</f>)<v(?: ?/>|></v>)", store, parts[sheet])
    if calculated:
        parts["xl/workbook.xml"] = parts["xl/workbook.xml"].replace('fullCalcOnLoad="1"', "")
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return path


def total(data, **keys):
    return ennui.likelihood("bandit", data, **keys)([])


@pytest.mark.parametrize("cells", [{}, {"B2": " "}], ids=["no cells", "only a space"])
def test_an_empty_workbook_is_refused(cells):
    with pytest.raises(ennui.BadInput, match="needs a row of names"):
        total(workbook(pd.DataFrame(), **cells))


def test_a_merged_cell_reads_as_its_value():
    TRIALS.set_index(["participant", "forced", "trial"]).to_excel("data.xlsx")
    assert openpyxl.load_workbook("data.xlsx").active["B3"].value is None
    assert total("data.xlsx") == total(TRIALS) != total(TRIALS.assign(forced=0))


def test_merged_conditions_have_their_value():
    study = study_of("replay", conditions=workbook(CONDITIONS, merge=["B2:B3", "C2:C3"]))
    assert study.design.coordinates["group"].tolist() == [1, 1]


def test_a_header_may_be_merged_with_the_row_below():
    spaced = pd.concat([pd.DataFrame({"rt": ["seconds"]}), TRIALS])[TRIALS.columns]
    path = workbook(spaced, merge=[f"{column}1:{column}2" for column in "ABCDE"])
    assert total(path) == total(TRIALS)


def test_a_merged_note_beside_the_table_hides_no_rows():
    assert total(workbook(TRIALS, merge=["H1:J5"], H1="Notes")) == total(TRIALS)
    path = workbook(pd.DataFrame({"beta": range(1, 7)}), merge=["C1:C4"], C1="Notes")
    assert study_of("replay", conditions=path).design.condition_count == 6


def test_a_heading_across_the_sheet_is_no_trial():
    parted = pd.concat([TRIALS[:8], pd.DataFrame({"participant": ["Break"]}), TRIALS[8:]])
    assert total(workbook(parted, merge=["A10:F10"])) == total(TRIALS)


@pytest.mark.parametrize(("cell", "fault"), NO_VALUE.items())
@pytest.mark.parametrize("address", ["A3", "B3", "C3", "D3", "E17", "B1", "B18"])
def test_a_cell_without_a_value_is_refused_among_trials(address, cell, fault):
    with pytest.raises(ennui.BadInput, match=f"cell {address}, in .*, has {fault}"):
        total(workbook(TRIALS, **{address: cell}))


@pytest.mark.parametrize(("cell", "fault"), NO_VALUE.items())
def test_a_cell_without_a_value_is_refused_in_other_tables(cell, fault):
    for address in ("A3", "B3", "C3"):
        with pytest.raises(ennui.BadInput, match=f"cell {address}, in .*, has {fault}"):
            study_of("replay", conditions=workbook(CONDITIONS, **{address: cell}))
    with pytest.raises(ennui.BadInput, match=f'cell F3, in the column "done", has {fault}'):
        ennui.simulate("replay", world=workbook(WORLD, F3=cell))


def test_a_cell_without_a_value_is_empty_in_an_unused_column():
    followed = ennui.follow("bandit", workbook(TRIALS, F2="#REF!", F3="=1+0"))
    assert followed.log_likelihood.sum() == pytest.approx(total(TRIALS))
    np.testing.assert_array_equal(followed.rt[:3], [np.nan, np.nan, 0.5])


def test_only_the_rows_that_where_keeps_need_values():
    path = workbook(TRIALS, E17="#N/A")
    assert total(path, where={"participant": "kiwi"}) == total(TRIALS[:8])
    with pytest.raises(ennui.BadInput, match='cell F3, in the column "rt"'):
        total(workbook(TRIALS, F3="#N/A"), where={"rt": 0.5})


def test_a_cell_beyond_column_z_is_named():
    wide = pd.DataFrame({f"x{index}": ROW for index in range(26)}).join(TRIALS)
    with pytest.raises(ennui.BadInput, match='cell AB4, in the column "forced"'):
        total(workbook(wide, AB4="=1+0"))


def test_a_formula_reads_as_its_stored_value():
    path = workbook(TRIALS, B2="=C2<4", B5="=C5<4", B6='=IF(C6<4,1,"")')
    assert total(with_stored_values(path, [1, 0, ""], calculated=False)) == total(TRIALS)


def test_zeros_that_await_a_calculation_are_no_values():
    assert total(with_stored_values(workbook(TRIALS, B5="=C5<4"), [0])) == total(TRIALS)
    path = with_stored_values(workbook(TRIALS, B2="=C2<4"), [0], calculated=False)
    with pytest.raises(ennui.BadInput, match=r"cell B2, .* a formula with no stored value"):
        total(path)
