"""Dividing work between threads. Kernels release the GIL, so they run in parallel."""

import functools
import itertools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numba

Result = TypeVar("Result")

THREAD_COUNT: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
_MIN_OPERATIONS_PER_THREAD = 2_000_000


@functools.cache
def _get_thread_pool(process_id: int) -> ThreadPoolExecutor:
    """There is one pool per process, since a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(THREAD_COUNT)


def map_slices_in_parallel(
    slice_fn: Callable[[slice], Result], item_count: int, operations_per_item: int
) -> list[Result]:
    """Calls `slice_fn` on consecutive slices of `range(item_count)`, one per thread.

    Args:
        slice_fn: Processes a slice. It is called at least once, and must not call this function.
        item_count: The number of items.
        operations_per_item: An estimate of the work. Small jobs use fewer threads.

    Returns:
        The results, in the order of the slices.
    """
    useful_threads = item_count * operations_per_item // _MIN_OPERATIONS_PER_THREAD
    slice_count = max(1, min(THREAD_COUNT, item_count, useful_threads))
    edges = [item_count * index // slice_count for index in range(slice_count + 1)]
    first, *others = itertools.starmap(slice, itertools.pairwise(edges))
    futures = [_get_thread_pool(os.getpid()).submit(slice_fn, other) for other in others]
    return [slice_fn(first), *(future.result() for future in futures)]
