"""Selecting the gallery entries that get a full comparison."""

import numpy as np

from palmjax.recognition.database import GalleryDatabase
from palmjax.recognition.hamming_index import HammingIndex

MAX_CANDIDATES = 1000  # The number of entries that one probe is compared with in full.


class CandidateIndex:
    """The short codes of one revision of a gallery. Without them, every entry is a candidate."""

    def __init__(self, short_code_bytes: int) -> None:
        self._short_code_bytes = short_code_bytes
        self._entry_ids = np.zeros(0, np.int64)
        self._index = HammingIndex(8 * short_code_bytes) if short_code_bytes else None

    def __len__(self) -> int:
        return len(self._entry_ids)

    def load_new_entries(self, database: GalleryDatabase) -> None:
        """Adds the entries that any process has committed since the last call."""
        last_id = int(self._entry_ids[-1]) if len(self) else 0
        for entry_ids, short_codes in database.read_short_codes(last_id):
            self._entry_ids = np.append(self._entry_ids, entry_ids)
            if self._index is not None:
                self._index.add(short_codes)

    def find_candidates(self, probes: np.ndarray, count: int) -> list[int]:
        """Returns, ascending, the ids of `count` entries nearest to any of `probes` [n, bytes]."""
        if self._index is None or len(self) <= count:
            return self._entry_ids.tolist()
        distances, indices = self._index.search(probes[:, : self._short_code_bytes], count)
        nearest_first = indices.ravel()[distances.argsort(axis=None, kind="stable")]
        candidates = list(dict.fromkeys(nearest_first.tolist()))[:count]
        return np.sort(self._entry_ids[candidates]).tolist()
