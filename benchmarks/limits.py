"""The processor's peak rates of popcounts and of memory reads, and how close search comes."""

from typing import Any

import numpy as np

import palmjax
from benchmarks.timing import measure_seconds
from palmjax.kernels import simd
from palmjax.kernels.layout import LANES, allocate_aligned_zeros
from palmjax.kernels.threads import THREAD_COUNT, map_slices_in_parallel

_ITERATION_COUNT = 10**7


@simd.kernel
def _count_in_registers(words: Any, iteration_count: int) -> None:
    a = b = simd.fill(0, LANES)
    block = simd.load(words, 0, LANES)
    for index in range(iteration_count):
        a += simd.popcount(block ^ simd.broadcast(words, index & 63, LANES))
        b += simd.popcount(block ^ simd.broadcast(words, 64 + (index & 63), LANES))
    simd.store(words, 0, a + b)


@simd.kernel
def _sum_words(words: Any) -> None:
    total = simd.fill(0, LANES)
    for offset in range(0, len(words) - LANES, LANES):
        total += simd.load(words, offset, LANES)
    simd.store(words, 0, total)


def measure_popcount_rate() -> float:
    """Returns the bits per second of XOR, popcount and add, with no gallery to read."""

    def count_bits(_: slice) -> None:
        _count_in_registers(np.ones(2 * LANES, np.uint32), _ITERATION_COUNT)

    seconds = measure_seconds(
        lambda: map_slices_in_parallel(count_bits, THREAD_COUNT, _ITERATION_COUNT)
    )
    return THREAD_COUNT * _ITERATION_COUNT * 2 * LANES * 32 / seconds


def measure_bandwidth() -> float:
    """Returns the bytes per second that all threads together read from memory."""
    words = allocate_aligned_zeros((2**27,), np.uint32)
    words[:] = 1
    return words.nbytes / measure_seconds(
        lambda: map_slices_in_parallel(lambda part: _sum_words(words[part]), len(words), 1)
    )


def main() -> None:
    popcount_rate, bandwidth = measure_popcount_rate(), measure_bandwidth()
    print(f"peak: {popcount_rate / 1e9:.0f} Gbit/s by popcount, {bandwidth / 1e9:.1f} GB/s read")
    codes = np.random.default_rng(0).integers(0, 256, (10**7, 64), np.uint8)
    index = palmjax.HammingIndex(512)
    index.add(codes)
    rate = 64 * 8 * codes.nbytes / measure_seconds(lambda: index.search(codes[:64], 10))
    print(f"64 queries: {rate / 1e9:.0f} Gbit/s, {rate / popcount_rate:.0%} of the popcount rate")
    rate = codes.nbytes / measure_seconds(lambda: index.search(codes[:1], 10))
    print(f"1 query: {rate / 1e9:.1f} GB/s, {rate / bandwidth:.0%} of the bandwidth")
