import itertools

import jax
import numpy as np
import pytest

from palmjax.encoders.aligned import device
from palmjax.kernels import aligned

SHIFTS = np.array(list(itertools.product(range(-7, 8), repeat=2)))


def compute_reference_counts(probe, code):
    probe, code = probe.reshape(32, 32), code.reshape(32, 32)
    padded, is_inside = np.pad(probe, 7), np.pad(np.ones((32, 32), int), 7)
    windows = [np.s_[dy : dy + 32, dx : dx + 32] for dy, dx in SHIFTS + 7]
    cells = [(np.bitwise_count(code ^ padded[w]).astype(int) - 16) * is_inside[w] for w in windows]
    return np.stack(cells, -1).reshape(8, 4, 8, 4, 15, 15).sum((1, 3))


def compute_reference_costs(probe, code):
    """The costs and the score below are as docs/formats.md states them."""
    padded = np.pad(compute_reference_counts(probe, code), [(0, 0), (0, 0), (2, 2), (2, 2)])
    costs = np.zeros((8, 8, len(SHIFTS)), int)
    for index, center in enumerate(SHIFTS + 9):
        ridges = [
            padded[..., *(center - step)] + padded[..., *(center + step)]
            for step in ((0, 2), (2, 0), (2, 2), (2, -2))
        ]
        costs[..., index] = 8 * padded[..., *center] - 5 * np.min(ridges, 0)
    return costs.reshape(8, 8, 15, 15)


def compute_reference_score(costs):
    costs = costs.reshape(8, 8, -1)
    offsets = np.abs(SHIFTS[:, None] - SHIFTS)
    for penalty in (192, 128, 192):
        penalties = np.where(offsets.max(2) <= 1, penalty * offsets.sum(2), 10**9)
        best, side = (costs[:, :, None] + penalties).min(3), len(costs) // 2
        costs = best.reshape(side, 2, side, 2, -1).sum((1, 3))
    return -costs.min()


@pytest.fixture(scope="module")
def codes():
    """Random codes, a shifted copy, and the extremes that could overflow narrow lanes."""
    first, second = np.random.default_rng(0).integers(0, 2**32, (2, 32, 32), np.uint32)
    stripes = np.zeros((32, 32), np.uint32)
    stripes[np.arange(32) % 4 < 2] = 2**32 - 1
    codes = [first, stripes, np.roll(first, (7, -7), (0, 1)), ~first, second, 0 * first]
    return np.reshape(codes, (-1, 1024))


@pytest.fixture(scope="module")
def expected_costs(codes):
    return np.array([[compute_reference_costs(a, b) for b in codes] for a in codes[:2]])


@pytest.fixture(scope="module")
def expected_scores(expected_costs):
    return np.array([[compute_reference_score(pair) for pair in row] for row in expected_costs])


def test_scores_equal_reference(bit_count_form, codes, expected_scores):
    scores = aligned.compute_aligned_scores(codes[:2], codes)
    np.testing.assert_array_equal(scores, expected_scores)
    np.testing.assert_array_equal(aligned.compute_aligned_scores(codes, codes)[:2], scores)
    assert scores[0, 2] > 10 * scores[0, 4]


def test_paired_halves_equal_reference(codes, expected_costs, expected_scores):
    costs = aligned.compute_block_costs(codes[[0] * len(codes)], codes)
    np.testing.assert_array_equal(costs, expected_costs[0])
    np.testing.assert_array_equal(aligned.merge_block_costs(costs), expected_scores[0])


def test_device_costs_equal_reference(codes, expected_costs):
    costs = jax.jit(lambda: device.compute_block_costs(codes[0], device.unpack_blocks(codes)))()
    np.testing.assert_array_equal(np.moveaxis(costs, -1, 0), expected_costs[0])
