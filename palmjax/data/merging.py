"""Combining sources, whose ids are each valid within one database only."""

import dataclasses
from collections.abc import Hashable

import numpy as np

from palmjax.data.dataset import PalmDataset
from palmjax.data.protocols import Split
from palmjax.errors import PalmjaxError


class IdRegistry:
    """Gives the palms and subjects of several sources ids that they all share.

    Two palms are the same if they have the same id in the same database, or an image in common.
    The first database keeps its ids, and later ones get negative ids.
    """

    def __init__(self) -> None:
        self._palm_ids: dict[tuple[Hashable, int], int] = {}
        self._subject_ids: dict[tuple[Hashable, int], int] = {}
        self._subject_by_palm: dict[int, int] = {}
        self._palm_by_digest: dict[int, int] = {}

    def register(
        self, database: Hashable, dataset: PalmDataset, keep_ids: bool = False
    ) -> PalmDataset:
        """Returns `dataset` with shared ids.

        Args:
            database: A key that is equal for sources whose ids mean the same.
            dataset: One source. Digests of 0 are unknown, and match nothing.
            keep_ids: Whether new palms and subjects keep their ids. It may be true for one
                database only.
        """
        columns = (dataset.palm_ids, dataset.subject_ids, dataset.digests)
        rows = list(zip(*(column.tolist() for column in columns), strict=True))
        for palm, subject, digest in rows:
            if digest and digest in self._palm_by_digest:
                shared = self._palm_ids.setdefault((database, palm), self._palm_by_digest[digest])
                self._subject_ids.setdefault((database, subject), self._subject_by_palm[shared])
        next_palm = min([0, *self._palm_ids.values()]) - 1
        next_subject = min([0, *self._subject_ids.values()]) - 1
        palm_ids, subject_ids = [], []
        for palm, subject, digest in rows:
            new_palm, new_subject = (
                (palm, subject) if keep_ids else (next_palm - palm, next_subject - subject)
            )
            shared = self._palm_ids.setdefault((database, palm), new_palm)
            new_subject = self._subject_ids.setdefault((database, subject), new_subject)
            palm_ids.append(shared)
            subject_ids.append(self._subject_by_palm.setdefault(shared, new_subject))
            self._palm_by_digest.setdefault(digest, shared)
        return dataclasses.replace(
            dataset, palm_ids=np.array(palm_ids), subject_ids=np.array(subject_ids)
        )


def add_training_source(
    dataset: PalmDataset, split: Split, extra: PalmDataset, name: str, reserved: np.ndarray
) -> tuple[PalmDataset, Split]:
    """Appends the rows of another source to the training side.

    Args:
        dataset: The rows so far.
        split: Their split.
        extra: The other source, with ids from the same `IdRegistry`.
        name: Its name, for messages.
        reserved: The ids of the subjects that it must not add images of.

    Returns:
        The longer dataset and its split. Failures to acquire and images that `dataset` already
        has are left out.

    Raises:
        PalmjaxError: If no image of `extra` is left.
    """
    is_reserved = np.isin(extra.subject_ids, reserved)
    is_repeated = (extra.digests != 0) & np.isin(extra.digests, dataset.digests)
    added = extra[extra.usable & ~is_reserved & ~is_repeated]
    summary = (
        f"{name} adds {len(added):,} of its {len(extra):,} images to training; "
        f"{is_reserved.sum():,} are of subjects that the {split.protocol} protocol tests or holds "
        f"out, and {(is_repeated & ~is_reserved).sum():,} more are there already."
    )
    if not len(added):
        raise PalmjaxError(f"config.data.extra_train has no effect: {summary}")
    train = np.concatenate([split.train, len(dataset) + np.arange(len(added))])
    return (dataset + added).add_notes(summary), dataclasses.replace(split, train=train)
