"""Losses between a student and a fixed teacher, over one batch."""

import jax
import jax.numpy as jnp
import optax
from jax import Array

from palmjax.losses.pairs import average_where, compute_cosines, make_pair_masks, safe_sqrt


def feature_distillation_loss(student: Array, teacher: Array) -> Array:
    """DDH's Eq. 5, L_dir: the mean of ||h_T - h_S||_2.

    Args:
        student: Outputs [batch, bits].
        teacher: Outputs [batch, bits].

    Returns:
        A scalar.
    """
    return safe_sqrt(((student - teacher) ** 2).sum(-1)).mean()


def relational_distillation_loss(student: Array, teacher: Array, squared: bool = True) -> Array:
    """DDH's Eq. 6, L_rela: the mean difference between the two networks' pairwise distances.

    Args:
        student: Distances [batch, batch].
        teacher: Distances [batch, batch].
        squared: Whether each difference is squared, as in the authors' code. Otherwise its
            absolute value is taken, as printed.

    Returns:
        A scalar.
    """
    errors = (student - teacher) ** 2 if squared else jnp.abs(student - teacher)
    return average_where(errors, ~jnp.eye(len(student), dtype=bool))


def hard_pair_loss(student: Array, teacher: Array, labels: Array, hinged: bool) -> Array:
    """DDH's Eq. 9, L_hard, taken for each palm and averaged.

    The genuine part is the student's maximum distance minus the teacher's minimum. The impostor
    part is the teacher's maximum minus the student's minimum.

    Args:
        student: Distances [batch, batch].
        teacher: Distances [batch, batch].
        labels: [batch].
        hinged: Whether each part stops at 0. As printed, without the hinge, the teacher only adds
            a constant.

    Returns:
        A scalar.
    """
    is_genuine, is_impostor = make_pair_masks(labels)
    is_same_palm = ~is_impostor
    is_first_of_palm = is_same_palm.argmax(1) == jnp.arange(len(labels))

    def reduce_max_by_palm(distances: Array, mask: Array) -> Array:
        image_maxima = jnp.where(mask, distances, -jnp.inf).max(1)
        return jnp.where(is_same_palm, image_maxima[None], -jnp.inf).max(1)

    def average_gaps(upper: Array, lower: Array, mask: Array) -> Array:
        gaps = reduce_max_by_palm(upper, mask) + reduce_max_by_palm(-lower, mask)
        return average_where(
            jnp.maximum(gaps, 0) if hinged else gaps, is_first_of_palm & mask.any(1)
        )

    return average_gaps(student, teacher, is_genuine) + average_gaps(teacher, student, is_impostor)


def soft_target_loss(student: Array, teacher: Array, temperature: float) -> Array:
    """Hinton's loss: T^2 KL(softmax(teacher / T) || softmax(student / T)).

    Args:
        student: Logits [batch, classes].
        teacher: Logits [batch, classes].
        temperature: T.

    Returns:
        A scalar.
    """
    divergences = optax.losses.kl_divergence_with_log_targets(
        jax.nn.log_softmax(student / temperature), jax.nn.log_softmax(teacher / temperature)
    )
    return temperature**2 * divergences.mean()


def pkt_loss(student: Array, teacher: Array) -> Array:
    """Probabilistic knowledge transfer: the mean KL divergence between neighbor distributions.

    An image's distribution over the other images is proportional to (1 + cosine) / 2.

    Args:
        student: Outputs [batch, any width].
        teacher: Outputs [batch, any width].

    Returns:
        A scalar.
    """

    def compute_log_probabilities(embeddings: Array) -> Array:
        affinities = (1 + compute_cosines(embeddings, embeddings)) / 2
        affinities = affinities * (1 - jnp.eye(len(embeddings))) + 1e-6
        return jnp.log(affinities / affinities.sum(1, keepdims=True))

    return optax.losses.kl_divergence_with_log_targets(
        compute_log_probabilities(student), compute_log_probabilities(teacher)
    ).mean()
