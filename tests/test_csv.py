"""Tables of conditions as people save them."""

from pathlib import Path

import ennui
import pytest
from helpers import assert_same, loaded, study_of

CLEAN = {
    "label": ["Zoë, 1", "007"],
    "tau": [0.04, 1.5],
    "episodes": [20, 1000],
    "known_map": [True, False],
}


def read(text, encoding="utf-8"):
    Path("rows.csv").write_bytes(text.encode(encoding))
    return {
        name: c.tolist()
        for name, c in study_of("replay", conditions="rows.csv").design.coordinates.items()
    }


SAVED = {
    "clean": 'label,tau,episodes,known_map\n"Zoë, 1",0.04,20,true\n007,1.5,1000,false\n',
    "excel": '\ufeffLabel,Tau,EPISODES,Known_Map\r\n"Zoë, 1",4.00E-02,20,TRUE\r\n'
    "007,1.5,1000,FALSE\r\n,,,\r\n",
    "decimal commas": "label;tau;episodes;known_map\r\nZoë, 1;0,04;20;1\r\n;;;\r\n007;1,500;1000;0",
    "semicolons with points": "label;tau;episodes;known_map\nZoë, 1;0.04;20;1\n007;1.500;1000;0",
    "tabs": "label\ttau\tepisodes\tknown_map\nZoë, 1\t0,04\t20\ttrue\n007\t1,5\t1000\tfalse\n",
    "padded": '\n label , tau , episodes , known_map \n\n "Zoë, 1" , 0.04 , 20 , true \n'
    ' 007 , "1.5", 1000.0 , false\n\n',
    "write.csv": '"","label","tau","episodes","known_map"\n"1","Zoë, 1",0.04,20,TRUE\n'
    '"2","007",1.5,1e+03,FALSE\n',
    "write.csv2": '"";"label";"tau";"episodes";"known_map"\n"1";"Zoë, 1";0,04;20;TRUE\n'
    '"2";"007";1,5;1000;FALSE\n',
    "write.table": '"label"\t"tau"\t"episodes"\t"known_map"\n"1"\t"Zoë, 1"\t0.04\t20\tTRUE\n'
    '"2"\t"007"\t1.5\t1000\tFALSE\n',
    "spare columns": 'label,tau,episodes,known_map,,\r"Zoë, '
    '1",0.04,20,true,,\r007,1.5,1000,false,,\r',
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_it_reads_as_the_clean_file_does(text):
    assert read(text) == CLEAN


@pytest.mark.parametrize(
    "text",
    [
        "sep=;\ntau;beta\n0,5;2\n",
        "My subjects\n# fitted in May\ntau,beta\n0.5,2\n# the end\n",
        "# tau beta\n5.000000e-01 2.000000e+00\n",
    ],
    ids=["excel", "comments", "numpy"],
)
def test_what_stands_above_the_header_is_passed_over(text):
    assert read(text) == {"tau": [0.5], "beta": [2]}


def test_other_columns_and_row_names_are_carried(caplog):
    found = read('"","id","beta","nll","steps"\n"3007","007",2,NA,5\n"3001","012",3,1.5,6\n')
    assert found.pop("nll")[1] == 1.5
    assert found == {
        "row_name": [3007, 3001],
        "id": ["007", "012"],
        "beta": [2, 3],
        "table_steps": [5, 6],
    }
    assert "Taken as parameters: beta." in caplog.text
    assert ennui.summary(ennui.run({"model": "replay", "conditions": "rows.csv"})).id.tolist() == [
        "007",
        "012",
    ]


@pytest.mark.parametrize("header", ["row", "rt", "data", "beta_se", "gamma_sd", "steps_n"])
def test_a_name_that_is_two_typos_from_a_parameter_is_carried(header):
    assert list(read(f"tau,{header}\n1,2\n").values()) == [[1], [2]]


def test_an_accent_is_the_same_however_it_is_stored():
    assert read("tau,group\n1,Zo\u00eb\n2,Zoe\u0308\n")["group"] == ["Zo\u00eb"] * 2


def test_values_that_agree_to_twelve_digits_extend_a_result():
    study = {"model": "replay", "conditions": "rows.csv"}
    Path("rows.csv").write_text("beta\n3.1415926535897931\n")
    before = loaded(ennui.run(study))
    Path("rows.csv").write_text("beta\n3.14159265358979\n2\n")
    assert_same(loaded(ennui.run(study)).isel(condition=[0]), before)


@pytest.mark.parametrize("text", ["tau\n0.5\n2\n", '"tau"\r\n0.5\r\n2\r\n', ",tau\n0,0.5\n1,2\n"])
def test_one_column(text):
    assert read(text) == {"tau": [0.5, 2]}


REFUSED = {
    "tau,beta\n1,2\n\n3,\n": "row 4: beta is empty",
    "tau,beta\n1,2\n3\n": "row 3: beta is empty",
    'tau\n1\n""\n2\n': "row 3: tau is empty",
    "tau,beta\n1,NA\n": "row 2: beta must be a number ≥ 0, not 'NA'",
    "tau,beta\n1,2\n-1,2\n": "row 3: tau must be",
    "tau,beta\n0,5,2\n": "row 2 has 3 cells.*point",
    "tau\n1,5\n2,5\n": "row 2 has 2 cells",
    'tau,beta\n"0,5",2\n': "row 2: tau must be a number",
    "tau;episodes\n0,5;1.000\n": 'row 2 has episodes "1.000", but row 2 has tau "0,5"',
    "tau\tepisodes\n1\t1,000\n": "row 2 .* ambiguous",
    "tau;episodes\n1;1.000\n": "row 2 .* ambiguous",
    "tau,Tau\n1,2\n": "two columns for tau",
    "tau,beta,tau\n1,2,3\n": "two columns for tau.",
    "tua,beta\n1,2\n": 'Did you mean "tau"',
    "tau,gama\n1,0.5\n": 'Did you mean "gamma"',
    "tau,gamna\n1,0.5\n": 'Did you mean "gamma"',
    "tau,episodess (n)\n1,5\n": 'Did you mean "episodes"',
    "tau,bota\n1,2\n": 'Did you mean "beta"',
    "tau,β\n1,2\n": 'Did you mean "beta"',
    "label,beta\na,1\nb,2.5\nTotal,3.5\n": "row 4 is the total",
    "id,age\n1,2\n": "none of its columns",
    'tau,label\n1,"ann\n2,bo\n': "row 2 .* quot",
    "maze\nHARD\n": 'Did you mean "hard"',
    "tau,beta\n": "rows of values",
    "": "rows of values",
}


@pytest.mark.parametrize(("text", "message"), REFUSED.items(), ids=REFUSED.values())
def test_what_is_wrong_or_ambiguous_is_named(text, message):
    with pytest.raises(ennui.BadInput, match=message):
        read(text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named(encoding):
    with pytest.raises(ennui.BadInput, match="Save it with the encoding UTF-8"):
        read(SAVED["clean"], encoding)


@pytest.mark.parametrize(("separator", "mark"), [(",", "."), (";", ",")])
def test_numbers_are_read_to_the_bit(separator, mark):
    numbers = [0.1 + index / 7000 for index in range(50)]
    rows = [f"{number!r}{separator}{number!r}".replace(".", mark) for number in numbers]
    assert read("\n".join([f"tau{separator}weight", *rows]))["weight"] == numbers
    assert study_of("replay", conditions="rows.csv").design.values[0]["tau"].tolist() == numbers
