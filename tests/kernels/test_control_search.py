"""The search for G: through phases, tuned and plain, and in single precision."""

import ennui
import numpy as np
import pytest
from ennui.study.file import bundled_texts, read_toml
from ennui_kernels.control import drivers, fast_search, fast_single
from helpers import loaded
from mutation import idle_equations
from twins.control import ControlTwin

SMALL = {
    "inputs": 3,
    "hidden": 4,
    "outputs": 2,
    "pretrain_steps": 15,
    "student_sd": 0.3,
    "tasks": 3,
}
PHASES = [
    {"steps": 3},
    {"steps": 2, "practice": "past"},
    {"steps": 2, "practice": "none", "reward_ratio": 2},
    {"steps": 3, "reward_ratio": 4},
]


def twin_through_phases(run, g1, g2, settings):
    """The last weights, and V."""
    tasks = [(np.eye(3), t.T, t @ t.T) for t in run.teacher.values]
    learned = {
        "past": tuple(np.mean(each, axis=0) for each in zip(*tasks[:-1], strict=True)),
        "none": tuple(0 * moment for moment in tasks[0]),
    }
    weights, value, first = (run.w1.values[0], run.w2.values[0]), 0, 0
    for phase in PHASES:
        eta = np.array([1, 1, phase.get("reward_ratio", 1)])
        steps = slice(first, first + phase["steps"])
        twin = ControlTwin(tasks, eta / eta.sum(), **settings)
        twin.learned = learned.get(phase.get("practice"), tasks[-1])
        on = "practice" not in phase
        w1, w2, own = twin.follow(*weights, on * g1[steps], on * g2[steps])
        weights, first = (w1[-1], w2[-1]), steps.stop
        value += own * twin.discount ** (steps.start * twin.dt)
    return weights, value


@pytest.mark.parametrize("tuned", [True, False])
@pytest.mark.parametrize(
    "settings", [{}, {"past_loss": "modulated", "discount": 0.5, "weight_decay": 0.2}], ids=str
)
def test_the_gradient_matches_finite_differences_through_every_kind_of_phase(settings, tuned):
    """Each small step of ascent moves G by the gradient, times the step over dt."""
    search = {"optimizer": "ascent", "step_size": 0.01, "gain_bound": 100, "precision": "double"}
    result = ennui.simulate(
        "control",
        grid={"iterations": [1, 2]},
        phases=PHASES,
        paired=True,
        tuned=tuned,
        record="weights",
        **SMALL | search | settings,
    )
    run, later = (result.isel(condition=i, seed=0) for i in range(2))
    gains, rng = (run.g1.values, run.g2.values), np.random.default_rng(0)
    (w1, _), value = twin_through_phases(run, *gains, settings)
    np.testing.assert_allclose(run.w1[-1], w1, atol=1e-13)
    assert run.value.item() == pytest.approx(value, rel=1e-12) == run.value_by_phase.sum().item()
    assert (run.amount_rate > 0).values.tolist() == [True] * 3 + [False] * 4 + [True] * 3
    for _ in range(3):
        ways = [rng.normal(size=g.shape) for g in gains]
        moved = (g + 1e-20j * way for g, way in zip(gains, ways, strict=True))
        slope = twin_through_phases(run, *moved, settings)[1].imag / 1e-20
        found = ((later.g1 - run.g1) * ways[0]).sum() + ((later.g2 - run.g2) * ways[1]).sum()
        assert found.item() * 0.025 / 0.01 == pytest.approx(slope, rel=1e-8)


TINY = SMALL | {"pretrain_steps": 1, "steps": 2, "iterations": 2, "tasks": 2, "integrator": "euler"}
TINY |= {"control_cost": 0.1}


def test_every_equation_of_the_manual_runs_when_not_tuned():
    cases = [TINY | {"tuned": False, "optimizer": optimizer} for optimizer in ("adam", "ascent")]
    assert idle_equations("control.md", "control", cases) == set()


