"""Simulated capture conditions under which impostors agree more often than in clean images."""

import dataclasses
import functools
from collections.abc import Callable

import cv2
import numpy as np

from palmjax import roi
from palmjax.data.dataset import PalmDataset

# Maps an image and its [2, 3] transform to the sensor, in units of ROI pixels, to a new image.
Condition = Callable[[np.ndarray, np.ndarray], np.ndarray]

_BLUR_SIGMA = 1 / 64  # Of the image's side.
_SENSOR_SIDE = 512  # The dirt repeats with this period.
_SMUDGE_CONTRAST, _DUST_DENSITY, _DUST_OPACITY = 0.015, 1 / 800, 0.4


def blur_image(image: np.ndarray, transform: np.ndarray) -> np.ndarray:
    """The `Condition` of a camera that is out of focus."""
    return cv2.GaussianBlur(image, (0, 0), _BLUR_SIGMA * len(image)).reshape(image.shape)


def add_sensor_dirt(image: np.ndarray, transform: np.ndarray) -> np.ndarray:
    """The `Condition` of a smudge and dust, at the same sensor position in every image."""
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    gain = cv2.warpAffine(_draw_dirt(), transform, image.shape[1::-1], None, flags, cv2.BORDER_WRAP)
    return np.rint(image * gain[..., None]).clip(0, 255).astype(np.uint8)


@functools.cache
def _draw_dirt() -> np.ndarray:
    rng, shape = np.random.default_rng(5), (_SENSOR_SIDE, _SENSOR_SIDE)
    smudge = cv2.GaussianBlur(rng.standard_normal(shape, np.float32), (0, 0), 2.5)
    dust = cv2.GaussianBlur((rng.random(shape) < _DUST_DENSITY).astype(np.float32), (0, 0), 1)
    opacity = _DUST_OPACITY * np.minimum(10 * dust, 1)
    return (1 + _SMUDGE_CONTRAST * smudge / smudge.std()) * (1 - opacity)


def apply_condition(condition: Condition, dataset: PalmDataset) -> PalmDataset:
    """Returns `dataset` with `condition` applied to its ROIs and their whole-palm views."""
    identity = np.eye(2, 3, dtype=np.float32)
    if dataset.contexts is None:
        rois = np.stack([condition(pixels, identity) for pixels in dataset.images])
        return dataclasses.replace(dataset, images=rois)
    rois, contexts = dataset.images.copy(), dataset.contexts.copy()
    pixel_sizes = np.sqrt(np.abs(np.linalg.det(contexts["transforms"][:, roi.SQUARE_VIEW, :, :2])))
    unit = np.median(pixel_sizes[pixel_sizes > 0]) if pixel_sizes.any() else 1
    for pixels, palm, transforms in zip(
        rois, contexts["palm"], contexts["transforms"], strict=True
    ):
        for image, transform in zip((pixels, palm[..., None]), transforms, strict=True):
            image[...] = condition(image, transform / unit if transform.any() else identity)
    return dataclasses.replace(dataset, images=rois, contexts=contexts)
