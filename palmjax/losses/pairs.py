"""Distances, masks and reductions over all pairs of a batch."""

import jax.numpy as jnp
from jax import Array


def compute_squared_distances(embeddings: Array) -> Array:
    """Maps [batch, d] to |h_i - h_j|^2, [batch, batch]: 4 times the Hamming distance for +-1."""
    norms = (embeddings**2).sum(-1)
    return jnp.maximum(norms[:, None] + norms[None] - 2 * embeddings @ embeddings.T, 0)


def compute_cosines(first: Array, second: Array) -> Array:
    """Maps [m, d] and [n, d] to their cosine similarities, [m, n]."""
    return l2_normalize(first) @ l2_normalize(second).T


def make_pair_masks(labels: Array) -> tuple[Array, Array]:
    """Maps [batch] to bool [batch, batch] of the genuine and of the impostor pairs.

    An image is not paired with itself.
    """
    is_same_palm = labels[:, None] == labels[None]
    return is_same_palm & ~jnp.eye(len(labels), dtype=bool), ~is_same_palm


def average_where(values: Array, mask: Array) -> Array:
    """Returns the mean of `values` where `mask` is true, or 0 if it is true nowhere."""
    return jnp.where(mask, values, 0).sum() / jnp.maximum(mask.sum(), 1)


def safe_sqrt(x: Array) -> Array:
    """Returns the square root, with a gradient of 0 instead of infinity at 0."""
    return jnp.where(x > 0, jnp.sqrt(jnp.where(x > 0, x, 1)), 0)


def l2_normalize(vectors: Array) -> Array:
    """Scales the last axis to unit length."""
    return vectors / jnp.sqrt((vectors**2).sum(-1, keepdims=True) + 1e-12)
