"""Means against separately written prototypes, and against Mattar & Daw's (2018) own program.

A reference is a mean and its SD across runs. A gap of four combined standard errors is a fault.
"""

import ennui
import gymnasium
import pytest
from helpers import assert_agrees

EXPLORE = {
    "maze": "t_maze", "episodes": 40, "gain": "residual", "successor": "uniform", "known_map": True,
    "voi_max": 5, "shuffle_every": 5,
}  # fmt: skip


@pytest.fixture(params=[0.05, pytest.param(1, marks=pytest.mark.slow)], ids=["few", "as many"])
def share(request):
    return request.param


@pytest.mark.parametrize(
    ("params", "replays", "steps"),
    [
        ({"tau": 0.01}, (753.2, 165), (1130, 298)),
        ({"tau": 0.04}, (517.4, 94), (1150, 303)),
        ({"tau": 0.2}, (294.3, 46), (1191, 309)),
        ({"tau": 1}, (147.2, 20), (1303, 327)),
        ({"tau": 1e6}, (0, 0), (3582, 953)),
        ({"maze": "easy", "episodes": 40}, (72.6, 51), (453, 276)),
        ({"maze": "easy", "episodes": 40, "tau": 1}, (22.1, 16), (467, 298)),
    ],
    ids=str,
)
def test_fatigue(params, replays, steps, share):
    result = ennui.simulate("replay", int(40_000 * share), **params)
    assert_agrees(result.total_replays, *replays, 40_000)
    assert_agrees(result.steps[..., 1:].sum("episode"), *steps, 40_000)


@pytest.mark.parametrize(
    ("hazard", "rate", "replays"),
    [
        (0, (0.284, 0.078), (126, 63)),
        (0.05, (0.395, 0.060), (70, 41)),
        (0.5, (0.317, 0.022), (125, 19)),
    ],
)
def test_exploring(hazard, rate, replays, share):
    result = ennui.simulate("replay", int(4000 * share), hazard=hazard, **EXPLORE)
    assert_agrees(result.overall_rate, *rate, 4000)
    assert_agrees(result.replays[..., 20:].mean("episode"), *replays, 4000)


@pytest.mark.parametrize(
    ("params", "quick", "slow"),
    [
        ({}, (0.0173, 0.0040), (0.0136, 0.0028)),
        ({"rest": "never"}, (0.0057, 0.0015), (0.0057, 0.0015)),
        ({"rest": "fixed", "bout": 5}, (0.0084, 0.0026), (0.0080, 0.0023)),
        ({"rest": "fixed", "bout": 20}, (0.0094, 0.0029), (0.0078, 0.0020)),
        ({"rest": "fixed", "bout": 100}, (0.0110, 0.0032), (0.00523, 0.0007)),
        ({"rest": "fixed", "bout": 400}, (0.0113, 0.0024), (0.002102, 0.00009)),
    ],
    ids=str,
)
def test_ways_to_rest(params, quick, slow, share):
    result = ennui.simulate("replay", int(4000 * share), grid={"tau": [0.04, 1]}, **params)
    later = result[["reward", "steps", "replays"]].isel(episode=slice(1, None)).sum("episode")
    for rate, reference in zip(
        later.reward / (later.steps + result.tau * later.replays), (quick, slow), strict=True
    ):
        assert_agrees(rate, *reference, 4000)


THREE, TEN, BREAK = {"episodes": 3}, {"episodes": 10}, {"episodes": 0, "break_time": 20}


@pytest.mark.parametrize(
    ("phases", "rest", "steps", "replays", "fatigue"),
    [
        ([{}], "rational", (1995, 749), (516, 94), (3.32, 0.92)),
        ([{}], "never", (4448, 1300), (0, 0), (123, 32)),
        ([THREE, THREE], "never", (818, 385), (0, 0), (26.7, 12.2)),
        ([THREE, BREAK, THREE], "never", (404, 343), (0, 0), (13.0, 11.1)),
        ([THREE, BREAK | {"replay_success": 0.1}, THREE], "never", (484, 327), (0, 0), (16.7, 9.8)),
        ([TEN, TEN], "rational", (542, 128), (32.6, 26.6), (0.186, 0.29)),
        ([TEN, TEN | {"reward_scale": 4}], "rational", (209, 41), (238, 51), (5.38, 1.21)),
        ([TEN, TEN | {"maze": "detour"}], "rational", (1340, 700), (157, 124), (0.524, 0.49)),
    ],
    ids=str,
)
def test_the_last_phase(phases, rest, steps, replays, fatigue, share):
    result = ennui.simulate("replay", int(6000 * share), phases=phases, rest=rest)
    for name, reference in {"steps": steps, "replays": replays, "fatigue": fatigue}.items():
        assert_agrees(result[f"total_{name}_by_phase"][..., -1], *reference, 1500)
    if BREAK in phases:
        assert_agrees(result.break_replays, 344, 232, 1500)


@pytest.mark.parametrize(
    ("name", "start", "episodes", "runs", "references"),
    [
        ("FrozenLake-v1", 0, 200, 1500, [(1831, 176), (902, 381), (8.34, 3.69), (6.39, 3.98)]),
        ("CliffWalking-v1", 36, 20, 279, [(581, 14), (13_312, 390), (232, 11), (-1670, 14)]),
    ],
)
def test_gymnasiums_worlds(name, start, episodes, runs, references, share):
    world = ennui.world(gymnasium.make(name).unwrapped.P, starts=[start])
    result = ennui.simulate("replay", int(2000 * share), world=world, episodes=episodes)
    for outcome, reference in zip(
        ("steps", "replays", "fatigue", "reward"), references, strict=True
    ):
        assert_agrees(result[f"total_{outcome}"], *reference, runs)


