"""Local contrast normalization, in one pass over small images."""

from typing import Any

import numpy as np

from palmjax.kernels import simd

_LANES = 128 if simd.TARGET.has_avx512 else 64  # Eight registers hide a multiply-add's latency.


@simd.inlined
def _reflect_index(index: int, size: int) -> int:
    return size - 1 - abs(size - 1 - abs(index))


@simd.kernel
def _apply_separable_filter(image: Any, width: int, taps: Any, output: Any) -> None:
    """Filters columns and then rows, reflecting at the edges. Rows are padded to whole vectors."""
    height, stride = image.shape
    radius = len(taps) // 2
    rows = np.zeros((height, stride + 2 * radius), np.float32)
    for y in range(height):
        for x in range(0, stride, _LANES):
            total = simd.fill(0.0, _LANES)
            for tap in range(len(taps)):
                source_row = _reflect_index(y + tap - radius, height)
                pixels = simd.load(image, source_row * stride + x, _LANES)
                total = simd.multiply_add(simd.broadcast(taps, tap, _LANES), pixels, total)
            simd.store(rows, y * rows.shape[1] + radius + x, total)
    for y in range(height):
        for x in range(1, radius + 1):
            rows[y, radius - x] = rows[y, radius + x]
            rows[y, radius + width - 1 + x] = rows[y, radius + width - 1 - x]
    for y in range(height):
        for x in range(0, stride, _LANES):
            total = simd.fill(0.0, _LANES)
            for tap in range(len(taps)):
                pixels = simd.load(rows, y * rows.shape[1] + x + tap, _LANES)
                total = simd.multiply_add(simd.broadcast(taps, tap, _LANES), pixels, total)
            simd.store(output, y * stride + x, total)


@simd.kernel
def normalize_contrast(images: Any, fine: Any, coarse: Any, window: Any, constants: Any) -> Any:
    """Divides band-pass detail by its local magnitude.

        detail = round(steps * (fine(image) - coarse(image)))
        result = clip(round(detail / (window(|detail|) + floor) * gain), -127, 127) / unit

    Args:
        images: C-contiguous uint8 [n, h, w].
        fine: float32 taps of a separable filter, whose radius is less than h and w.
        coarse: Likewise.
        window: Likewise.
        constants: float32 [steps, floor, gain, unit].

    Returns:
        float32 [n, h, w].
    """
    steps, floor, gain, unit = constants
    image_count, height, width = images.shape
    result = np.empty(images.shape, np.float32)
    pixels, detail, filtered = np.zeros((3, height, -(-width // _LANES) * _LANES), np.float32)
    limit, scale = np.float32(127), np.float32(1) / unit
    for image in range(image_count):
        for y in range(height):
            for x in range(width):
                pixels[y, x] = images[image, y, x]
        _apply_separable_filter(pixels, width, fine, detail)
        _apply_separable_filter(pixels, width, coarse, filtered)
        for y in range(height):
            for x in range(width):
                detail[y, x] = np.rint((detail[y, x] - filtered[y, x]) * steps)
                pixels[y, x] = abs(detail[y, x])
        _apply_separable_filter(pixels, width, window, filtered)
        for y in range(height):
            for x in range(width):
                rounded = np.rint(detail[y, x] / (filtered[y, x] + floor) * gain)
                result[image, y, x] = min(max(rounded, -limit), limit) * scale
    return result
