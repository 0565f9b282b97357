"""Extraction by key points and by the outline, on synthetic hands and without the networks."""

import io
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from PIL import Image

from palmjax.errors import PalmjaxError, UnusableImage
from palmjax.roi import PALM_VIEW, SQUARE_VIEW, Box, draw_roi, extract_roi
from palmjax.roi.geometry import transform_points
from palmjax.roi.synthetic import draw_hand


def compute_correlation(a, b):
    return np.corrcoef(a.ravel(), b.ravel())[0, 1]


@pytest.mark.parametrize("left", [True, False])
@pytest.mark.parametrize("angle", [0, 37, 90, 180, -115])
def test_keypoints_and_outline_recover_the_palm_upright_and_unmirrored(texture, angle, left):
    image, points = draw_hand(texture, angle=angle, left=left)
    expected, actual = extract_roi(image, keypoints=points), extract_roi(image)
    assert compute_correlation(expected.pixels, texture) > 0.98
    assert compute_correlation(actual.pixels, texture) > 0.7
    assert abs(actual.box.corners - expected.box.corners).max() < 0.03 * expected.box.side


def test_light_background_needs_no_networks_and_keeps_color(texture):
    skin = np.uint8(texture[..., None] * [1.2, 0.9, 0.7])
    image, _ = draw_hand(skin, angle=20, background=(235, 240, 245))
    roi = extract_roi(image, 64)
    assert roi.pixels.shape == (64, 64, 3)
    assert roi.networks_missing
    np.testing.assert_allclose(roi.pixels.mean((0, 1)), skin.mean((0, 1)), atol=2)


def test_fingers_may_be_mostly_out_of_frame(texture):
    image, points = draw_hand(texture)
    assert compute_correlation(extract_roi(image[int(points[3, 1]) - 35 :]).pixels, texture) > 0.7


@pytest.mark.parametrize("channels", [1, 3])
def test_scan_whose_peg_covers_the_middle_valley_needs_no_networks(texture, channels):
    image, points = draw_hand(texture)
    x, y = (int(value) for value in points[[3, 9]].mean(0))
    image[: y + 28, x - 25 : x + 26] = image[: y - 22] = 8  # The peg, and the window's edge.
    roi = extract_roi(np.dstack([image[y - 50 : y + 220]] * channels))
    assert not roi.networks_missing
    assert compute_correlation(np.atleast_3d(roi.pixels)[20:, :, 0], texture[20:]) > 0.6


def test_large_jpeg_is_decoded_smaller_but_keypoints_are_full_size(texture, tmp_path):
    image, points = draw_hand(texture, angle=10)
    large = Image.fromarray(np.rot90(cv2.resize(image, None, fx=4, fy=4)))
    exif, path = Image.Exif(), tmp_path / "hand.jpg"
    exif[0x0112] = 6  # Stored rotated, as phones do.
    large.save(path, exif=exif, quality=95)
    roi = extract_roi(path)
    assert roi.image.shape == (512, 512)
    assert compute_correlation(roi.pixels, texture) > 0.7
    assert compute_correlation(extract_roi(path, keypoints=points * 4 + 1.5).pixels, texture) > 0.97


def test_small_hand_in_a_large_jpeg_stream_is_decoded_again_at_a_higher_resolution(texture):
    image, stream = draw_hand(texture, size=1000)[0], io.BytesIO()
    Image.fromarray(np.pad(image, 300, mode="edge")).save(stream, "JPEG", quality=95)
    stream.seek(0)
    roi = extract_roi(stream)
    assert roi.box.side > 110
    assert compute_correlation(roi.pixels, texture) > 0.7


def test_large_array_keeps_its_coordinates(texture):
    image, points = draw_hand(texture, angle=70, size=1201)
    expected = extract_roi(image, keypoints=points).box
    assert abs(extract_roi(image).box.corners - expected.corners).max() < 0.03 * expected.side


def test_context_without_landmarks_describes_only_the_square(texture):
    image, points = draw_hand(texture)
    image = image[: int(points[3, 1]) + 138]  # Cuts off the last two rows of cells.
    roi = extract_roi(image, keypoints=points)
    masks, transforms = roi.context["masks"], roi.context["transforms"]
    assert masks[SQUARE_VIEW, :30].all()
    assert not masks[SQUARE_VIEW, 30:].any()
    assert not masks[PALM_VIEW].any()
    center = transform_points(np.full(2, 63.5), transforms[SQUARE_VIEW]) * 512
    np.testing.assert_allclose(center + (np.array(image.shape[::-1]) - 1) / 2, roi.box.center, 1e-4)


@pytest.mark.parametrize(
    ("degrade", "message", "reason"),
    [
        (lambda image: image // 12, "too dark", "too_dark"),
        (lambda image: cv2.convertScaleAbs(image, alpha=2), "too bright", "too_bright"),
        (lambda image: cv2.resize(image, (190, 190)), "too small", "too_small"),
        (lambda image: image[:20], "too small", "too_small"),
        (lambda image: image[:325], "cut off", "cut_off"),
        (lambda image: np.full_like(image, 128), "no hand", "no_hand"),
        (np.zeros_like, "too dark", "too_dark"),
    ],
)
def test_unusable_image_names_the_cause(texture, degrade, message, reason):
    with pytest.raises(UnusableImage, match=message) as caught:
        extract_roi(degrade(draw_hand(texture)[0]))
    assert caught.value.reason == reason
    assert (caught.value.value is None) == (reason == "no_hand")


def test_blurred_palm_is_refused(texture):
    with pytest.raises(UnusableImage, match="blurred"):
        extract_roi(draw_hand(cv2.GaussianBlur(texture, (0, 0), 7))[0])


def test_invalid_size_is_an_error_and_not_a_failure_to_acquire(texture):
    with pytest.raises(PalmjaxError, match="size=0") as caught:
        extract_roi(draw_hand(texture)[0], size=0)
    assert not isinstance(caught.value, UnusableImage)


def test_crop_does_not_alias():
    stripes = np.tile(np.uint8([0, 255]), (1000, 500))
    assert Box((500, 500), 600, 3).crop(stripes, 64).std() < 8


def test_concurrent_extraction_equals_sequential(texture):
    images = [draw_hand(texture, angle=angle)[0] for angle in range(0, 360, 60)]
    with ThreadPoolExecutor(3) as pool:
        boxes = [roi.box for roi in pool.map(extract_roi, images)]
    assert boxes == [extract_roi(image).box for image in images]


def test_draw_roi_marks_the_points_on_a_copy(texture):
    image, points = draw_hand(np.dstack([texture] * 3))
    original = image.copy()
    drawing = draw_roi(extract_roi(image, keypoints=points))
    x, y = np.round(points).astype(int).T
    assert (drawing[y, x] == (255, 50, 50)).all()
    assert (image == original).all()
