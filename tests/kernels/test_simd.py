import contextlib

import numpy as np
import pytest
from ennui_kernels import simd
from ennui_kernels.compiler import kernel
from ennui_kernels.simd import LANES, vectors


@kernel
def exponentials(x, exp, expm1):
    for i in simd.rolled(len(x)):
        exp[i], expm1[i] = simd.exp_and_expm1(x[i])


@kernel
def waves(x, cos, sin):
    for i in simd.rolled(len(x)):
        cos[i], sin[i] = simd.cos_and_sin(x[i])


@kernel
def lanewise(a, b, out):
    x, y = a[0], b[0]
    out[0], out[1], out[2] = simd.fma(x, y, 2.0), simd.larger(x, y), simd.smaller(x, y)
    out[3], out[4] = simd.if_less(x, y, 1.0, y), simd.sqrt(abs(x)) / y
    out[5] = simd.with_lane(x, 1, simd.highest(y))
    return simd.first_at_least(x, 0.5), simd.first_at_least(x, 9.0)


@kernel
def halve(x, flushing):
    before = simd.flush_subnormals() if flushing else 0
    x[0] = 0.5 * x[0]
    if flushing:
        simd.restore_subnormals(before)


def test_the_exponential_keeps_its_digits():
    x, exp, expm1 = vectors(3, 3000)
    rng = np.random.default_rng(0)
    count = 2000 * LANES
    scattered = rng.choice([-1, 1], count) * np.exp(rng.uniform(-40, np.log(699), count))
    tiny = np.geomspace(1e-300, 1, 250 * LANES)
    even = np.linspace(-690, 690, 500 * LANES)
    x.ravel()[:] = np.concatenate([scattered, tiny, -tiny, even])
    exponentials(x, exp, expm1)
    np.testing.assert_allclose(exp, np.exp(x), rtol=1e-15)
    np.testing.assert_allclose(expm1, np.expm1(x), rtol=1e-15)


def test_the_cosine_and_sine_keep_their_digits():
    x, cos, sin = vectors(3, 3000)
    rng = np.random.default_rng(0)
    count = 2000 * LANES
    scattered = rng.choice([-1, 1], count) * np.exp(rng.uniform(-40, np.log(1e6), count))
    eighths = np.pi / 4 * np.arange(-500 * LANES, 500 * LANES)
    x.ravel()[:] = np.concatenate([scattered, eighths])
    waves(x, cos, sin)
    np.testing.assert_allclose(cos, np.cos(x), rtol=1e-15, atol=2e-16)
    np.testing.assert_allclose(sin, np.sin(x), rtol=1e-15, atol=2e-16)


@pytest.mark.parametrize(("dtype", "width"), [(np.float64, LANES), (np.float32, 2 * LANES)])
def test_each_operation_is_numpys(dtype, width):
    a, b, out = (vectors(count, width=width, dtype=dtype) for count in (1, 1, 6))
    a[:], b[:] = np.linspace(-1, 1, width), np.random.default_rng(0).normal(size=width)
    x, y, found = np.array(a[0]), np.array(b[0]), lanewise(a, b, out)
    expected = [x * y + 2, np.maximum(x, y), np.minimum(x, y), np.where(x < y, 1, y)]
    expected += [np.sqrt(abs(x)) / y, np.where(np.arange(width) == 1, y.max(), x)]
    np.testing.assert_allclose(out, expected, rtol=4 * np.finfo(dtype).eps)
    assert found == (x.searchsorted(0.5), width)


def test_a_thread_gets_its_subnormals_back():
    x = vectors(1)
    halve(x, True)
    x[:] = 1e-310
    halve(x, False)
    assert (x > 0).all()


def test_vectors_of_one_width_are_never_taken_for_another():
    @kernel
    def count(mark, array):
        return len(array.flat)

    narrow, wide = vectors(3, width=2), vectors(3, width=4)
    assert count(simd.width_mark(2), narrow) == 6
    assert count(simd.width_mark(4), wide) == 12
    with contextlib.suppress(TypeError):  # without its own mark it may be refused, but not misread
        assert count(simd.width_mark(2), wide) == 12
