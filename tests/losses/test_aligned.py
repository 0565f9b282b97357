import itertools

import jax
import numpy as np
import pytest
from scipy.special import logsumexp

from palmjax.losses import aligned


def compute_reference_margin_loss(maps):
    """For maps of 16x16 cells, whose only interior block starts at (4, 4)."""
    similarities = [
        [
            max((block * other[y : y + 8, x : x + 8]).mean() for y, x in np.ndindex(9, 9))
            for other in maps[1::2]
        ]
        for block in maps[0::2, 4:12, 4:12]
    ]
    logits = 20 * (np.array(similarities) - 0.2 * np.eye(len(similarities)))
    return (logsumexp(logits, 1) - logits.diagonal()).mean()


def compute_reference_balance_loss(maps):
    corners = itertools.product((0, 8), repeat=2)
    return np.mean([maps[:, y : y + 8, x : x + 8].mean((1, 2)) ** 2 for y, x in corners])


@pytest.mark.parametrize(
    ("loss_fn", "reference_fn"),
    [
        (lambda maps: aligned.aligned_margin_loss(maps, 20, 0.2), compute_reference_margin_loss),
        (aligned.local_balance_loss, compute_reference_balance_loss),
    ],
    ids=["margin", "balance"],
)
def test_value_and_gradient_equal_reference(rng, loss_fn, reference_fn):
    maps = rng.uniform(-0.8, 0.9, (6, 16, 16, 2))
    value, gradient = jax.jit(jax.value_and_grad(loss_fn))(maps)
    assert value == pytest.approx(reference_fn(maps), rel=1e-3)
    for direction in rng.normal(size=(3, *maps.shape)):
        slope = (reference_fn(maps + 1e-6 * direction) - reference_fn(maps)) / 1e-6
        assert np.vdot(gradient, direction) == pytest.approx(slope, rel=1e-2)


def test_each_block_finds_its_own_shift(rng):
    first, second = rng.choice([-1.0, 1.0], (2, 1, 24, 24, 4))
    second[0, 1:9, 6:14] = first[0, 4:12, 4:12]
    second[0, 16:24, 11:19] = first[0, 12:20, 12:20]
    similarities = jax.jit(aligned.compute_block_similarities)(first, second).ravel()
    assert (similarities == 1).tolist() == [True, False, False, True]
