import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from palmjax.kernels.layout import pack_words
from palmjax.kernels.xnor import BinaryConvolution, or_pool


def pack_maps(signs):
    return pack_words(np.packbits(signs, axis=-1, bitorder="little"))


@pytest.mark.parametrize(
    ("side", "size", "stride", "padding", "channels", "features"),
    [
        (7, 5, 2, 2, 16, 32),
        (5, 3, 1, 1, 67, 70),
        (3, 3, 1, 0, 128, 520),
        (4, 2, 2, 1, 5, 512),
        (1, 1, 1, 0, 8, 3),
    ],
)
def test_binary_convolution_equals_integer_convolution(
    bit_count_form, rng, side, size, stride, padding, channels, features
):
    densities = np.array([0, 0.2, 0.5, 0.8, 1])[:, None, None, None]
    maps = rng.random((5, side, side, channels)) < densities
    signs = rng.random((size, size, channels, features)) < 0.5
    signs[..., 0], signs[..., 1] = True, False
    padded = np.pad(maps, [(0, 0), (padding, padding), (padding, padding), (0, 0)])
    windows = sliding_window_view(2 * padded - 1, (size, size), (1, 2))[:, ::stride, ::stride]
    expected = np.einsum("nyxcij,ijcf->nyxf", windows, 2 * signs - 1)
    sums = BinaryConvolution(signs, stride, padding, None)(pack_maps(maps))
    np.testing.assert_array_equal(sums, expected)

    thresholds = expected[2, 0, 0] + rng.choice([-np.inf, -0.5, 0, 0, 0.5, np.inf], features)
    outputs = BinaryConvolution(signs, stride, padding, thresholds)(pack_maps(maps))
    np.testing.assert_array_equal(outputs, pack_maps(expected >= thresholds))


@pytest.mark.parametrize(("window", "stride"), [(2, 1), (3, 2)])
def test_or_pool_equals_max_pool(rng, window, stride):
    maps = rng.random((2, 7, 7, 40)) < 0.2
    expected = sliding_window_view(maps, (window, window), (1, 2))[:, ::stride, ::stride]
    pooled = or_pool(pack_maps(maps), window, stride)
    np.testing.assert_array_equal(pooled, pack_maps(expected.max((4, 5))))
