"""Detecting a hand among clutter with MediaPipe's palm detector and landmark network."""

import dataclasses
import math

import cv2
import numpy as np

from palmjax.roi import networks
from palmjax.roi.box import Box
from palmjax.roi.geometry import compose_affines, warp_image
from palmjax.roi.hand import MIDDLE_KNUCKLE, WRIST, Hand
from palmjax.roi.quality import convert_to_gray
from palmjax.roi.silhouette import has_color

HIGH_CONFIDENCE = 0.95
_MIN_CONFIDENCE = 0.85
_MIN_MIRRORED_CONFIDENCE = 0.96
_MIN_FORESHORTENING = 0.8  # Below this, the landmarks are estimated again on a rectified crop.

_DETECTOR_SIZE, _LANDMARKS_SIZE = 192, 224
_ANCHORS = np.concatenate(
    [
        np.repeat(np.indices((cells, cells))[::-1].reshape(2, -1).T + 0.5, count, 0) / cells
        for cells, count in ((24, 2), (12, 6))
    ]
)
# Crops for the landmark network, in the hand's canonical frame.
_RECTIFIED_WINDOW = Box(center=(63.5, 0.0), side=620.0, angle=0.0)
_CLOSE_UP_WINDOW = Box(center=(63.5, 0.0), side=420.0, angle=0.0)


@dataclasses.dataclass(frozen=True)
class _View:
    """How the image is presented to the detector.

    Attributes:
        margin: The view's width over the image's longer side. The detector misses a palm that
            fills its input.
        stretch: The magnification along the view's vertical axis, which undoes a tilt.
        angle: The view's rotation, in degrees.
        is_recolored: Whether the image is given a uniform skin tone, for dim or colored light.
    """

    margin: float
    stretch: float = 1.0
    angle: float = 0.0
    is_recolored: bool = False

    def to_affine(self, image_shape: tuple[int, ...]) -> np.ndarray:
        height, width = image_shape[:2]
        center = ((width - 1) / 2, (height - 1) / 2)
        box = Box(center, self.margin * max(height, width), self.angle)
        offset = (_DETECTOR_SIZE - 1) / 2 * (1 - 1 / self.stretch)
        stretch_affine = np.array([[1, 0, 0], [0, 1 / self.stretch, offset]])
        return compose_affines(box.to_affine(_DETECTOR_SIZE), stretch_affine)


_FRONTAL_VIEWS = (_View(1.4), _View(1.1, is_recolored=True))
_FALLBACK_VIEWS = (*(_View(1.7, 1.7, angle) for angle in (0, 90, 45, 135)), _View(2.2, angle=180))


def detect_hand(image: np.ndarray, is_frontal: bool = False) -> Hand | None:
    """Finds the most probable hand.

    Args:
        image: uint8 [height, width] or [height, width, 3].
        is_frontal: Whether the hand is known to face the camera, which shortens a failing search.

    Returns:
        The hand, or None if there is none.

    Raises:
        NetworksMissing: If the networks are not installed and cannot be downloaded.
    """
    image, candidates = _ensure_color(image), []
    for view in _FRONTAL_VIEWS:
        if hand := _search_view(image, view):
            if hand.confidence > HIGH_CONFIDENCE:
                return hand
            candidates.append(hand)
    for view in () if is_frontal else _FALLBACK_VIEWS:
        hand = _search_view(image, view)
        # Each further view is another chance to take a flower for a hand, so these need a second
        # opinion, from the mirror image.
        if hand and hand.confidence > HIGH_CONFIDENCE:
            mirrored = _predict_hand(_crop_window(image, hand, _RECTIFIED_WINDOW)[:, ::-1])
            if mirrored.confidence > _MIN_MIRRORED_CONFIDENCE:
                return hand
    return max(candidates, key=lambda hand: hand.confidence, default=None)


def estimate_close_up_dorsal_logit(image: np.ndarray, hand: Hand) -> float:
    """Returns the mean `Hand.dorsal_logit` of a close-up of `hand` and of its mirror image."""
    pixels = _crop_window(_ensure_color(image), hand, _CLOSE_UP_WINDOW)
    return sum(_predict_hand(crop).dorsal_logit for crop in (pixels, pixels[:, ::-1])) / 2


