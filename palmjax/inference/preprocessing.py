"""From uint8 ROIs to a network's input, on the host.

Except for "imagenet", the results are whole multiples of 1/64, so that the sums of a binary
network's first layer are exact, and its codes do not depend on the runtime's order of summation.
"""

import functools
from typing import Any

import numpy as np

from palmjax.config import ModelConfig
from palmjax.kernels.contrast import normalize_contrast

UNIT = 64
STEPS_PER_GRAY_LEVEL = 16
IMAGENET_MEAN = np.array([123.675, 116.28, 103.53], np.float32)
IMAGENET_DEVIATION = np.array([58.395, 57.12, 57.375], np.float32)

_BACKGROUND_RADIUS = 16
_WINDOW_SIDE = 25
CONTRAST_FLOOR = 2 * _WINDOW_SIDE**2  # Keeps the noise of a flat area from becoming lines.
CONTRAST_GAIN = 32 * _WINDOW_SIDE**2
_CONSTANTS = np.array([STEPS_PER_GRAY_LEVEL, CONTRAST_FLOOR, CONTRAST_GAIN, UNIT], np.float32)


def preprocess(rois: np.ndarray, model: ModelConfig) -> np.ndarray:
    """Applies `model.preprocess` to uint8 [n, size, size, channels], giving float32."""
    if model.preprocess != "contrast":
        return rescale_pixels(rois.astype(np.float32), model.preprocess)
    planes = rois.transpose(0, 3, 1, 2)
    contrast = normalize_local_contrast(planes.reshape(-1, *planes.shape[2:]), model.smoothing)
    return contrast.reshape(planes.shape).transpose(0, 2, 3, 1)


def rescale_pixels(pixels: Any, method: str) -> Any:
    """Applies "plain", "standardize" or "imagenet" to NumPy or JAX float32 [n, h, w, c]."""
    if method == "imagenet":
        return (pixels - IMAGENET_MEAN) / IMAGENET_DEVIATION
    if method == "plain":
        return (pixels - 128) / UNIT
    centered = pixels - pixels.mean((1, 2, 3), keepdims=True).round()
    deviation = (centered**2).mean((1, 2, 3), keepdims=True) ** 0.5
    divisor = (deviation * STEPS_PER_GRAY_LEVEL).round().clip(min=1)
    return (centered * (UNIT * STEPS_PER_GRAY_LEVEL) / divisor).round() / UNIT


def normalize_local_contrast(images: np.ndarray, smoothing: int) -> np.ndarray:
    """Divides the line-sized detail of images by its local mean magnitude.

    Args:
        images: uint8 [n, h, w].
        smoothing: The radius of the finest detail that is kept: 1, 2, 4 or 8 pixels.

    Returns:
        float32 [n, h, w], from -2 to 2.
    """
    images = np.require(images, np.uint8, ["C", "W"])
    return normalize_contrast(images, *make_contrast_filters(smoothing), _CONSTANTS)


@functools.cache
def make_contrast_filters(smoothing: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the separable taps of the fine filter, the coarse filter and the magnitude window."""
    window = np.ones(_WINDOW_SIDE, np.float32)
    return _make_triangular_filter(smoothing), _make_triangular_filter(_BACKGROUND_RADIUS), window


def _make_triangular_filter(radius: int) -> np.ndarray:
    """Returns taps of unit sum, which are exact in float32 if `radius` is a power of two."""
    return ((radius - np.abs(np.arange(1 - radius, radius))) / radius**2).astype(np.float32)
