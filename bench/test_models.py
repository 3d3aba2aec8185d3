"""Each kernel on one core, beside its rivals. The assertions check that both did the same work."""

import ennui
import numpy as np
import pytest
from ennui_kernels.simd import LANES
from helpers import assert_agrees
from timing import (
    RESTLESS,
    Work,
    c_control,
    c_decision,
    c_likelihood,
    c_replay,
    decisions,
    evb_c,
    fastest,
    gradients,
    maze_as_a_world,
    runs,
    side_by_side,
    simulations,
    trajectories,
)
from twins.bandit import BanditTwin
from twins.control import ControlTwin
from twins.replay import ReplayTwin
from twins.sequences import SequencesTwin

# A step has 60 products of a 5 × 10 and a 10 × 8 matrix: 12 forward, 12 redone and 36 backward.
GRADIENT_FLOPS = 200 * 60 * 2 * (5 * 10 * 8)


def good(work):
    assert not work.call()["status"].any()
    return work


def test_replay_against_c(benchmark, yardstick, note):
    work, theirs = runs("replay", 1000), yardstick("replay", "incremental", 4000)
    for name in ("steps", "replays"):
        ours = work.call()[f"total_{name}"]
        assert_agrees(ours, theirs[name], ours.std(), 4000)
    found = side_by_side(benchmark, work, c_replay(yardstick), rounds=31)
    note("replay run: speed against C", found.speed, "×", "≥ 2", str(found))


@pytest.mark.parametrize(
    ("remark", "params"),
    [
        ("bumps = false", {"bumps": False}),
        ("a changed maze", {"phases": [{"episodes": 10}, {"episodes": 10, "maze": "detour"}]}),
        ("a world", {"world": maze_as_a_world()}),
    ],
)
def test_other_places_against_c(remark, params, benchmark, yardstick, note):
    found = side_by_side(benchmark, decisions(1000, **params), c_decision(yardstick))
    note(f"replay decision, {remark}: speed against C", found.speed, "×", "≥ 1.2", str(found))


@pytest.mark.parametrize("model", ["replay", "bandit", "control"])
def test_the_plain_equations_against_the_tuned(model, benchmark, note):
    seeds = 2 * LANES if model == "control" else 300
    tuned = runs(model, seeds)
    plain = good(runs(model, seeds, tuned=False))
    found = side_by_side(benchmark, plain, tuned.seconds, rounds=5)
    note(f"{model}, tuned = false: time in tuned runs", 1 / found.speed, "", detail=str(found))


@ennui.kernel
def target(run, reward, next_q):
    return reward + run.gamma * next_q.max() if len(next_q) else reward


@ennui.kernel
def choice_value(run, mean, sd, voi):
    return mean + voi


@pytest.mark.parametrize(
    ("model", "rule", "outcome", "limit"),
    [
        ("replay", evb_c, "total_replays", "≤ 8"),
        ("replay", target, "total_replays", ""),
        ("bandit", choice_value, "switches", ""),
    ],
    ids=["evb_c", "target", "choice_value"],
)
def test_a_restated_rule_against_the_bundled(model, rule, outcome, limit, benchmark, note):
    bundled = runs(model, 500)
    restated = runs(ennui.variant(model, {rule.__name__: rule}), 500)
    assert (restated.call()[outcome] == bundled.call()[outcome]).all()
    found = side_by_side(benchmark, restated, bundled.seconds)
    what = f"a variant that restates {rule.__name__}: time in {model} runs"
    note(what, 1 / found.speed, "", limit, str(found))


def test_one_simulate_call_against_c(benchmark, yardstick, note):
    found = side_by_side(benchmark, simulations(50), c_replay(yardstick))
    note("simulate, one bandit run: time in C replay runs", 1 / found.speed, "", "< 12", str(found))


@pytest.mark.parametrize("keep", [["outcomes"], ["chosen"]], ids=["with VOI", "without"])
def test_a_gaussian_bandit_against_c(keep, benchmark, yardstick, note, request):
    work = good(runs("bandit", 500, trials=200, choice="mean", keep=keep, **RESTLESS))
    found = side_by_side(benchmark, work, c_likelihood(yardstick))
    what = f"Gaussian bandit run, {request.node.callspec.id}: time in C voi likelihoods"
    note(what, 1 / found.speed, "", detail=str(found))


