"""Effects that are not there are seldom found, and real ones of the same size usually are."""

import designs
import ennui
import numpy as np
import pytest
from ennui.fitting.results.text import fit_lines

pytestmark = pytest.mark.slow

TERMS = {
    designs.trait: "beta:sleepy",
    designs.link: "beta:trial:group=patient",
    designs.spread: "beta:group=patient",
    designs.wrong_parameter: "beta:trial",
}


def fits_of(design, count, fields=None, **options):
    for seed in range(count):
        fit = design(np.random.default_rng(seed), **options)
        yield ennui.fit(fit | (fields or {}), workers=1)


def excludes_zero(fit, term):
    found = fit.squeeze("candidate").sel(term=term)
    return bool(found.effect_low > 0 or found.effect_high < 0)


def summary_of(fit):
    return " ".join(" ".join(fit_lines(fit)).split())


@pytest.mark.parametrize("design", TERMS, ids=lambda design: design.__name__)
def test_an_effect_that_is_not_there_is_found_at_most_4_times_in_40(design):
    fits = list(fits_of(design, 40))
    false_alarms = sum(excludes_zero(fit, TERMS[design]) for fit in fits)
    failed_checks = sum("check of behaviour fails" in summary_of(fit) for fit in fits)
    print(design.__name__, f"{false_alarms=} {failed_checks=}")
    assert false_alarms <= 4
    assert failed_checks <= 2
    assert not any(fit.group_poorly_sampled or fit.beta_group_flag for fit in fits)
    if design is designs.wrong_parameter:
        assert sum(excludes_zero(fit, "learning_rate:trial") for fit in fits) >= 32


@pytest.mark.parametrize("design", TERMS, ids=lambda design: design.__name__)
def test_a_real_effect_is_found_at_least_16_times_in_20(design):
    found = sum(excludes_zero(fit, TERMS[design]) for fit in fits_of(design, 20, is_real=True))
    print(design.__name__, f"{found=}")
    assert found >= 16


def test_slopes_that_only_differ_are_said_to_win_by_their_spread():
    summaries = [summary_of(fit) for fit in fits_of(designs.slopes, 20)]
    wins = [text for text in summaries if "tiring has the most evidence" in text]
    by_mean = sum("gains by its mean" in text for text in wins)
    by_spread = sum("its spread between people" in text for text in wins)
    print(f"{len(wins)=} {by_mean=} {by_spread=}")
    assert by_mean <= 3 and by_spread >= 16


def test_a_wide_range_does_not_rule_out_a_small_parameter_in_a_hierarchy():
    fits = fits_of(designs.sticky, 20, {"hierarchical": True})
    of_plain = [fit.protected_exceedance.sel(candidate="plain").item() for fit in fits]
    print(np.round(of_plain, 2))
    assert sum(each > 0.95 for each in of_plain) <= 1


def test_a_flat_fit_says_that_such_a_range_decides():
    summaries = [summary_of(fit) for fit in fits_of(designs.sticky, 20)]
    warned = sum("winner: the range of stickiness decides" in text for text in summaries)
    print(f"{warned=}", sum("No winner" in text for text in summaries))
    assert warned >= 18


@pytest.mark.parametrize(("people", "trials", "beta"), [(6, 20, 15), (600, 30, 3)])
def test_the_true_model_passes_the_check_of_behaviour_with_few_trials(people, trials, beta):
    """Choices that are nearly certain, and many overfitted people, could each make it fail."""
    free = {"beta": designs.BETA, "learning_rate": designs.LEARNING_RATE}
    for seed in range(5):
        rng = np.random.default_rng(seed)
        data = designs.learners(rng, designs.people_about(rng, beta, 0.2, people, trials))
        fit = designs.fit_of_beta(data, params=designs.DELTA, free=free, draws=100)
        assert "check of behaviour fails" not in summary_of(ennui.fit(fit))
