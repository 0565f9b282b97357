"""A hand's 21 landmarks in MediaPipe's numbering, and the finger valleys that they imply."""

import dataclasses
import functools
import math

import numpy as np

from palmjax.roi.box import Box
from palmjax.roi.geometry import (
    compose_affines,
    fit_affine,
    rotate_clockwise,
    transform_points,
)
from palmjax.roi.outline import refine_valley

WRIST, THUMB_BASE = 0, 1
INDEX_KNUCKLE, MIDDLE_KNUCKLE, RING_KNUCKLE, LITTLE_KNUCKLE = 5, 9, 13, 17
# Each knuckle is followed by the two joints and the tip of its finger.
KNUCKLES = np.array([INDEX_KNUCKLE, MIDDLE_KNUCKLE, RING_KNUCKLE, LITTLE_KNUCKLE])
FINGERTIPS = KNUCKLES + 3

# The canonical frame is the 128-pixel square ROI of a typical hand that faces the camera. These are
# the median positions in it of the landmarks that fingers do not move, with the thumb on the left.
SQUARE_WINDOW = Box(center=(63.5, 63.5), side=128.0, angle=0.0)
_RIGID_LANDMARKS = np.array([WRIST, THUMB_BASE, *KNUCKLES])
_CANONICAL_POINTS = np.array([(103, 197), (26, 182), (-7, 14), (41, -5), (90, -6), (140, 11)])


@dataclasses.dataclass(frozen=True, eq=False)
class Hand:
    """One output of the landmark network.

    Attributes:
        points: The landmarks [21, 2], in image coordinates.
        confidence: The probability that the crop shows a hand.
        right_probability: The probability that it is a right hand, judged by its appearance.
    """

    points: np.ndarray
    confidence: float
    right_probability: float

    @property
    def is_thumb_on_left(self) -> bool:
        """Whether the thumb is on the left with the fingers up, as on a left palm."""
        across = self.points[LITTLE_KNUCKLE] - self.points[INDEX_KNUCKLE]
        return bool(across @ rotate_clockwise(self.points[MIDDLE_KNUCKLE] - self.points[WRIST]) > 0)

    @functools.cached_property
    def frame_affine(self) -> np.ndarray:
        """The [2, 3] transform from the canonical frame to the image. It never mirrors."""
        canonical = _CANONICAL_POINTS
        if not self.is_thumb_on_left:
            canonical = canonical * (-1, 1) + (SQUARE_WINDOW.side - 1, 0)
        return fit_affine(canonical, self.points[_RIGID_LANDMARKS])

    @property
    def foreshortening(self) -> float:
        """The frame's shortest scale over its longest: about the cosine of the palm's tilt."""
        longest, shortest = np.linalg.svd(self.frame_affine[:, :2], compute_uv=False)
        return float(shortest / max(longest, 1e-9))

    @property
    def dorsal_logit(self) -> float:
        """The log-odds of a back: a right hand with its thumb on the left, or the reverse."""
        probability = float(np.clip(self.right_probability, 1e-3, 1 - 1e-3))
        return math.log(probability / (1 - probability)) * (1 if self.is_thumb_on_left else -1)

    def compute_crop_affine(self, window: Box, size: int) -> np.ndarray:
        """Returns the [2, 3] transform to the image from a crop of a canonical-frame `window`."""
        return compose_affines(self.frame_affine, window.to_affine(size))

    def transform(self, affine: np.ndarray) -> "Hand":
        """Returns the hand with its landmarks mapped by a [2, 3] transform that does not mirror."""
        return dataclasses.replace(self, points=transform_points(self.points, affine))


def estimate_valleys(image: np.ndarray, hand: Hand) -> np.ndarray:
    """Returns the two outer finger valleys [2, 2], left to right with the fingers up."""
    knuckles, joints = hand.points[KNUCKLES], hand.points[KNUCKLES + 1]
    gap_origins = knuckles.reshape(2, 2, 2).mean(1)
    gap_directions = joints.reshape(2, 2, 2).mean(1) - gap_origins
    valleys = gap_origins + 0.34 * gap_directions
    span = math.dist(*valleys)
    for valley, direction in zip(valleys, gap_directions, strict=True):
        refined = refine_valley(image, valley, direction, span)
        # The two estimates have independent errors of similar size, so their mean is better.
        if refined is not None and math.dist(refined, valley) < 0.2 * span:
            valley += 0.5 * (refined - valley)
    return valleys if hand.is_thumb_on_left else valleys[::-1]
