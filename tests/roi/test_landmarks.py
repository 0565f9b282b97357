"""Extraction with the real hand networks, on synthetic images."""

from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

from palmjax.errors import UnusableImage
from palmjax.roi import PALM_VIEW, extract_roi
from palmjax.roi.synthetic import draw_hand

pytestmark = pytest.mark.usefixtures("hand_networks")


@pytest.fixture
def photo(rois):
    skin = np.uint8((rois[0, 0, ..., None] * [1.2, 0.9, 0.7]).clip(0, 255))
    return draw_hand(skin, left=False, background=(235, 240, 245))[0]


def compute_line_correlation(a, b):
    """The best correlation of two palm views' lines, over shifts of up to 12 pixels."""
    a, b = (np.float32(view) for view in (a, b))
    a, b = (cv2.GaussianBlur(x, (0, 0), 2) - cv2.GaussianBlur(x, (0, 0), 6) for x in (a, b))
    return cv2.matchTemplate(a[8:-8, 8:-8], b[20:-20, 20:-20], cv2.TM_CCOEFF_NORMED).max()


def test_palm_view_is_invariant_to_rotation_and_mirrors_with_the_photo(photo):
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(extract_roi, [photo, np.rot90(photo), photo[:, ::-1]]))
    upright, rotated, mirrored = (roi.context["palm"] for roi in results)
    assert not results[0].networks_missing
    assert results[0].context["masks"][PALM_VIEW].mean() > 0.8
    assert compute_line_correlation(upright, rotated) > 0.8
    assert compute_line_correlation(upright, mirrored[:, ::-1]) > 0.8
    assert compute_line_correlation(upright, mirrored) < 0.5


@pytest.mark.parametrize("scales", [(1, 0.6), (0.6, 1)])
def test_palm_view_undoes_a_tilt_of_53_degrees(photo, scales):
    tilted = cv2.resize(photo, None, fx=scales[0], fy=scales[1], interpolation=cv2.INTER_AREA)
    expected, actual = (extract_roi(image).context["palm"] for image in (photo, tilted))
    assert compute_line_correlation(expected, actual) > 0.7


def test_small_photo_is_usable_through_its_palm_view(photo):
    roi = extract_roi(cv2.resize(photo, (190, 190), interpolation=cv2.INTER_AREA))
    assert roi.box.side < 56
    assert compute_line_correlation(extract_roi(photo).context["palm"], roi.context["palm"]) > 0.7


def assert_no_hand(image):
    with pytest.raises(UnusableImage, match="no hand found; show") as caught:
        extract_roi(image)
    assert caught.value.reason == "no_hand"  # Not "networks_missing".


# The smaller size is searched as a scan.
@pytest.mark.parametrize(("arm_count", "size"), [(0, 400), (5, 280), (9, 280), (12, 400)])
def test_star_is_not_a_hand(texture, arm_count, size):
    y, x = np.mgrid[-200 : 200 : size * 1j, -200 : 200 : size * 1j]
    is_star = np.hypot(x, y) < 120 + 50 * np.cos(arm_count * np.arctan2(y, x))
    assert_no_hand(np.where(is_star, cv2.resize(texture, (size, size)), np.uint8(10)))


@pytest.mark.parametrize("grain", [1, 10, 40])
def test_noise_is_not_a_hand(grain):
    noise = np.random.default_rng(grain).integers(0, 256, (400 // grain, 400 // grain, 3), np.uint8)
    assert_no_hand(cv2.resize(noise, (400, 400)))


def test_skin_colored_texture_is_not_a_hand(texture):
    assert_no_hand(np.uint8(cv2.resize(texture, (400, 400))[..., None] * [1.2, 0.9, 0.7]))
