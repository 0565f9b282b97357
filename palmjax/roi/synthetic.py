"""Synthetic hands, so that extraction can be tested without a real palm."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from palmjax.roi import keypoints
from palmjax.roi.box import ROI_OFFSET, ROI_SIDE

# Lengths are in spans, and the outer valleys lie on y = 0. The palm's width and the middle valley
# are chosen so that the key points and the valleys define the same square.
_HALF_WIDTH = ROI_SIDE / keypoints.SIDE / 2
_MIDDLE_VALLEY_Y = ROI_OFFSET - keypoints.OFFSET * 2 * _HALF_WIDTH
_KEYPOINTS = np.array(
    [
        *[(-_HALF_WIDTH, 0.5), (-1.0, -0.1), (-0.57, -0.15), (-0.5, 0), (-0.44, -0.15)],
        *[(-0.06, -0.15), (0, _MIDDLE_VALLEY_Y), (0.06, -0.15), (0.44, -0.15), (0.5, 0)],
        *[(0.57, -0.15), (0.97, -0.1), (_HALF_WIDTH, 0.5), (0.92, 1.5)],
    ]
)
_PALM_POLYGON = [
    *[(-_HALF_WIDTH, -0.1), (_HALF_WIDTH, -0.1), (_HALF_WIDTH, 1.3), (0.65, 2.1), (0.65, 2.5)],
    *[(-0.65, 2.5), (-0.65, 2.1), (-_HALF_WIDTH, 1.7)],
]
_FINGERS = [  # Base, tip and width, starting with the thumb.
    ((-0.7, 1.6), (-1.75, 0.65), 0.5),
    ((-0.76, 0.1), (-1.05, -1.35), 0.42),
    ((-0.25, 0.1), (-0.32, -1.6), 0.42),
    ((0.25, 0.1), (0.32, -1.45), 0.42),
    ((0.76, 0.1), (1.05, -1.05), 0.42),
]
_VALLEY_RADIUS = 0.06
_IMAGE_SPANS = 4.8
_FRACTION_BITS = 4  # Of OpenCV's fixed-point coordinates.


def draw_hand(
    palm: np.ndarray,
    *,
    angle: float = 0.0,
    left: bool = True,
    size: int = 512,
    background: int | tuple[int, int, int] = 8,
) -> tuple[np.ndarray, np.ndarray]:
    """Draws a hand whose ROI is `palm`.

    Args:
        palm: uint8 [n, n] or [n, n, 3]. It is never mirrored, and spans about a quarter of `size`.
        angle: Degrees clockwise from the top of the image to the direction of the fingers.
        left: Whether to draw a left hand.
        size: The image's width and height.
        background: The background's gray level or RGB color.

    Returns:
        The image, uint8 [size, size] or [size, size, 3], and its key points [14, 2].
    """
    cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    span = size / _IMAGE_SPANS
    mask = np.zeros((size, size), np.uint8)

    def map_to_image(points: ArrayLike) -> np.ndarray:
        upright = np.asarray(points) * (1 if left else -1, 1) - (0, 0.35)
        return upright @ np.array([[cos, sin], [-sin, cos]]) * span + (size - 1) / 2

    def map_to_fixed_point(points: ArrayLike) -> np.ndarray:
        return np.round(map_to_image(points) * 2**_FRACTION_BITS).astype(np.int32)

    def draw_line(endpoints: ArrayLike, width: float, value: int) -> None:
        start, end = map_to_fixed_point(endpoints).tolist()
        cv2.line(mask, start, end, value, max(1, round(width * span)), cv2.LINE_8, _FRACTION_BITS)

    cv2.fillPoly(mask, [map_to_fixed_point(_PALM_POLYGON)], 255, cv2.LINE_8, _FRACTION_BITS)
    for base, tip, width in _FINGERS:
        draw_line([base, tip], width, 255)
    for x, y in _KEYPOINTS[[3, 6, 9]]:
        draw_line([(x, y - _VALLEY_RADIUS), (1.3 * x, -1.4)], 2 * _VALLEY_RADIUS, 0)

    points = map_to_image(_KEYPOINTS)
    affine = keypoints.compute_keypoint_box(points).to_affine(len(palm))
    texture = cv2.warpAffine(palm, affine, (size, size), None, cv2.INTER_CUBIC, cv2.BORDER_REFLECT)
    # The texture fades out around the ROI, so that its dark lines cannot break the outline.
    roi_mask = cv2.warpAffine(np.ones(palm.shape[:2], np.float32), affine, (size, size))
    texture_alpha = np.minimum(3 * cv2.GaussianBlur(roi_mask, (0, 0), span / 16) + roi_mask, 1)
    hand_alpha = cv2.GaussianBlur(mask, (0, 0), 0.7) / 255
    if texture.ndim == 3:
        texture_alpha, hand_alpha = texture_alpha[..., None], hand_alpha[..., None]
    skin = texture_alpha * texture + (1 - texture_alpha) * palm.mean((0, 1))
    return np.round(hand_alpha * skin + (1 - hand_alpha) * background).astype(np.uint8), points
