"""Validity masks: which pixels of a crop show the skin of the palm."""

import math

import cv2
import numpy as np

from palmjax.roi.geometry import transform_points
from palmjax.roi.hand import INDEX_KNUCKLE, KNUCKLES, LITTLE_KNUCKLE, Hand

_FINGER_WIDTH = 0.32  # Relative to the distance between the outer knuckles.
# Differences from the palm's median, in natural logarithms of the pixel values.
_MIN_LIGHTNESS = -1.1
_MAX_DARKNESS = 0.3
_MIN_SATURATION = -0.16
_MAX_HUE_DIFFERENCE = 0.12
# Orthogonal to lightness: the direction in which skin saturates, and the one across it.
_CHROMA_AXES = np.array([[0.77, -0.15, -0.62], [-0.27, 0.80, -0.53]], np.float32).T


def compute_finger_mask(hand: Hand, affine: np.ndarray, size: int) -> np.ndarray:
    """Returns bool [size, size]: the pixels of a crop that lie under a finger or the thumb.

    The proximal phalanges are left out: they start inside the palm even when the hand is open.
    """
    points = transform_points(hand.points, cv2.invertAffineTransform(affine))
    width = _FINGER_WIDTH * math.dist(points[INDEX_KNUCKLE], points[LITTLE_KNUCKLE])
    digits = [points[[3, 4]], *(points[knuckle + 1 : knuckle + 4] for knuckle in KNUCKLES)]
    mask = np.zeros((size, size), np.uint8)
    polylines = [digit.round().astype(np.int32) for digit in digits]
    cv2.polylines(mask, polylines, False, 1, int(np.clip(round(width), 1, size)))
    return mask > 0


def compute_skin_mask(crop: np.ndarray) -> np.ndarray:
    """Returns bool [size, size]: the pixels of a uint8 gray or RGB crop that look like skin.

    Skin is defined by the crop's own center. Shadows and creases make it darker and more
    saturated, and highlights make it lighter and less saturated. Background and ink change its
    hue, or make it both darker and less saturated.
    """
    margin, smoothed = len(crop) // 4, cv2.GaussianBlur(crop, (0, 0), 0.7)
    logs = _compute_logs(smoothed)
    skin_logs = np.median(logs[margin:-margin:2, margin:-margin:2], (0, 1))
    difference = logs - skin_logs
    lightness = difference.max(-1)
    is_skin = lightness > _MIN_LIGHTNESS
    if crop.ndim == 3:
        saturation, hue = np.moveaxis(difference @ _CHROMA_AXES, -1, 0)
        is_skin &= abs(hue) < _MAX_HUE_DIFFERENCE + 0.2 * saturation.clip(0)
        is_skin &= saturation > _MIN_SATURATION - 1.5 * difference.mean(-1).clip(0)
        # Black ink is much darker than its surroundings and, unlike a crease, no more saturated.
        local_difference = logs - _compute_logs(cv2.medianBlur(smoothed, 15))
        darkness = -local_difference.mean(-1)
        local_saturation = local_difference @ _CHROMA_AXES[:, 0]
        is_skin &= (darkness < _MAX_DARKNESS) | (local_saturation > 0.05 * darkness)
    return is_skin


def _compute_logs(pixels: np.ndarray) -> np.ndarray:
    return np.log(np.atleast_3d(pixels) + np.float32(10))
