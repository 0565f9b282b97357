"""Exact top-k search against faiss and usearch, on uniformly random codes."""

import functools
from typing import Any

import faiss
import numpy as np
import usearch.index

import palmjax
from benchmarks.timing import measure_interleaved, measure_once, print_timing

# bits, code_count, query_count, k
CASES = [
    (128, 10**5, 256, 1),
    (128, 10**5, 256, 100),
    (128, 10**6, 256, 10),
    (256, 10**6, 256, 100),
    (512, 10**6, 256, 1),
    (128, 10**7, 64, 10),
    (128, 10**5, 1, 10),
    (512, 10**6, 1, 100),
    (128, 10**7, 1, 1),
]
MAX_USEARCH_PAIRS = 10**8  # Its exact search holds every distance in memory.


def benchmark_case(bits: int, code_count: int, query_count: int, k: int) -> None:
    rng = np.random.default_rng(0)
    codes, queries = (
        rng.integers(0, 256, (count, bits // 8), np.uint8) for count in (code_count, query_count)
    )
    bit_index, trit_index = palmjax.HammingIndex(bits), palmjax.HammingIndex(bits, trits=True)
    faiss_index: Any = faiss.IndexBinaryFlat(bits)
    for index in (bit_index, trit_index, faiss_index):
        index.add(codes)

    def search_faiss(use_heap: bool) -> np.ndarray:
        faiss_index.use_heap = use_heap
        return faiss_index.search(queries, k)[0]

    expected = bit_index.search(queries, k)[0]
    np.testing.assert_array_equal(search_faiss(True), expected)
    times = measure_interleaved(
        {
            "bits": lambda: bit_index.search(queries, k),
            "trits": lambda: trit_index.search(queries, k),
            "heap": functools.partial(search_faiss, True),
            "counting": functools.partial(search_faiss, False),
        }
    )
    peers = {"faiss": min(times["heap"], times["counting"]), "trits": times["trits"]}

    def search_usearch() -> None:
        found = usearch.index.search(
            codes, queries, k, usearch.index.MetricKind.Hamming, exact=True
        )
        np.testing.assert_array_equal(found.distances.reshape(-1, k), expected)

    if code_count * query_count <= MAX_USEARCH_PAIRS:
        peers["usearch"] = measure_once(search_usearch)
    label = f"{bits} bits, {code_count:,} codes, {query_count} queries, k={k}"
    print_timing(label, times["bits"], peers)


def main() -> None:
    for case in CASES:
        benchmark_case(*case)
