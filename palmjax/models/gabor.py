"""A Gabor filter bank with learned shape, the first layer of CompNet and CCNet."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from palmjax.models.layers import convolve_maps

# The kernel size and the scale of each branch of CompNet and CCNet.
BRANCH_SHAPES = ((35, 1.0), (17, 0.5), (7, 0.25))


def make_gabor_kernel(
    size: int, direction_count: int, sigma: ArrayLike, frequency: ArrayLike, aspect: ArrayLike
) -> Array:
    """Builds zero-mean Gabor filters that respond positively to dark lines.

    With u across the line and v along it, a filter is
    -exp(-((aspect u)^2 + v^2) / (16 sigma^2)) cos(2 pi frequency u), minus its mean.

    Args:
        size: The side of each filter, in pixels.
        direction_count: The number of filters. Filter k has the angle k pi / direction_count.
        sigma: The scale of the envelope, in pixels.
        frequency: The frequency across the line, in cycles per pixel.
        aspect: The ratio of the envelope's length to its width.

    Returns:
        A convolution kernel of shape [size, size, 1, direction_count].
    """
    y, x = (jnp.mgrid[:size, :size] - size // 2)[..., None, None]
    angles = jnp.arange(direction_count) * jnp.pi / direction_count
    across = x * jnp.cos(angles) + y * jnp.sin(angles)
    along = y * jnp.cos(angles) - x * jnp.sin(angles)
    envelope = jnp.exp(-((aspect * across) ** 2 + along**2) / (16 * jnp.square(sigma)))
    kernel = -envelope * jnp.cos(2 * jnp.pi * frequency * across)
    return kernel - kernel.mean((0, 1))


class GaborBank(nn.Module):
    """Filters in fixed directions, which share a learned sigma, frequency and aspect ratio.

    Attributes:
        size: The side of each filter, in pixels.
        scale: The initial size of the pattern, relative to a sigma of 9.2 pixels.
        direction_count: The number of filters.
        stride: The stride of the convolution.
        padding: The number of zeros added on each side of the input.
    """

    size: int
    scale: float
    direction_count: int
    stride: int
    padding: int = 0

    @nn.compact
    def __call__(self, inputs: Array) -> Array:
        """Maps [batch, h, w, channels] to [batch, h', w', direction_count].

        All input channels share each filter, so they are summed before the convolution.
        """
        initial = {"sigma": 9.2 * self.scale, "frequency": 0.057 / self.scale, "aspect": 2.0}
        learned = {
            name: self.param(name, nn.initializers.constant(value), ())
            for name, value in initial.items()
        }
        kernel = make_gabor_kernel(self.size, self.direction_count, **learned)
        return convolve_maps(inputs.sum(-1, keepdims=True), kernel, self.stride, self.padding)
