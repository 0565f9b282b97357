"""Caveats about a dataset and its split, for the reader of the results."""

import posixpath
import re

import numpy as np

from palmjax.data.dataset import PalmDataset
from palmjax.data.protocols import PROTOCOLS, Split
from palmjax.errors import format_truncated_list

_MAX_GROUP_COUNT = 10


def describe_defects(dataset: PalmDataset) -> list[str]:
    """Returns notes on palms with one image, identical images and failures to acquire."""
    notes = []
    labels, counts = np.unique(dataset.labels, return_counts=True)
    if (counts == 1).any():
        names = format_truncated_list(labels[counts == 1].tolist())
        notes.append(f"These palms have only one image, and so no genuine pair: {names}.")
    if copies := find_identical_images(dataset):
        pairs = [" = ".join(dataset.relative_paths[list(pair)]) for pair in copies]
        notes.append(
            f"{len(pairs):,} images are identical to another: {format_truncated_list(pairs, 3)}."
        )
    if len(failed := np.flatnonzero(~dataset.usable)):
        reasons = [f"{dataset.paths[row]} ({dataset.failures[row]})" for row in failed]
        notes.append(
            f"{len(failed)} of {len(dataset)} images gave no ROI: {format_truncated_list(reasons)}."
        )
        if len(failed) > len(dataset) / 2:
            notes.append("If these images are ROIs already, set config.data.images=rois.")
    return notes


def find_identical_images(dataset: PalmDataset) -> list[tuple[int, int]]:
    """Returns (first row, later row) for each image whose pixels repeat an earlier image's."""
    _, first_rows, indices = np.unique(dataset.digests, return_index=True, return_inverse=True)
    is_copy = (first_rows[indices] != np.arange(len(dataset))) & (dataset.digests != 0)
    return [(int(first_rows[indices[row]]), int(row)) for row in np.flatnonzero(is_copy)]


def describe_split(dataset: PalmDataset, split: Split, is_shuffled: bool) -> list[str]:
    """Returns notes on what a protocol did that its name does not say.

    Args:
        dataset: The rows that `split` refers to.
        split: The split.
        is_shuffled: Whether the subjects were shuffled before they were split.
    """
    protocol, notes = PROTOCOLS[split.protocol], []
    if protocol.splits_sessions and len(np.unique(dataset.sessions[split.scored])) == 1:
        notes.append("There is one session, so each palm's images are halved in name order.")
    if "known_share" in protocol.settings and not is_shuffled:
        notes += _describe_merged_databases(dataset, split)
    return notes


def _describe_merged_databases(dataset: PalmDataset, split: Split) -> list[str]:
    """Looks for groups of subjects, by directory or by label, that name order keeps together."""
    paths = dataset.relative_paths.tolist()
    common_directory = posixpath.commonpath(paths)
    directories = [path.removeprefix(f"{common_directory}/").split("/")[0] for path in paths]
    label_prefixes = [re.sub(r"[\W_]*\d*$|[/_ -].*", "", label) for label in dataset.labels]
    for names in map(np.array, (directories, label_prefixes)):
        subjects = {name: set(dataset.subject_ids[names == name]) for name in _list_groups(names)}
        counts = [len(members) for members in subjects.values()]
        is_partition = sum(counts) == len(np.unique(dataset.subject_ids))
        if len(counts) < 2 or not is_partition or min(counts) < 2:
            continue
        train, test = (
            ", ".join(
                f"{len(members & set(dataset.subject_ids[rows]))} from {name!r}"
                for name, members in subjects.items()
            )
            for rows in (split.train, split.held_out)
        )
        return [
            f"The source seems to merge several databases, and {split.protocol} splits its "
            f"subjects in name order: it trains on {train}, and tests on {test}. Set "
            "config.data.split_seed to draw both sides from all of them."
        ]
    return []


def _list_groups(names: np.ndarray) -> list[str]:
    groups = np.unique(names).tolist()
    return groups if len(groups) <= _MAX_GROUP_COUNT else []
