"""Each loss against plain loops, and its gradient against finite differences."""

import itertools

import jax
import numpy as np
import pytest
from jax.test_util import check_grads
from scipy.special import log_softmax, softmax

from palmjax.losses import classification, distillation, hashing, metric
from palmjax.losses.pairs import compute_squared_distances, safe_sqrt

LABELS = np.array([0, 0, 0, 1, 1, 2, 2, 3])
STUDENT, TEACHER = np.random.default_rng(0).uniform(-1, 1, (2, len(LABELS), 6))
CENTERS = np.random.default_rng(1).normal(size=(4, 6))
PAIRS = list(itertools.permutations(range(len(LABELS)), 2))


def distance(outputs, i, j):
    return ((outputs[i] - outputs[j]) ** 2).sum()


def compute_cosine(a, b):
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def compute_reference_contrastive(mean_over):
    genuine = [distance(STUDENT, i, j) for i, j in PAIRS if LABELS[i] == LABELS[j]]
    hinges = [max(4 - distance(STUDENT, i, j), 0) for i, j in PAIRS if LABELS[i] != LABELS[j]]
    if mean_over == "pairs":
        return np.mean(genuine + hinges) / 2
    return (np.mean(genuine) + np.mean([hinge for hinge in hinges if hinge])) / 2


def compute_reference_hard(hinged):
    total = 0
    for same, (larger, smaller) in ((True, (STUDENT, TEACHER)), (False, (TEACHER, STUDENT))):
        gaps = []
        for palm in set(LABELS):
            if pairs := [
                (i, j) for i, j in PAIRS if LABELS[i] == palm and (LABELS[j] == palm) == same
            ]:
                gap = max(distance(larger, *p) for p in pairs) - min(
                    distance(smaller, *p) for p in pairs
                )
                gaps.append(max(gap, 0) if hinged else gap)
        total += np.mean(gaps)
    return total


def compute_reference_cosine_margin():
    rows = [
        -log_softmax(
            [8 * (compute_cosine(h, c) - 0.2 * (k == label)) for k, c in enumerate(CENTERS)]
        )[label]
        for h, label in zip(STUDENT, LABELS, strict=True)
    ]
    return np.mean(rows)


def compute_reference_pkt():
    def compute_probabilities(outputs, i):
        affinity = np.array([1 + compute_cosine(outputs[i], h) for h in np.delete(outputs, i, 0)])
        return affinity / affinity.sum()

    distributions = [
        (compute_probabilities(TEACHER, i), compute_probabilities(STUDENT, i))
        for i in range(len(LABELS))
    ]
    return np.mean([(p * np.log(p / q)).sum() for p, q in distributions])


def compute_reference_hinton():
    distributions = [
        (softmax(t / 2), softmax(s / 2)) for s, t in zip(STUDENT, TEACHER, strict=True)
    ]
    return 4 * np.mean([(p * np.log(p / q)).sum() for p, q in distributions])


def hard_pair_loss(outputs, hinged, teacher=TEACHER):
    return distillation.hard_pair_loss(
        compute_squared_distances(outputs), compute_squared_distances(teacher), LABELS, hinged
    )


def compute_reference_arcface(margin):
    losses, branches = [], set()
    for h, label in zip(STUDENT, LABELS, strict=True):
        cosines = np.array([compute_cosine(h, center) for center in CENTERS])
        angle = np.arccos(cosines[label]) + margin
        branches.add(angle < np.pi)
        cosines[label] = (
            np.cos(angle) if angle < np.pi else cosines[label] - margin * np.sin(margin)
        )
        losses.append(-log_softmax(8 * cosines)[label])
    assert len(branches) == 2
    return np.mean(losses)


def compute_reference_triplet():
    violations = [
        0.2 - compute_cosine(STUDENT[i], STUDENT[j]) + compute_cosine(STUDENT[i], negative)
        for i, j in PAIRS
        if LABELS[i] == LABELS[j]
        for negative in STUDENT[LABELS[i] != LABELS]
    ]
    return np.mean([violation for violation in violations if violation > 0])


