"""Filter banks: float [size, size, filters], of zero mean. A dark line responds negatively."""

import cv2
import numpy as np

FILTER_SIZE = 35
ORIENTATIONS = np.arange(6) * np.pi / 6


def _rotate_grid(angles: np.ndarray, size: int = FILTER_SIZE) -> tuple[np.ndarray, np.ndarray]:
    """Returns pixel coordinates along and across a line at each angle."""
    y, x = (np.mgrid[:size, :size] - (size - 1) / 2)[..., None]
    return x * np.cos(angles) + y * np.sin(angles), y * np.cos(angles) - x * np.sin(angles)


def _normalize_bank(bank: np.ndarray, envelope: np.ndarray) -> np.ndarray:
    """Gives unit norm and zero mean. Subtracting a multiple of `envelope` keeps filters local."""
    bank = bank - envelope * bank.sum((0, 1)) / envelope.sum((0, 1))
    return bank / np.sqrt((bank**2).sum((0, 1)))


def make_line_bank(
    angles: np.ndarray = ORIENTATIONS,
    frequency: float = 0.5,
    half: int = 0,
    size: int = FILTER_SIZE,
) -> np.ndarray:
    """Makes real Gabor filters that are twice as long as they are wide.

    Args:
        angles: The orientation of each filter, in radians.
        frequency: In radians per pixel.
        half: +1 or -1 keeps one end of each filter, and 0 keeps both.
        size: The side of a filter, in pixels.
    """
    along, across = _rotate_grid(angles, size)
    sigma = 1.75 / frequency
    envelope = np.exp(-((across / sigma) ** 2 + (along / (2 * sigma)) ** 2) / 2)
    envelope = envelope * (half * along >= -2)
    return _normalize_bank(envelope * np.cos(frequency * across), envelope)


def make_circular_gabor_bank(angles: np.ndarray, gabor_sigma: float) -> np.ndarray:
    """Makes circular complex Gabor filters: all real parts, and then all imaginary parts."""
    along, across = _rotate_grid(angles)
    envelope = np.exp(-(along**2 + across**2) / (2 * gabor_sigma**2))
    phase = 2 * np.pi * 0.0916 * across
    parts = [_normalize_bank(envelope * wave(phase), envelope) for wave in (np.cos, np.sin)]
    return np.dstack(parts)


def make_ordinal_bank() -> np.ndarray:
    """Makes differences of orthogonal elongated Gaussians, at 0, 30 and 60 degrees."""
    along, across = _rotate_grid(ORIENTATIONS)
    lobes = np.exp(-((along / 7.0) ** 2 + (across / 2.0) ** 2) / 2)
    lobes /= lobes.sum((0, 1))
    return lobes[..., :3] - lobes[..., 3:]


def make_radon_bank() -> np.ndarray:
    """Makes means along lines 4 pixels wide in a 16x16 window, minus the window's mean."""
    is_on_line = np.abs(_rotate_grid(ORIENTATIONS, 16)[1]) < 2
    return is_on_line / is_on_line.sum((0, 1)) - 1 / 16**2


def blur_bank(bank: np.ndarray) -> np.ndarray:
    """Returns the bank that first smooths the image with a 5x5 Gaussian of sigma 1."""
    padded = np.pad(bank, [(2, 2), (2, 2), (0, 0)])
    return cv2.GaussianBlur(padded, (5, 5), 1, borderType=cv2.BORDER_CONSTANT)
