"""The array layouts that the vector kernels read."""

import math

import numpy as np

from palmjax.kernels import simd

LANES = 64  # The most that one comparison mask holds.
_CACHE_LINE_BYTES = 64


def allocate_aligned_zeros(shape: tuple[int, ...], dtype: type | np.dtype) -> np.ndarray:
    """Returns zeros that start on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(size + _CACHE_LINE_BYTES, np.uint8)
    start = -buffer.ctypes.data % _CACHE_LINE_BYTES
    return buffer[start : start + size].view(dtype).reshape(shape)


def round_up(count: int, multiple: int) -> int:
    """Returns the smallest multiple of `multiple` that is at least `count`."""
    return -(-count // multiple) * multiple


def pack_words(packed: np.ndarray) -> np.ndarray:
    """Converts uint8 [..., bytes] to uint32 [..., words], padding with zeros."""
    byte_count = packed.shape[-1]
    words = np.zeros((*packed.shape[:-1], round_up(byte_count, 4)), np.uint8)
    words[..., :byte_count] = packed
    return words.view(np.uint32)


def interleave_rows(rows: np.ndarray, lanes: int) -> np.ndarray:
    """Converts [n, width] to [blocks, width, lanes], so that a vector holds a column of rows."""
    full_count, remainder = divmod(len(rows), lanes)
    width = rows.shape[1]
    blocks = allocate_aligned_zeros((full_count + bool(remainder), width, lanes), rows.dtype)
    blocks[:full_count] = rows[: full_count * lanes].reshape(-1, lanes, width).swapaxes(1, 2)
    blocks[full_count:, :, :remainder] = rows[full_count * lanes :].T
    return blocks


def interleave_words(words: np.ndarray, lanes: int) -> np.ndarray:
    """Interleaves uint32 [n, words] for `simd.load_words`, as bytes if nibble tables are used."""
    words = np.ascontiguousarray(words)
    return interleave_rows(words.view(np.uint8) if simd.TARGET.uses_nibble_tables else words, lanes)


def interleave_nibbles(words: np.ndarray) -> np.ndarray:
    """Like `interleave_words`, but as nibbles, which are faster for words that are read often.

    The number of lanes, which is the last axis of the result, fills four vector registers.
    """
    if not simd.TARGET.uses_nibble_tables:
        return interleave_rows(words, LANES)
    packed = interleave_words(words, 2 * LANES)
    block_count, byte_count, lanes = packed.shape
    nibbles = allocate_aligned_zeros((block_count, 2 * byte_count, lanes), np.int8)
    nibbles[:, ::2], nibbles[:, 1::2] = packed & 15, packed >> 4
    return nibbles