def test_the_tuned_search_replaces_only_the_plain_search_and_its_reverse_pass():
    cases = [TINY | {"optimizer": optimizer} for optimizer in ("adam", "ascent")]
    replaced = {"optimise", "value_gradient", "reverse_substep", "flow_adjoint"}
    assert idle_equations("control.md", "control", cases) == replaced


def forbid(monkeypatch, module, name):
    monkeypatch.setattr(module, name, lambda *arguments: pytest.fail(f"{name} ran"))


def test_nothing_tuned_runs_when_not_tuned(monkeypatch):
    forbid(monkeypatch, fast_search, "optimise")
    forbid(monkeypatch, fast_single, "side_by_side")
    both = {"precision": ["single", "double"]}
    single, double = ennui.simulate("control", grid=both, tuned=False, **TINY).value.values
    assert single == double


def test_an_option_that_the_tuned_search_does_not_list_takes_the_plain_way(monkeypatch):
    plain = ennui.simulate("control", optimizer="ascent", tuned=False, **TINY)
    monkeypatch.setattr(fast_search, "OPTIMIZERS", ("adam", "a new one"))
    forbid(monkeypatch, fast_search, "optimise")
    assert ennui.simulate("control", optimizer="ascent", **TINY).value == plain.value


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"optimizer": "ascent", "step_size": 0.1, "input_correlation": 0.6},
        {"integrator": "euler", "substeps": 3, "past_loss": "modulated"},
        {"substeps": 2, "control_cost": 0.1, "discount": 0.5, "tau_w": 0.6, "step_size": 0.1},
        {"phases": PHASES, "weight_decay": 0.2},
        {"phases": PHASES, "past_loss": "modulated", "optimizer": "ascent"},
        {"inputs": 7, "hidden": 11, "outputs": 6, "dt": 0.005},
    ],
    ids=str,
)
def test_the_tuned_search_in_double_precision_is_the_plain_one(options, monkeypatch):
    params = SMALL | {"steps": 10, "iterations": 5, "precision": "double"} | options
    plain = ennui.simulate("control", 3, record="weights", tuned=False, **params)
    forbid(monkeypatch, drivers, "optimise")
    tuned = ennui.simulate("control", 3, record="weights", **params)
    assert not plain.status.any()
    assert (plain.control_amount > 0).all()
    for name in plain.data_vars:
        np.testing.assert_allclose(tuned[name], plain[name], rtol=1e-9, atol=1e-11, err_msg=name)


def test_the_tuned_search_in_single_precision_reaches_the_plain_value():
    """The manual gives 0.01% for the mean V under Adam. Its first V is exact."""
    result = ennui.simulate("control", 8, grid={"tuned": [True, False]}, iterations=20)
    changes = changes_in_value(result)
    assert len(changes) == 8
    assert 0 < abs(changes.mean()) < 1e-4
    tuned, plain = result.value_trace.values
    np.testing.assert_allclose(tuned[:, 0], plain[:, 0], rtol=1e-14)


def test_a_search_that_ends_below_where_it_began_is_flagged():
    with pytest.warns(RuntimeWarning, match="2 of 2 runs ended worsened.*step_size"):
        result = ennui.simulate("control", 2, optimizer="ascent", control_cost=10, iterations=30)
    assert result.value.isnull().all()


def changes_in_value(result):
    """From the slower way to the faster. The conditions take turns, with the faster first."""
    faster, slower = result.value.values[::2], result.value.values[1::2]
    changes = (faster - slower) / abs(slower)
    return changes[np.isfinite(changes)]


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"optimizer": "ascent", "step_size": 0.3},
        {"teacher_sd": 1e-12, "student_sd": 1e-13},
        {"student_sd": 1e-30},
        {"teacher_sd": 1e8, "student_sd": 1e7, "tau_w": 1e18},
        {"reward_ratio": 1e30, "normalize_rewards": False},
        {"discount": 1e-20},
    ],
    ids=str,
)
def test_single_precision_reaches_the_same_value_at_any_scale(params):
    both = {"precision": ["single", "double"]}
    changes = changes_in_value(ennui.simulate("control", 4, grid=both, iterations=20, **params))
    assert len(changes) == 4
    assert abs(changes).max() < 2e-3


