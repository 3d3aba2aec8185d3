"""`control` with a covariance for each task, and across switches of task."""

import itertools

import ennui
import numpy as np
import pytest
from ennui_kernels.simd import LANES
from helpers import assert_same
from twins.control import ControlTwin

SMALL = {"hidden": 4, "pretrain_steps": 15, "student_sd": 0.3}
SUBSPACES = {"tasks": 3, "inputs": 4, "outputs": 2, "input_rank": 2, "input_similarity": 0.4}
DT = 0.025


def noisy_moments():
    """Three tasks, with inputs off the origin and targets that no map gives exactly."""
    rng = np.random.default_rng(5)
    x = rng.normal(0.3, 1, size=(3, 12, 4))
    y = x @ rng.normal(size=(3, 4, 2)) + rng.normal(size=(3, 12, 2))
    return [a.swapaxes(1, 2) @ b / 12 for a, b in ((x, x), (x, y), (y, y))]


def moments_of_teachers(run):
    pairs = zip(run.sigma_x.values, run.teacher.values, strict=True)
    return [(sigma, sigma @ t.T, t @ sigma @ t.T) for sigma, t in pairs]


# Each phase, with the tasks that are past in it.
SCHEDULES = {
    "one task": [({"steps": 5}, [0, 1])],
    "A-B-A": [({"steps": 3}, [0, 1]), ({"steps": 4, "task": 0}, [1, 2]), ({"steps": 3}, [0, 1])],
    "the last comes late": [
        ({"steps": 0}, []),
        ({"steps": 3, "task": 1, "reward_ratio": 3}, [0]),
        ({"steps": 2, "task": 0, "practice": "none"}, [1]),
        ({"steps": 3, "task": 2}, [0, 1]),
        ({"steps": 2, "task": 1, "practice": "past"}, [0, 2]),
        ({"steps": 2, "task": 1, "reward_ratio": 0.5}, [0, 2]),
    ],
}


def follow_schedule(tasks, schedule, weights, g1, g2, **settings):
    """Give each phase's twin, path of weights and V."""
    found = []
    first = 0
    for phase, past in schedule:
        present = tasks[phase.get("task", -1)]
        eta = np.array([1] * len(past) + [phase.get("reward_ratio", 1)])
        twin = ControlTwin([*(tasks[task] for task in past), present], eta / eta.sum(), **settings)
        if phase.get("practice") == "past":
            twin.learned = [np.mean(each, axis=0) for each in zip(*twin.tasks[:-1], strict=True)]
        if phase.get("practice") == "none":
            twin.learned = [0 * moment for moment in present]
        steps = slice(first, first + phase["steps"])
        is_controlled = "practice" not in phase
        w1, w2, value = twin.follow(*weights, is_controlled * g1[steps], is_controlled * g2[steps])
        found.append((twin, list(zip(w1, w2, strict=True)), value))
        weights = w1[-1], w2[-1]
        first = steps.stop
    return found


def simulated(kind, schedule, **params):
    """Give a result, and its tasks' moments."""
    own = noisy_moments()
    params |= {"tasks": ennui.tasks(*own)} if kind == "own" else SUBSPACES
    phases = [phase for phase, _ in schedule]
    result = ennui.simulate("control", phases=phases, record=["weights", "covariances"], **params)
    result = result.isel(seed=0)
    if kind == "own":
        return result, list(zip(*own, strict=True))
    return result, moments_of_teachers(result.isel(condition=0))


@pytest.mark.parametrize("kind", ["subspaces", "own"])
@pytest.mark.parametrize("name", SCHEDULES)
@pytest.mark.parametrize("past_loss", ["unmodulated", "modulated"])
@pytest.mark.parametrize("tuned", [True, False])
def test_the_gradient_matches_finite_differences_of_the_twin(kind, name, past_loss, tuned):
    """Each small step of ascent moves G by the gradient, times the step over dt."""
    search = {"optimizer": "ascent", "step_size": 0.01, "gain_bound": 100, "precision": "double"}
    search |= {"grid": {"iterations": [1, 2]}, "paired": True, "tuned": tuned}
    result, tasks = simulated(kind, SCHEDULES[name], past_loss=past_loss, **SMALL, **search)
    run = result.isel(condition=0)
    later = result.isel(condition=1)

    def value_at(g1, g2):
        start = run.w1.values[0], run.w2.values[0]
        phases = follow_schedule(tasks, SCHEDULES[name], start, g1, g2, past_loss=past_loss)
        return sum(value for _, _, value in phases)

    gains = run.g1.values, run.g2.values
    assert run.value.item() == pytest.approx(value_at(*gains), rel=1e-12)
    rng = np.random.default_rng(0)
    for _ in range(2):
        ways = [rng.normal(size=g.shape) for g in gains]
        moved = (g + 1e-20j * way for g, way in zip(gains, ways, strict=True))
        found = ((later.g1 - run.g1) * ways[0]).sum() + ((later.g2 - run.g2) * ways[1]).sum()
        assert found.item() * DT / 0.01 == pytest.approx(value_at(*moved).imag / 1e-20, rel=1e-8)