@pytest.mark.parametrize(
    ("choice", "reward", "switches"),
    [("voi", (296, 302), (13.7, 8.3)), ("mean", (151, 164), (1.2, 1.7))],
)
def test_bandit(choice, reward, switches, share):
    result = ennui.simulate("bandit", int(20_000 * share), choice=choice, keep=["outcomes"])
    assert_agrees(result.total_reward, *reward, 20_000)
    assert_agrees(result.switches, *switches, 20_000)


@pytest.mark.parametrize(
    ("params", "prototype", "runs", "original", "original_late"),
    [
        ({}, (50.3, 8.4), 17, (53.22, 8.68), (58.45, 10.57)),
        ({"extend": False}, (50.4, 8.3), 57, (51.31, 7.46), (56.39, 10.40)),
        ({"bout": 0}, (189, 50), 40, (187.33, 37.95), (88.85, 25.74)),
    ],
    ids=str,
)
def test_sequences_in_the_maze(params, prototype, runs, original, original_late, share):
    steps = ennui.simulate("sequences", int(4000 * share), episodes=20, **params).steps
    assert_agrees(steps[..., 1:].mean("episode"), *prototype, 4000)
    assert_agrees(steps[..., 1:].mean("episode"), *original, runs)
    assert_agrees(steps[..., 10:].mean("episode"), *original_late, runs)


def test_sequences_on_the_track(share):
    result = ennui.simulate(
        "sequences", int(4000 * share), maze="linear_track", start_order="cycle", reward_noise=0.1
    )
    references = {
        "forward_before": (0.679, 0.161),
        "reverse_before": (0.0047, 0.0099),
        "forward_after": (0, 0),
        "reverse_after": (0.357, 0.051),
    }
    for name, reference in references.items():
        assert_agrees(result[name].mean("episode"), *reference, 4000)


@pytest.mark.parametrize(
    ("params", "runs", "references"),
    [
        ({"iterations": 0}, 2000, [(1016, 228), 141.7, 212.7, 256.7, (0, 0)]),
        ({}, 200, [(425, 72), (143.8, 30), (75.1, 13), (109.1, 18), (1025, 81)]),
        ({"tasks": 2, "iterations": 0}, 2000, [(325, 99), None, 70.8, 168.0, (0, 0)]),
        ({"tasks": 2}, 200, [(33.7, 12), None, (2.7, 1.7), (21.6, 6.9), (918, 91)]),
        (
            {"tasks": 2, "reward_ratio": 20},
            200,
            [(67.9, 21), None, (12.4, 3.5), (6.9, 1.9), (303, 115)],
        ),
    ],
    ids=str,
)
def test_control(params, runs, references, share):
    result = ennui.simulate("control", max(16, int(runs * share)), **params)
    rate = result.fatigue_rate
    found = (
        result.fatigue,
        rate[..., 0],
        rate[..., 100:].mean("time"),
        -result.value,
        result.control_change,
    )
    for values, reference in zip(found, references, strict=True):
        if reference is None:  # with one past task, next to nothing is forgotten at the start
            assert values.mean() < 0.05
        else:
            mean, sd = (
                reference if isinstance(reference, tuple) else (reference, values.std().item())
            )
            assert_agrees(values, mean, sd, runs)


SIMILAR_TASKS = [  # the two similarities; fatigue and -V without control; and both under Adam
    ((0, 0), (24.4, 15.1), (15.2, 8.2), (0.127, 0.057), (0.68, 0.26)),
    ((0.25, 0.25), (32.1, 18.1), (19.1, 9.6), (0.146, 0.063), (0.71, 0.26)),
    ((0.5, 0.5), (52.4, 23.4), (29.0, 12.2), (0.36, 0.19), (0.95, 0.42)),
    ((0.7, 0.7), (57.7, 23.6), (31.0, 12.2), (0.72, 0.40), (1.18, 0.57)),
    ((0.85, 0.85), (39.1, 15.4), (21.0, 7.9), (0.69, 0.47), (0.95, 0.53)),
    ((1, 1), (0.089, 0.085), (0.166, 0.094), (0.049, 0.039), (0.091, 0.032)),
    ((0, 1), (158, 63), (82.9, 32.5), (17.5, 8.3), (11.3, 4.8)),
    ((1, 0), (18.7, 11.2), (11.9, 6.1), None, None),
]


@pytest.mark.parametrize("row", SIMILAR_TASKS, ids=lambda row: str(row[0]))
def test_control_on_inputs_of_low_rank(row, share):
    (similarity, input_similarity), *references = row
    params = {"similarity": similarity, "input_similarity": input_similarity}
    for iterations, runs, (fatigue, cost) in (0, 2000, references[:2]), (300, 48, references[2:]):
        if fatigue:
            seeds = max(16, int(runs * share))
            result = ennui.simulate(
                "control", seeds, tasks=2, input_rank=4, iterations=iterations, **params
            )
            assert_agrees(result.fatigue, *fatigue, runs)
            assert_agrees(-result.value, *cost, runs)
