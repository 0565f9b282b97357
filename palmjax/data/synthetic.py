"""Generated palms: each has its own lines and texture, and each image its own pose and light.

Stored workdirs hold fingerprints of these pixels, so the arithmetic and the order of the random
draws must not change. That is why this module does not use the training augmentation.
"""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from palmjax.data.geometry import KNOTS, interpolate_knots

SESSIONS = (1, 2)
ROI_SIZE = 128

_SESSION_SIZE, _SKIN_SIZE = 160, 192  # Each stage is cropped from the larger one before it.
# Bezier control points (x, y) of the heart, head and life lines, in ROI sides.
_PRINCIPAL_LINES = np.array(
    [
        [[1.1, 0.28], [0.8, 0.3], [0.5, 0.25], [0.3, 0.08]],
        [[-0.1, 0.25], [0.2, 0.3], [0.5, 0.42], [0.8, 0.6]],
        [[-0.1, 0.3], [0.2, 0.4], [0.42, 0.65], [0.42, 1.1]],
    ]
)
_T = np.linspace(0, 1, 40)[:, None]
_BEZIER_BASIS = np.array([1, 3, 3, 1]) * _T ** np.arange(4) * (1 - _T) ** np.arange(3, -1, -1)


class _Variation(NamedTuple):
    """The limits of the random changes between two captures."""

    shift: float  # In image sides.
    rotation: float  # In degrees.
    zoom: float
    deformation: float  # A standard deviation, in image sides.
    illumination: float
    blur: float  # A Gaussian's sigma, in pixels.
    noise: float = 0  # A standard deviation, in gray levels.


_PER_SESSION = _Variation(0.02, 3, 0.03, deformation=0.004, illumination=0.4, blur=1.2)
_PER_IMAGE = _Variation(0.04, 4, 0.03, deformation=0.005, illumination=0.3, blur=1.5, noise=5)


def _draw_creases(curves: np.ndarray, width: float, rng: np.random.Generator) -> np.ndarray:
    """Draws blurred lines of peak depth about 1, from control points [n, 4, 2]."""
    canvas = np.zeros((_SKIN_SIZE, _SKIN_SIZE), np.uint8)
    for curve in curves:
        points = _BEZIER_BASIS @ curve * ROI_SIZE + (_SKIN_SIZE - ROI_SIZE) / 2
        fixed_points, depth = (points * 16).astype(np.int32), (rng.uniform(100, 255),)
        cv2.polylines(canvas, [fixed_points], False, depth, 1, cv2.LINE_AA, shift=4)
    return cv2.GaussianBlur(canvas.astype(np.float32), (0, 0), width) * (2.5 * width / 255)


def _sample_wrinkles(count: int, rng: np.random.Generator) -> np.ndarray:
    """Returns control points [count, 4, 2] of short curves around three orientations."""
    angles = rng.choice(rng.uniform(0, np.pi, 3), count) + rng.normal(0, 0.25, count)
    radii = rng.uniform(0.05, 0.25, (count, 1)) * np.stack([np.cos(angles), np.sin(angles)], 1)
    centers = rng.uniform(-0.2, 1.2, (count, 1, 2))
    segments = centers + KNOTS[:, None] * radii[:, None]
    return segments + rng.normal(0, 0.015, segments.shape)


def _draw_skin(rng: np.random.Generator, is_left: bool) -> np.ndarray:
    """Returns one palm with a margin around its ROI, as float32 gray levels [h, w]."""
    principal_lines = _PRINCIPAL_LINES + rng.normal(0, 0.05, _PRINCIPAL_LINES.shape)
    darkness = 0.22 * _draw_creases(principal_lines, 1.4, rng)
    darkness += 0.11 * _draw_creases(_sample_wrinkles(int(rng.integers(40, 80)), rng), 0.9, rng)
    for sigma, depth in ((0.8, 0.05), (3.0, 0.2)):
        noise = rng.standard_normal(darkness.shape, np.float32)
        darkness += depth * cv2.GaussianBlur(noise, (0, 0), sigma)
    brightness = rng.uniform(90, 150)
    shading = interpolate_knots(rng.normal(0, 0.1, (4, 4)), _SKIN_SIZE)
    skin = brightness * np.exp(shading - darkness)
    return skin[:, ::-1] if is_left else skin


def _simulate_capture(
    skin: np.ndarray, rng: np.random.Generator, limits: _Variation, size: int
) -> np.ndarray:
    """Returns the center of `skin`, uint8 [size, size], in a random pose, focus and light."""
    angle = np.deg2rad(limits.rotation) * rng.uniform(-1, 1)
    zoom = 1 + limits.zoom * rng.uniform(-1, 1)
    grid = (KNOTS[None] + 1j * KNOTS[:, None]) * (size - 1) / 2 * zoom * np.exp(1j * angle)
    shift = limits.shift * rng.uniform(-1, 1, (2, 1, 1))
    offsets = shift + limits.deformation * rng.normal(size=(2, 4, 4))
    knots = np.stack([grid.real, grid.imag]) + offsets * size + (len(skin) - 1) / 2
    x, y = (interpolate_knots(coordinates, size) for coordinates in knots)
    skin = np.ascontiguousarray(skin, np.float32)
    image = cv2.remap(skin, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT_101)
    if (sigma := limits.blur * rng.uniform() ** 2) > 0.3:
        image = cv2.GaussianBlur(image, (0, 0), sigma)
    log_gamma, log_gain = limits.illumination * rng.uniform(-1, 1, 2)
    gains = np.exp(log_gain / 2 + limits.illumination / 4 * rng.normal(size=(4, 4)))
    image = 128 * np.power(image / 128, float(np.exp(log_gamma))) * interpolate_knots(gains, size)
    if limits.noise:
        noise_range = np.float32(limits.noise * rng.uniform() * 12**0.5)
        image += (rng.random(image.shape, np.float32) - 0.5) * noise_range
    return np.clip(np.rint(image), 0, 255).astype(np.uint8)


def draw_palm(seed: int, palm: int, images_per_session: int) -> Iterator[tuple[int, np.ndarray]]:
    """Generates the images of one synthetic palm.

    Args:
        seed: Selects the dataset.
        palm: The palm's index in it. Even indices are left hands.
        images_per_session: The number of images in each of `SESSIONS`.

    Yields:
        The session and the ROI, uint8 [128, 128], of each image.
    """
    skin = _draw_skin(np.random.default_rng([seed, palm]), is_left=palm % 2 == 0)
    for session in SESSIONS:
        rng = np.random.default_rng([seed, palm, session])
        session_skin = _simulate_capture(skin, rng, _PER_SESSION, _SESSION_SIZE)
        for _ in range(images_per_session):
            yield session, _simulate_capture(session_skin, rng, _PER_IMAGE, ROI_SIZE)
