"""Hamming and Kleene distances between packed codes: all pairs, and nearest neighbors.

Distances are integers: the number of differing bits, or twice the Kleene distance. `trit_count` is
the number of trits in a code, or 0 for a binary code.
"""

import math
from typing import Any

import numpy as np

from palmjax.kernels import pair_tables, simd
from palmjax.kernels.layout import LANES, interleave_rows, interleave_words, pack_words, round_up
from palmjax.kernels.threads import map_slices_in_parallel

ID_BITS = 40  # A neighbor is one int64, distance << ID_BITS | id, so ties go to the lower id.
NO_NEIGHBOR = np.int64(2**20) << ID_BITS
_TILE_BYTES = 24576  # Every query visits a tile of the gallery while it is in the L1 cache.
_MIN_QUERIES_FOR_PAIR_TABLES = 6  # Fewer do not repay splitting the gallery into nibbles.


def pack_code_words(codes: np.ndarray, trit_count: int) -> np.ndarray:
    """Converts uint8 codes to uint32 words. Each plane of a trit code starts on a word."""
    plane_count = 2 if trit_count else 1
    words = pack_words(codes.reshape(len(codes), plane_count, codes.shape[1] // plane_count))
    return words.reshape(len(codes), plane_count * words.shape[2])


@simd.inlined
def _compute_block_distances(
    queries: Any, query: int, blocks: Any, block: int, words: Any, trit_count: int, dtype: Any
) -> Any:
    query_start, block_start = query * len(words), block * len(words)
    mismatches = nonzero = simd.create_counter(blocks, dtype, LANES)
    if trit_count == 0:
        for word in range(len(words)):
            bits = simd.load_words(blocks, (block_start + word) * LANES, LANES)
            query_bits = simd.load_scalar(queries, query_start + word)
            mismatches = simd.add_mismatches(mismatches, bits, query_bits, -1)
        return simd.get_total(mismatches)
    for word in range(len(words) // 2):
        mask_word = word + len(words) // 2
        signs = simd.load_words(blocks, (block_start + word) * LANES, LANES)
        masks = simd.load_words(blocks, (block_start + mask_word) * LANES, LANES)
        query_signs = simd.fill_words(simd.load_scalar(queries, query_start + word), signs)
        masks = masks & simd.fill_words(simd.load_scalar(queries, query_start + mask_word), masks)
        mismatches = simd.add_mismatches(mismatches, masks & (signs ^ query_signs), 0, -1)
        nonzero = simd.add_mismatches(nonzero, masks, 0, -1)
    total = simd.get_total(mismatches)
    return simd.fill(trit_count, total) - simd.get_total(nonzero) + total + total


def _get_distance_dtype(word_count: int) -> np.dtype:
    return simd.get_count_dtype(32 * word_count + 1)


@simd.kernel
def _compute_all_pairs(
    queries: Any, blocks: Any, words: Any, trit_count: int, dtype: Any, distances: Any
) -> None:
    for query in range(len(queries)):
        for block in range(len(blocks)):
            row = _compute_block_distances(queries, query, blocks, block, words, trit_count, dtype)
            simd.store(distances, query * distances.shape[1] + block * LANES, row)


def compute_hamming_distances(
    probes: np.ndarray, gallery: np.ndarray, trit_count: int = 0
) -> np.ndarray:
    """Maps uint8 codes [p, bytes] and [g, bytes] to integer distances, int32 [p, g]."""
    queries = pack_code_words(probes, trit_count)
    blocks = interleave_words(pack_code_words(gallery, trit_count), LANES)
    distances = np.empty((len(probes), len(blocks) * LANES), np.int32)
    words, dtype = simd.make_constant(queries.shape[1]), _get_distance_dtype(queries.shape[1])
    map_slices_in_parallel(
        lambda rows: _compute_all_pairs(
            queries[rows], blocks, words, trit_count, dtype, distances[rows]
        ),
        len(probes),
        len(gallery) * len(words),
    )
    return distances[:, : len(gallery)]


@simd.kernel
def _split_nibbles(blocks: Any, nibbles: Any) -> None:
    """Converts uint8 [n, bytes, LANES] to the first rows of int8 [n, >= 2 * bytes, LANES].

    A nibble takes two bits from each half of a code: the signs and the masks of two trits.
    """
    half = blocks.shape[1] // 2
    for block in range(len(blocks)):
        for byte in range(half):
            first = simd.load(blocks, (2 * block * half + byte) * LANES, LANES)
            second = simd.load(blocks, ((2 * block + 1) * half + byte) * LANES, LANES)
            mask = simd.fill(3, first)
            for index in range(4):
                shift = simd.fill(2 * index, first)
                nibble = (first >> shift & mask) | (second >> shift & mask) * simd.fill(4, first)
                simd.store(nibbles, (block * nibbles.shape[1] + 4 * byte + index) * LANES, nibble)


def _make_pair_offsets(queries: np.ndarray, trit_count: int) -> np.ndarray:
    """Converts uint32 [q, words] to the `offsets` of `sum_pair_costs`, as [pairs, 1, nibbles]."""
    blocks = interleave_rows(queries.view(np.uint8), LANES)
    row_count = math.prod(pair_tables.compute_runs(8 * queries.shape[1]))
    nibbles = np.zeros((len(blocks), row_count, LANES), np.int8)
    _split_nibbles(blocks, nibbles)
    rows = nibbles.swapaxes(1, 2).reshape(-1, 1, row_count)[: round_up(len(queries), 2)]
    rows = np.ascontiguousarray(rows, np.uint16)
    offsets = rows[::2] * pair_tables.FIRST_STRIDE + rows[1::2] * pair_tables.SECOND_STRIDE
    offsets[..., : trit_count // 2] += pair_tables.KLEENE_OFFSET
    return offsets


@simd.inlined
def _compute_pair_distances(
    offsets: Any, pair: int, nibbles: Any, words: Any, distances: Any
) -> None:
    """Writes the distances from two queries to a tile, as [2, blocks + 1, LANES].

    The additional block is the minimum of the others.
    """
    runs = pair_tables.compute_runs(8 * len(words))
    min_a = min_b = simd.convert(simd.fill(32 * len(words), LANES), distances)
    for block in range(len(nibbles)):
        a, b = pair_tables.sum_pair_costs(offsets, pair, nibbles, block, runs, distances.dtype)
        simd.store(distances, block * LANES, a)
        simd.store(distances, (len(nibbles) + 1 + block) * LANES, b)
        min_a, min_b = simd.minimum(min_a, a), simd.minimum(min_b, b)
    simd.store(distances, len(nibbles) * LANES, min_a)
    simd.store(distances, (2 * len(nibbles) + 1) * LANES, min_b)


@simd.kernel
def _compact_candidates(candidates: Any, max_distance: int) -> int:
    """Moves the neighbors within `max_distance` to the front, and returns their number."""
    size = 0
    for index in range(len(candidates)):
        neighbor, candidates[index] = candidates[index], NO_NEIGHBOR
        is_close = neighbor >> ID_BITS <= max_distance
        candidates[size] = neighbor if is_close else NO_NEIGHBOR
        size += is_close
    return size


@simd.kernel
def _find_candidates(
    queries: Any,
    query_count: int,
    blocks: Any,
    start: int,
    stop: int,
    k: int,
    words: Any,
    trit_count: int,
    dtype: Any,
) -> Any:
    """Returns 2k neighbors per query, among which are the k nearest.

    There are few distinct distances, so a histogram finds the k-th smallest faster than a heap.
    `queries` is words, or `_make_pair_offsets` of them. Only the matching branches are compiled.
    """
    tile_size = max(1, _TILE_BYTES // (4 * len(words) * LANES))
    if queries.ndim == 3:
        tile_size = max(1, tile_size // 2)
        nibbles = np.zeros((tile_size, queries.shape[2], LANES), np.int8)
        pair_distances = np.empty((2, tile_size + 1, LANES), dtype)
    bin_count = 32 * len(words) + 1
    states = np.zeros((query_count, 3), np.int64)
    states[:, 0] = bin_count
    candidates = np.full((query_count, 4 * k), NO_NEIGHBOR)
    histograms = np.zeros((query_count, bin_count), np.int32)
    stored = np.empty(LANES, dtype)
    stop_block = (stop + LANES - 1) // LANES
    for first in range(start // LANES, stop_block, tile_size):
        last = min(first + tile_size, stop_block)
        if queries.ndim == 3:
            _split_nibbles(blocks[first:last], nibbles)
        for query in range(query_count):
            if queries.ndim == 3:
                if query % 2 == 0:
                    _compute_pair_distances(queries, query // 2, nibbles, words, pair_distances)
                minima = simd.load(
                    pair_distances, (query % 2 * (tile_size + 1) + tile_size) * LANES, LANES
                )
                if not simd.less(minima, simd.fill(states[query, 0], minima)):
                    continue
            # The k-th smallest distance so far, and the numbers of closer and of all candidates.
            bound, closer_count, size = states[query, 0], states[query, 1], states[query, 2]
            for block in range(first, last):
                if queries.ndim == 3:
                    offset = (query % 2 * (tile_size + 1) + block - first) * LANES
                    distances = simd.load(pair_distances, offset, LANES)
                else:
                    distances = _compute_block_distances(
                        queries, query, blocks, block, words, trit_count, dtype
                    )
                mask = simd.less(distances, simd.fill(bound, distances))
                if mask:
                    simd.store(stored, 0, distances)
                while mask:
                    lane = simd.count_trailing_zeros(mask)
                    mask &= mask - np.uint64(1)
                    distance, code = np.int64(stored[lane]), block * LANES + lane
                    if distance >= bound or code >= stop:
                        continue
                    candidates[query, size] = distance << ID_BITS | code
                    histograms[query, distance] += 1
                    closer_count, size = closer_count + 1, size + 1
                    while closer_count >= k:
                        bound -= 1
                        closer_count -= histograms[query, bound]
                    if size == 4 * k:
                        size = _compact_candidates(candidates[query], bound)
            states[query, 0], states[query, 1], states[query, 2] = bound, closer_count, size
    for query in range(query_count):
        _compact_candidates(candidates[query], states[query, 0])
    return candidates[:, : 2 * k]


def find_nearest_neighbors(
    queries: np.ndarray, blocks: np.ndarray, start: int, stop: int, trit_count: int, k: int
) -> np.ndarray:
    """Searches a range of a gallery exhaustively, in the calling thread.

    Args:
        queries: uint32 [q, words], from `pack_code_words`.
        blocks: `interleave_words` of the gallery's words.
        start: The first id to search. It must be the first of a block.
        stop: The end of the range of ids.
        trit_count: The number of trits in a code, or 0.
        k: The number of neighbors.

    Returns:
        int64 [q, k]: neighbors, nearest first, padded with NO_NEIGHBOR.
    """
    query_count, word_count = queries.shape
    words, dtype = simd.make_constant(word_count), _get_distance_dtype(word_count)
    if blocks.dtype == np.uint8 and query_count >= _MIN_QUERIES_FOR_PAIR_TABLES:
        queries = _make_pair_offsets(queries, trit_count)
    candidates = _find_candidates(
        queries, query_count, blocks, start, stop, k, words, trit_count, dtype
    )
    return np.sort(candidates)[:, :k]
