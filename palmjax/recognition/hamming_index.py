"""Exact nearest-neighbor search over packed codes."""

import numpy as np

from palmjax.errors import PalmjaxError
from palmjax.kernels import hamming
from palmjax.kernels.layout import LANES, allocate_aligned_zeros, interleave_words
from palmjax.kernels.threads import THREAD_COUNT, map_slices_in_parallel
from palmjax.utils.batching import map_batches

MAX_BITS = 16384
_QUERY_BATCH_SIZE = 512  # Keeps the queries' histograms in the cache.


class HammingIndex:
    """An exhaustive index of packed codes, which have ids from 0 in the order added.

    Args:
        bits: The number of bits in a code.
        trits: Whether codes are two-plane trit templates, of `bits` bits in all. Distances are
            then Kleene distances.

    Raises:
        PalmjaxError: If `bits` is not a multiple of 8 (16 for trits) from 8 to 16,384.
    """

    def __init__(self, bits: int, trits: bool = False) -> None:
        multiple = 16 if trits else 8
        if not 0 < bits <= MAX_BITS or bits % multiple:
            raise PalmjaxError(
                f"bits must be a multiple of {multiple} up to {MAX_BITS}; got {bits}."
            )
        self.bits = bits
        self._trit_count = bits // 2 if trits else 0
        self._code_count = 0
        no_words = self._pack_words(np.zeros((0, bits // 8), np.uint8))
        self._blocks = interleave_words(no_words, LANES)

    def __len__(self) -> int:
        return self._code_count

    def add(self, codes: np.ndarray) -> None:
        """Appends codes.

        Args:
            codes: uint8 [n, bits / 8].

        Raises:
            PalmjaxError: If `codes` has another dtype or width.
        """
        words = self._pack_words(codes)
        full_count, remainder = divmod(self._code_count, LANES)
        if remainder:  # The last block is interleaved again, with the new codes.
            last_codes = np.ascontiguousarray(self._blocks[full_count, :, :remainder].T)
            words = np.concatenate([last_codes.view(np.uint32), words])
        added = interleave_words(words, LANES)
        if full_count + len(added) > len(self._blocks):
            capacity = 2 * full_count + len(added)
            grown = allocate_aligned_zeros((capacity, *added.shape[1:]), added.dtype)
            grown[:full_count] = self._blocks[:full_count]
            self._blocks = grown
        self._blocks[full_count : full_count + len(added)] = added
        self._code_count += len(codes)

    def search(self, queries: np.ndarray, k: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Finds the `k` nearest codes to each query, nearest first, with ties in order of id.

        Args:
            queries: uint8 [q, bits / 8].
            k: The number of neighbors.

        Returns:
            Distances [q, k] (int32, or float for trits) and int64 ids [q, k]. If the index has
            fewer than `k` codes, the rest have id -1 and distance 2**20 (2**19 for trits).

        Raises:
            PalmjaxError: If `k` is less than 1, or `queries` has another dtype or width.
        """
        if k < 1:
            raise PalmjaxError(f"k must be at least 1; got {k}.")
        words = self._pack_words(queries)
        block_count = -(-self._code_count // LANES)
        if len(words) >= 4 * THREAD_COUNT:
            parts = map_slices_in_parallel(
                lambda rows: self._search_blocks(words[rows], slice(0, block_count), k),
                len(words),
                self._code_count * words.shape[1],
            )
            neighbors = np.vstack(parts)
        else:
            parts = map_slices_in_parallel(
                lambda blocks: self._search_blocks(words, blocks, k),
                block_count,
                words.size * LANES,
            )
            neighbors = np.sort(np.hstack(parts))[:, :k]
        distances = (neighbors >> hamming.ID_BITS).astype(np.int32)
        ids = np.where(neighbors == hamming.NO_NEIGHBOR, -1, neighbors & (2**hamming.ID_BITS - 1))
        return (distances / np.float32(2) if self._trit_count else distances), ids

    def _search_blocks(self, words: np.ndarray, blocks: slice, k: int) -> np.ndarray:
        start, stop = blocks.start * LANES, min(blocks.stop * LANES, self._code_count)
        return map_batches(
            lambda batch: hamming.find_nearest_neighbors(
                batch, self._blocks, start, stop, self._trit_count, k
            ),
            words,
            _QUERY_BATCH_SIZE,
        )

    def _pack_words(self, codes: np.ndarray) -> np.ndarray:
        codes = np.asarray(codes)
        if codes.dtype != np.uint8 or codes.shape[1:] != (self.bits // 8,):
            raise PalmjaxError(
                f"Codes must be uint8 [n, {self.bits // 8}]; got {codes.dtype} {list(codes.shape)}."
            )
        return hamming.pack_code_words(codes, self._trit_count)
