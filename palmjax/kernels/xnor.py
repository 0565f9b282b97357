"""Binary layers. A feature map is uint32 [n, h, w, words]: a set bit is +1 and a clear bit -1.

A layer counts the inputs that differ from each feature's weights. With a vector popcount, one
kernel does so for all layers. On AVX2, narrow layers use nibble tables, and wide layers add only
the rows of weights whose input has the rarer sign, which reads at most half of them.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from palmjax.kernels import bit_slicing, pair_tables, simd
from palmjax.kernels.layout import (
    LANES,
    allocate_aligned_zeros,
    interleave_rows,
    pack_words,
    round_up,
)

_COPY_LANES = 16
_NIBBLE_SHIFTS = np.arange(0, 32, 4, dtype=np.int32)
_MIN_FEATURES_FOR_ROWS = 512

# Takes padded maps, limits and outputs. It writes counts of mismatches or, if there are limits,
# whether each count is below its limit.
_LayerKernel = Callable[[np.ndarray, np.ndarray, np.ndarray], None]


@simd.kernel
def _pad_maps(maps: Any, padding: int) -> Any:
    count, height, width, words = maps.shape
    padded = np.zeros((count, height + 2 * padding, (width + 2 * padding) * words), np.uint32)
    rows = maps.reshape(count, height, width * words)
    for image in range(count):
        for y in range(height):
            for word in range(width * words):
                padded[image, y + padding, padding * words + word] = rows[image, y, word]
    return padded.reshape(count, height + 2 * padding, width + 2 * padding, words)


@simd.kernel
def or_pool(maps: Any, window: int, stride: int) -> Any:
    """Max-pools binary feature maps without padding: the maximum is +1 if any input is."""
    _, height, width, words = maps.shape
    flat, pooled = maps.reshape(-1), maps.reshape(-1).copy()
    for offset in range(1, window * window):  # Windows that wrap around an edge are dropped below.
        shifted = flat[(offset // window * width + offset % window) * words :]
        for index in range(len(shifted)):
            pooled[index] |= shifted[index]
    unstrided = pooled.reshape(maps.shape)
    return unstrided[:, : height - window + 1 : stride, : width - window + 1 : stride].copy()


@simd.inlined
def _write_outputs(counts: Any, limits: Any, block: int, outputs: Any, position: int) -> None:
    if len(limits) == 0:
        simd.store(outputs, position * outputs.shape[1] + block * LANES, counts)
        return
    signs = simd.less(counts, simd.load(limits, block * LANES, LANES))
    outputs[position, 2 * block] = signs
    if 2 * block + 1 < outputs.shape[1]:
        outputs[position, 2 * block + 1] = signs >> np.uint64(32)


@simd.kernel
def _find_window_starts(maps_shape: Any, outputs_shape: Any, stride: int) -> Any:
    """Returns the flat index of the first pixel of each output's window."""
    _, height, width, _ = maps_shape
    starts = np.empty(outputs_shape[:3], np.intp)
    for image, y, x in np.ndindex(starts.shape):
        starts[image, y, x] = (image * height + y * stride) * width + x * stride
    return starts.reshape(-1)


@simd.kernel
def _convolve_by_popcount(
    maps: Any, weights: Any, size: int, stride: int, limits: Any, outputs: Any
) -> None:
    _, _, width, words = maps.shape
    starts = _find_window_starts(maps.shape, outputs.shape, stride)
    results, row_words = outputs.reshape(-1, outputs.shape[3]), size * words
    for block in range(len(weights)):  # Outermost, so that a batch reads the weights once.
        for first in range(0, len(starts), 2):  # Two positions share each load of the weights.
            second = min(first + 1, len(starts) - 1)
            a = b = simd.fill(0, LANES)
            for dy in range(size):
                row_a = (starts[first] + dy * width) * words
                row_b = (starts[second] + dy * width) * words
                first_word = (block * size + dy) * row_words
                for word in range(row_words):
                    signs = simd.load(weights, (first_word + word) * LANES, LANES)
                    a += simd.popcount(signs ^ simd.broadcast(maps, row_a + word, LANES))
                    b += simd.popcount(signs ^ simd.broadcast(maps, row_b + word, LANES))
            _write_outputs(a, limits, block, results, first)
            _write_outputs(b, limits, block, results, second)