def test_replay_against_jax(benchmark, note):
    versions = pytest.importorskip("jax_versions")
    work = runs("replay", 1000)
    rival = fastest(versions.batched(versions.replay_run, versions.replay_inputs(64)), 64)
    ours = work.call()["total_replays"]
    assert_agrees(rival.call(), ours.mean(), ours.std(), len(ours))
    found = side_by_side(benchmark, work, rival.seconds, rounds=5)
    note("replay run: speed against JAX", found.speed, "×", "≥ 100", str(found))


def test_control_gradient_against_c(benchmark, yardstick, note):
    assert yardstick("control", 1)["relative_error"] < 1e-4
    found = side_by_side(benchmark, gradients(50), c_control(yardstick), rounds=31)
    note("control gradient: speed against C", found.speed, "×", "≥ 1.3", str(found))


def test_control_run_against_c(benchmark, yardstick, note):
    found = side_by_side(benchmark, good(runs("control", 2 * LANES)), c_control(yardstick))
    note("control run: time in C gradients", 1 / found.speed, "", "≤ 150", str(found))


def test_control_gradient_against_jax(benchmark, note):
    versions = pytest.importorskip("jax_versions")
    inputs = versions.control_inputs(32)
    rival = fastest(versions.batched(versions.control_gradient, inputs), 32)
    (g1, g2), (w1, w2), teacher, past = versions.jax.tree.map(lambda x: np.asarray(x[0]), inputs)
    tasks = zip(*((np.eye(8), t.T, t @ t.T) for t in (past, teacher)), strict=True)
    ours = ennui.evaluate_control(w1, w2, *tasks, [0.75, 0.25], g1, g2)
    np.testing.assert_allclose(rival.call()[1][0][0], ours.grad_g1, atol=1e-12)
    found = side_by_side(benchmark, gradients(50), rival.seconds, rounds=5)
    note("control gradient: speed against JAX", found.speed, "×", detail=str(found))


def test_control_against_the_peak(benchmark, yardstick, note):
    def at_peak():
        return GRADIENT_FLOPS / yardstick("peak", 30_000_000)["flops"]

    found = side_by_side(benchmark, gradients(50), at_peak)
    assert found.speed < 1
    rates = (f"{GRADIENT_FLOPS / seconds / 1e9:.3g}" for seconds in (found.ours, found.theirs))
    detail = "{} of {} GFLOP/s, counting only matrix products".format(*rates)
    note("control gradient: share of peak", 100 * found.speed, "%", detail=detail)


def test_control_against_its_twin(benchmark, note):
    rng = np.random.default_rng(0)
    tasks = [(np.eye(8), t.T, t @ t.T) for t in rng.uniform(-2, 2, (2, 5, 8))]
    given = [rng.uniform(-0.25, 0.25, s) for s in ((10, 8), (5, 10), (200, 10, 8), (200, 5, 10))]
    rival = Work(lambda: ControlTwin(tasks, [0.75, 0.25]).follow(*given), 1)
    ours = ennui.evaluate_control(*given[:2], *zip(*tasks, strict=True), [0.75, 0.25], *given[2:])
    assert rival.call()[-1] == pytest.approx(ours.value)
    found = side_by_side(benchmark, trajectories(20), rival.seconds)
    note("control trajectory: speed against NumPy", found.speed, "×", detail=str(found))


def test_sequences_against_c(benchmark, yardstick, note):
    found = side_by_side(benchmark, good(runs("sequences", 200, episodes=20)), c_replay(yardstick))
    note("sequences, 20 episodes: time in C replay runs", 1 / found.speed, "", "≤ 15", str(found))


@pytest.mark.parametrize(
    ("model", "seeds", "twin", "target"),
    [
        ("replay", 500, lambda: ReplayTwin(float), ""),
        ("bandit", 5000, BanditTwin, "≥ 100"),
        ("sequences", 50, lambda: SequencesTwin(float), ""),
    ],
)
def test_a_run_against_its_twin(model, seeds, twin, target, benchmark, note):
    rng = np.random.default_rng(0)
    rival = Work(lambda: twin().simulate(rng), 1)
    found = side_by_side(benchmark, good(runs(model, seeds)), rival.seconds, rounds=9)
    note(f"{model} run: speed against NumPy", found.speed, "×", target, str(found))
