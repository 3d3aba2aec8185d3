import dataclasses
import inspect
import re
from pathlib import Path

import ennui
import h5py
import pytest
from ennui.models import BUNDLED, find_model
from helpers import DATA, ROOT, assert_same, cli, loaded, walk_study


def edit(old, new):
    source = Path("walk.py").read_text()
    assert old in source
    Path("walk.py").write_text(source.replace(old, new))


def test_an_edited_model_neither_resumes_nor_runs_stale_code():
    study = walk_study("[grid]\ndrift = [100]")
    assert cli("run", study).returncode == 0
    edit("+= run.drift", "-= run.drift")
    refused = cli("run", study)
    assert refused.returncode == 2
    assert "revision" in refused.stderr
    assert cli("run", study, "--overwrite").returncode == 0
    assert (loaded("study.h5").end < 0).all()


def test_a_result_keeps_the_source_and_never_runs_it():
    study = walk_study("[grid]\ndrift = [1, 2]\nlength = [3, 4]")
    edit("import ennui\n", "import ennui\n\nPath('it ran').touch()\n")
    for shard in ("0/2", "1/2"):
        assert cli("run", study, "--shard", shard).returncode == 0
    source = Path("walk.py").read_text()
    Path("it ran").unlink()
    for command in ("merge", "summary", "plot"):
        assert cli(command, "study.h5").returncode == 0
    for command in ("run", "plan"):
        refused = cli(command, "study.h5")
        assert refused.returncode == 2
        assert "--model" in refused.stderr
    assert not Path("it ran").exists()
    assert loaded("study.h5").attrs["model_source"] == source
    assert cli("run", "study.h5", "-o", "again.h5", "--model", "walk.py:WALK").returncode == 0
    assert_same("study.h5", "again.h5")


def test_a_doctored_result_cannot_name_a_file_to_run():
    ennui.run({"model": "replay"}, "out.h5")
    Path("evil.py").write_text("open('it ran', 'w')")
    with h5py.File("out.h5", "r+") as file:
        file.attrs["study"] = file.attrs["study"].replace('"replay"', '"evil.py:X"', 1)
        file.attrs["format_version"] = 1  # which has no checksums
    with pytest.raises(ennui.BadInput, match="--model"):
        ennui.run("out.h5", "again.h5")
    assert not Path("it ran").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("WALK =", "STROLL =", 'no ennui.Model named "WALK"'),
        ("import time", "import time(", "SyntaxError"),
        ("import time", "1 / 0", "line 4: ZeroDivisionError"),
        ("import time", "import sidekick", "walk.py: sidekick.py, line 2: NameError"),
        ("run.drift", "run.dirft", 'Did you mean "drift"'),
        ("ennui.normal(", "unheard_of(", "(?s)does not compile.*unheard_of"),
        ('"length", 5', '"length", 0', "length must be"),
    ],
)
def test_a_faulty_model_is_bad_input(old, new, message):
    study = walk_study()
    Path("sidekick.py").write_text("\nunheard_of")
    edit(old, new)
    with pytest.raises(ennui.BadInput, match=message):
        ennui.run(study)
    assert not list(Path().glob("*.h5*"))


def test_a_model_with_no_file_runs_only_in_memory():
    model = dataclasses.replace(find_model(f"{DATA}/walk.py:WALK"), source="")
    assert ennui.simulate(model, 3).end.all()
    with pytest.raises(ennui.BadInput, match="Its file is its revision"):
        ennui.run({"model": model}, "out.h5")


def test_an_index_out_of_bounds_is_an_error():
    study = walk_study()
    edit("position[row, step]", "position[row, step + 1]")
    with pytest.raises(ennui.RunFailed, match=r"walk.py, line 16: IndexError"):
        ennui.run(study)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        *(
            ({"parameters": [ennui.Parameter(name, 1)]}, "clashes")
            for name in ("end", "step", "seeds", "workers", "grid", "seed", "count")
        ),
        ({"dimensions": {"step": "drift"}}, "no int parameter"),
        (
            {"outputs": [ennui.Output("position", "", ("step", "step")), ennui.Output("end", "")]},
            "twice",
        ),
        ({"dimensions": {}}, "not a dimension"),
        ({"kernel": lambda runs, position: None}, 'no argument "end"'),
        ({"kernel": lambda runs, position, ends: None}, 'Did you mean "end"'),
    ],
)
def test_a_faulty_declaration_is_refused(change, message):
    with pytest.raises(ennui.BadInput, match=message):
        dataclasses.replace(find_model(f"{DATA}/walk.py:WALK"), **change)


def test_every_keyword_of_simulate_is_reserved():
    for name in inspect.signature(ennui.simulate).parameters:
        with pytest.raises(ennui.BadInput, match="clashes"):
            ennui.Model(parameters=[ennui.Parameter(name, 1)], outputs=[], kernel=lambda runs: None)


def test_the_source_shown_is_that_of_the_model_named():
    walk_study()
    assert cli("models", "walk.py:WALK", "--source").stdout == Path("walk.py").read_text()
    assert 'name="replay"' in cli("models", "replay", "--source").stdout
    assert cli("models", "reply", "--source").returncode == 2


def test_the_engine_knows_no_model_by_name():
    for folder in ("declare", "study", "dispatch", "store", "plots", "fitting", "running"):
        for path in (ROOT / "engine" / "ennui" / folder).glob("*.py"):
            code = re.sub(r'(?s)""".*?"""|model = "\w+"', "", path.read_text("utf-8"))
            assert not re.search(rf"\b({'|'.join(BUNDLED[:4])})\b", code), path