@simd.kernel
def _convolve_by_tables(
    maps: Any, weights: Any, size: int, stride: int, depth: int, limits: Any, outputs: Any
) -> None:
    """`depth` is the number of nibbles of a pixel that hold channels.

    Vector stores overshoot, and the following store overwrites the excess.
    """
    _, _, width, words = maps.shape
    pixel_count = maps.size // words
    nibbles = np.empty(pixel_count * depth + _COPY_LANES, np.uint16)
    nibble_shifts = simd.load(_NIBBLE_SHIFTS, 0, 8)
    for pixel in range(pixel_count):
        for word in range(words):
            shifted = simd.broadcast(maps, pixel * words + word, 8) >> nibble_shifts
            simd.store(nibbles, pixel * depth + 8 * word, shifted & simd.fill(15, 8))
    starts = _find_window_starts(maps.shape, outputs.shape, stride)
    results, row_length = outputs.reshape(-1, outputs.shape[3]), size * depth
    runs = pair_tables.compute_runs(size * row_length)
    windows = np.empty(weights.shape[1] + _COPY_LANES, np.uint16)
    for first in range(0, len(starts), 2):
        second = min(first + 1, len(starts) - 1)
        start_a, start_b = starts[first] * depth, starts[second] * depth
        for dy in range(size):
            for index in range(0, row_length, _COPY_LANES):
                low = simd.load(nibbles, start_a + dy * width * depth + index, _COPY_LANES)
                high = simd.load(nibbles, start_b + dy * width * depth + index, _COPY_LANES)
                low = low * simd.fill(pair_tables.FIRST_STRIDE, low)
                high = high * simd.fill(pair_tables.SECOND_STRIDE, high)
                simd.store(windows, dy * row_length + index, low + high)
        windows[size * row_length : weights.shape[1]] = 0
        for block in range(len(weights)):
            a, b = pair_tables.sum_pair_costs(windows, 0, weights, block, runs, limits.dtype)
            _write_outputs(a, limits, block, results, first)
            _write_outputs(b, limits, block, results, second)


