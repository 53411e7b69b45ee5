import numpy as np
import pytest

from sweepzip.errors import FrameError
from sweepzip_models.lane import LaneReader, LaneWriter


def read(strands, count, weights):
    symbols = np.zeros(count, np.int32)
    LaneReader(strands).code(symbols, weights)
    return symbols


def written(symbols, weights, pieces=1):
    writer = LaneWriter()
    for rows in np.array_split(np.arange(len(symbols)), pieces):
        writer.code(symbols[rows].astype(np.int32), weights[rows])
    return writer.finish()


def test_streams_end_on_any_symbol_within_two_bytes_of_their_information():
    rng = np.random.default_rng(0)
    for count in range(1, 400):
        weights = 1 << rng.integers(0, 14, (count, rng.integers(2, 40)))
        symbols = rng.integers(0, weights.shape[1], count)
        strands = written(symbols, weights, pieces=1 + count // 100)
        assert np.array_equal(read(strands, count, weights), symbols)
        bits = -np.log2(weights[np.arange(count), symbols] / weights.sum(axis=1)).sum()
        assert len(strands[0]) <= bits / 8 + 2


@pytest.mark.parametrize("symbol", [0, 1, 2])
def test_long_runs_of_the_least_and_the_most_likely_symbol_carry_correctly(symbol):
    symbols, weights = np.full(5000, symbol), np.tile([0, 1 << 29, 0], (5000, 1))
    assert np.array_equal(read(written(symbols, weights), 5000, weights), symbols)


def test_a_strand_that_ends_early_is_refused():
    symbols, weights = np.arange(1000) % 256, np.ones((1000, 256), np.int64)
    (data,) = written(symbols, weights)
    with pytest.raises(FrameError, match="ends before its symbols do"):
        read([data[:900]], 1000, weights)
