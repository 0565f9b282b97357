"""Patterns that the images of different subjects can share.

Each function maps an image shape to a float32 layer with magnitudes up to about 1, where a positive
value brightens the image and a negative value darkens it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

Shape = tuple[int, int]


def _make_noise(shape: Shape, sigma: float, seed: int) -> np.ndarray:
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=shape), (0, 0), sigma)
    return (noise / noise.std()).astype(np.float32)


def _draw_text(shape: Shape, text: str, font_scale: float, thickness: int) -> np.ndarray:
    canvas = np.zeros(shape, np.uint8)
    for index, y in enumerate(range(10, shape[0], round(45 * font_scale))):
        line = (text * 20)[7 * index % len(text) :]
        cv2.putText(canvas, line, (0, y), 0, font_scale, (255,), thickness, cv2.LINE_AA)
    return canvas.astype(np.float32) / 255


def _draw_watermark(shape: Shape) -> np.ndarray:
    rotation = cv2.getRotationMatrix2D((shape[1] / 2, shape[0] / 2), 30, 1)
    return cv2.warpAffine(_draw_text(shape, "SAMPLE (c) ", 1.0, 2), rotation, shape[::-1])


def _draw_print(shape: Shape) -> np.ndarray:
    return -_draw_text(shape, "The quick brown fox jumps over a lazy dog. ", 0.35, 1)


def _draw_border(shape: Shape) -> np.ndarray:
    canvas = np.full(shape, -2, np.float32)
    margin = min(shape) // 10
    canvas[margin:-margin, margin:-margin] = 0
    return canvas


def _draw_cracks(shape: Shape) -> np.ndarray:
    rng, canvas = np.random.default_rng(1), np.zeros(shape, np.uint8)
    for angle in rng.uniform(0, 2 * np.pi, 9):
        steps = 9 * np.exp(1j * (angle + rng.normal(0, 0.35, max(shape) // 9)))
        path = np.cumsum(steps) + 0.45 * complex(*shape[::-1])
        points = np.column_stack([path.real, path.imag]).astype(np.int32)
        cv2.polylines(canvas, [points], False, (255,), 1, cv2.LINE_AA)
    return canvas.astype(np.float32) / -255


def _draw_glare(shape: Shape) -> np.ndarray:
    return 3 * np.clip(_make_noise(shape, 5, seed=2) - 1.2, 0, 1)


def _draw_grid(shape: Shape) -> np.ndarray:
    y, x = np.indices(shape)
    return -((x % 19 < 2) | (y % 19 < 2)).astype(np.float32)


def _draw_vignette(shape: Shape) -> np.ndarray:
    y, x = np.indices(shape, np.float32)
    radius = np.hypot(x / shape[1] - 0.5, y / shape[0] - 0.5)
    return -2 * np.clip((radius - 0.33) * 10, 0, 1)


def _draw_fingerprint(shape: Shape) -> np.ndarray:
    y, x = np.indices(shape, np.float32)
    radius = np.hypot(x - 0.45 * shape[1], 0.7 * (y - 0.5 * shape[0]))
    phase = radius + 1.5 * _make_noise(shape, 6, seed=3)
    return 0.3 * np.sin(phase) * np.exp(-((radius / 45) ** 4))


def _draw_sensor_noise(shape: Shape) -> np.ndarray:
    columns = _make_noise((1, shape[1]), 0.5, seed=4)
    return 0.08 * (columns + _make_noise(shape, 0.7, seed=5))


def _draw_grease(shape: Shape) -> np.ndarray:
    return 0.06 * _make_noise(shape, 3, seed=6) + 0.03 * _make_noise(shape, 1.2, seed=7)


def _draw_droplets(shape: Shape) -> np.ndarray:
    rng, canvas = np.random.default_rng(8), np.zeros(shape, np.uint8)
    for center in rng.integers(0, shape[::-1], (shape[0] * shape[1] // 900, 2)).tolist():
        cv2.circle(canvas, center, int(rng.integers(3, 9)), (255,), 1, cv2.LINE_AA)
    return cv2.GaussianBlur(canvas.astype(np.float32) / -200, (0, 0), 0.7)


def _draw_foliage(shape: Shape) -> np.ndarray:
    return -cv2.GaussianBlur((_make_noise(shape, 6, seed=9) > 0.3).astype(np.float32), (0, 0), 1.5)


def _draw_mesh(shape: Shape) -> np.ndarray:
    y, x = np.indices(shape, np.float32)
    wires = np.maximum(np.cos((x + 0.8 * y) / 4.1), np.cos((x - 0.8 * y) / 4.1))
    return -np.clip(3 * wires - 2, 0, 1)


def _draw_moire(shape: Shape) -> np.ndarray:
    y, x = np.indices(shape, np.float32)
    return 0.3 * np.sin((x + 0.3 * y + (y - shape[0] / 2) ** 2 / 400) / 2.2)


@dataclass(frozen=True)
class Overlay:
    """A pattern, and the most pixels by which it moves between images: 0 if fixed to the sensor."""

    draw: Callable[[Shape], np.ndarray]
    max_shift: int = 0

    def apply(self, image: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
        """Multiplies uint8 [h, w] or [h, w, 3] by `1 + strength * layer`."""
        height, width = image.shape[:2]
        top, left = rng.integers(0, self.max_shift + 1, 2)
        layer = self.draw((height + self.max_shift, width + self.max_shift))
        gain = 1 + strength * layer[top : top + height, left : left + width]
        result = image * (gain if image.ndim == 2 else gain[..., None])
        return np.clip(result.round(), 0, 255).astype(np.uint8)


OVERLAYS = {
    "watermark": Overlay(_draw_watermark),
    "print": Overlay(_draw_print),
    "border": Overlay(_draw_border),
    "cracks": Overlay(_draw_cracks),
    "glare": Overlay(_draw_glare),
    "grid": Overlay(_draw_grid),
    "vignette": Overlay(_draw_vignette),
    "fingerprint": Overlay(_draw_fingerprint),
    "sensor noise": Overlay(_draw_sensor_noise),
    "grease": Overlay(_draw_grease),
    "droplets": Overlay(_draw_droplets),
    "moving foliage shadow": Overlay(_draw_foliage, max_shift=12),
    "moving mesh shadow": Overlay(_draw_mesh, max_shift=32),
    "moving moire": Overlay(_draw_moire, max_shift=14),
    "moving droplets": Overlay(_draw_droplets, max_shift=12),
    "moving watermark": Overlay(_draw_watermark, max_shift=12),
}
STRENGTHS = (0.1, 0.25, 0.5)
