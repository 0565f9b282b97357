"""Augmentation in JAX, as a pure function of a batch and a key."""

import math

import jax
import jax.numpy as jnp
from jax import Array

from palmjax.config import AugmentConfig
from palmjax.data.geometry import KNOTS, make_cubic_basis

_MIN_BLUR_SIGMA = 0.3


def is_augmented(config: AugmentConfig) -> bool:
    """Returns whether `augment_images` changes anything."""
    return config != AugmentConfig(views=config.views)


def apply_dihedral_transforms(images: Array, index: Array) -> Array:
    """Applies `geometry.apply_dihedral_transform` with a traced `index` to [n, s, s, c]."""
    images = jnp.where(index & 1, images[:, :, ::-1], images)
    images = jnp.where(index & 2, images[:, ::-1], images)
    return jnp.where(index & 4, images.swapaxes(1, 2), images)


def augment_images(images: Array, key: Array, config: AugmentConfig) -> Array:
    """Warps, blurs, relights and adds noise to each image independently.

    Args:
        images: uint8 [n, side, side, channels].
        key: The source of randomness.
        config: The magnitudes.

    Returns:
        float32 of the same shape, holding whole gray levels from 0 to 255.
    """
    warp_key, blur_key, light_key, noise_key = jax.random.split(key, 4)
    planes = jnp.moveaxis(images, 3, 1)
    if config.shift or config.rotation or config.zoom or config.bend or config.perspective:
        coordinates = _sample_coordinates(warp_key, len(images), images.shape[1], config)
        planes = jax.vmap(jax.vmap(_interpolate_bilinearly, (0, None)))(planes, coordinates)
    planes = planes.astype(jnp.float32)
    if config.blur:
        planes = _blur_planes(planes, blur_key, config.blur)
    if config.light:
        planes = _jitter_illumination(planes, light_key, config.light)
    if config.noise:
        planes += _sample_noise(noise_key, planes.shape, config.noise)
    return jnp.moveaxis(jnp.clip(jnp.rint(planes), 0, 255), 1, 3)


def _interpolate_knots(knots: Array, side: int) -> Array:
    """Interpolates [..., 4, 4] to [..., side, side]."""
    basis = make_cubic_basis(side)
    return jnp.einsum("yi,...ij,xj->...yx", basis, knots, basis, precision="highest")


def _sample_coordinates(key: Array, count: int, side: int, config: AugmentConfig) -> Array:
    """Returns the source x and y of each pixel, [count, 2, side, side]."""
    uniform_key, bend_key = jax.random.split(key)
    draws = jax.random.uniform(uniform_key, (6, count, 1, 1), minval=-1)
    angle, zoom = math.radians(config.rotation) * draws[0], 1 + config.zoom * draws[1]
    u, v = KNOTS[None], KNOTS[:, None]
    radius = zoom * (side - 1) / 2 / (1 + config.perspective * (draws[2] * u + draws[3] * v))
    x = radius * (u * jnp.cos(angle) - v * jnp.sin(angle)) + config.shift * side * draws[4]
    y = radius * (u * jnp.sin(angle) + v * jnp.cos(angle)) + config.shift * side * draws[5]
    deformation = config.bend * side * jax.random.normal(bend_key, (count, 2, 4, 4))
    return _interpolate_knots(jnp.stack([x, y], 1) + deformation + (side - 1) / 2, side)


def _interpolate_bilinearly(plane: Array, coordinates: Array) -> Array:
    """Samples uint8 [side, side] at `coordinates`, reflecting at the edges."""
    last = len(plane) - 1
    coordinates -= 2 * last * jnp.rint(coordinates / (2 * last))
    corner = jnp.clip(jnp.floor(jnp.abs(coordinates)), 0, last - 1)
    (x_fraction, y_fraction), (x, y) = jnp.abs(coordinates) - corner, corner.astype(jnp.int32)
    # One word holds a pixel and its three neighbors, so that a sample takes one gather, not four.
    words = plane.astype(jnp.int32)
    words = words[:, :-1] | words[:, 1:] << 8
    words = jax.lax.optimization_barrier(words[:-1] | words[1:] << 16)
    gathered = (
        words.ravel().at[y * last + x].get(mode="promise_in_bounds", wrap_negative_indices=False)
    )
    gathered = jax.lax.optimization_barrier(gathered)
    top_left, top_right, bottom_left, bottom_right = (
        (gathered >> shift & 255).astype(jnp.float32) for shift in (0, 8, 16, 24)
    )
    top = top_left + x_fraction * (top_right - top_left)
    bottom = bottom_left + x_fraction * (bottom_right - bottom_left)
    return top + y_fraction * (bottom - top)


def _blur_planes(planes: Array, key: Array, max_sigma: float) -> Array:
    """Blurs [n, c, side, side] by two matrix products, with a sigma that is mostly small."""
    sigma = max_sigma * jax.random.uniform(key, (len(planes), 1, 1, 1)) ** 2
    sigma = jnp.where(sigma > _MIN_BLUR_SIGMA, sigma, 1e-3)
    positions = jnp.arange(planes.shape[-1], dtype=jnp.float32)
    exponents = ((positions[:, None] - positions) / sigma) ** 2 / 2
    weights = jnp.where(exponents < 8, jnp.exp(-jnp.minimum(exponents, 8)), 0)  # Cut at 4 sigma.
    matrix = weights / weights.sum(-1, keepdims=True)
    return matrix @ planes @ matrix.mT


def _jitter_illumination(planes: Array, key: Array, strength: float) -> Array:
    uniform_key, shading_key = jax.random.split(key)
    gamma, gain = strength * jax.random.uniform(uniform_key, (2, len(planes), 1, 1, 1), minval=-1)
    log_shading = gain / 2 + strength / 4 * jax.random.normal(shading_key, (len(planes), 1, 4, 4))
    shading = _interpolate_knots(jnp.exp(log_shading), planes.shape[-1])
    return 128 * jnp.exp(jnp.exp(gamma) * jnp.log(planes / 128 + 1e-6)) * shading


def _sample_noise(key: Array, shape: tuple[int, ...], max_deviation: float) -> Array:
    """Returns uniform noise with a random deviation for each image, from 8 random bits a pixel."""
    deviation_key, bits_key = jax.random.split(key)
    width = max_deviation * 12**0.5 * jax.random.uniform(deviation_key, (shape[0], 1, 1, 1))
    words = jax.random.bits(bits_key, (*shape[:2], -(-shape[2] // 4), shape[3]))
    octets = jnp.concatenate([words >> shift & 255 for shift in (0, 8, 16, 24)], 2)[
        :, :, : shape[2]
    ]
    return (octets.astype(jnp.float32) / 255 - 0.5) * width
