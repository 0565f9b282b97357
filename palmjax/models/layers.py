"""Convolution and dense layers with input and kernel quantizers, and max pooling."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from palmjax.models.quantizers import Quantizer, clipped_sign

LATENT_WEIGHT_SCALE = 0.02  # The initial deviation of the real weights behind binary ones.
_MAX_UNROLLED_KERNEL_SIZE = 4  # `_convolve_on_cpu` compiles one matrix product for each tap.


class _QuantizedLayer(nn.Module):
    features: int
    input_quantizer: Quantizer | None = clipped_sign
    kernel_quantizer: Quantizer | None = clipped_sign
    kernel_init: Callable = nn.initializers.normal(LATENT_WEIGHT_SCALE)
    dtype: Any = jnp.float32

    def _quantize_operands(self, x: Array, kernel_shape: tuple[int, ...]) -> tuple[Array, Array]:
        kernel = self.param("kernel", self.kernel_init, kernel_shape)
        kernel = self.kernel_quantizer(kernel) if self.kernel_quantizer else kernel
        x = self.input_quantizer(x) if self.input_quantizer else x
        return x.astype(self.dtype), kernel.astype(self.dtype)


class BinaryDense(_QuantizedLayer):
    """A dense layer without bias, from [..., inputs] to float32 [..., features].

    Attributes:
        features: The number of outputs.
        input_quantizer: Applied to the input. None leaves it real.
        kernel_quantizer: Applied to the latent kernel. None leaves it real.
        kernel_init: The initializer of the latent kernel.
        dtype: The dtype of the product.
    """

    @nn.compact
    def __call__(self, x: Array) -> Array:
        x, kernel = self._quantize_operands(x, (x.shape[-1], self.features))
        return (x @ kernel).astype(jnp.float32)


class BinaryConv(_QuantizedLayer):
    """A square convolution without bias, from [n, s, s, c] to float32 [n, s', s', features].

    It has the attributes of `BinaryDense`, and those below. A quantized input is padded with -1,
    since zero has no one-bit form.

    Attributes:
        kernel_size: The side of the kernel.
        stride: The stride along both axes.
        padding: The padding on each side. None is `kernel_size // 2`.
        reflect: Whether it pads by reflection instead.
    """

    kernel_size: int = 3
    stride: int = 1
    padding: int | None = None
    reflect: bool = False

    @nn.compact
    def __call__(self, x: Array) -> Array:
        size = self.kernel_size
        x, kernel = self._quantize_operands(x, (size, size, x.shape[-1], self.features))
        padding = size // 2 if self.padding is None else self.padding
        if self.reflect:
            x, padding = jnp.pad(x, [(0, 0), *[(padding, padding)] * 2, (0, 0)], "reflect"), 0
        pad_value = -1 if self.input_quantizer else 0
        return convolve_maps(x, kernel, self.stride, padding, pad_value).astype(jnp.float32)


def convolve_maps(
    x: Array, kernel: Array, stride: int, padding: int = 0, pad_value: int = 0
) -> Array:
    """Correlates square maps with a kernel.

    A strided convolution is rearranged to stride 1, whose gradients are far faster on CPUs.

    Args:
        x: [n, side, side, in].
        kernel: [k, k, in, out].
        stride: The stride along both axes.
        padding: The padding on each side.
        pad_value: The value of the padding.

    Returns:
        [n, output side, output side, out].
    """
    if pad_value or stride > 1:
        widths = [(0, 0), *[(padding, padding)] * 2, (0, 0)]
        x, padding = jnp.pad(x, widths, constant_values=pad_value), 0
    if stride > 1:
        output_side, tap_count = (x.shape[1] - len(kernel)) // stride + 1, -(-len(kernel) // stride)
        x = _fold_space_into_depth(x, stride, output_side + tap_count - 1)
        kernel = _fold_space_into_depth(jnp.moveaxis(kernel, 3, 0), stride, tap_count)
        kernel = jnp.moveaxis(kernel, 0, 3)
    if len(kernel) == 1 and not padding:
        return x @ kernel[0, 0]
    if jax.default_backend() == "cpu" and len(kernel) <= _MAX_UNROLLED_KERNEL_SIZE:
        return _convolve_on_cpu(x, kernel, padding)
    return _convolve_at_unit_stride(x, kernel, padding)


def _convolve_at_unit_stride(x: Array, kernel: Array, padding: int) -> Array:
    widths, layout = [(padding, padding)] * 2, ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(x, kernel, (1, 1), widths, dimension_numbers=layout)


def _convolve_on_cpu_fwd(x: Array, kernel: Array, padding: int) -> tuple:
    return _convolve_at_unit_stride(x, kernel, padding), (x, kernel)


def _convolve_on_cpu_bwd(padding: int, residuals: tuple, gradient: Array) -> tuple:
    """Computes the kernel's gradient by one matrix product a tap, twice as fast as XLA's own."""
    x, kernel = residuals
    (x_gradient,) = jax.linear_transpose(lambda x: _convolve_at_unit_stride(x, kernel, padding), x)(
        gradient
    )
    x = jnp.pad(x, [(0, 0), *[(padding, padding)] * 2, (0, 0)])
    _, height, width, features = gradient.shape
    rows = jax.lax.optimization_barrier(gradient.reshape(-1, features).T)
    tap_gradients = [
        rows @ x[:, top : top + height, left : left + width].reshape(-1, x.shape[3])
        for top, left in itertools.product(range(len(kernel)), repeat=2)
    ]
    return x_gradient, jnp.stack(tap_gradients).mT.reshape(kernel.shape)


_convolve_on_cpu = jax.custom_vjp(_convolve_at_unit_stride, nondiff_argnums=(2,))
_convolve_on_cpu.defvjp(_convolve_on_cpu_fwd, _convolve_on_cpu_bwd)


def _fold_space_into_depth(x: Array, stride: int, cell_count: int) -> Array:
    """Crops or pads [n, h, w, c] to whole cells, giving [n, cells, cells, stride^2 c]."""
    widths = [(0, 0, 0), *((0, cell_count * stride - side, 0) for side in x.shape[1:3]), (0, 0, 0)]
    x = jax.lax.pad(x, jnp.zeros((), x.dtype), widths)
    x = x.reshape(len(x), cell_count, stride, cell_count, -1).swapaxes(2, 3)
    return x.reshape(len(x), cell_count, cell_count, -1)


def max_pool(x: Array, window: int, stride: int) -> Array:
    """Max-pools [n, h, w, c] without padding.

    It compares slices, whose gradient is several times faster on CPUs than `reduce_window`'s.
    """
    for axis in (1, 2):
        length = x.shape[axis] - window + 1
        slices = [
            jax.lax.slice_in_dim(x, start, start + length, stride, axis) for start in range(window)
        ]
        x = functools.reduce(lambda a, b: jnp.where(a >= b, a, b), slices)
    return x
