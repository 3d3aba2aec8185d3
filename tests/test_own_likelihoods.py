"""A researcher's own likelihood gives numbers, or an error that says why not."""

import dataclasses

import ennui
import numpy as np
import pytest

DATA = {"choice": [0, 1, 1, 0, 1, 1], "offer": [-1.0, 2.0, 30.0, -2.0, -0.5, 1.0]}
FREE = {"beta": {"from": 0.05, "to": 5, "scale": "log"}}


def model_of(kernel, dimensions=None, **declared):
    return ennui.Model(
        parameters=[ennui.Parameter("beta", 1.0, ge=0), ennui.Parameter("steps", 7)],
        dimensions={"step": "steps"} | (dimensions or {}),
        outputs=[ennui.Output("course", "", "step")],
        kernel=lambda runs, course: None,
        likelihood=ennui.Likelihood(kernel=kernel, columns=[ennui.Column("offer")], **declared),
    )


def score(runs, data, log_likelihood):
    lead = np.outer(runs["beta"], data["offer"] * (2 * data["choice"] - 1))
    log_likelihood[:] = -np.logaddexp(0, -lead)


@ennui.kernel
def naive(runs, data, log_likelihood):
    """Past beta = 1.23 the third chance rounds to 1, and 0 × log(0) is NaN."""
    for row, run in enumerate(runs):
        for index, trial in enumerate(data):
            p = 1 / (1 + np.exp(-run.beta * trial.offer))
            log_likelihood[row, index] = trial.choice * np.log(p) + (1 - trial.choice) * np.log(
                1 - p
            )


@pytest.mark.parametrize("smooth", [True, False])
def test_nan_is_an_error_that_names_the_values(smooth):
    model = model_of(naive, smooth=smooth)
    function = ennui.likelihood(model, DATA, ["beta"])
    assert function([1.0]) == pytest.approx(ennui.likelihood(model_of(score), DATA)([]))
    for values in ([2.5], [[1.0], [2.5]]):
        with pytest.raises(ennui.BadInput, match=r"gave NaN at beta = 2\.5\."):
            function(values)
    with pytest.raises(ennui.BadInput, match="gave NaN"):
        ennui.follow(model, DATA, beta=2.5)
    with pytest.raises(ennui.BadInput, match="gave NaN at beta = "):
        ennui.fit({"model": model, "data": DATA, "free": FREE})


def test_values_that_the_model_itself_rules_out_are_impossible():
    model = dataclasses.replace(model_of(naive), check=lambda p: [(p["beta"] > 1.2, "too steep")])
    assert ennui.likelihood(model, DATA, ["beta"])([2.5]) == -np.inf
    data = {"choice": [0, 1, 1], "reward": [1.0, 1.0, 1.0]}
    found = ennui.likelihood("bandit", data, ["gamma"])([[0.5], [1.0]])
    assert found[0] > found[1] == -np.inf


@pytest.mark.parametrize(
    ("dims", "dimensions", "shape"),
    [
        ((), {}, ()),
        ("trial", {}, ()),
        ("step", {}, ()),
        ("option", {}, (2,)),
        (("trial", "side"), {"side": 2}, (2,)),
        ("feature", {"feature": lambda shape: 3}, (3,)),
        (("step", "option", "feature"), {"feature": 3}, (2, 3)),
    ],
)
def test_a_value_keeps_its_dimensions(dims, dimensions, shape):
    entries = np.arange(np.prod(shape)).reshape(shape)

    def kernel(runs, data, log_likelihood, q):
        score(runs, data, log_likelihood)
        q[:] = np.add.outer(data["offer"], entries)

    model = model_of(kernel, dimensions, values=[ennui.Output("q", "", dims)])
    found = ennui.follow(model, DATA).filter(regex="^q")
    assert found.columns[-1] == "_".join(["q", *(str(size - 1) for size in shape)])
    np.testing.assert_array_equal(found, np.add.outer(DATA["offer"], entries.ravel()))


def test_an_output_of_the_simulation_may_serve_as_a_value():
    def kernel(runs, data, log_likelihood, worth):
        score(runs, data, log_likelihood)
        worth[:] = data["offer"]

    worth = ennui.Output("worth", "", "round")
    model = model_of(kernel, {"round": 300}, values=[worth])
    model = dataclasses.replace(model, outputs=[worth], kernel=lambda runs, worth: None)
    assert ennui.follow(model, DATA).worth.tolist() == DATA["offer"]
    with pytest.raises(ennui.BadInput, match='Did you mean "option"'):
        ennui.follow(model_of(kernel, values=[ennui.Output("worth", "", "options")]), DATA)


@pytest.mark.parametrize(
    ("written", "choice"), [(slice(0), 0), (slice(3), 0), (slice(None), 2)], ids=str
)
@pytest.mark.parametrize("use", [ennui.fit, ennui.recover])
def test_a_simulation_must_make_every_choice(use, written, choice):
    def kernel(runs, data, simulating, log_likelihood):
        if simulating:
            data["choice"][written] = choice
        score(runs, data, log_likelihood)

    with pytest.raises(ennui.BadInput, match='takes "simulating"'):
        use({"model": model_of(kernel), "data": DATA, "free": FREE})


def test_an_argument_that_is_both_a_key_of_the_data_and_a_parameter_is_refused():
    model = model_of(score)
    parameters = [*model.parameters, ennui.Parameter("encoding", 0.5)]
    model = dataclasses.replace(model, parameters=parameters)
    assert ennui.likelihood(model, DATA)([]) < 0
    with pytest.raises(ennui.BadInput, match="encoding is both a key of the data and a parameter"):
        ennui.likelihood(model, DATA, encoding=0.3)
