"""Variants of `replay`. Each costs a compilation, so two serve all tests, through switches."""

import math

import ennui
import numpy as np
import pytest
from choices import paths_of
from ennui.models import find_model
from ennui.models.mazes.terrain import Place, terrain_of
from ennui_kernels.replay import paths, search
from ennui_kernels.replay.agent import new_agent
from helpers import study_of
from kernels.replay_audit import assert_same_decisions, audit
from twins.replay import ReplayTwin, weighted
from twins.world import HARD, Table

T_MAZE = "####B\n####.\nS....\n####.\n####A\nA = 1\nB = 5"
PIT = HARD.replace(".....#...", "...A.#...") + "\nA = -20"
SMALL = "S...\n.#..\n...G"
# Its states offer different actions, so an action's number is not its place among those offered.
FORK = {
    0: {0: [(0.7, 1, 0.0, False), (0.3, 2, 0.0, False)], 1: [(1.0, 2, 0.1, False)]},
    1: {0: [(0.5, 3, 1.0, True), (0.5, 3, 0.0, True)], 2: [(1.0, 0, 0.0, False)]},
    2: {2: [(1.0, 3, 0.2, True)]},
    3: {},
}


@ennui.kernel
def target(run, reward, next_q):
    """The default, until `optimism` or `averaging` is set."""
    if run.fault == 1:
        return math.nan
    if len(next_q) == 0:
        return reward
    worth = (1 - run.averaging) * next_q.max() + run.averaging * next_q.mean()
    next_q[:] = 1000.0  # which must do no harm
    return reward + run.optimism + run.gamma * worth


@ennui.kernel
def gain(run, q, action, new_q):
    """Eq. 6, times `zeal`. A difference of two policies would be too coarse to keep ties."""
    if run.fault == 2:
        return math.nan
    if len(q) == 1:
        return 0.0
    weights = np.exp(run.beta * (q - q.max()))
    own = weights[action]
    extra = own * math.expm1(run.beta * (new_q - q[action]))
    q[action] = 0.0  # which must do no harm
    weights[action] = 0.0
    others = weights.sum()
    shift = extra * others / ((own + others) * (own + others + extra))
    return run.zeal * shift * (new_q - (weights * q).sum() / others)


@ennui.kernel
def evb_c(run, gain, need, value):
    """The default, less a `cost`. With `dread`, a large gain is worth less than a small one."""
    if run.fault == 3:
        return math.nan
    if run.fault == 4:
        return math.inf
    discount = run.gamma**run.tau
    return discount * (gain - run.dread * gain**2) * need - (1 - discount) * value - run.cost


OF_EVB_C = [
    ennui.Parameter("cost", 0.0),
    ennui.Parameter("dread", 0.0),
    ennui.Parameter("fault", 0),
]
OF_THE_OTHERS = [
    ennui.Parameter("optimism", 0.0),
    ennui.Parameter("averaging", 0.0),
    ennui.Parameter("zeal", 1.0),
]
COSTLY = ennui.variant("replay", {"evb_c": evb_c}, OF_EVB_C)
RESTATED = ennui.variant(COSTLY, {"target": target, "gain": gain}, OF_THE_OTHERS)


class VariantTwin(ReplayTwin):
    """The twin, with the same changes written over whole arrays."""

    def enter_phase(self, **params):
        defaults = {each.name: each.default for each in OF_EVB_C + OF_THE_OTHERS}
        super().enter_phase(**defaults | params)

    def residuals(self):
        counts = self.offered.sum(axis=1)
        best = np.where(self.offered, self.q, -1e300).max(axis=1)
        mean = (self.q * self.offered).sum(axis=1) / counts.clip(min=1)
        extra = np.where(counts > 0, self.optimism + self.gamma * self.averaging * (mean - best), 0)
        return super().residuals() + extra[self.next]

    def gains(self):
        gain = super().gains()
        return np.where(gain > -np.inf, self.zeal * gain, gain)

    def scores(self, state):
        gain = self.gains()
        known_gain = np.where(gain > -np.inf, gain, 0)
        discount = self.gamma**self.tau
        benefit = weighted(gain - self.dread * known_gain**2, discount * self.m[state]) - self.cost
        return gain, benefit, benefit - (1 - discount) * self.policy(state) @ self.q[state]


