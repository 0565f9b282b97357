"""Cross-entropy losses against one center for each palm."""

import jax
import jax.numpy as jnp
import optax
from jax import Array

from palmjax.losses.pairs import compute_cosines, safe_sqrt


def softmax_loss(logits: Array, labels: Array) -> Array:
    """The mean cross-entropy.

    Args:
        logits: [..., classes].
        labels: Integers [...].

    Returns:
        A scalar.
    """
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


def cosface_loss(
    embeddings: Array, labels: Array, centers: Array, scale: float, margin: float
) -> Array:
    """The cross-entropy of `scale` cos(theta), with cos(theta) - `margin` for the true class.

    Args:
        embeddings: [batch, d].
        labels: Integers [batch].
        centers: [classes, d]. Theta is the angle between an embedding and a center.
        scale: The scale of the logits.
        margin: The additive cosine margin.

    Returns:
        A scalar.
    """
    margins = margin * jax.nn.one_hot(labels, len(centers))
    return softmax_loss(scale * (compute_cosines(embeddings, centers) - margins), labels)


def arcface_loss(
    embeddings: Array, labels: Array, centers: Array, scale: float, margin: float
) -> Array:
    """The cross-entropy of `scale` cos(theta), with cos(theta + `margin`) for the true class.

    Beyond theta + `margin` = pi, the true class has cos(theta) - `margin` sin(`margin`), so that
    its logit keeps falling.

    Args:
        embeddings: [batch, d].
        labels: Integers [batch].
        centers: [classes, d]. Theta is the angle between an embedding and a center.
        scale: The scale of the logits.
        margin: The additive angular margin, in radians.

    Returns:
        A scalar.
    """
    cosines = compute_cosines(embeddings, centers)
    rotated = cosines * jnp.cos(margin) - safe_sqrt(1 - cosines**2) * jnp.sin(margin)
    penalized = jnp.where(cosines > -jnp.cos(margin), rotated, cosines - margin * jnp.sin(margin))
    is_true_class = jax.nn.one_hot(labels, len(centers), dtype=bool)
    return softmax_loss(scale * jnp.where(is_true_class, penalized, cosines), labels)
