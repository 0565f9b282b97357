"""A dataset in memory: one array for each field, one row for each image."""

import dataclasses
import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from palmjax.utils.fingerprints import compute_fingerprint


@dataclass(frozen=True)
class PalmDataset:
    """Labeled ROIs. Indexing selects rows, and `+` concatenates them.

    Attributes:
        images: uint8 [n, size, size, channels]. A failure to acquire is all zeros.
        palm_ids: int [n]. Equal ids are the same palm. They may be negative or sparse.
        subject_ids: int [n]. Equal ids are the same subject.
        sessions: int [n], 0 where unknown.
        labels: str [n], the palm's name in its database.
        subsets: str [n], the band or capture condition.
        paths: str [n], the absolute path of the image file, or "" if there is none.
        digests: int64 [n], a hash of the source image's pixels at full resolution.
        failures: str [n], the reason for a failure to acquire, or "".
        sources: str [n], the `data.source` that the image is from, or its builder if it has none.
        relative_paths: str [n], the image's name within its source, with forward slashes.
        roi_digests: int64 [n], a hash of the ROI's pixels. It equals `digests` for ROI files.
        contexts: `roi.CONTEXT_DTYPE` [n], the `Roi.context` of each whole hand and zeros for
            other rows, or None if no row was cropped from a whole hand.
        notes: Caveats about this data, for the reader of the results.
    """

    images: np.ndarray
    palm_ids: np.ndarray
    subject_ids: np.ndarray
    sessions: np.ndarray
    labels: np.ndarray
    subsets: np.ndarray
    paths: np.ndarray
    digests: np.ndarray
    failures: np.ndarray
    sources: np.ndarray
    relative_paths: np.ndarray
    roi_digests: np.ndarray
    contexts: np.ndarray | None = None
    notes: tuple[str, ...] = ()

    @classmethod
    def from_arrays(
        cls,
        palm_ids: ArrayLike,
        images: np.ndarray | None = None,
        contexts: np.ndarray | None = None,
        **columns: ArrayLike,
    ) -> "PalmDataset":
        """Builds a dataset from the columns that are known, with defaults for the others.

        Args:
            palm_ids: int [n].
            images: uint8 [n, size, size, channels], or None for a dataset of labels only.
            contexts: The attribute of that name.
            **columns: Other attributes, each of shape [n]. By default each palm is its own
                subject, is labeled by its id, and has digests computed from `images`.

        Returns:
            The dataset, with its rows in the order given.
        """
        palm_ids = np.asarray(palm_ids, np.int64)
        row_count = len(palm_ids)
        arrays = {name: np.asarray(column) for name, column in columns.items()}
        if images is None:
            images = np.empty((row_count, 0, 0, 0), np.uint8)
        if "digests" not in arrays:
            arrays["digests"] = np.array([compute_pixel_digest(row) for row in images], np.int64)
        defaults = {
            **dict.fromkeys(("subsets", "paths", "failures", "sources"), np.full(row_count, "")),
            "subject_ids": palm_ids,
            "sessions": np.zeros(row_count, np.int64),
            "labels": palm_ids.astype(str),
            "relative_paths": np.arange(row_count).astype(str),
            "roi_digests": arrays["digests"],
        }
        return cls(
            images=images, palm_ids=palm_ids, **(defaults | arrays), contexts=contexts, notes=()
        )

    def __len__(self) -> int:
        return len(self.palm_ids)

    def __getitem__(self, rows: np.ndarray | slice) -> "PalmDataset":
        columns = {name: getattr(self, name)[rows] for name in _COLUMN_NAMES}
        contexts = None if self.contexts is None else self.contexts[rows]
        return PalmDataset(**columns, contexts=contexts, notes=self.notes)

    def __add__(self, other: "PalmDataset") -> "PalmDataset":
        columns = {
            name: np.concatenate([getattr(self, name), getattr(other, name)])
            for name in _COLUMN_NAMES
        }
        contexts = None
        for start, part in ((0, self), (len(self), other)):
            if part.contexts is not None:
                if contexts is None:
                    contexts = np.zeros(len(self) + len(other), part.contexts.dtype)
                contexts[start : start + len(part)] = part.contexts
        return PalmDataset(**columns, contexts=contexts, notes=self.notes).add_notes(*other.notes)

    @property
    def usable(self) -> np.ndarray:
        """bool [n], false for each failure to acquire."""
        return self.failures == ""

    def add_notes(self, *notes: str) -> "PalmDataset":
        """Returns a copy whose notes end with those of `notes` that are new."""
        return dataclasses.replace(self, notes=tuple(dict.fromkeys(self.notes + notes)))

    def match_digests(self, digests: np.ndarray) -> np.ndarray:
        """Returns bool [n], true where the digest of the source or of the ROI is in `digests`."""
        return np.isin(self.digests, digests) | np.isin(self.roi_digests, digests)

    def fingerprint(self) -> str:
        """Returns a hash of the pixels and the labels. Workdirs store it, so it must not change."""
        ids = np.stack([self.roi_digests, self.palm_ids, self.subject_ids, self.sessions])
        return compute_fingerprint(ids, self.images)


_COLUMN_NAMES = tuple(
    field.name for field in dataclasses.fields(PalmDataset) if field.default is dataclasses.MISSING
)


def compute_pixel_digest(pixels: np.ndarray) -> int:
    """Returns the first 64 bits of the SHA-256 of `pixels`, as a signed integer."""
    digest = hashlib.sha256(np.ascontiguousarray(pixels).data).digest()
    return int.from_bytes(digest[:8], "little", signed=True)