STUDIES = [name for name in bundled_texts() if read_toml(name).fields["model"] == "control"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*ended worsened")
@pytest.mark.parametrize("study", STUDIES)
def test_single_precision_reaches_the_same_value_in_the_bundled_studies(study):
    path = ennui.run(study, seeds=32, settings={"precision": ["single", "double"]})
    changes = changes_in_value(loaded(path))
    error = changes.std() / np.sqrt(len(changes))
    print(f"{study}: {changes.mean():+.3%} ± {error:.3%} over {len(changes)}")
    assert abs(changes.mean()) < max(1e-3, 4 * error)


BOTH_WAYS = {"shortcut": [True, False]}


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"iterations": 12},
        {"optimizer": "ascent"},
        {"steps": 300},
        {"gain_bound": 4},
        {"past_loss": "modulated"},
    ],
    ids=str,
)
def test_the_shortcut_takes_eulers_rule_for_the_middle_iterations_of_every_run(params):
    """With a step of 0, G stays 0, and each iteration's V shows its rule."""
    params = SMALL | {"steps": 10, "iterations": 120, "precision": "double"} | params
    params |= {"shortcut": True, "step_size": 0}
    run = ennui.simulate("control", record="weights", **params).isel(condition=0, seed=0)
    t = run.teacher.values
    tasks = [np.eye(3)] * 3, t.swapaxes(1, 2), t @ t.swapaxes(1, 2), [1 / 3] * 3
    given = run.w1[0], run.w2[0], *tasks, run.g1, run.g2
    twelfth = params["iterations"] // 12
    rules = np.repeat(["rk4", "euler", "rk4"], [twelfth, 8 * twelfth, 3 * twelfth]).tolist()
    values = {rule: ennui.evaluate_control(*given, integrator=rule).value for rule in set(rules)}
    assert values["rk4"] != pytest.approx(values["euler"], rel=1e-4)
    np.testing.assert_allclose(run.value_trace, [values[rule] for rule in rules], rtol=1e-12)
    assert run.value.item() == pytest.approx(values["rk4"], rel=1e-12)


def test_the_default_search_is_exact_where_the_shortcut_is_most_biased():
    params = {"gain_bound": 2, "dt": 0.007}
    default = ennui.simulate("control", 4, **params)
    both = ennui.simulate("control", 4, grid=BOTH_WAYS, **params)
    with_it, without = both.control_change.values
    np.testing.assert_array_equal(default.control_change[0], without)
    assert with_it.mean() > 1.2 * without.mean()


def test_a_run_that_diverges_under_the_shortcut_is_flagged():
    """At this step Euler's rule diverges in some runs, and RK4 in none."""
    with pytest.warns(RuntimeWarning, match="ended unstable"):
        result = ennui.simulate("control", 16, grid=BOTH_WAYS, dt=0.06, steps=40, iterations=100)
    with_it, without = result.status.values
    assert with_it.any()
    assert not without.any()


@pytest.mark.slow
@pytest.mark.parametrize("study", ["forgetting", "incentive", "similarity", "joint_similarity"])
def test_the_shortcut_reaches_as_good_a_value_in_the_bundled_studies(study):
    """No condition's mean V falls by as much as its standard error."""
    value = loaded(ennui.run(study, seeds=32, settings=BOTH_WAYS)).value.values
    with_it, without = value[::2], value[1::2]
    assert np.isfinite(value).all()
    assert ((without - with_it).mean(axis=1) < without.std(axis=1) / np.sqrt(32)).all()
