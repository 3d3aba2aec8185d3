"""What the summary and the figure of a fit conclude, and how they are laid out."""

import designs
import ennui
import numpy as np
import pytest
from choices import BETA
from ennui.fitting.results.narrowing import narrowing_of
from ennui.fitting.results.text import fit_lines
from ennui.plots.style import literal
from helpers import DATA, loaded


def text_of(fit):
    lines = fit_lines(fit)
    assert max(map(len, lines)) <= 80
    return " ".join(" ".join(lines).split())


def fitted(design, fields=None, **options):
    fit = design(np.random.default_rng(0), **options) | (fields or {})
    return ennui.fit(fit, workers=1)


@pytest.fixture(scope="module")
def slightly_sticky():
    return fitted(designs.sticky)


def test_a_flat_fit_names_no_winner_if_a_range_decides(slightly_sticky, caplog):
    text = text_of(slightly_sticky)
    assert "No winner: the range of stickiness decides. plain leads" in text
    assert "protected_exceedance" not in text and "has the most evidence" not in text
    ennui.compare(slightly_sticky)
    assert "No winner" in caplog.text
    titles = [axes.get_title("left") for axes in ennui.plot(slightly_sticky).axes]
    assert "Random-effects selection" not in titles


def test_the_narrowed_evidence_is_that_of_a_fit_with_narrow_ranges(slightly_sticky):
    narrowing = narrowing_of(slightly_sticky)
    ranges = {}
    for name in ("beta", "stickiness"):
        draws = slightly_sticky[f"{name}_draws"].dropna("candidate")
        low, middle, high = draws.quantile([0.025, 0.5, 0.975], "draw").values
        ends = min(middle.min(), np.median(low)), max(middle.max(), np.median(high))
        ranges[name] = dict(zip(("from", "to"), ends, strict=True))
    candidates = {"plain": {}, "sticky": {"stickiness": ranges["stickiness"]}}
    fields = {"free": {"beta": BETA | ranges["beta"]}, "candidate": candidates}
    again = fitted(designs.sticky, fields)
    np.testing.assert_allclose(narrowing.log_evidence, again.log_evidence, atol=0.25)


def test_a_winner_that_no_range_decides_is_named_and_its_rival_fails_the_check():
    found = fitted(designs.sticky, stickiness=1.5)
    text = text_of(found)
    assert "sticky has the most evidence, with the ranges as given or narrowed" in text
    assert "check of behaviour fails for plain" in text and "fails for sticky" not in text
    evidence = ennui.plot(found).axes[0]
    [(_, low), (_, high)] = evidence.collections[0].get_segments()[1]
    error = np.sqrt((found.log_evidence_se[1] ** 2).sum())
    assert high - low == pytest.approx(2 * 1.96 * error)


def test_a_hierarchy_does_not_reject_a_parameter_for_its_range(slightly_sticky):
    found = fitted(designs.sticky, {"hierarchical": True, "draws": 128})
    assert slightly_sticky.protected_exceedance[0] > 0.95 > found.protected_exceedance[0]


@pytest.mark.parametrize(
    ("slopes", "verdict"),
    [
        ({"mean": 0, "sd": 0.5}, "by its spread between people, and not by its mean"),
        ({"mean": -0.4, "sd": 0}, "by its mean."),
    ],
)
def test_the_summary_says_whether_an_effect_wins_by_its_mean_or_its_spread(slopes, verdict):
    text = text_of(fitted(designs.slopes, {"draws": 128}, **slopes))
    assert "tiring has the most evidence" in text and f"beta:trial gains {verdict}" in text


@pytest.mark.parametrize(("effects", "is_named"), [({"beta": "trial"}, True), ("trial", False)])
def test_the_summary_names_the_parameters_that_were_held_fixed(effects, is_named):
    text = text_of(fitted(designs.wrong_parameter, {"effects": effects, "draws": 100}))
    assert ("Held fixed over trial: learning_rate." in text) == is_named
    assert text.index("own units") < text.index("link scale") < text.index("Intercepts")


def test_long_names_fit_a_terminal_and_are_not_broken_in_a_figure():
    fit = designs.link(np.random.default_rng(0))
    data = (
        fit["data"].query("trial < 20 and participant < 6").rename(columns={"group": "diagnosis"})
    )
    data = data.replace({"diagnosis": {"patient": "post-viral"}})
    candidates = {"steady_throughout": {}, "tiring_by_diagnosis": {"effects": "trial*diagnosis"}}
    fields = {"data": data, "effects": {}, "candidate": candidates, "holdout": 0.2, "draws": 100}
    found = ennui.fit(fit | fields, workers=1)
    term = "beta:trial:diagnosis=post-viral"
    assert term in text_of(found)
    ticks = [axes.get_xticklabels() + axes.get_yticklabels() for axes in ennui.plot(found).axes]
    assert {term, *candidates} <= {label.get_text() for own in ticks for label in own}
    assert literal("x" * 500) == "x" * 44 + "..."


def test_one_participant_or_one_term_of_a_hierarchy_can_be_selected():
    found = fitted(designs.slopes, {"draws": 100})
    one = found.isel(participant=1)
    course = next(line for line in fit_lines(found) if line.startswith("  beta:trial: "))
    assert course in fit_lines(one)
    assert ennui.plot(one).axes[1].get_xlabel() == "trial"
    tree = ennui.posterior(found.sel(term="beta:trial"), "tiring")
    assert tree.posterior.term.values.tolist() == ["beta:trial"]


def test_a_win_is_explained_by_what_the_runner_up_lacks():
    fields = {"hierarchical": True, "draws": 100}
    text = text_of(fitted(designs.sticky, fields, stickiness=1.5))
    assert "It frees stickiness, which plain does not." in text and "gains" not in text


def test_a_hierarchy_of_release_0_3_0_keeps_its_own_units():
    old = loaded(DATA / "format_2_fit_with_draws.h5")
    text = text_of(old)
    assert "beta:trial: 0.882 at 0, 1.09 at 29; a change of 0.13 (-5.51 to 6.59)" in text
    assert "Effects in logits of the ranges" in text and "each alone" in text
    assert ennui.plot(old).axes[0].get_xlabel().startswith("Logits")
