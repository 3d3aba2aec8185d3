"""Gain and need, against Mattar & Daw's own code and against exact arithmetic."""

import decimal
import json

import numpy as np
import pytest
from ennui.models import bundled_model
from ennui.models.mazes.terrain import Place, terrain_of
from ennui_kernels.compiler import kernel
from ennui_kernels.replay import equations, table
from ennui_kernels.replay.fast_table import new_fast_table
from ennui_kernels.replay.world import world_at
from ennui_kernels.sequences import need
from helpers import DATA

CASES = json.loads((DATA / "gain_need.json").read_text())["cases"]


@kernel
def scalar_gain(q, action, new_q, beta):
    return equations.policy_gain(q, action, new_q, beta)


@kernel
def learn_then_remember(own_table, worlds, q, targets, runs):
    """Teach the first state `q`, and then have it remember outcomes that pay `targets`."""
    settings = table.settings_of(own_table, runs[0])
    world = world_at(worlds, 0)
    table.forget(own_table, world, True, settings)
    for action in range(4):
        table.remember(own_table, action, world.next_state[action], q[action])
        table.back_up(own_table, action, settings)
    for action in range(4):
        table.remember(own_table, action, world.next_state[action], targets[action])
    table.refresh_all(own_table, settings)


@kernel
def solve(needs, transitions, band, origin, gamma, stop):
    need.set_needs(needs, transitions, band, origin, gamma, stop)


def each_tables_gains(q, targets, beta):
    """The gains of moving each of four Q to its target, by the plain table and the tuned one."""
    worlds = terrain_of((Place("SG"),)).worlds
    runs = np.zeros(1, bundled_model("replay").run_record)
    runs["alpha"] = 1
    runs["beta"] = beta
    for each in (table.new_table(2, 4), new_fast_table(worlds)):
        learn_then_remember(each, worlds, np.array(q, float), np.array(targets, float), runs)
        yield np.ravel(each.gain)[:4]


def exact_gain(q, action, new_q, beta):
    """Eq. 6 as the paper writes it, to 400 digits."""
    with decimal.localcontext(prec=400, Emax=10**9, Emin=-(10**9)):
        before = [decimal.Decimal(float(x)) for x in q]
        after = [decimal.Decimal(float(new_q)) if a == action else x for a, x in enumerate(before)]
        old, new = (
            [(decimal.Decimal(beta) * x).exp() for x in values] for values in (before, after)
        )
        return float(
            sum((n / sum(new) - o / sum(old)) * x for o, n, x in zip(old, new, after, strict=True))
        )


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_gain_agrees_with_mattar_and_daws_code(case):
    q = np.array(case["q"], float)
    beta = float(case["beta"])
    target = case["reward"] + case["gamma"] * q.max(axis=1)[case["next_state"]]
    new_q = q + case["alpha"] * (target - q)
    found = [
        [scalar_gain(row, a, new[a], beta) for a in range(len(row))]
        for row, new in zip(q, new_q, strict=True)
    ]
    np.testing.assert_allclose(found, case["expected_gain"], rtol=0, atol=1e-12)
    if case["n_actions"] == 4:
        for row, new, expected in zip(q, new_q, case["expected_gain"], strict=True):
            found = list(each_tables_gains(row, new, beta))
            np.testing.assert_allclose(found, [expected] * 2, rtol=0, atol=1e-12)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_need_agrees_with_mattar_and_daws_code(case):
    states = case["n_states"]
    matrix = np.array(case["T"], float)
    edges = np.argwhere(matrix).T.copy()
    transitions = need.Transitions(*edges, matrix[*edges], hub=states)
    band = need.new_band(transitions)
    found = np.zeros(states + 1)
    go_on = np.zeros(1, np.uint8)
    solve(found, transitions, band, case["current_state"], float(case["gamma"]), go_on)
    np.testing.assert_allclose(found[:-1], case["expected_need"], rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("beta", [0.01, 5, 90, 1000])
@pytest.mark.parametrize("scale", [1e-3, 1, 1000])
@pytest.mark.parametrize("change", [1e-9, 1])
def test_gain_keeps_its_digits_at_any_scale(beta, scale, change):
    rng = np.random.default_rng(1)
    for _ in range(10):
        q = scale * rng.uniform(-1, 1, 4)
        new_q = q + (q + change * scale * rng.uniform(-2, 2, 4) - q)
        exact = [exact_gain(q, action, new_q[action], beta) for action in range(4)]
        scalar = [scalar_gain(q, action, new_q[action], float(beta)) for action in range(4)]
        for found in (scalar, *each_tables_gains(q, new_q, beta)):
            np.testing.assert_allclose(found, exact, rtol=1e-9, atol=1e-300)


@pytest.mark.parametrize("top", [1.0, 14.348907, 79.0, 81.0, 130.0, 1000.0])
@pytest.mark.parametrize("rivals", [(0, 0), (0.1, 0), (-1, 0.99)], ids=str)
def test_gain_keeps_its_digits_where_a_backup_makes_two_actions_tie(top, rivals):
    """The gain then comes from the other actions alone, whose weights may be minute."""
    second = 0.9 * top
    q = top * np.array([1, 0.9, *rivals])
    new_q = np.array([second, top, top, second])
    exact = [exact_gain(q, action, new_q[action], 5) for action in range(4)]
    scalar = [scalar_gain(q, action, new_q[action], 5.0) for action in range(4)]
    for found in (scalar, *each_tables_gains(q, new_q, 5)):
        np.testing.assert_allclose(found, exact, rtol=1e-9, atol=1e-300)
