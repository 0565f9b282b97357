"""Batches of P palms with K images each. A batch is a pure function of the seed and the step."""

from typing import NamedTuple

import numpy as np


class BatchIndices(NamedTuple):
    """The images of one batch.

    Attributes:
        rows: int32 [batch], with the images of a palm adjacent.
        labels: int32 [batch], the class: `transform_index * palm_count + palm index`.
    """

    rows: np.ndarray
    labels: np.ndarray


class PKSampler:
    """Draws `palms_per_batch` distinct palms, and `images_per_palm` images of each.

    Each epoch is a permutation of the palms, so all are sampled equally often. Each of a palm's
    `transform_count` dihedral transforms is a class of its own. A batch uses one transform, so
    that its impostors look alike.

    Attributes:
        palm_count: The number of distinct palms.
        class_count: The number of classes.
        batch_size: The number of images in a batch, which has at most `palm_count` palms.
    """

    def __init__(
        self,
        palm_ids: np.ndarray,
        transform_count: int,
        palms_per_batch: int,
        images_per_palm: int,
        seed: int,
    ) -> None:
        _, palm_indices, counts = np.unique(palm_ids, return_inverse=True, return_counts=True)
        self._rows_by_palm = np.split(
            np.argsort(palm_indices, kind="stable"), np.cumsum(counts)[:-1]
        )
        self.palm_count = len(counts)
        self.class_count = self.palm_count * transform_count
        self._palms_per_batch = min(palms_per_batch, self.palm_count)
        self._images_per_palm = images_per_palm
        self._transform_count, self._seed = transform_count, seed
        self.batch_size = self._palms_per_batch * images_per_palm

    def __call__(self, step: int) -> BatchIndices:
        """Returns the batch of `step`, counted from 0."""
        epoch, batch_index = divmod(step, self.palm_count // self._palms_per_batch)
        permutation = np.random.default_rng([self._seed, 0, epoch]).permutation(self.palm_count)
        palms = permutation[batch_index * self._palms_per_batch :][: self._palms_per_batch]
        rng, offsets = (
            np.random.default_rng([self._seed, 1, step]),
            np.arange(self._images_per_palm),
        )
        rows = [
            rng.permutation(self._rows_by_palm[palm]).take(offsets, mode="wrap") for palm in palms
        ]
        transform_index = int(rng.integers(self._transform_count))
        labels = np.repeat(transform_index * self.palm_count + palms, self._images_per_palm)
        return BatchIndices(np.concatenate(rows).astype(np.int32), labels.astype(np.int32))
