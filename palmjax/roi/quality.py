"""Exposure and focus checks on a crop.

The limits leave a wide margin around Tongji's palms 1-300, because other cameras, and near
infrared above all, give much less contrast. They refuse unusable crops, not merely poor ones.
"""

import itertools

import cv2
import numpy as np

from palmjax.errors import UnusableImage

_ANALYSIS_SIZE = 64
# The comment after each limit is the extreme value among those palms.
_MIN_BRIGHTNESS = 20  # 65
_MAX_SATURATED_FRACTION = 0.5  # 0.05
_MIN_MEDIUM_ENERGY = 0.15  # 0.71
_MIN_FINE_RATIO = 0.21  # 0.37
_MIN_MEDIUM_RATIO = 0.4  # 0.49
_MAX_FINE_RATIO = 5.0  # 1.49; white noise has about 9.
_QUANTIZATION_ENERGY = 0.1  # What rounding to 8 bits adds to the finest octave.


def check_image_quality(pixels: np.ndarray) -> None:
    """Raises UnusableImage if a uint8 gray or RGB crop is badly exposed, blurred or noise."""
    gray = convert_to_gray(pixels)
    check_exposure(gray)
    fine, medium, coarse = _compute_octave_energies(gray)
    if medium < _MIN_MEDIUM_ENERGY:
        message = "no palm lines can be seen; show a palm, in focus and in good light"
        raise UnusableImage(message, "no_lines", medium)
    # Ratios between octaves depend on neither exposure nor contrast.
    sharpness = (fine - _QUANTIZATION_ENERGY) / coarse
    if sharpness < _MIN_FINE_RATIO or medium < _MIN_MEDIUM_RATIO * coarse:
        message = "the palm is blurred; hold still and let the camera focus"
        raise UnusableImage(message, "blurred", sharpness)
    if fine > _MAX_FINE_RATIO * coarse:
        message = "the picture is only noise; show a palm in good light"
        raise UnusableImage(message, "noise", fine / coarse)


def check_exposure(pixels: np.ndarray) -> None:
    """Raises UnusableImage if uint8 gray or RGB pixels are nearly black or mostly saturated."""
    gray = convert_to_gray(pixels)
    if (brightness := cv2.mean(gray)[0]) < _MIN_BRIGHTNESS:
        raise UnusableImage("the picture is too dark; add light", "too_dark", brightness)
    if (saturated_fraction := np.count_nonzero(gray >= 250) / gray.size) > _MAX_SATURATED_FRACTION:
        message = "the picture is too bright; move away from the light or the flash"
        raise UnusableImage(message, "too_bright", float(saturated_fraction))


def compute_sharpness(gray: np.ndarray) -> float:
    """Returns the ratio of fine to coarse detail, which is independent of contrast."""
    fine, _, coarse = _compute_octave_energies(gray)
    return (fine - _QUANTIZATION_ENERGY) / max(coarse, 1e-6)


def convert_to_gray(pixels: np.ndarray) -> np.ndarray:
    """Converts [height, width] or [height, width, 1, 3 or 4] to [height, width]."""
    if pixels.ndim == 3 and pixels.shape[2] >= 3:
        return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    return pixels.reshape(pixels.shape[:2])


def _compute_octave_energies(gray: np.ndarray) -> list[float]:
    """Returns the mean absolute difference of Gaussians in three octaves, the finest first."""
    size = (_ANALYSIS_SIZE, _ANALYSIS_SIZE)
    resized = cv2.resize(gray.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    scales = [resized, *(cv2.GaussianBlur(resized, (0, 0), sigma) for sigma in (1, 2, 4))]
    return [cv2.mean(cv2.absdiff(*pair)[6:-6, 6:-6])[0] for pair in itertools.pairwise(scales)]
