"""Applying an array function in batches."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np


def map_batches(
    batch_fn: Callable[[Any], np.ndarray],
    rows: np.ndarray | Sequence[Any],
    batch_size: int = 256,
    description: str | None = None,
) -> np.ndarray:
    """Applies `batch_fn` to consecutive slices of `rows` and concatenates the results.

    Args:
        batch_fn: Maps a slice of `rows` to an array. If `rows` is empty, it is called once with
            the empty slice.
        rows: Array or sequence, sliced along its first axis.
        batch_size: Maximum length of a slice.
        description: Label of a progress bar. None shows no progress bar.

    Returns:
        The results, concatenated along axis 0.
    """
    batches = (rows[start : start + batch_size] for start in range(0, len(rows) or 1, batch_size))
    if description is None:
        return np.concatenate([batch_fn(batch) for batch in batches])

    from tqdm import tqdm

    results = []
    with tqdm(desc=description, total=len(rows), unit="image", leave=False, delay=1) as progress:
        for batch in batches:
            results.append(batch_fn(batch))
            progress.update(len(batch))
    return np.concatenate(results)
