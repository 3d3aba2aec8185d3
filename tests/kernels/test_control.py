"""The `control` model against its twin, closed forms and the code that the paper builds on."""

import itertools
import json

import ennui
import numpy as np
import pytest
from ennui_kernels.simd import LANES
from helpers import DATA, numpy_stream
from scipy.integrate import solve_ivp
from twins.control import ControlTwin

pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered in scalar")
CASES = json.loads((DATA / "control_gradient.json").read_text())["cases"]
SMALL = {
    "inputs": 3,
    "hidden": 4,
    "outputs": 2,
    "steps": 12,
    "pretrain_steps": 15,
    "student_sd": 0.3,
    "iterations": 3,
}


def random_problem(steps, inputs=3, hidden=4, outputs=2):
    rng = np.random.default_rng(5)
    x = rng.normal(size=(3, 30, inputs))
    y = x @ rng.normal(size=(3, inputs, outputs)) + rng.normal(size=(3, 30, outputs))
    moments = [a.swapaxes(1, 2) @ b / 30 for a, b in ((x, x), (x, y), (y, y))]
    layers = (hidden, inputs), (outputs, hidden)
    weights = [rng.normal(0, 0.4, s) for s in layers]
    gains = [rng.uniform(-1, 0.5, (steps, *s)) for s in layers]
    return weights, moments, [0.2, 0.7, 1.1], gains


def twin_of(moments, eta, **settings):
    return ControlTwin(list(zip(*moments, strict=True)), eta, **settings)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_euler_agrees_with_carrasco_davis_code(case):
    found = ennui.evaluate_control(
        case["W1"],
        case["W2"],
        [case["Sigma_x"]],
        [case["Sigma_xy"]],
        [case["Sigma_y"]],
        [1],
        case["G1"],
        case["G2"],
        dt=case["dt"],
        tau_w=case["time_constant"],
        weight_decay=case["lambda"],
        integrator="euler",
    )
    dt = case["dt"]
    ours = {
        "dW1_dt_step0": (found.w1[1] - found.w1[0]) / dt,
        "dW2_dt_step0": (found.w2[1] - found.w2[0]) / dt,
        "W1_final": found.w1[-2],
        "W2_final": found.w2[-2],
        "loss": found.loss,
        "loss_sum": -found.value / dt,
        "grad_G1": -found.grad_g1 / dt,
        "grad_G2": -found.grad_g2 / dt,
    }
    for name, expected in case["expected"].items():
        np.testing.assert_allclose(ours[name], expected, rtol=0, atol=1e-11, err_msg=name)


OPTIONS = [
    {"integrator": rule, "substeps": substeps, "past_loss": past, **extras}
    for rule, substeps, past, extras in itertools.product(
        ["rk4", "euler"], [1, 3], ["unmodulated", "modulated"],
        [{}, {"control_cost": 0.3, "discount": 0.2, "tau_w": 0.6, "weight_decay": 0.2}],
    )
]  # fmt: skip


def check_gradient(settings, sizes):
    weights, moments, eta, gains = random_problem(4, *sizes)
    found = ennui.evaluate_control(*weights, *moments, eta, *gains, **settings)
    twin = twin_of(moments, eta, **settings)
    w1, w2, value = twin.follow(*weights, *gains)
    np.testing.assert_allclose(found.w1, w1, atol=1e-13)
    np.testing.assert_allclose(found.w2, w2, atol=1e-13)
    assert found.value == pytest.approx(value, rel=1e-12)
    np.testing.assert_allclose(
        found.task_loss[-1], [twin.loss(task, w1[-1], w2[-1]) for task in twin.tasks]
    )
    rng = np.random.default_rng(0)
    for _ in range(3):
        # A finite difference along the imaginary axis, which subtracts nothing.
        directions = [rng.normal(size=g.shape) for g in gains]
        moved = [g + 1e-20j * d for g, d in zip(gains, directions, strict=True)]
        *_, moved_value = twin.follow(*weights, *moved)
        slope = (found.grad_g1 * directions[0]).sum() + (found.grad_g2 * directions[1]).sum()
        assert slope == pytest.approx(moved_value.imag / 1e-20, rel=1e-9)


@pytest.mark.parametrize("settings", OPTIONS, ids=str)
def test_the_gradient_matches_finite_differences_under_every_option(settings):
    check_gradient(settings, (3, 4, 2))


@pytest.mark.parametrize("sizes", [(1, 1, 1), (8, 10, 5), (7, 11, 6), (2, 23, 12)], ids=str)
def test_any_size_of_network_works(sizes):
    check_gradient({"dt": 0.005}, sizes)


def test_one_short_run():
    check_gradient({}, (2, 2, 1))


