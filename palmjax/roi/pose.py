"""Refusing a hand that does not show its palm."""

import math

import cv2
import numpy as np

from palmjax.errors import UnusableImage
from palmjax.roi.box import Box
from palmjax.roi.geometry import is_inside_image, warp_image
from palmjax.roi.hand import FINGERTIPS, Hand
from palmjax.roi.landmarks import estimate_close_up_dorsal_logit
from palmjax.roi.quality import compute_sharpness, convert_to_gray

_MIN_FORESHORTENING = 0.26  # A tilt of 75 degrees.

# Evidence for the back of a hand is in log-odds.
_CLOSE_UP_LOGIT = -1.0  # Above this, the network takes a second look.
_MAX_DORSAL_LOGIT = 1.8
_CREASE_WEIGHT = 2.0
_MIN_SHARPNESS = 0.5  # In a blurred image, the absence of creases is no evidence.
_CREASE_WINDOW, _CREASE_WINDOW_SIZE = Box((63.5, 64.0), 144.0, 0.0), 80  # In the canonical frame.
_UPPER_PALM = np.s_[10:49, 4:76]  # Of that window.


def check_pose(hand: Hand, image: np.ndarray) -> None:
    """Checks that a hand shows its palm to the camera.

    Args:
        hand: The hand's landmarks.
        image: uint8 gray or RGB.

    Raises:
        UnusableImage: If the hand is seen from the side or from the back.
    """
    if hand.foreshortening < _MIN_FORESHORTENING:
        message = "the hand is seen from the side; face the palm to the camera"
        raise UnusableImage(message, "side_view", hand.foreshortening)
    # Without the fingertips and their nails, the network often takes a palm for a back.
    if is_inside_image(hand.points[FINGERTIPS], image.shape).all():
        logit = _compute_dorsal_logit(hand, image)
        if logit > _MAX_DORSAL_LOGIT:
            message = "this looks like the back of a hand; show the palm"
            raise UnusableImage(message, "back_of_hand", logit)


def _compute_dorsal_logit(hand: Hand, image: np.ndarray) -> float:
    """Adds two independent cues: the network's handedness, and the direction of the skin's lines.

    Flexion creases cross a palm below the fingers; on a back, tendons and veins run lengthwise.
    """
    affine = hand.compute_crop_affine(_CREASE_WINDOW, _CREASE_WINDOW_SIZE)
    gray = convert_to_gray(warp_image(image, affine, _CREASE_WINDOW_SIZE))
    logs = np.log(gray + np.float32(10))
    transverse = _compute_line_strength(_filter_horizontal_lines(logs)[_UPPER_PALM])
    lengthwise = _compute_line_strength(_filter_horizontal_lines(logs.T)[_UPPER_PALM[::-1]])
    crease_logit = _CREASE_WEIGHT * math.log((lengthwise + 1e-3) / (transverse + 1e-3))
    if compute_sharpness(gray) < _MIN_SHARPNESS:
        crease_logit = min(crease_logit, 0)
    network_logit = hand.dorsal_logit
    if network_logit + crease_logit > _CLOSE_UP_LOGIT:
        network_logit = (network_logit + estimate_close_up_dorsal_logit(image, hand)) / 2
    return network_logit + crease_logit


def _filter_horizontal_lines(image: np.ndarray) -> np.ndarray:
    """Returns how much darker each pixel is than both the one above and the one below it."""
    smoothed = cv2.GaussianBlur(image, (0, 0), sigmaX=2.5, sigmaY=1.0)
    return (np.minimum(np.roll(smoothed, 3, 0), np.roll(smoothed, -3, 0)) - smoothed).clip(0)


def _compute_line_strength(responses: np.ndarray) -> float:
    """Returns the mean response along the best connected path from the left edge to the right."""
    totals = np.zeros((len(responses), 1), np.float32)
    for column in responses.T:
        totals = cv2.dilate(totals, np.ones((3, 1), np.uint8)) + column[:, None]
    return float(totals.max()) / responses.shape[1]