def simulate(model, seeds=10, **params):
    """Paired, so that no parameter chooses the random streams."""
    return ennui.simulate(model, seeds, paired=True, record="events", **params)


BREAK = [{"episodes": 2, "rest": "fixed"}, {"episodes": 2, "break_time": 2, "tau": 0.1}]
EXPLORING = {"gain": "residual", "successor": "uniform", "known_map": True, "voi_max": 5}


@pytest.mark.parametrize(
    "params",
    [{}, {"maze": PIT, "episodes": 6}, {"maze": T_MAZE, **EXPLORING}, {"phases": BREAK}],
    ids=["default", "pit", "ties", "bout and break"],
)
def test_restating_evb_c_gives_the_bundled_decisions(params):
    assert_same_decisions(simulate(COSTLY, 40, **params), simulate("replay", 40, **params))


@pytest.mark.parametrize("place", [{}, {"world": ennui.world(FORK)}], ids=["maze", "world"])
@pytest.mark.parametrize("voi_max", [0, 1])
def test_restating_every_rule_gives_the_bundled_decisions(place, voi_max):
    params = {"episodes": 8, "voi_max": voi_max, **place}
    assert_same_decisions(simulate(RESTATED, **params), simulate("replay", **params))


@pytest.mark.parametrize("params", [{"cost": 0.01}, {"dread": 20}], ids=str)
def test_the_twin_confirms_another_evb_c(params):
    params = params | {"maze": SMALL, "episodes": 6}
    assert audit(params, model=COSTLY, twin_class=VariantTwin).event_kind.any()


def test_a_cost_makes_replays_fewer():
    result = ennui.simulate(COSTLY, 50, grid={"cost": [0, 0.01, 10]})
    free, dear, prohibitive = result.total_replays.mean("seed")
    assert free > dear > prohibitive == 0


@pytest.mark.parametrize(
    "place",
    [
        {"maze": SMALL},
        {"maze": SMALL, "bumps": False, "voi_max": 1},
        {"world": ennui.world(FORK), "table": Table(FORK, [0])},
    ],
    ids=["maze", "no bumps", "world"],
)
def test_the_twin_confirms_rules_whose_parameters_change_with_the_phase(place):
    phases = [
        {"optimism": -0.05, "averaging": 0.5},
        {"optimism": -0.05, "averaging": 0.5, "zeal": 3, "break_time": 0.2},
        {"averaging": 1, "cost": 0.001},
        {"rest": "fixed", "bout": 3},
    ]
    log = audit(place | {"episodes": 2}, 0, phases, RESTATED, VariantTwin)
    assert log.event_kind.any()


def test_a_target_can_call_for_rest_before_any_reward():
    result = ennui.simulate(RESTATED, maze=SMALL, episodes=1, optimism=-0.05)
    assert result.total_replays > 0


def test_a_replay_that_always_pays_caps_the_run():
    with pytest.warns(RuntimeWarning, match="ended capped"):
        assert ennui.simulate(COSTLY, cost=-1, max_bout=1000).status == 1


def test_a_rule_that_makes_fatigue_infinite_flags_the_run():
    with pytest.warns(RuntimeWarning, match="2 of 4 runs ended nonfinite"):
        result = ennui.simulate(COSTLY, 2, grid={"fault": [0, 4]}, rest="never", episodes=2)
    assert result.status.values.tolist() == [[0, 0], [2, 2]]


@pytest.mark.parametrize(("fault", "name"), [(1, "target"), (2, "gain"), (3, "evb_c")])
def test_a_rule_that_gives_nan_is_named(fault, name):
    with pytest.raises(ennui.RunFailed, match=f"the rule {name} gave NaN"):
        ennui.simulate(RESTATED, fault=fault)
    with pytest.raises(FloatingPointError, match=f"the rule {name} gave NaN"):
        ennui.likelihood(RESTATED, {"episode": [0, 0, 0], "cell": [18, 19, 10]}, fault=fault)([])


@pytest.mark.parametrize("setting", [{"pessimism": 0.5}, {"gain": "residual"}], ids=str)
def test_a_setting_that_a_replaced_rule_would_pass_over_is_refused(setting):
    with pytest.raises(ennui.BadInput, match=r"is a part of the rule|takes the place of the rule"):
        ennui.simulate(RESTATED, phases=[{}, setting])
    params = {"episodes": 3, **setting}
    assert_same_decisions(simulate(COSTLY, 2, **params), simulate("replay", 2, **params))