def test_rk4_converges_at_fourth_order():
    weights, moments, eta, gains = random_problem(1)
    twin, split = twin_of(moments, eta), weights[0].size

    def slope(time, state):
        now = (
            state[:split].reshape(weights[0].shape),
            state[split:-1].reshape(weights[1].shape),
            gains[0][0],
            gains[1][0],
        )
        return [*np.concatenate([w.ravel() for w in twin.flow(*now)]), twin.reward_rate(*now)]

    exact = solve_ivp(
        slope,
        (0, 1),
        [*weights[0].ravel(), *weights[1].ravel(), 0],
        "DOP853",
        rtol=1e-13,
        atol=1e-14,
    ).y[:, -1]
    errors = []
    for substeps in (32, 64, 128):
        found = ennui.evaluate_control(*weights, *moments, eta, *gains, dt=1, substeps=substeps)
        errors.append(
            abs(exact - [*found.w1[-1].ravel(), *found.w2[-1].ravel(), found.value]).max()
        )
    np.testing.assert_allclose(-np.diff(np.log2(errors)), 4, atol=0.2)


def test_a_decoupled_mode_follows_the_sigmoid_of_saxe_et_al():
    strength, first, tau, none = 3.0, 1e-3, 2.0, np.zeros((400, 1, 1))
    w = [[np.sqrt(first)]]
    found = ennui.evaluate_control(
        w, w, [[[1]]], [[[strength]]], [[[9]]], [1], none, none, tau_w=tau, weight_decay=0, dt=0.01
    )
    growth = np.exp(2 * strength * 0.01 * np.arange(401) / tau)
    np.testing.assert_allclose(
        (found.w2 @ found.w1).ravel(),
        strength * growth / (growth - 1 + strength / first),
        rtol=1e-7,
    )


def student_of(params):
    stream = numpy_stream("control", params, 0, 0)
    u = stream.random((params["hidden"] * (params["inputs"] + params["outputs"]), 2))
    draws = params["student_sd"] * np.sqrt(-2 * np.log(1 - u[:, 0])) * np.cos(2 * np.pi * u[:, 1])
    w1, w2 = np.split(draws, [params["hidden"] * params["inputs"]])
    return w1.reshape(params["hidden"], -1), w2.reshape(params["outputs"], -1)


def twin_run(params, teachers, gains, substeps):
    """The twin's fatigue rates and V, from the student's first weights on."""
    sigma = params.get("input_correlation", 0) ** abs(
        np.subtract.outer(*[np.arange(params["inputs"])] * 2)
    )
    tasks = [(sigma, sigma @ t.T, t @ sigma @ t.T) for t in teachers]
    mean = teachers[:-1].mean(axis=0)
    eta = np.array([1.0] * (len(tasks) - 1) + [params.get("reward_ratio", 1)])
    eta /= eta.sum() if params.get("normalize_rewards", True) else 1
    settings = {name: params[name] for name in params.keys() - {"tasks"}} | {"substeps": substeps}
    weights, seen = student_of(params), []
    for task in tasks[:-1]:
        task = (
            (sigma, sigma @ mean.T, task[2]) if params.get("pretraining") == "interleaved" else task
        )
        none = np.zeros((2, params["pretrain_steps"], 1, 1))
        w1, w2, _ = ControlTwin([task], [1], **settings).follow(*weights, *none)
        seen, weights = [*seen, *zip(w1, w2, strict=True)], (w1[-1], w2[-1])
    twin = ControlTwin(tasks, eta, **settings)
    w1, w2, value = twin.follow(*weights, *gains)
    loss = np.array(
        [[twin.loss(task, *w) for task in tasks[:-1]] for w in (*seen, *zip(w1, w2, strict=True))]
    )
    return twin, w1, w2, (loss - loss.min(axis=0))[len(seen) :], value


@pytest.mark.parametrize(
    "options",
    [
        {},
        {
            "tasks": 2,
            "reward_ratio": 5,
            "input_correlation": 0.6,
            "similarity": 0.5,
            "pretrain_steps": 0,
        },
        {
            "pretraining": "interleaved",
            "past_loss": "modulated",
            "normalize_rewards": False,
            "optimizer": "ascent",
        },
        {"integrator": "euler", "substeps": 2, "control_cost": 0.1, "discount": 0.5, "dt": 0.04}
        | {"step_size": 0.1},
    ],
    ids=str,
)
def test_the_twin_reproduces_every_metric(options):
    params = SMALL | options
    run = ennui.simulate("control", record="weights", **params).isel(condition=0, seed=0)
    dt = params.get("dt", 0.025)
    gains, substeps = (run.g1.values, run.g2.values), params.get("substeps", 1)
    twin, w1, w2, rates, value = twin_run(params, run.teacher.values, gains, substeps)
    *_, finer_rates, finer_value = twin_run(params, run.teacher.values, gains, 2 * substeps)
    fatigue, finer_fatigue = (np.trapezoid(r.sum(axis=1), dx=dt) for r in (rates, finer_rates))
    amount = sum(np.linalg.norm(g, axis=(1, 2)) for g in gains)
    change = np.append(0, sum(np.linalg.norm(np.diff(g, axis=0), axis=(1, 2)) for g in gains)) / dt
    expected = {
        "w1": w1,
        "w2": w2,
        "task_fatigue_rate": rates,
        "fatigue_rate": rates.sum(axis=1),
        "fatigue": fatigue,
        "amount_rate": amount,
        "change_rate": change,
        "control_amount": dt * amount.sum(),
        "control_change": dt * change.sum(),
        "value": value,
        "loss": [twin.loss(twin.tasks[-1], *at) for at in zip(w1, w2, *gains, strict=False)],
        "integration_error": max(abs(value - finer_value), abs(fatigue - finer_fatigue))
        / (abs(value) + fatigue),
    }
    assert amount.min() > 0
    for name, values in expected.items():
        np.testing.assert_allclose(run[name], values, rtol=1e-9, atol=1e-12, err_msg=name)


