"""Choosing between the outline and the landmarks to locate a palm."""

import dataclasses
import math

import cv2
import numpy as np

from palmjax.errors import UnusableImage
from palmjax.roi import landmarks, silhouette
from palmjax.roi.box import Box
from palmjax.roi.geometry import make_resize_affine
from palmjax.roi.hand import Hand, estimate_valleys
from palmjax.roi.networks import NetworksMissing
from palmjax.roi.outline import compute_roi_box
from palmjax.roi.pose import check_pose
from palmjax.roi.quality import check_exposure
from palmjax.roi.silhouette import DARK_BACKGROUND, LIGHT_BACKGROUND, PEGGED_SCANNER, Scene

WORKING_SIDE = 370  # The shorter side that suffices. A 12-megapixel JPEG decodes to it at 1/8.
_MIN_IMAGE_SIDE = 56
_MAX_SCAN_SIDE = 300
_MIN_SCAN_SPAN = 0.3  # Of the shorter side. Scans have about 0.45, and whole hands 0.2.
_MAX_VALLEY_DISAGREEMENT = 0.12  # Between the outline and the landmarks, in spans.


@dataclasses.dataclass(frozen=True)
class PalmLocation:
    """The square ROI, and the landmarks if the networks were available and found a hand."""

    box: Box
    hand: Hand | None = None
    networks_missing: bool = False

    def rescale(self, factor: float) -> "PalmLocation":
        """Returns the same location in a copy of the image resized by `factor`."""
        hand = self.hand and self.hand.transform(make_resize_affine(factor))
        return dataclasses.replace(self, box=self.box.rescale(factor), hand=hand)


def locate_palm(image: np.ndarray) -> PalmLocation:
    """Locates the palm in a scan or a photo.

    Args:
        image: uint8 [height, width] or [height, width, 3].

    Raises:
        UnusableImage: If no hand is found, or the hand does not show its palm.
        NetworksMissing: If the outline shows no hand and the networks are unavailable.
    """
    shorter_side = min(image.shape[:2])
    if shorter_side < _MIN_IMAGE_SIDE:
        message = "the picture is too small; use a higher resolution"
        raise UnusableImage(message, "too_small", shorter_side)
    if (factor := shorter_side // WORKING_SIDE) > 1:
        height, width = (length // factor for length in image.shape[:2])
        divisible = image[: height * factor, : width * factor]
        reduced = cv2.resize(divisible, (width, height), interpolation=cv2.INTER_AREA)
        return locate_palm(reduced).rescale(factor)

    is_uniform = np.ptp(image[::4, ::4]) < 8  # Not worth downloading or running the networks.
    location = None if is_uniform else _locate_in_scan(image) or _locate_in_photo(image)
    if location is None:
        check_exposure(image)
        raise UnusableImage("no hand found; show an open palm with the fingers apart", "no_hand")
    return location


def _locate_in_scan(image: np.ndarray) -> PalmLocation | None:
    """A scan is small, gray and filled by the palm. It shows too little finger for the networks."""
    shorter_side = min(image.shape[:2])
    if shorter_side >= _MAX_SCAN_SIDE or silhouette.has_color(image):
        return None
    valleys = _find_silhouette_valleys(image, [DARK_BACKGROUND, PEGGED_SCANNER])
    if valleys is None or math.dist(*valleys) < _MIN_SCAN_SPAN * shorter_side:
        return None
    return PalmLocation(compute_roi_box(image, valleys))


def _locate_in_photo(image: np.ndarray) -> PalmLocation | None:
    """The silhouette needs no download, but only the networks cope with clutter and tilt."""
    valleys, fallback_scenes = None, [LIGHT_BACKGROUND]
    if silhouette.has_colored_background(image):
        fallback_scenes.insert(0, DARK_BACKGROUND)
    else:
        valleys = silhouette.find_valleys(image, DARK_BACKGROUND)
    if not silhouette.has_color(image):
        fallback_scenes.append(PEGGED_SCANNER)

    hand, networks_error = None, None
    try:
        hand = landmarks.detect_hand(image, is_frontal=valleys is not None)
    except NetworksMissing as error:
        networks_error = error
    if hand:
        return _combine_estimates(image, hand, valleys)
    if valleys is None:
        valleys = _find_silhouette_valleys(image, fallback_scenes)
    if valleys is not None:
        return PalmLocation(compute_roi_box(image, valleys), None, networks_error is not None)
    if networks_error:
        check_exposure(image)
        raise networks_error
    return None


def _find_silhouette_valleys(image: np.ndarray, scenes: list[Scene]) -> np.ndarray | None:
    results = (silhouette.find_valleys(image, scene) for scene in scenes)
    return next((valleys for valleys in results if valleys is not None), None)


def _combine_estimates(image: np.ndarray, hand: Hand, valleys: np.ndarray | None) -> PalmLocation:
    """The silhouette's `valleys` are more precise, unless it took clutter for part of the hand."""
    landmark_valleys = estimate_valleys(image, hand)
    if valleys is None:
        check_pose(hand, image)
        return PalmLocation(compute_roi_box(image, landmark_valleys), hand)
    disagreement = np.abs(landmark_valleys - valleys).max() / math.dist(*landmark_valleys)
    if hand.confidence > landmarks.HIGH_CONFIDENCE:
        check_pose(hand, image)
        if disagreement > _MAX_VALLEY_DISAGREEMENT:
            valleys = landmark_valleys
    elif disagreement > 2 * _MAX_VALLEY_DISAGREEMENT:  # Uncertain and contradicted: discard them.
        return PalmLocation(compute_roi_box(image, valleys))
    return PalmLocation(compute_roi_box(image, valleys), hand)
