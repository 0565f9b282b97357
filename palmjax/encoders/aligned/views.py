"""A view: the local code of one crop of a palm, and that crop's transform to the sensor.

A view is an array of `VIEW_WORDS` uint32 words: 1,024 cells, of which a masked one is 0; the six
float32 of the transform, which are 0 if it is unknown; and 1 if the crop is smudged, else 0. The
functions here take NumPy or JAX arrays, and broadcast over leading axes.
"""

from typing import Any

import numpy as np

from palmjax.kernels.aligned import BLOCK_SIDE, BLOCKS_PER_SIDE, CELL_PIXELS, MAX_SHIFT, SIDE
from palmjax.kernels.fixed_pattern import SUBCELL_STEPS

CELL_COUNT = SIDE * SIDE
VIEW_WORDS = CELL_COUNT + 7

_BLOCK_PIXELS = BLOCK_SIDE * CELL_PIXELS
_CENTER_X = np.arange(BLOCKS_PER_SIDE, dtype=np.float32) * _BLOCK_PIXELS + (_BLOCK_PIXELS - 1) / 2
_CENTER_Y = _CENTER_X[:, None]
_MAX_SENSOR_SHIFT = 2 * MAX_SHIFT * SUBCELL_STEPS  # Beyond it, no searched shift is affected.


def _hash_indices(count: int) -> np.ndarray:
    """Returns pseudorandom uint32 [count]: the MurmurHash3 finalizer of 1 to `count`."""
    words = np.arange(1, count + 1, dtype=np.uint32)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        words = (words ^ words >> shift) * np.uint32(factor)
    return words


# Masked cells are compared as noise, which agrees with nothing and keeps the matcher branch-free.
PROBE_NOISE, GALLERY_NOISE = _hash_indices(2 * CELL_COUNT).reshape(2, -1)


def pack_views(codes: np.ndarray, transforms: np.ndarray, smudged: Any = False) -> np.ndarray:
    """Joins uint32 codes [..., 1024], float32 transforms [..., 2, 3] and bool [...] into views."""
    words = np.ascontiguousarray(transforms).reshape(*codes.shape[:-1], 6).view(np.uint32)
    flags = np.broadcast_to(smudged, codes.shape[:-1])
    return np.concatenate([codes, words, flags[..., None]], -1)


def is_smudged(views: Any) -> Any:
    """Returns bool [...]: whether `artifacts.is_smudged` was true of each view's crop."""
    return views[..., -1] != 0


def is_present(views: Any) -> Any:
    """Returns bool [...]: whether each view has an unmasked cell."""
    return views[..., :CELL_COUNT].any(-1)


def fill_masked_cells(views: Any, noise: np.ndarray) -> Any:
    """Returns uint32 codes [..., 1024] that have `noise` in their masked cells."""
    codes = views[..., :CELL_COUNT]
    return codes + (codes == 0) * noise


def count_valid_cells(views: Any) -> Any:
    """Returns the number of unmasked cells in each block, int32 [..., 8, 8]."""
    shape = (*views.shape[:-1], *(BLOCKS_PER_SIDE, BLOCK_SIDE) * 2)
    return (views[..., :CELL_COUNT] != 0).reshape(shape).sum((-3, -1), np.int32)


def _get_coefficients(views: Any) -> list[Any]:
    transforms = views[..., CELL_COUNT:-1].view(np.float32)
    return [transforms[..., index, None, None] for index in range(6)]


def compute_sensor_shifts(probes: Any, gallery: Any) -> Any:
    """Computes the shift that takes each gallery block to the same sensor position in the probe.

    Args:
        probes: Views [..., VIEW_WORDS].
        gallery: Views [..., VIEW_WORDS].

    Returns:
        int32 [..., 8, 8, 2], as (dx, dy) in units of 1 / SUBCELL_STEPS cell. It is 0 where either
        transform is unknown, because a cropped ROI's pixels are taken to be the sensor's.
    """
    xp = gallery.__array_namespace__()
    xx, xy, x0, yx, yy, y0 = _get_coefficients(gallery)
    sensor_x, sensor_y = xx * _CENTER_X + xy * _CENTER_Y + x0, yx * _CENTER_X + yy * _CENTER_Y + y0
    is_known = xx * yy != xy * yx
    xx, xy, x0, yx, yy, y0 = _get_coefficients(probes)
    is_known = is_known & (xx * yy != xy * yx)
    determinant = xp.where(is_known, xx * yy - xy * yx, 1)
    dx = (yy * (sensor_x - x0) - xy * (sensor_y - y0)) / determinant - _CENTER_X
    dy = (xx * (sensor_y - y0) - yx * (sensor_x - x0)) / determinant - _CENTER_Y
    steps = xp.stack([dx, dy], -1) * is_known[..., None] * (SUBCELL_STEPS / CELL_PIXELS)
    return steps.round().clip(-_MAX_SENSOR_SHIFT, _MAX_SENSOR_SHIFT).astype(np.int32)