def _search_view(image: np.ndarray, view: _View) -> Hand | None:
    if view.is_recolored:
        image = _apply_skin_tone(image)
    crop_affine = _run_detector(image, view.to_affine(image.shape))
    if crop_affine is None:
        return None
    estimates = []
    for _ in range(3):  # Landmarks are only as accurate as their crop, and define a better one.
        pixels = _make_network_input(image, crop_affine, _LANDMARKS_SIZE)
        hand = _predict_hand(pixels).transform(crop_affine)
        previous_affine, crop_affine = crop_affine, _compute_next_crop_affine(hand)
        if hand.confidence > HIGH_CONFIDENCE and _is_similar_crop(previous_affine, crop_affine):
            return hand
        estimates.append(hand)
    hand = max(estimates, key=lambda hand: hand.confidence)
    return hand if hand.confidence > _MIN_CONFIDENCE else None


def _run_detector(image: np.ndarray, view_affine: np.ndarray) -> np.ndarray | None:
    """Returns the transform of the landmark network's crop for the most probable hand in a view."""
    pixels = _make_network_input(image, view_affine, _DETECTOR_SIZE)
    boxes, logits = networks.run_network(networks.DETECTOR, pixels)
    best = logits.argmax()
    offsets = boxes[best].reshape(9, 2)  # Center, size, wrist, four knuckles, two thumb joints.
    side = offsets[1].max()
    if logits[best] < 0 or side <= 0:
        return None
    center, _, wrist, _, middle_knuckle, *_ = offsets + _ANCHORS[best] * _DETECTOR_SIZE
    up = (middle_knuckle - wrist) / math.dist(middle_knuckle, wrist)
    crop = Box.from_direction(center + side / 2 * up, 2.6 * side, up)  # MediaPipe's proportions.
    return compose_affines(view_affine, crop.to_affine(_LANDMARKS_SIZE))


def _predict_hand(pixels: np.ndarray) -> Hand:
    points, confidence, right_probability, _ = networks.run_network(networks.LANDMARKS, pixels)
    return Hand(points.reshape(21, 3)[:, :2], confidence.item(), right_probability.item())


def _compute_next_crop_affine(hand: Hand) -> np.ndarray:
    if hand.foreshortening < _MIN_FORESHORTENING:
        return hand.compute_crop_affine(_RECTIFIED_WINDOW, _LANDMARKS_SIZE)
    center = hand.points[MIDDLE_KNUCKLE]
    up = center - hand.points[WRIST]
    return Box.from_direction(center, 2.9 * math.hypot(*up), up).to_affine(_LANDMARKS_SIZE)


def _is_similar_crop(affine: np.ndarray, other_affine: np.ndarray) -> bool:
    """Returns whether two crops differ little in rotation, scale and aspect ratio."""
    relative = np.linalg.pinv(affine[:, :2]) @ other_affine[:, :2]
    longest, shortest = np.linalg.svd(relative, compute_uv=False)
    degrees = math.degrees(math.atan2(relative[1, 0] - relative[0, 1], relative.trace()))
    return abs(degrees) < 20 and shortest > 0.7 and longest < min(1.4, 1.3 * shortest)


def _crop_window(image: np.ndarray, hand: Hand, window: Box) -> np.ndarray:
    affine = hand.compute_crop_affine(window, _LANDMARKS_SIZE)
    return _make_network_input(image, affine, _LANDMARKS_SIZE)


def _make_network_input(image: np.ndarray, affine: np.ndarray, size: int) -> np.ndarray:
    return warp_image(image, affine, size, cv2.BORDER_CONSTANT, oversampling=2)


def _ensure_color(image: np.ndarray) -> np.ndarray:
    return image if has_color(image) else _apply_skin_tone(image)


def _apply_skin_tone(image: np.ndarray) -> np.ndarray:
    """Returns the image in shades of one skin color: the networks miss many hands in gray."""
    gray = convert_to_gray(image)
    gain = 230 / max(float(np.quantile(gray[::8, ::8], 0.98)), 1)
    return cv2.merge([cv2.convertScaleAbs(gray, alpha=gain * tint) for tint in (1, 0.8, 0.7)])
