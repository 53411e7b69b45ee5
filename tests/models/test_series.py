import numpy as np
import pytest

from sweepzip.errors import FrameError
from sweepzip_models.channel import Reader, Writer
from sweepzip_models.kernel import kernel
from sweepzip_models.patterns import choose_pattern, code_blind
from sweepzip_models.series import code_mask, code_series, code_sparse, first_equal, mix

COUNT = 30_000


def bits(code, values):
    writer = Writer()
    code(writer, values, len(values))
    np.testing.assert_array_equal(code(Reader(*writer.finish()), None, len(values)), values)
    return 8 * writer.size_bytes


@kernel
def compiled_mix(mixed, value):
    return mix(mixed, value)


def blind(channel, values, count):
    return code_blind(channel, None if values is None else choose_pattern(values)[0], values, count)


@pytest.mark.parametrize("code", [code_series, code_sparse, blind])
@pytest.mark.parametrize("count", [0, 1, 3, 500])
def test_values_that_overflow_their_differences_come_back(code, count):
    bits(code, np.random.default_rng(count).choice([0, 1, -(2**63), 2**63 - 1], count))


def test_a_series_costs_the_entropy_of_its_values_or_of_its_steps():
    noise = np.random.default_rng(0).integers(0, 4, COUNT)
    assert bits(code_series, 10**15 + noise) < 2.02 * COUNT
    assert bits(code_series, 10**15 + np.cumsum(noise)) < 2.02 * COUNT


@pytest.mark.parametrize("share", [0.01, 0.5, 0.99])
def test_a_mask_costs_its_entropy(share):
    mask = np.random.default_rng(0).random(COUNT) < share
    entropy = -sum(part * np.log2(part) for part in (mask.mean(), 1 - mask.mean()))
    assert bits(code_mask, mask) < 1.02 * entropy * COUNT + 250


def test_a_mask_longer_than_its_points_is_refused():
    writer = Writer()
    code_mask(writer, np.arange(100) > 90, 100)
    with pytest.raises(FrameError, match="past its 50 points"):
        code_mask(Reader(*writer.finish()), None, 50)


def test_a_repeating_pattern_costs_about_one_period():
    period = np.random.default_rng(0).integers(0, 2**20, 300)
    assert bits(blind, np.tile(period, 100)) < 1.3 * 20 * 300


def test_first_equal_agrees_with_sorting():
    rows = np.random.default_rng(0).integers(-20, 20, (COUNT, 3)) << 40
    _, first, inverse = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    np.testing.assert_array_equal(first_equal(rows), first[inverse.ravel()])


def test_first_equal_is_exact_for_rows_whose_hashes_collide():
    candidates = np.arange(20_000)
    colliding = candidates[[compiled_mix(0, value) >> 56 == 0 for value in candidates]][:50]
    rows = np.tile(colliding, 2)[:, None]
    np.testing.assert_array_equal(first_equal(rows), np.tile(np.arange(50), 2))


@pytest.mark.parametrize("value", [4, 5, 7, -1, 2**63 - 1])
def test_the_hash_wraps_modulo_2_to_the_64(value):
    product = (1 ^ value) * 0x2545_F491_4F6C_DD1D % 2**64
    assert (
        compiled_mix(1, value) % 2**64 == (product ^ product >> 29) * 0x2545_F491_4F6C_DD1D % 2**64
    )
