import numpy as np
import pytest
import torch
from scipy import stats

from sweepzip_models.groups import Contexts, Group
from sweepzip_models.lane import LaneReader, LaneWriter
from sweepzip_models.levels import even_scale
from sweepzip_models.networks.mixture import COMPONENTS, MixtureNetwork
from sweepzip_models.networks.network import Size

ROWS = 3000


def neutral_network():
    """Every component stays on its centre, with a scale of 4 units over the root of 6."""
    network = MixtureNetwork(4, Size((8,))).requires_grad_(False)
    for name, layer in network.dense_layers().items():
        layer.load_integers(name, **layer.to_integers())
    return network


def group_of(levels, centres, count, unit):
    features, centres = np.zeros((ROWS, 4), np.float32), centres.astype(np.float32)
    contexts = Contexts(features, centres=np.repeat(centres[:, None], COMPONENTS, axis=1))
    return Group("", levels.astype(np.int32), lambda *_: contexts, even_scale(count, unit, ROWS))


def round_trip_bits(levels, centres, count, unit, strands=16):
    network, writer = neutral_network(), LaneWriter(strands)
    network.code(writer, group_of(levels, centres, count, unit), 0, ROWS)
    data, blank = writer.finish(), group_of(np.zeros(ROWS), centres, count, unit)
    network.code(LaneReader(data), blank, 0, ROWS)
    assert np.array_equal(blank.symbols, levels)
    return 8 * sum(map(len, data))


@pytest.mark.parametrize("unit", [1.0, 7.0, 900.0])
def test_levels_cost_what_the_distribution_says_in_training_and_in_coding(unit):
    curve, centres = stats.t(6, scale=4 * unit / 6**0.5), np.full(ROWS, 500_000)
    misses = np.round(curve.rvs(ROWS, random_state=1))
    ideal = -np.log2(curve.cdf(misses + 0.5) - curve.cdf(misses - 0.5)).sum()
    assert round_trip_bits(centres + misses, centres, 1 << 20, unit) == pytest.approx(ideal, 0.01)

    network, group = neutral_network(), group_of(centres + misses, centres, 1 << 20, unit)
    contexts = group.contexts(0, ROWS)
    targets = torch.from_numpy(network.targets(group, contexts, 0, ROWS))
    assert network.bits(network.hidden(contexts), targets).sum() == pytest.approx(ideal, 0.01)


@pytest.mark.parametrize("strands", [1, 7, 16])
@pytest.mark.parametrize("count", [1, 2, 17, 65536, 65537, 1 << 24])
def test_levels_far_from_any_prediction_come_back_at_a_bounded_cost(count, strands):
    levels, centres = np.random.default_rng(count).integers(0, count, (2, ROWS))
    levels[:2] = 0, count - 1
    most = min(2 * np.log2(count) + 24, np.log2(count) + 25)
    assert round_trip_bits(levels, centres, count, 1.0, strands) < ROWS * most
