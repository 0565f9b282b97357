"""The JAX form of `inference.preprocessing`, for the train step and for accelerators."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from palmjax.config import ModelConfig
from palmjax.inference import preprocessing


def preprocess_on_device(rois: Array, model: ModelConfig) -> Array:
    """Applies `model.preprocess` to whole gray levels [n, size, size, channels], giving float32."""
    pixels = rois.astype(jnp.float32)
    if model.preprocess != "contrast":
        return preprocessing.rescale_pixels(pixels, model.preprocess)

    planes = jnp.moveaxis(pixels, 3, 1)
    fine_taps, coarse_taps, window_taps = preprocessing.make_contrast_filters(model.smoothing)
    detail = filter_planes(planes, fine_taps) - filter_planes(planes, coarse_taps)
    detail = jnp.rint(detail * preprocessing.STEPS_PER_GRAY_LEVEL)
    magnitude = filter_planes(jnp.abs(detail), window_taps) + preprocessing.CONTRAST_FLOOR
    steps = jnp.rint(detail / magnitude * preprocessing.CONTRAST_GAIN)
    return jnp.moveaxis(jnp.clip(steps, -127, 127) / preprocessing.UNIT, 1, 3)


def filter_planes(planes: Array, taps: Sequence[ArrayLike] | np.ndarray) -> Array:
    """Applies a separable filter to the last two axes, with reflection at the edges.

    Args:
        planes: float32 [..., h, w].
        taps: An odd number of weights. Each is a scalar, or broadcasts against `planes`.

    Returns:
        The shape of `planes`.
    """
    radius, shape = len(taps) // 2, planes.shape
    planes = jnp.pad(planes, [(0, 0)] * (planes.ndim - 2) + [(radius, radius)] * 2, "reflect")
    for axis in (-2, -1):
        planes = jax.lax.optimization_barrier(planes)  # Or XLA recomputes it for every tap.
        planes = jnp.asarray(
            sum(
                tap * jax.lax.slice_in_dim(planes, start, start + shape[axis], axis=axis)
                for start, tap in enumerate(taps)
            )
        )
    return planes
