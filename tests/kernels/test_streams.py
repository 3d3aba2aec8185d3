import numpy as np
import pytest
from ennui_kernels import streams
from ennui_kernels.compiler import kernel
from scipy import stats

pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered in scalar")
RUN = np.dtype([("stream_key", np.uint64, 2), ("seed", np.int64)])
ONES = 2**64 - 1
# The known-answer vectors of Philox4x64-10 in Random123 (Salmon et al., 2011): key, counter, block.
PUBLISHED = [
    (
        [0, 0],
        [0] * 4,
        [0x16554D9ECA36314C, 0xDB20FE9D672D0FDC, 0xD7E772CEE186176B, 0x7E68B68AEC7BA23B],
    ),
    (
        [ONES] * 2,
        [ONES] * 4,
        [0x87B092C3013FE90B, 0x438C3C67BE8D0224, 0x9CC7D7C69CD777B6, 0xA09CAEBF594F0BA0],
    ),
    (
        [0x452821E638D01377, 0xBE5466CF34E90C6C],
        [0x243F6A8885A308D3, 0x13198A2E03707344, 0xA4093822299F31D0, 0x082EFA98EC4E6C89],
        [0xA528F45403E61D95, 0x38C72DBD566E9788, 0xA5A1610E72FD18B5, 0x57BD43B5E52B7FE6],
    ),
]


@kernel
def encrypt(stream):
    streams.philox(stream)


@kernel
def draw(runs, stream, substream, gaussian, out):
    streams.rewind(stream, runs[0], substream)
    for i in range(len(out)):
        out[i] = streams.normal(stream) if gaussian else streams.uniform(stream)


def draws(count, gaussian):
    out = np.zeros(count)
    draw(
        np.array([([ONES, 12], 4711)], RUN).view(np.recarray),
        streams.new_streams(),
        3,
        gaussian,
        out,
    )
    return out


@pytest.mark.parametrize(("key", "counter", "block"), PUBLISHED)
def test_philox_gives_its_published_vectors(key, counter, block):
    stream = np.array([*key, *counter, 0, 0, 0, 0, 0], np.uint64)
    encrypt(stream)
    assert stream[6:10].tolist() == block


def test_a_stream_is_numpys_philox():
    philox = np.random.Philox(key=np.array([ONES, 12], np.uint64), counter=[0, 3, 4711, 0])
    assert (draws(1001, False) == np.random.Generator(philox).random(1001)).all()


def test_normal_draws_are_normal():
    assert stats.kstest(draws(20_000, True), "norm").pvalue > 0.001
