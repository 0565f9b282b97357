import itertools

import numpy as np

from palmjax.kernels.shifted import CostTerms, compute_shifted_distances


def unpack_rows(words):
    return words[..., None] >> np.arange(32, dtype=np.uint32) & 1


def test_distances_equal_reference(bit_count_form, rng):
    terms = CostTerms(np.array([0, 1, 1]), np.array([1, 2, 4]), max_cost=7)
    masks = rng.integers(0, 2**32, (3, 2, 3, 32), np.uint32)
    masks[0] = 2**32 - 1  # The largest sums.
    planes = rng.integers(0, 2**32, (130, 2, 32), np.uint32)
    if_clear, if_set = np.moveaxis(unpack_rows(masks), 1, 0)[:, :, None]
    bits, means = unpack_rows(planes)[:, terms.plane_indices], []
    for dy, dx in itertools.product((-1, 0, 1), repeat=2):
        probe = np.s_[..., max(dy, 0) : 32 + min(dy, 0), max(dx, 0) : 32 + min(dx, 0)]
        gallery = np.s_[..., max(-dy, 0) : 32 + min(-dy, 0), max(-dx, 0) : 32 + min(-dx, 0)]
        costs = np.where(bits[gallery], if_set[probe], if_clear[probe])
        means.append(costs.mean((3, 4)) @ terms.weights / terms.max_cost)
    distances = compute_shifted_distances(masks, planes, terms, max_shift=1)
    np.testing.assert_allclose(distances, 4096 * np.min(means, 0), atol=0.52)
