"""Reweighting a person's draws to normal priors, against SciPy."""

import numpy as np
import pytest
from ennui_kernels import reweighting
from ennui_kernels.simd import LANES, vectors
from scipy import special, stats


@pytest.fixture
def pool():
    """The kernel's form of 64 draws of three coefficients, and the draws with their log prior."""
    coefficients = np.random.default_rng(0).logistic(size=(64, 3))
    log_prior = stats.logistic.logpdf(coefficients).sum(axis=1)
    blocks = 64 // LANES
    draws = reweighting.Draws(
        vectors(blocks, 3), vectors(blocks), log_prior.min(), vectors(blocks), np.zeros(3)
    )
    np.asarray(draws.coefficients)[:] = coefficients.reshape(-1, LANES, 3).transpose(0, 2, 1)
    np.asarray(draws.log_prior)[:] = log_prior.reshape(-1, LANES)
    return draws, coefficients, log_prior


@pytest.mark.parametrize("mean", [0.0, 20.0, 60.0])  # the far ones would underflow
def test_the_mean_ratio_is_right_however_far_the_normal_lies(pool, mean):
    draws, coefficients, log_prior = pool
    sds = np.array([[0.5, 1.0, 2.0]])
    found = np.zeros(1)
    reweighting.log_mean_ratios(draws, np.full((1, 3), mean), sds, found)
    log_ratios = stats.norm.logpdf(coefficients, mean, sds).sum(axis=1) - log_prior
    assert found == pytest.approx(special.logsumexp(log_ratios) - np.log(64), abs=1e-9)


def test_each_draw_is_picked_as_often_as_its_weight_says(pool):
    draws, coefficients, log_prior = pool
    count = 10_000
    picks = np.zeros(count, np.int64)
    use = vectors(64 // LANES)
    uniforms = (np.arange(count) + 0.5) / count
    reweighting.pick_draws(draws, np.zeros((count, 3)), np.ones((count, 3)), uniforms, picks, use)
    expected = count * special.softmax(stats.norm.logpdf(coefficients).sum(axis=1) - log_prior)
    np.testing.assert_allclose(np.bincount(picks, minlength=64), expected, atol=1)
    np.testing.assert_allclose(np.asarray(use).ravel(), expected)
