"""Comparing probe templates with a gallery's entries, at a false accept rate."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from palmjax.encoders.base import Encoder
from palmjax.encoders.calibration import Calibration
from palmjax.errors import PalmjaxError, format_truncated_list
from palmjax.recognition.candidate_index import MAX_CANDIDATES, CandidateIndex
from palmjax.recognition.database import GalleryDatabase

MAX_PALMS = 2
# The images of an enrollment share `MAX_CANDIDATES` comparisons, down to this many entries.
_MIN_DUPLICATE_CANDIDATES = 200

# The chance that any two of a name's templates are taken for one palm when they are not. It is far
# above a decision's false accept rate, so that poor images do not count as further palms.
_FALSE_LINK_RATE = 0.1


class DuplicatePalm(PalmjaxError):
    """The palm is enrolled under another name."""


class TooManyPalms(PalmjaxError):
    """The name would hold more palms than one person has."""


@dataclass(frozen=True)
class Decision:
    """The outcome of one attempt. It is true if it is a match.

    Attributes:
        match: Whether `distance` is within `threshold`.
        name: The matching subject. A non-match never names anyone.
        distance: The distance to the nearest template, or None in an empty gallery. Never show it
            to the person at the camera: repeated attempts could climb it toward a match.
        threshold: The largest distance that matches.
        compared: The number of templates that the threshold allows for.
        extrapolated: Whether the rate per comparison is below what the calibration could measure.
    """

    match: bool
    name: str | None
    distance: float | None
    threshold: float
    compared: int
    extrapolated: bool

    def __bool__(self) -> bool:
        return self.match


class Matcher:
    """Applies a calibrated encoder's distance and thresholds to one revision of a gallery.

    In every method, `probes` is uint8 [n, template_bytes], and counts as one attempt: `far` is
    divided among all of its comparisons, and the nearest pair decides.
    """

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        self._calibration = Calibration.from_encoder(encoder)
        self._candidate_index = CandidateIndex(encoder.short_code_bytes)

    def compare(
        self,
        database: GalleryDatabase,
        probes: np.ndarray,
        entry_ids: Sequence[int],
        far: float,
        entry_count: int | None = None,
    ) -> Decision:
        """Decides against the ascending `entry_ids`, which were selected from `entry_count`."""
        compared = len(entry_ids) if entry_count is None else entry_count
        pair_far, distance = far / (len(probes) * max(compared, 1)), self.encoder.distance
        threshold = self._calibration.find_threshold(pair_far)
        name = nearest_distance = None
        if entry_ids:
            enrolled = database.read_templates(entry_ids, distance.template_bytes)
            distances = distance.compute_on_host(probes, enrolled).min(axis=0)
            nearest_distance = float(distances.min() * distance.scale)
            if distances.min() <= threshold:
                name = database.read_name(entry_ids[distances.argmin()])
        return Decision(
            match=name is not None,
            name=name,
            distance=nearest_distance,
            threshold=threshold * distance.scale,
            compared=compared,
            extrapolated=pair_far < self._calibration.min_measured_far,
        )

    def search(self, database: GalleryDatabase, probes: np.ndarray, far: float) -> Decision:
        """Decides against the whole gallery."""
        self._candidate_index.load_new_entries(database)
        entry_ids = self._candidate_index.find_candidates(probes, MAX_CANDIDATES)
        return self.compare(database, probes, entry_ids, far, len(self._candidate_index))

    def check_not_duplicate(
        self, database: GalleryDatabase, probes: np.ndarray, excluded_ids: Sequence[int], far: float
    ) -> None:
        """Raises `DuplicatePalm` if `probes` match an entry that is not in `excluded_ids`."""
        self._candidate_index.load_new_entries(database)
        count = max(MAX_CANDIDATES // len(probes), _MIN_DUPLICATE_CANDIDATES) + len(excluded_ids)
        candidates = self._candidate_index.find_candidates(probes, count)
        entry_ids = sorted(set(candidates) - set(excluded_ids))
        if duplicate := self.compare(database, probes, entry_ids, far, len(self._candidate_index)):
            raise DuplicatePalm(
                f"This palm is already enrolled as {duplicate.name!r}. "
                "To enroll it again, use --allow-duplicate (allow_duplicate=True)."
            )

    def check_palm_count(
        self, name: str, enrolled: np.ndarray, probes: np.ndarray, image_names: Sequence[str]
    ) -> None:
        """Raises `TooManyPalms` if `probes` add a palm to `enrolled` beyond `MAX_PALMS`.

        Args:
            name: The subject, for the message.
            enrolled: The subject's stored templates, uint8 [m, template_bytes].
            probes: The images to add, as `EncodedImages.templates`.
            image_names: The image of each probe, for the message.
        """
        if len(enrolled) + len(probes) <= MAX_PALMS:
            return
        palm_ids = self._cluster_by_palm([*enrolled[:, None], *probes])
        new_palms: dict[int, list[str]] = {}
        for palm_id, image_name in zip(palm_ids[len(enrolled) :], image_names, strict=True):
            if palm_id >= len(enrolled):
                new_palms.setdefault(palm_id, []).append(image_name)
        palm_count = len(np.unique(palm_ids))
        if new_palms and palm_count > MAX_PALMS:
            groups = [f"[{format_truncated_list(names, 3)}]" for names in new_palms.values()]
            raise TooManyPalms(
                f"{name!r} would hold {palm_count} palms, and a person has {MAX_PALMS}. These "
                f"groups match no other image of that name: {format_truncated_list(groups, 10)}. "
                "Leave out the wrong or poor images, or use --allow-extra-palms "
                "(allow_extra_palms=True)."
            )

    def _cluster_by_palm(self, images: Sequence[np.ndarray]) -> np.ndarray:
        """Maps each image's templates to the lowest index in its single-linkage cluster."""
        count, templates = len(images), np.array([image[0] for image in images])
        threshold = self._calibration.find_threshold(
            _FALSE_LINK_RATE / (count * (count - 1) // 2 * len(images[-1]))
        )
        palm_ids = np.arange(count)
        for index in range(1, count):
            distances = self.encoder.distance.compute_on_host(images[index], templates[:index])
            linked_ids = np.append(palm_ids[:index][distances.min(0) <= threshold], index)
            palm_ids[np.isin(palm_ids, linked_ids)] = linked_ids.min()
        return palm_ids
