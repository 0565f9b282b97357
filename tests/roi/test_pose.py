"""What is derived from landmarks, given constructed ones in place of the networks'."""

import dataclasses

import cv2
import numpy as np
import pytest

from palmjax.errors import UnusableImage
from palmjax.roi import PALM_VIEW, SQUARE_VIEW, extract_roi, landmarks, pose, silhouette
from palmjax.roi.geometry import transform_points
from palmjax.roi.hand import KNUCKLES, Hand, estimate_valleys
from palmjax.roi.synthetic import draw_hand


@pytest.fixture
def image(texture):
    return draw_hand(texture)[0]


@pytest.fixture
def hand(texture):
    """The landmarks of the upright left hand in `image`."""
    keypoints = draw_hand(texture)[1]
    points = np.empty((21, 2))
    points[:5] = [(0.35, 2), (-0.35, 1.85), (-0.95, 1.35), (-1.35, 1), (-1.7, 0.7)]
    for knuckle, x in zip(KNUCKLES, (-0.72, -0.24, 0.24, 0.72), strict=True):
        points[knuckle : knuckle + 4] = [(x * (1 + 0.12 * j), 0.25 - 0.55 * j) for j in range(4)]
    span = keypoints[9, 0] - keypoints[3, 0]
    return Hand(points * span + keypoints[[3, 9]].mean(0), confidence=1.0, right_probability=0.02)


@pytest.fixture
def extract(monkeypatch):
    def extract_with_hand(image, hand):
        monkeypatch.setattr(landmarks, "detect_hand", lambda image, is_frontal: hand)
        return extract_roi(image)

    return extract_with_hand


def bend_fingers(hand, knuckles):
    points = hand.points.copy()
    for knuckle in knuckles:
        points[knuckle + 1 : knuckle + 4] = points[knuckle] + [(0, -10), (0, 50), (0, 110)]
    return dataclasses.replace(hand, points=points)


def test_estimated_valleys_move_toward_the_visible_ones(image, hand):
    shifted = hand.transform(np.array([[1, 0, 5], [0, 1, 4]]))
    refined = estimate_valleys(image, shifted)
    unrefined = estimate_valleys(np.full_like(image, 150), shifted)
    expected = silhouette.find_valleys(image, silhouette.DARK_BACKGROUND)
    assert np.linalg.norm(refined - expected) < 0.6 * np.linalg.norm(unrefined - expected)


def test_frame_follows_an_affine_transform_and_never_mirrors(hand):
    shear = np.array([[0.9, 0.3, 5], [-0.1, 0.6, 40]])
    center = transform_points(np.full(2, 63.5), hand.frame_affine)
    actual = transform_points(np.full(2, 63.5), hand.transform(shear).frame_affine)
    np.testing.assert_allclose(actual, transform_points(center, shear))
    mirrored = dataclasses.replace(hand, points=hand.points * (-1, 1))
    assert np.linalg.det(mirrored.frame_affine[:, :2]) > 0


def test_bent_finger_is_accepted_and_masked_in_both_views(image, hand, extract):
    open_masks = extract(image, hand).context["masks"]
    bent_masks = extract(image, bend_fingers(hand, [13])).context["masks"]
    for view in (SQUARE_VIEW, PALM_VIEW):
        is_covered = open_masks[view] & ~bent_masks[view]
        assert 0.1 < is_covered.mean() < 0.5
        assert is_covered[:16, 20].all()  # Below the ring finger.
        assert not is_covered[:, :12].any()


def test_fist_is_refused(image, hand, extract):
    with pytest.raises(UnusableImage, match="open the hand") as caught:
        extract(image, bend_fingers(hand, KNUCKLES))
    assert caught.value.reason == "fingers_bent"


def test_side_view_is_refused(image, hand):
    with pytest.raises(UnusableImage, match="from the side"):
        pose.check_pose(hand.transform(np.array([[0.2, 0, 200], [0, 1, 0]])), image)


@pytest.mark.parametrize("ink_color", [(40, 50, 150), (45, 38, 35)], ids=["blue", "black"])
def test_ink_is_masked_and_inpainted(texture, hand, extract, ink_color):
    image = draw_hand(np.uint8(texture[..., None] * [1.2, 0.9, 0.7]))[0]
    inked = cv2.line(image.copy(), (220, 280), (290, 320), ink_color, 4)
    expected, actual = extract(image, hand).context, extract(inked, hand).context
    assert 10 < (expected["masks"] & ~actual["masks"])[PALM_VIEW].sum() < 80
    assert cv2.absdiff(expected["palm"], actual["palm"]).max() < 40  # The ink differs by 100.


def test_shadow_is_not_masked(texture, hand, extract):
    image = draw_hand(np.uint8(texture[..., None] * [1.2, 0.9, 0.7]))[0]
    shaded = image.copy()
    shaded[330:] = shaded[330:] * [0.62, 0.55, 0.52]
    assert extract(shaded, hand).context["masks"][SQUARE_VIEW].all()


def draw_lines(axis):
    """Sharp skin with dark lines across the hand (axis 0) or along it (axis 1)."""
    image = np.random.default_rng(0).normal(150, 6, (512, 512))
    np.moveaxis(image, axis, 0)[np.arange(512) % 40 < 3] -= 25
    return np.uint8(image)


@pytest.mark.parametrize("is_mirrored", [False, True])
def test_lines_decide_between_back_and_palm_when_the_network_is_unsure(
    hand, monkeypatch, is_mirrored
):
    monkeypatch.setattr(pose, "estimate_close_up_dorsal_logit", lambda image, hand: 0.0)
    points = hand.points * (-1, 1) + (511, 0) if is_mirrored else hand.points
    unsure = Hand(points, confidence=1.0, right_probability=0.5)
    pose.check_pose(unsure, draw_lines(axis=0))
    with pytest.raises(UnusableImage, match="back of a hand"):
        pose.check_pose(unsure, draw_lines(axis=1))
    pose.check_pose(unsure, cv2.GaussianBlur(draw_lines(axis=1), (0, 0), 4))


def test_back_is_refused_only_if_its_fingertips_are_visible(image, hand, monkeypatch):
    monkeypatch.setattr(pose, "estimate_close_up_dorsal_logit", lambda image, hand: 5.0)
    back = dataclasses.replace(hand, right_probability=0.99)
    with pytest.raises(UnusableImage, match="back of a hand"):
        pose.check_pose(back, image)
    pose.check_pose(back.transform(np.array([[1, 0, 0], [0, 1, -150]])), image[150:])
