"""Selecting rows of a dataset. Within a palm and a session, rows must be in name order."""

from collections.abc import Iterator

import numpy as np

from palmjax.config import SourceConfig
from palmjax.data.dataset import PalmDataset
from palmjax.errors import PalmjaxError, format_truncated_list


def _iterate_palm_rows(dataset: PalmDataset) -> Iterator[list[np.ndarray]]:
    """Yields, for each palm, its row indices in each of its sessions."""
    order = np.lexsort([dataset.sessions, dataset.palm_ids])
    for rows in np.split(order, np.flatnonzero(np.diff(dataset.palm_ids[order])) + 1):
        yield np.split(rows, np.flatnonzero(np.diff(dataset.sessions[rows])) + 1)


def select_first_half(dataset: PalmDataset) -> np.ndarray:
    """Returns bool [n]: half of each palm's images, rounded up, evenly from its sessions."""
    mask = np.zeros(len(dataset), bool)
    for session_rows in _iterate_palm_rows(dataset):
        offset = 0
        for rows in session_rows:
            mask[rows[: (offset + len(rows) + 1) // 2 - (offset + 1) // 2]] = True
            offset += len(rows)
    return mask


def select_first_session(dataset: PalmDataset) -> np.ndarray:
    """Returns bool [n]: the earliest session, or `select_first_half` if there is only one."""
    mask = dataset.sessions == dataset.sessions.min()
    return select_first_half(dataset) if mask.all() else mask


def select_first_images(dataset: PalmDataset, max_count: int) -> np.ndarray:
    """Returns bool [n]: up to `max_count` images of each palm, from its sessions in turn."""
    mask = np.zeros(len(dataset), bool)
    for session_rows in _iterate_palm_rows(dataset):
        ranks = np.concatenate([np.arange(len(rows)) for rows in session_rows])
        mask[np.concatenate(session_rows)[np.argsort(ranks, kind="stable")[:max_count]]] = True
    return mask


def filter_dataset(dataset: PalmDataset, config: SourceConfig) -> PalmDataset:
    """Applies `sessions`, `min_images_per_palm` and `max_images_per_palm`, in that order.

    Args:
        dataset: One source.
        config: The settings. Failures to acquire count as images.

    Returns:
        The remaining rows, with a note that names any dropped palms.

    Raises:
        PalmjaxError: If a requested session is absent, or no palm has enough images.
    """
    if config.sessions:
        present = np.unique(dataset.sessions).tolist()
        if absent := sorted(set(config.sessions) - set(present)):
            raise PalmjaxError(f"{config.name} has no session {absent[0]}; it has {present}.")
        dataset = dataset[np.isin(dataset.sessions, config.sessions)]
    _, palm_indices, counts = np.unique(dataset.palm_ids, return_inverse=True, return_counts=True)
    dropped = counts[palm_indices] < config.min_images_per_palm
    if dropped.all():
        raise PalmjaxError(
            f"config.data.min_images_per_palm={config.min_images_per_palm} drops every palm; "
            f"the largest has {counts.max()} images."
        )
    if dropped.any():
        labels = list(dict.fromkeys(dataset.labels[dropped].tolist()))
        dataset = dataset[~dropped].add_notes(
            f"{len(labels):,} of {len(counts):,} palms were dropped for having fewer than "
            f"{config.min_images_per_palm} images: {format_truncated_list(labels)}."
        )
    if config.max_images_per_palm:
        dataset = dataset[select_first_images(dataset, config.max_images_per_palm)]
    return dataset
