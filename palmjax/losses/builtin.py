"""Registers the built-in losses, by adapting each pure function to `LossInputs`."""

import jax.numpy as jnp
from jax import Array

from palmjax.errors import PalmjaxError
from palmjax.losses import aligned, classification, distillation, hashing, metric
from palmjax.losses.pairs import compute_squared_distances, l2_normalize, safe_sqrt
from palmjax.losses.registry import LossInputs, register_loss

_TEACHER_LOGIT_SCALE = 16


@register_loss("contrastive", needs_genuine_pairs=True)
def _contrastive_loss(inputs: LossInputs, margin_bits: float, mean_over: str) -> Array:
    """Both papers' pairwise hashing loss."""
    return hashing.contrastive_loss(inputs.embeddings, inputs.labels, 4 * margin_bits, mean_over)


@register_loss("quantization", embedding_kind="any")
def _quantization_loss(inputs: LossInputs) -> Array:
    """The mean squared distance of each output from +-1, as in DDH's released code."""
    return hashing.quantization_loss(inputs.embeddings)


@register_loss("quantization_norm", embedding_kind="any")
def _quantization_norm_loss(inputs: LossInputs) -> Array:
    """Half the Euclidean distance of a code from +-1: B-DHN's Eq. 10, and half of DDH's Eq. 2."""
    return hashing.quantization_norm_loss(inputs.embeddings)


@register_loss("cosine")
def _cosface_loss(inputs: LossInputs, cosine_scale: float, cosine_margin: float) -> Array:
    """CosFace: cross-entropy with an additive cosine margin."""
    return classification.cosface_loss(
        inputs.embeddings, inputs.labels, inputs.class_centers, cosine_scale, cosine_margin
    )


@register_loss("softmax")
def _softmax_loss(inputs: LossInputs) -> Array:
    """Cross-entropy of a linear classifier on the outputs."""
    return classification.softmax_loss(inputs.embeddings @ inputs.class_centers.T, inputs.labels)


@register_loss("aligned", needs_genuine_pairs=True, embedding_kind="maps")
def _aligned_margin_loss(inputs: LossInputs, cosine_scale: float, cosine_margin: float) -> Array:
    """A cosine margin between blocks of local codes, each at its best shift."""
    return aligned.aligned_margin_loss(inputs.embeddings, cosine_scale, cosine_margin)


@register_loss("local_balance", embedding_kind="maps")
def _local_balance_loss(inputs: LossInputs) -> Array:
    """A penalty on local bits that are constant over an area."""
    return aligned.local_balance_loss(inputs.embeddings)


@register_loss("direct", needs_teacher=True)
def _feature_distillation_loss(inputs: LossInputs) -> Array:
    """DDH's L_dir: the distance between the student's and the teacher's outputs."""
    teacher = jnp.asarray(inputs.teacher_embeddings)
    if teacher.shape != inputs.embeddings.shape:
        raise PalmjaxError(
            f"loss.direct compares outputs one to one, but the teacher has {teacher.shape[1]} "
            f"and the student {inputs.embeddings.shape[1]}."
        )
    return distillation.feature_distillation_loss(inputs.embeddings, teacher)


@register_loss("relative", needs_teacher=True)
def _relational_distillation_loss(
    inputs: LossInputs, teacher_distance: str, squared: bool = True
) -> Array:
    """DDH's L_rela on pairwise distances. `squared=False` is Eq. 6 as printed."""
    return distillation.relational_distillation_loss(
        *_compute_distances(inputs, teacher_distance), squared
    )


@register_loss("hard", needs_teacher=True, needs_genuine_pairs=True)
def _hard_pair_loss(inputs: LossInputs, teacher_distance: str, hard_form: str) -> Array:
    """DDH's L_hard on each palm's hardest genuine and impostor pairs."""
    distances = _compute_distances(inputs, teacher_distance)
    return distillation.hard_pair_loss(*distances, inputs.labels, hinged=hard_form == "hinged")


@register_loss("hinton", needs_teacher=True)
def _soft_target_loss(inputs: LossInputs, temperature: float) -> Array:
    """Hinton's distillation. The teacher's logits are its scaled cosines to each palm's mean."""
    teacher_directions = l2_normalize(jnp.asarray(inputs.teacher_embeddings))
    teacher_logits = (
        _TEACHER_LOGIT_SCALE * teacher_directions @ jnp.asarray(inputs.teacher_class_centers).T
    )
    student_logits = inputs.embeddings @ inputs.class_centers.T
    return distillation.soft_target_loss(student_logits, teacher_logits, temperature)


@register_loss("pkt", needs_teacher=True)
def _pkt_loss(inputs: LossInputs) -> Array:
    """Probabilistic knowledge transfer."""
    return distillation.pkt_loss(inputs.embeddings, jnp.asarray(inputs.teacher_embeddings))


@register_loss("arcface")
def _arcface_loss(inputs: LossInputs, scale: float = 30.0, margin: float = 0.5) -> Array:
    """ArcFace: cross-entropy with an additive angular margin, in radians."""
    return classification.arcface_loss(
        inputs.embeddings, inputs.labels, inputs.class_centers, scale, margin
    )


@register_loss("triplet", needs_genuine_pairs=True)
def _triplet_loss(inputs: LossInputs, margin: float = 0.2) -> Array:
    """The triplet loss on cosine distances, over all violating triplets of a batch."""
    return metric.triplet_loss(inputs.embeddings, inputs.labels, margin)


@register_loss("supervised_contrastive", needs_genuine_pairs=True)
def _supervised_contrastive_loss(
    inputs: LossInputs, temperature: float = 0.07, features: str = ""
) -> Array:
    """The supervised contrastive loss, on the outputs or on the sown array named `features`."""
    embeddings = inputs.features[features] if features else inputs.embeddings
    return metric.supervised_contrastive_loss(embeddings, inputs.labels, temperature)


def _compute_distances(inputs: LossInputs, teacher_distance: str) -> tuple[Array, Array]:
    """Returns the student's and the teacher's, the teacher's scaled to the student's width."""
    teacher = jnp.asarray(inputs.teacher_embeddings)
    student_distances = compute_squared_distances(inputs.embeddings)
    width_ratio = inputs.embeddings.shape[1] / teacher.shape[1]
    teacher_distances = compute_squared_distances(teacher) * width_ratio
    if teacher_distance == "plain":
        return safe_sqrt(student_distances), safe_sqrt(teacher_distances)
    return student_distances, teacher_distances
