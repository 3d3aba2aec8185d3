"""Holds a simulated run of `bandit`, or of a variant of it, to its NumPy twin."""

import ennui
import numpy as np
from helpers import numpy_stream
from twins.bandit import BanditTwin


def audit(params, seed=0, phases=None, model="bandit", twin_class=BanditTwin):
    """Simulate a run, take the twin along it, and compare all that they make of each trial."""
    run = ennui.simulate(model, [seed], record="beliefs", phases=phases, **params).squeeze()
    draws = numpy_stream(model, params, seed, 0, phases=phases)
    chosen = run.chosen.values.astype(int)
    settings = []  # the parameters in force at each trial
    for phase in phases or [{"trials": len(chosen)}]:
        settings += [params | phase] * phase["trials"]

    twin = twin_class(**settings[0])
    for trial, setting in enumerate(settings):
        twin.enter_phase(**setting | {"trials": len(chosen)})
        now = run.isel(trial=trial)
        voi, policy = twin.decide(trial)
        q_voi = twin.mean + voi
        np.testing.assert_allclose(now.voi, voi, atol=1e-7)
        np.testing.assert_allclose(now.q_voi, q_voi, atol=1e-7)
        np.testing.assert_allclose(now.p_choice, policy, atol=1e-6)
        np.testing.assert_allclose(now.belief_mean, twin.mean, atol=1e-10)
        np.testing.assert_allclose(now.belief_sd**2, twin.variance, atol=1e-10)
        assert chosen[trial] == policy.cumsum().searchsorted(draws.random(), "right")
        boredom = np.nan
        if trial > 0:
            last = chosen[trial - 1]
            values = q_voi if model == "bandit" else twin.choice_values(voi)
            boredom = np.delete(values, last).max() - values[last]
        np.testing.assert_allclose(now.boredom, boredom, atol=1e-6)
        twin.observe(chosen[trial], now.reward.item())

    assert run.switches == np.count_nonzero(np.diff(chosen))
    np.testing.assert_allclose(run.total_reward, run.reward.sum())
    np.testing.assert_allclose(run.mean_boredom, run.boredom.mean())