def test_a_target_that_reads_pessimism_may_be_given_it():
    @ennui.kernel
    def gloom(run):
        return run.pessimism

    def gloomy(run, reward, next_q):
        return reward - gloom(run)

    study = study_of(ennui.variant(RESTATED, {"target": gloomy}), params={"pessimism": 0.5})
    assert study.design.params["pessimism"] == 0.5


def test_a_variants_likelihood_follows_its_own_rules():
    params = {"maze": SMALL, "optimism": -0.05, "averaging": 0.5}
    result = simulate(RESTATED, 2, episodes=5, cost=0.001, **params)
    data = paths_of(result).rename(columns={"state": "cell"})
    followed = ennui.follow(RESTATED, data, cost=0.001, **params)
    np.testing.assert_array_equal(followed.replays, data.rests)
    at_the_truth, at_no_cost = ennui.likelihood(RESTATED, data, ["cost"], **params)([[0.001], [0]])
    assert at_the_truth == pytest.approx(followed.log_likelihood.sum())
    assert at_no_cost != pytest.approx(at_the_truth)

    bundled = ennui.likelihood("replay", data, maze=SMALL)([])
    assert ennui.likelihood(RESTATED, data, maze=SMALL)([]) == pytest.approx(bundled)


def runs_of(model, **params):
    """One run's record, at the model's defaults but for `params`."""
    model = find_model(model)
    runs = np.zeros(1, model.run_record)
    for each in model.parameters:
        if each.kind is not str:  # a choice's default is its first
            runs[each.name] = params.get(each.name, each.default)
    return runs


@pytest.mark.parametrize(
    ("model", "params", "table", "search"),
    [
        ("replay", {}, "FastTable", "FastSearch"),
        ("replay", {"bumps": False}, "FastTable", "FastSearch"),
        ("replay", {"tuned": False}, "Table", "Search"),
        (COSTLY, {}, "FastTable", "Search"),
        (COSTLY, {"bumps": False}, "FastTable", "Search"),
        (RESTATED, {}, "Table", "Search"),
    ],
)
def test_a_tuned_form_serves_only_what_it_covers(model, params, table, search):
    terrain = terrain_of((Place(SMALL, bumps=params.get("bumps", True)),))
    agent = new_agent(runs_of(model, **params), terrain.worlds)
    assert (type(agent.table).__name__, type(agent.search).__name__) == (table, search)


def test_pairs_that_a_rule_scores_alike_go_to_the_lowest():
    terrain = terrain_of((Place("SG"),))
    agent = new_agent(runs_of(COSTLY), terrain.worlds)
    agent.successor.flat[0] = 1
    agent.table.gain.flat[:8] = [-np.inf, 0.1, 0.5, 0.5, *[-np.inf] * 4]

    def chosen(**params):
        run = runs_of(COSTLY, **params)[0]
        return search.choose_replay(agent.search, agent.table, agent.successor, 0, run, np.nan).pair

    assert chosen() == 2
    assert chosen(tau=1e6, cost=-1) == 1  # gain no longer counts


@pytest.mark.filterwarnings("ignore:(overflow|invalid value) encountered")
def test_an_imitation_follows_the_rules_too(monkeypatch):
    uncompiled = getattr(paths.imitate, "py_func", paths.imitate)
    monkeypatch.setattr(paths, "imitate", uncompiled)
    starts = np.zeros(60, paths.VISIT)
    starts["begins"][::15] = True

    def imitate(model, **params):
        kernel = find_model(model).likelihood.kernel
        terrain = terrain_of((Place("S..\n..G"),))
        phases = runs_of(model, **params).reshape(1, 1)
        no_values = dict.fromkeys(paths.AgentValues._fields)
        stop = np.zeros(1, np.uint8)
        return kernel(phases, np.zeros(60, int), starts, terrain, True, stop, **no_values)

    bundled = imitate("replay")["state"].tolist()
    assert imitate("replay", tuned=False)["state"].tolist() == bundled
    assert imitate(COSTLY)["state"].tolist() == bundled
    assert imitate(COSTLY, cost=10)["state"].tolist() != bundled