@pytest.mark.parametrize("kind", ["subspaces", "own"])
@pytest.mark.parametrize("name", SCHEDULES)
@pytest.mark.parametrize("pretraining", ["sequential", "interleaved"])
def test_the_twin_reproduces_pretraining_fatigue_and_loss(kind, name, pretraining):
    schedule = SCHEDULES[name]
    params = SMALL | {"iterations": 3, "paired": True, "pretraining": pretraining}
    result, tasks = simulated(kind, schedule, **params)
    run = result.isel(condition=0)
    untrained, _ = simulated(kind, schedule, **params | {"pretrain_steps": 0})

    weights = untrained.w1.values[0, 0], untrained.w2.values[0, 0]
    lessons = tasks[:-1]
    if pretraining == "interleaved":
        lessons = [[np.mean(each, axis=0) for each in zip(*lessons, strict=True)]] * 2
    visited = []
    for lesson in lessons:
        w1, w2, _ = ControlTwin([lesson], [1]).follow(*weights, *np.zeros((2, 15, 1, 1)))
        visited += zip(w1, w2, strict=True)
        weights = visited[-1]
    phases = follow_schedule(tasks, schedule, weights, run.g1.values, run.g2.values)
    for _, path, _ in phases:
        visited += path
    loss = phases[0][0].loss
    least = [min(loss(task, *w) for w in visited) for task in tasks]

    rates = []
    fatigues = []
    performed = []
    for (_, past), (twin, path, _) in zip(schedule, phases, strict=True):
        rate = np.zeros((len(path), 3))
        for task in past:
            rate[:, task] = [loss(tasks[task], *w) - least[task] for w in path]
        rates += list(rate[:-1])
        fatigues.append(np.trapezoid(rate.sum(axis=1), dx=DT))
        performed += [(twin.tasks[-1], *w) for w in path[:-1]]
    rates = np.array([*rates, rate[-1]])
    gains = zip(run.g1.values, run.g2.values, strict=True)
    expected = {
        "task_fatigue_rate": rates[:, :2] if name == "one task" else rates,
        "fatigue_rate": rates.sum(axis=1),
        "fatigue_by_phase": fatigues,
        "fatigue": sum(fatigues),
        "value_by_phase": [value for _, _, value in phases],
        "loss": [loss(*at, *g) for at, g in zip(performed, gains, strict=True)],
    }
    assert run.fatigue > 0
    for output, values in expected.items():
        np.testing.assert_allclose(run[output], values, rtol=1e-9, atol=1e-11, err_msg=output)


def covariances(seeds, **params):
    quick = {"iterations": 0, "steps": 1, "pretrain_steps": 0, "record": "covariances"}
    return ennui.simulate("control", seeds, **quick, **params).sigma_x.values[0]


@pytest.mark.parametrize("similarity", [0, 0.6, 1])
def test_each_subspace_lies_at_the_given_angle_to_the_one_before(similarity):
    for run in covariances(3, input_rank=3, input_similarity=similarity):
        for before, sigma in itertools.pairwise(run):
            np.testing.assert_allclose(np.linalg.eigvalsh(sigma), [0] * 5 + [1] * 3, atol=1e-12)
            np.testing.assert_allclose(before @ sigma @ before, similarity**2 * before, atol=1e-12)


def test_no_direction_of_the_inputs_is_favoured():
    sigma = covariances(2000, input_rank=2, input_similarity=0.7)
    errors = (sigma.mean(axis=0) - np.eye(8) * 2 / 8) / (sigma.std(axis=0) / np.sqrt(2000))
    assert abs(errors).max() < 4.5


def test_defaults_that_are_spelled_out_change_no_bit():
    params = SMALL | {"steps": 5, "iterations": 3}
    spelled = ennui.simulate("control", 2, input_rank=8, input_similarity=1, task=3, **params)
    assert_same(spelled, ennui.simulate("control", 2, **params))


def test_a_run_of_any_rank_does_not_depend_on_its_neighbours():
    params = SMALL | {"steps": 5, "iterations": 3, "record": "covariances"}
    rows = {"input_rank": np.arange(LANES + 1) % 5, "input_similarity": np.ones(LANES + 1)}
    rows["input_similarity"][1:4] = 0.5
    rows["similarity"] = np.linspace(0, 1, LANES + 1)
    together = ennui.simulate("control", conditions=rows, **params)
    for row in range(LANES + 1):
        alone = ennui.simulate("control", **params, **{k: v[row] for k, v in rows.items()})
        for name in alone.data_vars:
            np.testing.assert_array_equal(together[name][row], alone[name][0])


@pytest.mark.parametrize("practice", ["present", "past", "none"])
@pytest.mark.parametrize("reward_ratio", [0, 1])
def test_with_no_past_task_there_is_no_fatigue(practice, reward_ratio):
    params = SMALL | {"practice": practice, "reward_ratio": reward_ratio, "iterations": 2}
    result = ennui.simulate("control", tasks=2, task=0, steps=4, **params)
    assert result.status == 0
    assert result.fatigue == 0


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"tasks": 10**13}, "past the limit"),
        ({"input_rank": 9}, "input_rank must be at most inputs"),
        ({"input_similarity": 0.5}, "at most half the inputs"),
        ({"input_similarity": 0.5, "input_rank": 5}, "at most half the inputs"),
        ({"input_correlation": 0.5, "input_rank": 4}, "input_correlation is for inputs of full"),
        ({"phases": [{}, {"task": 4}]}, "task is 4, but the 4 tasks are numbered from 0 to 3"),
        ({"phases": [{}, {"input_rank": 4}]}, "cannot change from phase to phase"),
        ({"grid": {"task": [0, 1]}, "record": "weights"}, 'as in "0.task"'),
    ],
    ids=str,
)
def test_impossible_tasks_are_refused(params, message):
    with pytest.raises(ennui.BadInput, match=message):
        ennui.simulate("control", **params)


def test_a_plot_marks_a_switch_on_the_fatigue_rate():
    phases = [{"steps": 4}, {"steps": 3, "task": 0}]
    result = ennui.simulate("control", 2, phases=phases, iterations=0)
    (axes,) = ennui.plot(result[["fatigue_rate"]]).axes
    switches = [line.get_xdata()[0] for line in axes.lines if line.get_linestyle() == ":"]
    assert switches == [pytest.approx(4 * 0.025)]
