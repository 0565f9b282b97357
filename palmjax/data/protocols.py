"""Evaluation protocols: which images train, which are enrolled and which are probes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from palmjax.data.dataset import PalmDataset
from palmjax.data.selection import select_first_half, select_first_session
from palmjax.errors import PalmjaxError, format_truncated_list

_VALIDATION_TRAIN_FRACTION = 0.8  # Of the subjects that `open_set` trains on.


class RowMasks(NamedTuple):
    """The masks, each bool [n], that protocols are composed from."""

    every: np.ndarray
    first_half: np.ndarray
    first_session: np.ndarray
    known: np.ndarray  # The subjects that an open-set protocol trains on.
    validation: np.ndarray  # The last fifth of the known subjects.


@dataclass(frozen=True)
class Protocol:
    """A rule that splits a dataset.

    Attributes:
        description: The rule in words, for reports.
        assign_rows: Returns the training, gallery and probe masks. It is None for a protocol
            that takes them from separate domains, through `split_domains`.
        all_pairs: Whether every unordered pair of the gallery's images is scored.
        splits_sessions: Whether the gallery and the probes come from different sessions.
        settings: The fields of `DataConfig` that only some protocols use, and this one does.
    """

    description: str
    assign_rows: Callable[[RowMasks], tuple[np.ndarray, np.ndarray, np.ndarray]] | None
    all_pairs: bool = False
    splits_sessions: bool = False
    settings: tuple[str, ...] = ()


_SUBJECT_SETTINGS = ("known_share", "split_seed")

PROTOCOLS = {
    "half": Protocol(
        "Half of each palm's images in each session train and are enrolled; the rest are probes.",
        lambda rows: (rows.first_half, rows.first_half, ~rows.first_half),
    ),
    "cross_session": Protocol(
        "The first session trains and is enrolled; later sessions are probes.",
        lambda rows: (rows.first_session, rows.first_session, ~rows.first_session),
        splits_sessions=True,
    ),
    "all_pairs": Protocol(
        "Half of each palm's images train. Every pair of all images is scored, training images "
        "included, so these figures are optimistic.",
        lambda rows: (rows.first_half, rows.every, rows.every),
        all_pairs=True,
    ),
    "all_pairs_fit": Protocol(
        "Every image trains, and every pair is scored. These figures are optimistic: a fit to the "
        "model's own training images, not a test.",
        lambda rows: (rows.every, rows.every, rows.every),
        all_pairs=True,
    ),
    "open_set": Protocol(
        "Some subjects, by default the first half, train. The others are enrolled from their "
        "first session, and their later sessions are probes.",
        lambda rows: (
            rows.known,
            ~rows.known & rows.first_session,
            ~rows.known & ~rows.first_session,
        ),
        splits_sessions=True,
        settings=_SUBJECT_SETTINGS,
    ),
    "open_set_all_pairs": Protocol(
        "Some subjects, by default the first half, train. Every pair of the other subjects' "
        "images is scored, pairs within a session included.",
        lambda rows: (rows.known, ~rows.known, ~rows.known),
        all_pairs=True,
        settings=_SUBJECT_SETTINGS,
    ),
    "cross_domain": Protocol(
        "One domain trains. In another, subjects who were not trained on are enrolled from their "
        "first session, and their later sessions are probes.",
        None,
        splits_sessions=True,
        settings=("split_seed", "test_name", "test_source", "test_subset", "gallery_subset"),
    ),
    "validation": Protocol(
        "For choosing recipes. Of open_set's training subjects, four fifths train; the last fifth "
        "are enrolled from their first session, and their later sessions are probes.",
        lambda rows: (
            rows.known & ~rows.validation,
            rows.validation & rows.first_session,
            rows.validation & ~rows.first_session,
        ),
        splits_sessions=True,
        settings=_SUBJECT_SETTINGS,
    ),
    "validation_closed": Protocol(
        "For choosing closed-set recipes. The first session of open_set's training subjects "
        "trains and is enrolled; the probes are those of the validation protocol.",
        lambda rows: (
            rows.known & rows.first_session,
            rows.known & rows.first_session,
            rows.validation & ~rows.first_session,
        ),
        splits_sessions=True,
        settings=_SUBJECT_SETTINGS,
    ),
}


@dataclass(frozen=True)
class Split:
    """The row indices of a dataset that have each role.

    Attributes:
        protocol: A key of `PROTOCOLS`.
        train: The rows that may be fitted on. Failures to acquire are excluded.
        gallery: The enrolled rows.
        probes: The rows that are compared with the gallery.
    """

    protocol: str
    train: np.ndarray
    gallery: np.ndarray
    probes: np.ndarray

    @property
    def all_pairs(self) -> bool:
        """Whether `gallery` equals `probes`, and each unordered pair is scored once."""
        return PROTOCOLS[self.protocol].all_pairs

    @property
    def scored(self) -> np.ndarray:
        """The rows of the gallery and the probes, in increasing order."""
        return np.union1d(self.gallery, self.probes)

    @property
    def held_out(self) -> np.ndarray:
        """The scored rows that nothing may have been fitted on."""
        return np.setdiff1d(self.scored, self.train)


def select_first_subjects(
    subject_ids: np.ndarray, fraction: float, seed: int | None = None
) -> np.ndarray:
    """Selects the rows of a fraction of the subjects.

    Args:
        subject_ids: int [n].
        fraction: The fraction of distinct subjects to select. Halves round up.
        seed: Shuffles the subjects first. None keeps them in the order of their ids.

    Returns:
        bool [n]. With the same seed, a smaller fraction selects a subset of a larger one.
    """
    subjects = np.unique(subject_ids)
    if seed is not None:
        # Unlike Generator's, RandomState's stream is the same in every version of NumPy.
        subjects = np.random.RandomState(seed).permutation(subjects)
    return np.isin(subject_ids, subjects[: round(len(subjects) * fraction + 1e-9)])


def make_split(
    dataset: PalmDataset, protocol: str, known_share: float = 0.5, seed: int | None = None
) -> Split:
    """Splits one source.

    Args:
        dataset: Rows ordered by palm, session and name.
        protocol: A key of `PROTOCOLS`.
        known_share: The fraction of subjects that an open-set protocol trains on.
        seed: Shuffles the subjects before they are split. None keeps them in order.

    Returns:
        The split.

    Raises:
        PalmjaxError: If the protocol needs two domains, or leaves too little to test on.
    """
    assign_rows = PROTOCOLS[protocol].assign_rows
    if assign_rows is None:
        raise PalmjaxError(f"The {protocol} protocol needs two domains; got one source.")
    known, validation_train = (
        select_first_subjects(dataset.subject_ids, fraction * known_share, seed)
        for fraction in (1, _VALIDATION_TRAIN_FRACTION)
    )
    masks = RowMasks(
        every=np.ones(len(dataset), bool),
        first_half=select_first_half(dataset),
        first_session=select_first_session(dataset),
        known=known,
        validation=known & ~validation_train,
    )
    return _make_checked_split(dataset, protocol, *map(np.flatnonzero, assign_rows(masks)))


def split_domains(
    train: PalmDataset, gallery: PalmDataset, probes: PalmDataset, seed: int | None = None
) -> tuple[PalmDataset, Split]:
    """Applies `cross_domain`. Of the subjects on both sides, half train and half are tested.

    Args:
        train: The training domain. All three domains use the same ids.
        gallery: The domain whose first session is enrolled.
        probes: The domain whose later sessions are probes.
        seed: Shuffles the shared subjects before they are split. None keeps them in order.

    Returns:
        The rows that have a role, and their split.

    Raises:
        PalmjaxError: If too little is left to test on.
    """
    shared = np.intersect1d(train.subject_ids, np.union1d(gallery.subject_ids, probes.subject_ids))
    known = shared[select_first_subjects(shared, 0.5, seed)]
    parts = [
        train[~np.isin(train.subject_ids, np.setdiff1d(shared, known))],
        gallery[select_first_session(gallery) & ~np.isin(gallery.subject_ids, known)],
        probes[~select_first_session(probes) & ~np.isin(probes.subject_ids, known)],
    ]
    dataset = parts[0] + parts[1] + parts[2]
    rows = np.split(np.arange(len(dataset)), np.cumsum([len(part) for part in parts[:2]]))
    return dataset, _make_checked_split(dataset, "cross_domain", *rows)


def _make_checked_split(
    dataset: PalmDataset, protocol: str, train: np.ndarray, gallery: np.ndarray, probes: np.ndarray
) -> Split:
    split = Split(protocol, train[dataset.usable[train]], gallery, probes)
    enrolled, counts = np.unique(dataset.palm_ids[gallery], return_counts=True)
    is_mated = counts > 1 if split.all_pairs else np.isin(dataset.palm_ids[probes], enrolled)
    gallery_palm_count, probe_palm_count = (
        len(np.unique(dataset.palm_ids[rows[dataset.usable[rows]]])) for rows in (gallery, probes)
    )
    if gallery_palm_count < 2 or probe_palm_count < 1 or not is_mated.any():
        labels = np.unique(dataset.labels[gallery]).tolist()
        raise PalmjaxError(
            f"The {protocol} protocol needs two palms to test on, and a palm with at least two "
            f"images. Here it leaves {len(gallery)} gallery images and {len(probes)} probes, of "
            f"the palms {format_truncated_list(labels) or '(none)'}. " + " ".join(dataset.notes)
        )
    return split


def count_leaked_images(
    training_image_digests: np.ndarray, dataset: PalmDataset, split: Split
) -> int:
    """Counts the images that `split` holds out and whose digest is a training image's."""
    return int(dataset.match_digests(training_image_digests)[split.held_out].sum())
