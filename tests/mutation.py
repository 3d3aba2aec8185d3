"""Changes each function of a manual page's table of equations in turn, and sees what moves.

The kernels run uncompiled, in a process of their own, so a change costs no compilation.
"""

import contextlib
import importlib
import inspect
import json
import os
import re
import subprocess
import sys
import types
import warnings

import ennui
import numpy as np
from helpers import ROOT


def equations_of(page):
    """The module and the name of each function in the page's table."""
    text = (ROOT / "docs" / page).read_text("utf-8")
    rows = re.findall(r"\| `([\w/]+)\.py` \| (`.*`) \|", text)
    return [
        ("ennui_kernels." + file.replace("/", "."), name)
        for file, names in rows
        for name in re.findall(r"`(\w+)`", names)
    ]


def idle_equations(page, model, cases):
    """The functions whose change moves the result of no case.

    A case has the keywords of `ennui.simulate` or, if `data` is among them, of `ennui.follow`.
    """
    assert equations_of(page)
    done = subprocess.run(
        [sys.executable, __file__, json.dumps([page, model, cases])],
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return set(json.loads(done.stdout))


def distorted(value):
    """Other numbers of the same kind. Indices stay, since another might point nowhere."""
    if isinstance(value, tuple):
        items = map(distorted, value)
        return value._make(items) if hasattr(value, "_make") else tuple(items)
    return 0.5 * value + 0.01 if np.asarray(value).dtype.kind == "f" else value


@contextlib.contextmanager
def changed(function):
    """A function gives distorted numbers. One that only fills its arguments does nothing."""
    function = inspect.unwrap(function)
    code, defaults = function.__code__, function.__kwdefaults__
    original = types.FunctionType(code, function.__globals__, argdefs=function.__defaults__)

    def mutant(*arguments):
        if function.__annotations__["return"] is not None:
            return distorted(original(*arguments))
        return None

    function.__code__ = (lambda *arguments, mutant: mutant(*arguments)).__code__
    function.__kwdefaults__ = {"mutant": mutant}
    try:
        yield
    finally:
        function.__code__, function.__kwdefaults__ = code, defaults


def result_of(model, case):
    return ennui.follow(model, **case) if "data" in case else ennui.simulate(model, **case)


def main(page, model, cases):
    warnings.simplefilter("ignore")  # a changed equation may well get a run flagged
    expected = [result_of(model, case) for case in cases]
    assert result_of(model, cases[0]).equals(expected[0])
    idle = []
    for module, name in equations_of(page):
        with changed(getattr(importlib.import_module(module), name)):
            pairs = zip(cases, expected, strict=True)
            if all(result_of(model, case).equals(before) for case, before in pairs):
                idle.append(name)
    print(json.dumps(idle))


if __name__ == "__main__":
    main(*json.loads(sys.argv[1]))