@simd.kernel
def _convolve_by_rows(
    maps: Any, weights: Any, size: int, stride: int, totals: Any, limits: Any, outputs: Any
) -> None:
    """`weights` has a row for each bit of a window, and `totals` holds its column sums."""
    _, _, width, words = maps.shape
    starts = _find_window_starts(maps.shape, outputs.shape, stride)
    results, window = outputs.reshape(-1, outputs.shape[3]), np.empty(size**2 * words, np.uint32)
    for position in range(len(starts)):
        set_count = 0
        for dy in range(size):
            for word in range(size * words):
                bits = simd.load_scalar(maps, (starts[position] + dy * width) * words + word)
                window[dy * size * words + word] = bits
                set_count += simd.count_set_bits(bits)
        is_mostly_set = set_count > 16 * len(window)
        counts = bit_slicing.sum_selected_rows(weights, window, is_mostly_set)
        for block in range(len(totals) // LANES):
            selected = simd.load(counts, block * LANES, LANES)
            excess = simd.load(totals, block * LANES, LANES) - selected - selected
            mismatches = simd.fill(set_count, LANES)
            mismatches = mismatches - excess if is_mostly_set else mismatches + excess
            _write_outputs(simd.convert(mismatches, limits), limits, block, results, position)


def _pack_bits(bits: np.ndarray) -> np.ndarray:
    return pack_words(np.packbits(bits, axis=-1, bitorder="little"))


def _make_popcount_kernel(signs: np.ndarray, stride: int) -> _LayerKernel:
    words = _pack_bits(np.moveaxis(signs, -1, 0))
    weights = interleave_rows(words.reshape(len(words), -1), LANES)
    size = len(signs)
    return lambda maps, *rest: _convolve_by_popcount(maps, weights, size, stride, *rest)


def _make_table_kernel(signs: np.ndarray, stride: int) -> _LayerKernel:
    size, _, channels, features = signs.shape
    depth = round_up(channels, 4) // 4
    packed = _pack_bits(np.moveaxis(signs, -1, 0)).view(np.uint8)
    pixels = np.stack([packed & 15, packed >> 4], -1).reshape(features, size * size, -1)
    nibbles = pixels[..., :depth].reshape(features, -1).view(np.int8)
    padding = math.prod(pair_tables.compute_runs(nibbles.shape[1])) - nibbles.shape[1]
    weights = interleave_rows(np.pad(nibbles, [(0, 0), (0, padding)]), LANES)
    return lambda maps, *rest: _convolve_by_tables(maps, weights, size, stride, depth, *rest)


def _make_row_kernel(signs: np.ndarray, stride: int) -> _LayerKernel:
    size, _, channels, features = signs.shape
    words = _pack_bits(signs).reshape(size * size, channels, -1)
    shape = (size * size * round_up(channels, 32), round_up(words.shape[2], bit_slicing.WORD_LANES))
    weights = allocate_aligned_zeros((shape[0] + 1, shape[1]), np.uint32)
    weights[:-1].reshape(size * size, -1, shape[1])[:, :channels, : words.shape[2]] = words
    no_rows = np.zeros(shape[0] // 32, np.uint32)
    totals = bit_slicing.sum_selected_rows(weights, no_rows, True)[: round_up(features, LANES)]
    return lambda maps, *rest: _convolve_by_rows(maps, weights, size, stride, totals, *rest)


class BinaryConvolution:
    """Cross-correlation of square binary feature maps with a fixed kernel of signs.

    A dense layer is a convolution that is as large as its input.

    Args:
        signs: bool [size, size, channels, features], True for +1.
        stride: The step between outputs, in both directions.
        padding: The width of the border of -1 around the input.
        thresholds: [features]. The output is the binary feature map of `sum >= threshold`. With
            None, it is the int32 sums [n, rows, columns, features].
    """

    def __init__(
        self, signs: np.ndarray, stride: int, padding: int, thresholds: np.ndarray | None
    ) -> None:
        self._size, _, channels, self._features = signs.shape
        self._stride, self._padding = stride, padding
        self._term_count = self._size**2 * channels
        if not simd.TARGET.uses_nibble_tables:
            self._kernel = _make_popcount_kernel(signs, stride)
        elif self._features >= _MIN_FEATURES_FOR_ROWS:
            self._kernel = _make_row_kernel(signs, stride)
        else:
            self._kernel = _make_table_kernel(signs, stride)
        limit_count = 0 if thresholds is None else round_up(self._features, LANES)
        dtype = np.promote_types(simd.get_count_dtype(self._term_count + 1), np.int16)
        self._limits = np.zeros(limit_count, dtype)
        if thresholds is not None:
            # sum = term_count - 2 * mismatches
            max_mismatches = np.floor((self._term_count - thresholds) / 2)
            self._limits[: self._features] = np.clip(max_mismatches, -1, self._term_count) + 1

    def __call__(self, maps: np.ndarray) -> np.ndarray:
        """Applies the layer to C-contiguous binary feature maps."""
        if self._padding:
            maps = _pad_maps(maps, self._padding)
        side = (maps.shape[1] - self._size) // self._stride + 1
        is_binary = len(self._limits) > 0
        depth = round_up(self._features, 32) // 32 if is_binary else round_up(self._features, LANES)
        outputs = np.empty((len(maps), side, side, depth), np.uint32)
        self._kernel(maps, self._limits, outputs)
        if is_binary:
            return outputs
        return self._term_count - 2 * outputs.view(np.int32)[..., : self._features]
