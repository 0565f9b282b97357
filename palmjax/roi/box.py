"""A rotated square in an image, such as the ROI on a palm."""

import dataclasses
import math
from collections.abc import Iterable

import cv2
import numpy as np

from palmjax.roi.geometry import make_resize_affine, transform_points, warp_image

# Tongji's framing, measured by locating published ROIs in their originals. The unit is the span:
# the distance between the two outer finger valleys.
ROI_SIDE = 7 / 6
ROI_OFFSET = 7 / 9  # From the midpoint of the valleys to the ROI's center.


@dataclasses.dataclass(frozen=True)
class Box:
    """A rotated square in image coordinates.

    Attributes:
        center: The center (x, y), in pixels.
        side: The side length, in pixels.
        angle: Degrees clockwise from the top of the image to the direction of the fingers.
        points: The points (x, y) from which the square was derived.
    """

    center: tuple[float, float]
    side: float
    angle: float
    points: tuple[tuple[float, float], ...] = ()

    @classmethod
    def from_direction(
        cls, center: np.ndarray, side: float, up: np.ndarray, points: Iterable[np.ndarray] = ()
    ) -> "Box":
        """Returns the square whose top edge lies in the direction `up` from `center`."""
        angle = math.degrees(math.atan2(up[0], -up[1]))
        point_tuples = tuple((float(x), float(y)) for x, y in points)
        return cls((float(center[0]), float(center[1])), float(side), angle, point_tuples)

    @property
    def corners(self) -> np.ndarray:
        """The corners [4, 2], clockwise from the ROI's top left."""
        unit_corners = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])
        return transform_points(unit_corners, self.to_affine(1))

    def rescale(self, factor: float) -> "Box":
        """Returns the same square in a copy of the image resized by `factor`."""
        points = transform_points(np.array([self.center, *self.points]), make_resize_affine(factor))
        center, *others = map(tuple, points.tolist())
        return Box(center, self.side * factor, self.angle, tuple(others))

    def to_affine(self, size: int) -> np.ndarray:
        """Returns the [2, 3] transform from the pixels of a `size` x `size` crop to the image's."""
        cos, sin = math.cos(math.radians(self.angle)), math.sin(math.radians(self.angle))
        linear = np.array([[cos, -sin], [sin, cos]]) * self.side / size
        return np.column_stack([linear, self.center - linear @ np.full(2, (size - 1) / 2)])

    def crop(self, image: np.ndarray, size: int, border: int = cv2.BORDER_REPLICATE) -> np.ndarray:
        """Returns the square's pixels, upright, as [size, size] or [size, size, channels]."""
        return warp_image(image, self.to_affine(size), size, border)
