"""Quantizers: a hard sign in the forward pass, and a smooth slope in the backward pass.

Every forward pass gives +1 where its argument is at least 0, and -1 elsewhere.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

Quantizer = Callable[[Array], Array]

_INITIAL_SHARPNESS, _FINAL_SHARPNESS = 0.1, 10.0


def clipped_sign(x: Array) -> Array:
    """The sign with the straight-through estimator: a slope of 1 where |x| <= 1, else 0."""
    return _sign(x, None)


def annealed_sign(x: Array, progress: ArrayLike) -> Array:
    """The sign with the slope of k tanh(t x), where k = max(1/t, 1) (B-DHN, Eq. 4-6).

    Args:
        x: Any shape.
        progress: The fraction of training that is done. As it goes from 0 to 1, t rises
            geometrically from 0.1 to 10. It may be traced.

    Returns:
        +-1, with the shape and the dtype of `x`.
    """
    return _sign(x, compute_sharpness(progress))


def balanced_sign(kernel: Array, progress: ArrayLike | None = None) -> Array:
    """The sign of a kernel that is standardized for each output channel (B-DHN, Eq. 1-2).

    Gradients flow through the standardization.

    Args:
        kernel: [..., output channels].
        progress: As for `annealed_sign`. None takes the slope of `clipped_sign`.

    Returns:
        +-1, with the shape and the dtype of `kernel`.
    """
    return _balanced_sign(kernel, None if progress is None else compute_sharpness(progress))


def compute_sharpness(progress: ArrayLike) -> Array:
    """Returns t of B-DHN's Eq. 5 at a fraction `progress` of training."""
    return _INITIAL_SHARPNESS * jnp.power(_FINAL_SHARPNESS / _INITIAL_SHARPNESS, progress)


def make_quantizers(
    estimator: str, balance_weights: bool, progress: ArrayLike
) -> tuple[Quantizer, Quantizer]:
    """Returns the input quantizer and the kernel quantizer that a model's settings select."""
    is_annealed = estimator == "annealed"
    sign_fn = functools.partial(annealed_sign, progress=progress) if is_annealed else clipped_sign
    balanced_fn = functools.partial(balanced_sign, progress=progress if is_annealed else None)
    return sign_fn, balanced_fn if balance_weights else sign_fn


def _compute_slope(x: Array, sharpness: Array | None) -> Array:
    if sharpness is None:
        return (jnp.abs(x) <= 1).astype(x.dtype)
    return (jnp.maximum(1, sharpness) * (1 - jnp.tanh(sharpness * x) ** 2)).astype(x.dtype)


@jax.custom_jvp
def _sign(x: Array, sharpness: Array | None) -> Array:
    return jnp.where(x >= 0, 1, -1).astype(x.dtype)


@_sign.defjvp
def _sign_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    return _sign(*primals), tangents[0] * _compute_slope(*primals)


@jax.custom_vjp  # The backward pass keeps no standardized copy of the kernel.
def _balanced_sign(kernel: Array, sharpness: Array | None) -> Array:
    return _sign(kernel - kernel.mean(tuple(range(kernel.ndim - 1))), sharpness)


def _balanced_sign_fwd(kernel: Array, sharpness: Array | None) -> tuple:
    return _balanced_sign(kernel, sharpness), (kernel, sharpness)


def _balanced_sign_bwd(residuals: tuple, gradient: Array) -> tuple:
    kernel, sharpness = residuals
    axes = tuple(range(kernel.ndim - 1))
    mean = kernel.mean(axes)
    scale = jax.lax.rsqrt((kernel**2).mean(axes) - mean**2 + 1e-12)
    standardized = (kernel - mean) * scale
    gradient = gradient * _compute_slope(standardized, sharpness)
    mean_gradient = gradient.mean(axes)
    projection = ((gradient * kernel).mean(axes) - mean_gradient * mean) * scale
    return (gradient - mean_gradient - standardized * projection) * scale, None


_balanced_sign.defvjp(_balanced_sign_fwd, _balanced_sign_bwd)