def compute_reference_supervised_contrastive():
    losses = []
    for i, anchor in enumerate(STUDENT):
        logits = np.array([2 * compute_cosine(anchor, h) for h in np.delete(STUDENT, i, 0)])
        if (is_positive := np.delete(LABELS, i) == LABELS[i]).any():
            losses.append(-log_softmax(logits)[is_positive].mean())
    return np.mean(losses)


CASES = {
    "contrastive": (
        lambda h: hashing.contrastive_loss(h, LABELS, 4),
        compute_reference_contrastive("pairs"),
    ),
    "violations": (
        lambda h: hashing.contrastive_loss(h, LABELS, 4, "violations"),
        compute_reference_contrastive("violations"),
    ),
    "quantization": (hashing.quantization_loss, np.mean([(abs(x) - 1) ** 2 for x in STUDENT.flat])),
    "quantization_norm": (
        hashing.quantization_norm_loss,
        np.mean([np.linalg.norm(1 - abs(h)) / 2 for h in STUDENT]),
    ),
    "cosine": (
        lambda h: classification.cosface_loss(h, LABELS, CENTERS, 8, 0.2),
        compute_reference_cosine_margin(),
    ),
    "direct": (
        lambda h: distillation.feature_distillation_loss(h, TEACHER),
        np.mean([np.linalg.norm(difference) for difference in STUDENT - TEACHER]),
    ),
    "relative": (
        lambda h: distillation.relational_distillation_loss(
            *(safe_sqrt(compute_squared_distances(x)) for x in (h, TEACHER))
        ),
        np.mean(
            [(distance(STUDENT, *p) ** 0.5 - distance(TEACHER, *p) ** 0.5) ** 2 for p in PAIRS]
        ),
    ),
    "relative_printed": (
        lambda h: distillation.relational_distillation_loss(
            *map(compute_squared_distances, (h, TEACHER)), squared=False
        ),
        np.mean([abs(distance(STUDENT, *p) - distance(TEACHER, *p)) for p in PAIRS]),
    ),
    "arcface": (
        lambda h: classification.arcface_loss(h, LABELS, CENTERS, 8, 1.2),
        compute_reference_arcface(1.2),
    ),
    "triplet": (lambda h: metric.triplet_loss(h, LABELS, 0.2), compute_reference_triplet()),
    "supervised_contrastive": (
        lambda h: metric.supervised_contrastive_loss(h, LABELS, 0.5),
        compute_reference_supervised_contrastive(),
    ),
    "hard_printed": (lambda h: hard_pair_loss(h, False), compute_reference_hard(False)),
    "hard_hinged": (lambda h: hard_pair_loss(h, True), compute_reference_hard(True)),
    "hinton": (lambda h: distillation.soft_target_loss(h, TEACHER, 2), compute_reference_hinton()),
    "pkt": (lambda h: distillation.pkt_loss(h, TEACHER), compute_reference_pkt()),
}


@pytest.mark.parametrize("name", CASES)
def test_value_and_gradient(name):
    loss, expected = CASES[name]
    with jax.enable_x64():
        loss = jax.jit(loss)
        assert float(loss(STUDENT)) == pytest.approx(expected, rel=1e-4)
        check_grads(loss, (STUDENT,), 1, modes=["rev"], eps=1e-5, atol=1e-3, rtol=1e-3)
        assert np.isfinite(jax.grad(loss)(np.ones_like(STUDENT))).all()


def test_the_teacher_steers_l_hard_only_through_the_hinge():
    def compute_gradients(hinged):
        return [
            jax.grad(hard_pair_loss)(STUDENT, hinged, teacher) for teacher in (TEACHER, 0 * TEACHER)
        ]

    np.testing.assert_allclose(*compute_gradients(False))
    assert not np.allclose(*compute_gradients(True))
