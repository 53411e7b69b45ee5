import numpy as np
import pytest
import torch

from sweepzip.errors import ModelError
from sweepzip_models.fixed_point import EXP2, EXP2_ZERO, ONE, compand
from sweepzip_models.networks.layers import ContinuousConvolution, Dense


def trained_layer(inputs, outputs, scale, **options):
    torch.manual_seed(inputs)
    layer = Dense(inputs, outputs, **options).requires_grad_(False)
    layer.weight.normal_(std=scale)
    layer.bias.normal_()
    return layer


def made_exact(layer):
    integers = layer.to_integers()
    layer.load_integers("layer", **integers)
    return {name: value.numpy().astype(np.int64) for name, value in integers.items()}


def in_integers(x, integers, lowest):
    sums = x.numpy().astype(np.int64) @ integers["weight"].T + integers["bias"]
    return (sums >> integers["shift"]).clip(lowest, 2047)


@pytest.mark.parametrize(("rows", "inputs", "outputs"), [(7, 200, 24), (1025, 201, 3), (33, 5, 49)])
@pytest.mark.parametrize("precision", ["highest", "medium"])
def test_a_layer_equals_integer_arithmetic_on_the_largest_inputs(rows, inputs, outputs, precision):
    layer = trained_layer(inputs, outputs, 0.004, relu=False)
    integers = made_exact(layer)
    x = torch.randint(-2047, 2048, (rows, inputs)).float()
    x[: min(7, outputs)] = 2047 * layer.weight[:7].sign()
    expected = in_integers(x, integers, -2047)
    torch.set_float32_matmul_precision(precision)
    try:
        result = layer(x)
    finally:
        torch.set_float32_matmul_precision("highest")
    assert np.array_equal(result.numpy(), expected)
    assert np.array_equal(layer.by_matmul(x).numpy(), expected)


def test_the_exact_layer_stays_close_to_the_trained_one():
    layer, x = trained_layer(48, 32, 0.2), torch.randint(0, 256, (100, 48)).float()
    trained = layer(x)
    made_exact(layer)
    assert (layer(x) - trained).abs().max() < 0.05 * ONE


def test_weights_whose_sum_could_round_are_refused():
    weight = torch.full((1, 5), 2000, dtype=torch.int16)  # 5 * 2000 * 2047 is over 2^24.
    bias, shift = torch.zeros(1, dtype=torch.int32), torch.ones(1, dtype=torch.int8)
    with pytest.raises(ModelError, match="too large"):
        Dense(5, 1).load_integers("layer", weight, bias, shift)


def test_the_convolution_sums_kernel_times_value_over_neighbours():
    convolution = ContinuousConvolution(6)
    convolution.kernel = trained_layer(5, 6, 0.3, limit=1023)
    integers = made_exact(convolution.kernel)
    neighbours = torch.randint(-300, 300, (9, 5, 5)).float()
    terms = in_integers(neighbours, integers, 0) * neighbours.numpy()[:, :, 4:].astype(np.int64)
    expected = (terms.sum(axis=1) >> 8).clip(-1023, 1023)
    assert np.array_equal(convolution(neighbours).numpy(), expected)


def test_the_table_of_powers_matches_exp2():
    exponents = (np.arange(len(EXP2)) - EXP2_ZERO) / ONE
    assert np.allclose(EXP2, np.exp2(exponents), rtol=1e-7, atol=0)


def test_companding_is_logarithmic_signed_and_bounded():
    raw = np.array([0, 1, -3, 255, 1e30, -np.inf, np.nan], np.float32)
    assert compand(raw).tolist() == [0, 64, -128, 512, 1023, -1023, 1023]
