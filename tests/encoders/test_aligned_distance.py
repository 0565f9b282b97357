import cv2
import jax
import numpy as np
import pytest

from palmjax.encoders.aligned import device, scores, views
from palmjax.encoders.aligned.distance import AlignedDistance
from palmjax.kernels.aligned import compute_aligned_scores

MATCH = 430  # A score that the shipped calibration accepts.
IDENTITY = np.float32([[1, 0, 0], [0, 1, 0]])


def make_texture(seed):
    """Smooth features [256, 256, 32], as a network would compute at every pixel."""
    noise = np.random.default_rng(seed).standard_normal((256, 256, 32), np.float32)
    return cv2.GaussianBlur(noise, (0, 0), 2)


PALMS, PATTERN = [make_texture(seed) for seed in (0, 1)], make_texture(2)


def make_view(palm, hand=(0, 0), crop=(0, 0), pattern=0.0):
    """The view of a hand at one (x, y) of the sensor, cropped at another, under a pattern."""
    image = np.roll(PALMS[palm], hand, (1, 0)) + pattern * PATTERN
    cells = np.roll(image, np.negative(crop), (1, 0))[:128:4, :128:4]
    transform = IDENTITY + np.float32([[0, 0, crop[0]], [0, 0, crop[1]]])
    return views.pack_views(np.packbits(cells > 0).view(np.uint32), transform)


def compute_score(probe, reference):
    return scores.compute_view_scores(probe[None], reference[None], max_unchecked=300).item()


def compute_raw_score(probe, reference):
    return compute_aligned_scores(probe[None, :1024], reference[None, :1024]).item() // 32


@pytest.mark.parametrize("crop", [(0, 0), (8, -4), (5, 2), (-7, 13)])
def test_fixed_pattern_does_not_match_impostors(crop):
    probe, reference = make_view(0, crop=crop, pattern=0.7), make_view(1, pattern=0.7)
    assert compute_raw_score(probe, reference) > MATCH
    assert compute_score(probe, reference) < 250


@pytest.mark.parametrize("hand", [(0, 0), (1, 0), (8, -12)])
@pytest.mark.parametrize("pattern", [0, 0.7])
def test_owner_matches_whether_moved_or_not(hand, pattern):
    probe, reference = make_view(0, hand, hand, pattern), make_view(0, pattern=pattern)
    assert compute_score(probe, reference) > 3 * MATCH


def test_smudged_view_matches_only_a_copy_or_a_moved_palm():
    reference, impostor = make_view(0, pattern=2), make_view(1, pattern=2)
    assert compute_score(impostor, reference) > MATCH
    reference[-1] = 1
    assert compute_score(impostor, reference) < MATCH < compute_score(reference, reference)
    assert compute_score(make_view(0, (8, 8), (8, 8)), reference) > MATCH


def test_sensor_shifts_follow_both_transforms():
    rotation = np.float32([[0, -2, 254], [2, 0, 0]])  # A quarter turn about the center.
    probe, reference, unknown = (
        views.pack_views(np.ones(1024, np.uint32), transform)
        for transform in (rotation, 2 * IDENTITY, 0 * IDENTITY)
    )
    shifts = views.compute_sensor_shifts(probe, reference)
    assert shifts[3, 3].tolist() == [0, 16] and shifts[4, 3].tolist() == [16, 0]
    assert not views.compute_sensor_shifts(unknown, reference).any()
    assert not views.compute_sensor_shifts(probe, unknown).any()


def test_masked_cells_are_no_evidence():
    first, second = make_view(0), make_view(1)
    first[:700] = second[:700] = 0
    assert compute_score(first, second) < 200
    assert compute_score(first, first) > MATCH


def test_periodicity_separates_lattice_from_palm():
    palm = make_view(0)
    lattice = views.pack_views(np.tile(palm[:16].reshape(4, 4), (8, 8)).ravel(), IDENTITY)
    palm_score, lattice_score = scores.compute_periodicity_scores(np.stack([palm, lattice]))
    assert palm_score < 200 and lattice_score > 1000


@pytest.fixture(scope="module")
def templates():
    """Whole-palm templates, then one with the square alone, then a failure to acquire."""
    square, masked = make_view(0, pattern=0.7), make_view(1, (3, 6), (3, 6))
    masked[:300], square[-1] = 0, 1
    absent = np.zeros_like(square)
    rows = [
        (square, make_view(1)),
        (make_view(1, crop=(-5, 2), pattern=0.7), masked),
        (make_view(0, (2, -3), (21, -9), 0.7), absent),
        (absent, absent),
    ]
    return np.pad(np.reshape(rows, (4, -1)).view(np.uint8), [(0, 0), (4, 0)], constant_values=1)


def test_distance_uses_best_shared_view(templates):
    distances = AlignedDistance(4, whole_palm=True).compute_on_host(templates, templates)
    expected = [[1, 1, 1, 0], [1, 1, 0, 0], [1, 0, 1, 0], [0, 0, 0, 0]]
    np.testing.assert_array_equal(distances < 4096 - MATCH, expected)
    assert (distances[-1] == 4096).all() and (distances[:, -1] == 4096).all()


def test_device_distance_equals_host_distance(templates, monkeypatch):
    monkeypatch.setattr(device, "_TILE_SHAPE", (2, 2))
    distance = AlignedDistance(4, whole_palm=True)
    inputs = map(distance.prepare_for_device, (templates[:3], templates))
    np.testing.assert_array_equal(
        jax.jit(distance.compute_on_device)(*inputs).T,
        distance.compute_on_host(templates[:3], templates),
    )