@pytest.mark.parametrize("tuned", [True, False])
@pytest.mark.parametrize("optimizer", ["adam", "ascent"])
def test_the_optimisers_follow_their_rules(optimizer, tuned):
    params = SMALL | {"optimizer": optimizer, "iterations": 5, "step_size": 0.2, "gain_bound": 0.3}
    params |= {"precision": "double", "tuned": tuned}
    run = ennui.simulate("control", record="weights", **params).isel(condition=0, seed=0)
    t = run.teacher.values
    problem = (
        run.w1[0],
        run.w2[0],
        [np.eye(3)] * 4,
        t.swapaxes(1, 2),
        t @ t.swapaxes(1, 2),
        [0.25] * 4,
    )
    gains = [np.zeros(run.g1.shape), np.zeros(run.g2.shape)]
    means = [0, 0]
    mean_squares = [0, 0]
    for i in range(5):
        found = ennui.evaluate_control(*problem, *gains)
        assert run.value_trace[i] == pytest.approx(found.value, rel=1e-10)
        bias = 1 - 0.9 ** (i + 1)
        schedule = (1 + np.cos(np.pi * i / 5)) / 2
        for layer, gradient in enumerate((found.grad_g1, found.grad_g2)):
            if optimizer == "adam":
                means[layer] = 0.9 * means[layer] + 0.1 * gradient
                mean_squares[layer] = 0.9 * mean_squares[layer] + 0.1 * gradient**2
                scale = np.sqrt(mean_squares[layer] / bias) + 1e-8
                direction = schedule * means[layer] / bias / scale
            else:
                direction = gradient / 0.025
            gains[layer] = (gains[layer] + 0.2 * direction).clip(-0.3, 0.3)
    np.testing.assert_allclose(run.g1, gains[0], atol=1e-9)
    np.testing.assert_allclose(run.g2, gains[1], atol=1e-9)


def test_similarity_mixes_the_teachers_that_paired_conditions_share():
    t = ennui.simulate(
        "control", grid={"similarity": [0, 0.6]}, paired=True, record="weights", **SMALL
    ).teacher.values[:, 0]
    assert (t[0, :-1] == t[1, :-1]).all()
    np.testing.assert_allclose(t[1, -1], 0.6 * t[0, -2] + 0.8 * t[0, -1])


@pytest.mark.filterwarnings("ignore:.*ended unstable")
@pytest.mark.parametrize("tuned", [True, False])
def test_a_run_does_not_depend_on_its_neighbours(tuned):
    params = SMALL | {"tuned": tuned}
    count = LANES + 3
    rows = {
        "dt": np.where(np.arange(count) == 1, 5.0, 0.025),
        "input_correlation": np.arange(count) % 3 / 4,
        "discount": np.linspace(1, 0.5, count),
    }
    together = ennui.simulate("control", conditions=rows, record="weights", **params)
    assert together.status.values.ravel().tolist() == [0, 1] + [0] * (count - 2)
    for row in range(count):
        alone = ennui.simulate(
            "control", record="weights", **params, **{k: v[row] for k, v in rows.items()}
        )
        for name in alone.data_vars:
            np.testing.assert_array_equal(together[name][row], alone[name][0])


def test_too_large_a_step_is_flagged_and_substeps_mend_it():
    with pytest.warns(RuntimeWarning, match="unstable.*substeps"):
        result = ennui.simulate(
            "control",
            4,
            dt=0.2,
            iterations=2,
            steps=30,
            pretrain_steps=30,
            grid={"substeps": [1, 16]},
        )
    assert result.status.values.tolist() == [[1] * 4, [0] * 4]
    assert result.fatigue[0].isnull().all()
    weights, moments, eta, gains = random_problem(20)
    with pytest.raises(ennui.BadInput, match="substeps"):
        ennui.evaluate_control(*weights, *moments, eta, *gains, dt=3)


def test_own_tasks_of_the_wrong_shape_are_refused():
    weights, moments, eta, gains = random_problem(2)
    with pytest.raises(
        ennui.BadInput, match=r"sigma_xy has the shape \(3, 2, 3\).*inputs = 3, outputs = 2"
    ):
        ennui.evaluate_control(
            *weights, moments[0], moments[1].swapaxes(1, 2), moments[2], eta, *gains
        )
