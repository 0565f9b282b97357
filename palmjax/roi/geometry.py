"""Plane geometry in image coordinates: points are (x, y), and pixel centers are integers."""

import math

import cv2
import numpy as np

_MAX_OVERSAMPLING = 16  # Samples along one output pixel; bounds the memory of a warp.


def rotate_clockwise(vector: np.ndarray) -> np.ndarray:
    """Rotates a vector by 90 degrees as seen in an image: +x (right) becomes +y (down)."""
    return np.array([-vector[1], vector[0]])


def transform_points(points: np.ndarray, affine: np.ndarray) -> np.ndarray:
    """Applies a [2, 3] affine transform to points of shape [..., 2]."""
    return points @ affine[:, :2].T + affine[:, 2]


def compose_affines(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """Returns the [2, 3] transform that applies `inner` and then `outer`."""
    return outer @ np.vstack([inner, (0, 0, 1)])


def make_resize_affine(factor: float) -> np.ndarray:
    """Returns the [2, 3] transform from an image to its copy resized by `factor`."""
    return np.column_stack([factor * np.eye(2), np.full(2, (factor - 1) / 2)])


def fit_affine(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Returns the least-squares [2, 3] transform from `source` to `target`, both [n, 2]."""
    return np.linalg.lstsq(np.column_stack([source, np.ones(len(source))]), target)[0].T


def is_inside_image(points: np.ndarray, image_shape: tuple[int, ...]) -> np.ndarray:
    """Returns bool [...]: which of the points [..., 2] lie within an image of `image_shape`."""
    return np.all((points >= -0.5) & (points <= np.array(image_shape[1::-1]) - 0.5), axis=-1)


def compute_inside_mask(affine: np.ndarray, size: int, image_shape: tuple[int, ...]) -> np.ndarray:
    """Returns bool [size, size]: which pixels of a crop `affine` maps to within the image."""
    pixel_centers = np.indices((size, size)).T
    return is_inside_image(transform_points(pixel_centers, affine), image_shape)


def warp_image(
    image: np.ndarray,
    affine: np.ndarray,
    size: int,
    border: int = cv2.BORDER_REPLICATE,
    oversampling: int | None = None,
) -> np.ndarray:
    """Resamples a square crop, with a box filter against aliasing.

    Args:
        image: [height, width] or [height, width, channels].
        affine: [2, 3] transform from the crop's pixels to the image's.
        size: The crop's width and height.
        border: The OpenCV border mode for samples outside the image.
        oversampling: Samples along each output pixel. The default skips no pixel of `image`.

    Returns:
        [size, size] or [size, size, channels], of the image's dtype.
    """
    if oversampling is None:
        pixel_step = np.linalg.norm(affine[:, :2], axis=0).max()
        oversampling = min(max(math.ceil(pixel_step - 1e-9), 1), _MAX_OVERSAMPLING)
    sample_affine = compose_affines(affine, make_resize_affine(1 / oversampling))
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    samples = cv2.warpAffine(image, sample_affine, (size * oversampling,) * 2, None, flags, border)
    return cv2.resize(samples, (size, size), interpolation=cv2.INTER_AREA)
