"""Metric learning losses on the cosines between the images of a batch."""

import jax
import jax.numpy as jnp
from jax import Array

from palmjax.losses.pairs import average_where, compute_cosines, make_pair_masks


def triplet_loss(embeddings: Array, labels: Array, margin: float) -> Array:
    """The mean of `margin` - cos(anchor, positive) + cos(anchor, negative) where that is positive.

    Args:
        embeddings: [batch, d].
        labels: [batch].
        margin: The required gap between the two cosines.

    Returns:
        A scalar, which is 0 if no triplet violates the margin.
    """
    cosines = compute_cosines(embeddings, embeddings)
    is_genuine, is_impostor = make_pair_masks(labels)
    violations = margin - cosines[:, :, None] + cosines[:, None, :]
    is_triplet = is_genuine[:, :, None] & is_impostor[:, None, :]
    return average_where(violations, is_triplet & (violations > 0))


def supervised_contrastive_loss(embeddings: Array, labels: Array, temperature: float) -> Array:
    """Each anchor's mean negative log probability of its positives (Khosla et al., 2020).

    The probability is the softmax of cosine / `temperature` over all other images.

    Args:
        embeddings: [batch, d].
        labels: [batch].
        temperature: The softmax temperature.

    Returns:
        A scalar: the mean over the anchors that have a positive.
    """
    logits = compute_cosines(embeddings, embeddings) / temperature
    is_genuine, is_impostor = make_pair_masks(labels)
    normalizers = jax.nn.logsumexp(logits, axis=1, where=is_genuine | is_impostor)
    positive_logits = jax.vmap(average_where)(logits, is_genuine)
    return average_where(normalizers - positive_logits, jnp.any(is_genuine, axis=1))
