import flax.linen as nn
import jax
import numpy as np
import pytest

from palmjax.models import BinaryConv, BinaryDense
from palmjax.models.layers import convolve_maps, max_pool

LAYOUT = ("NHWC", "HWIO", "NHWC")


@pytest.mark.parametrize(
    ("size", "stride", "padding"), [(3, 4, 0), (5, 2, 2), (11, 4, 2), (3, 1, 1)]
)
@jax.default_matmul_precision("highest")
def test_convolve_maps_and_its_gradients_equal_a_strided_convolutions(rng, size, stride, padding):
    x, kernel = rng.normal(size=(2, 23, 23, 3)), rng.normal(size=(size, size, 3, 5))

    def compute_reference(x, kernel):
        strides, widths = (stride,) * 2, [(padding,) * 2] * 2
        return jax.lax.conv_general_dilated(x, kernel, strides, widths, dimension_numbers=LAYOUT)

    def compute_value_and_gradients(convolve_fn):
        outputs, vjp_fn = jax.vjp(convolve_fn, x, kernel)
        return outputs, *vjp_fn(jax.numpy.sin(outputs))

    expected, actual = (
        jax.jit(compute_value_and_gradients, static_argnums=0)(convolve_fn)
        for convolve_fn in (compute_reference, lambda x, w: convolve_maps(x, w, stride, padding))
    )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=2e-3), actual, expected)


@pytest.mark.parametrize(("window", "stride"), [(2, 1), (2, 2), (3, 2)])
def test_max_pool_equals_flaxs(rng, window, stride):
    x = rng.normal(size=(2, 9, 9, 3)).astype(np.float32)
    actual = jax.jit(max_pool, static_argnums=(1, 2))(x, window, stride)
    np.testing.assert_array_equal(actual, nn.max_pool(x, (window,) * 2, (stride,) * 2))


def test_binary_dense_multiplies_signs(rng):
    x, kernel = rng.normal(size=(2, 6)), rng.normal(size=(6, 3))
    outputs = jax.jit(BinaryDense(3).apply)({"params": {"kernel": kernel}}, x)
    np.testing.assert_array_equal(outputs, np.sign(x) @ np.sign(kernel))


def test_binary_conv_pads_a_quantized_input_with_minus_one():
    variables, x = {"params": {"kernel": np.full((3, 3, 1, 1), 0.1)}}, np.full((1, 3, 3, 1), 2.0)
    corners = [
        jax.jit(BinaryConv(1, **attributes).apply)(variables, x)[0, 0, 0, 0]
        for attributes in ({}, {"input_quantizer": None}, {"reflect": True})
    ]
    assert corners == [4 - 5, 4 * 2, 9]
