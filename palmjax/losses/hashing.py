"""The hashing losses of the DDH and B-DHN papers."""

import jax.numpy as jnp
from jax import Array

from palmjax.losses.pairs import (
    average_where,
    compute_squared_distances,
    make_pair_masks,
    safe_sqrt,
)


def contrastive_loss(
    embeddings: Array, labels: Array, margin: float, mean_over: str = "pairs"
) -> Array:
    """DDH's Eq. 1 and B-DHN's Eq. 7-9.

    With D the squared Euclidean distance, a genuine pair costs D / 2 and an impostor pair
    max(margin - D, 0) / 2.

    Args:
        embeddings: [batch, bits], in [-1, 1].
        labels: [batch].
        margin: In units of D, which is 4 for each bit.
        mean_over: "pairs" averages over all pairs, as the papers do. "violations" averages the
            genuine pairs and the impostor pairs inside the margin separately, so that the many
            easy impostors do not dilute the few hard ones.

    Returns:
        A scalar.
    """
    distances = compute_squared_distances(embeddings)
    is_genuine, is_impostor = make_pair_masks(labels)
    hinges = jnp.maximum(margin - distances, 0)
    if mean_over == "pairs":
        return average_where(jnp.where(is_genuine, distances, hinges), is_genuine | is_impostor) / 2
    return (
        average_where(distances, is_genuine) + average_where(hinges, is_impostor & (hinges > 0))
    ) / 2


def quantization_loss(embeddings: Array) -> Array:
    """DDH's Eq. 2 as its authors' code has it: the mean of (|h| - 1)^2.

    Args:
        embeddings: Any shape.

    Returns:
        A scalar.
    """
    return ((jnp.abs(embeddings) - 1) ** 2).mean()


def quantization_norm_loss(embeddings: Array) -> Array:
    """B-DHN's Eq. 10: the mean of || 1 - |h| ||_2 / 2.

    Args:
        embeddings: [..., bits].

    Returns:
        A scalar.
    """
    return safe_sqrt(((1 - jnp.abs(embeddings)) ** 2).sum(-1)).mean() / 2
