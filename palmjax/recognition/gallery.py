"""Enrollment, verification and identification."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from tqdm import tqdm

from palmjax.encoders.base import Encoder
from palmjax.encoders.calibration import DEFAULT_FAR, Calibration
from palmjax.encoders.model_file import deserialize_model, load_model, serialize_model
from palmjax.errors import PalmjaxError, UnusableImage
from palmjax.recognition.connection import GalleryConnection
from palmjax.recognition.database import GalleryDatabase
from palmjax.recognition.explanation import check_explanation_path, write_decision_explanation
from palmjax.recognition.matching import Decision, DuplicatePalm, Matcher, TooManyPalms
from palmjax.recognition.names import normalize_name
from palmjax.recognition.templates import encode_images, encode_palm, list_images
from palmjax.utils.files import PathLike
from palmjax.utils.images import ImageSource, find_images

_CALIBRATION_TENSOR_PREFIXES = ("calibration/", "seen")


@dataclass(frozen=True)
class Enrollment:
    """The result of an enrollment.

    Attributes:
        added: The number of new templates. An image already enrolled under the name adds none.
        failed: The reason for each image, or each name, that was left out.
    """

    added: int
    failed: dict[str, str]


class Gallery:
    """Subjects' names and the templates of their palms, in one SQLite file. It is thread-safe.

    An image is a path, the bytes of a file, a binary file object, a PIL image or an array. It shows
    a whole hand or, with `cropped=True`, an ROI. Names are compared after Unicode and white space
    normalization.

    Args:
        path: The gallery's file.
        model: A calibrated model file or workdir; None is the shipped model. A new gallery stores
            it. For an existing gallery it must have the stored weights, and its calibration applies
            to this object only. `recalibrate` stores it.
        far: The false accept rate of one attempt, however many templates it is compared with.
        create: Whether to create `path` if it is absent.

    Raises:
        PalmjaxError: If `path` is not a gallery, or `model` is uncalibrated or has other weights.
    """

    def __init__(
        self,
        path: PathLike,
        model: PathLike | None = None,
        far: float = DEFAULT_FAR,
        create: bool = True,
    ) -> None:
        if not 0 < far < 1:
            raise PalmjaxError(f"far must lie between 0 and 1, exclusive; got {far}.")
        self.far = far
        self._revision: int | None = None
        self._model_override: Encoder | None = None
        get_new_model_file = functools.partial(_serialize_calibrated_model, model)
        self._connection = GalleryConnection(Path(path), get_new_model_file if create else None)
        try:
            with self._begin_transaction():
                if model is not None:
                    self._model_override = self._load_recalibrated_model(model)
                    self._matcher = Matcher(self._model_override)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def model(self) -> Encoder:
        """The encoder of the gallery's templates."""
        return self._matcher.encoder

    def close(self) -> None:
        """Closes the file."""
        self._connection.close()

    def people(self) -> dict[str, int]:
        """Returns each name with its number of templates."""
        with self._begin_transaction() as database:
            return database.count_entries_by_name()

    def enroll(
        self,
        name: str,
        images: ImageSource | Iterable[ImageSource],
        cropped: bool = False,
        allow_duplicate: bool = False,
        allow_extra_palms: bool = False,
    ) -> Enrollment:
        """Adds the usable images of one subject, in one transaction.

        Args:
            name: The subject, who may be enrolled already.
            images: One image or several, of either hand. A directory stands for its images.
            cropped: Whether the images are ROIs rather than whole hands.
            allow_duplicate: Whether to accept a palm that is enrolled under another name.
            allow_extra_palms: Whether `name` may hold more than two palms.

        Raises:
            UnusableImage: If no image is usable.
            DuplicatePalm: If a palm is enrolled under another name.
            TooManyPalms: If `name` would hold more than two palms.
        """
        name = normalize_name(name, allow_blank=False)
        encoded = encode_images(
            self.model, list_images(images), cropped, self.model.accepts_mirror_images
        )
        if not encoded.names:
            cause = encoded.format_failures() or "There is no image"
            raise UnusableImage(f"Nothing was enrolled. {cause}.")
        with self._begin_transaction(write=True) as database:
            entry_ids = database.find_entry_ids(name)
            enrolled = database.read_templates(entry_ids, self.model.template_bytes)
            new_indices = _find_new_templates(encoded.templates[:, 0], enrolled)
            templates = encoded.templates[new_indices]
            if new_indices and not allow_duplicate:
                self._matcher.check_not_duplicate(
                    database, np.concatenate(templates), entry_ids, self.far
                )
            if new_indices and not allow_extra_palms:
                image_names = [encoded.names[index] for index in new_indices]
                self._matcher.check_palm_count(name, enrolled, templates, image_names)
            for template in templates[:, 0]:
                database.add_entry(name, template, self.model.short_code_bytes)
        return Enrollment(len(templates), encoded.failed)

    def enroll_folder(
        self,
        folder: PathLike,
        cropped: bool = False,
        allow_duplicate: bool = False,
        allow_extra_palms: bool = False,
    ) -> Enrollment:
        """Enrolls each subdirectory of `folder` under its name. A rerun adds only what is new.

        The other arguments are those of `enroll`. A subject whom `enroll` refuses is reported in
        the result's `failed`, and does not stop the others.

        Raises:
            PalmjaxError: If `folder` is not a directory with images in it.
        """
        if not Path(folder).is_dir():
            raise PalmjaxError(f"{folder} is not a directory.")
        paths_by_name, added, failed = defaultdict(list), 0, {}
        for path in find_images([folder]):
            name, *remainder = path.relative_to(folder).parts
            if remainder:
                paths_by_name[name].append(path)
            else:
                failed[str(path)] = "is in no person's subdirectory"
        subjects = tqdm(paths_by_name.items(), "Enrolling", unit="person", leave=False, delay=1)
        for name, paths in subjects:
            try:
                result = self.enroll(name, paths, cropped, allow_duplicate, allow_extra_palms)
            except (UnusableImage, DuplicatePalm, TooManyPalms) as error:
                result = Enrollment(0, {name: str(error)})
            added += result.added
            failed |= result.failed
        return Enrollment(added, failed)

    def verify(
        self, name: str, image: ImageSource, cropped: bool = False, explain: PathLike | None = None
    ) -> Decision:
        """Decides whether `image` shows a palm of `name`.

        Args:
            name: The claimed identity.
            image: The probe.
            cropped: Whether the probe is an ROI rather than a whole hand.
            explain: A .png or .jpg file for a picture of the probe's ROI and the decision.

        Raises:
            UnusableImage: For a failure to acquire.
            PalmjaxError: If `name` is not enrolled, or if `explain` cannot be replaced.
        """
        return self._make_decision(normalize_name(name), image, cropped, explain)

    def identify(
        self, image: ImageSource, cropped: bool = False, explain: PathLike | None = None
    ) -> Decision:
        """Decides whose palm `image` shows, if anyone's. See `verify` for the arguments."""
        return self._make_decision(None, image, cropped, explain)

    def remove(self, name: str) -> int:
        """Erases `name` and its templates from the file, and returns the number of templates.

        Raises:
            PalmjaxError: If `name` is not enrolled, or if the file cannot be rewritten.
        """
        name = normalize_name(name)
        with self._begin_transaction(write=True) as database:
            template_count = len(self._find_enrolled_ids(database, name))
            database.remove_entries(name)
        try:  # SQLite zeroes deleted rows, but not the copies left where it once moved them.
            self._connection.vacuum()
        except PalmjaxError as error:
            message = f"{name!r} was removed, but traces may remain until the next removal. {error}"
            raise PalmjaxError(message) from error
        return template_count

    def recalibrate(self, model: PathLike) -> None:
        """Stores the calibration of `model`, for every user of the file. The templates are kept.

        Raises:
            PalmjaxError: If `model` is uncalibrated, or has other weights than the gallery's.
        """
        with self._begin_transaction(write=True) as database:
            encoder = self._load_recalibrated_model(model)
            database.replace_model_file(serialize_model(encoder))
        self._model_override, self._matcher = None, Matcher(encoder)

    @contextlib.contextmanager
    def _begin_transaction(self, write: bool = False) -> Iterator[GalleryDatabase]:
        """Begins a transaction, and catches up with any process's removals and recalibrations."""
        with self._connection.begin_transaction(write) as connection:
            database = GalleryDatabase(connection)
            if (revision := database.read_revision()) != self._revision:
                origin = f"The model in {self._connection.path}"
                self._matcher = Matcher(
                    self._model_override or deserialize_model(database.read_model_file(), origin)
                )
                self._revision = revision
            yield database

    def _load_recalibrated_model(self, model: PathLike) -> Encoder:
        encoder = load_model(model)
        if not _have_same_weights(encoder, self.model):
            raise PalmjaxError(
                f"{self._connection.path} was enrolled with another model than {model}. Only a "
                "recalibration of the same weights can be applied to it."
            )
        Calibration.from_encoder(encoder)
        return encoder

    def _find_enrolled_ids(self, database: GalleryDatabase, name: str) -> list[int]:
        if entry_ids := database.find_entry_ids(name):
            return entry_ids
        raise PalmjaxError(f"{name!r} is not enrolled in {self._connection.path}.")

    def _make_decision(
        self, name: str | None, image: ImageSource, cropped: bool, explain: PathLike | None
    ) -> Decision:
        if explain:
            source_path = getattr(image, "filename", None) or getattr(image, "name", None)
            check_explanation_path(explain, [image, source_path])
        probe = encode_palm(self.model, image, cropped, self.model.accepts_mirror_images)
        with self._begin_transaction() as database:
            if name is None:
                decision = self._matcher.search(database, probe.templates, self.far)
            else:
                entry_ids = self._find_enrolled_ids(database, name)
                decision = self._matcher.compare(database, probe.templates, entry_ids, self.far)
        if explain:
            write_decision_explanation(explain, probe, decision.match)
        return decision


def _serialize_calibrated_model(model: PathLike | None) -> bytes:
    encoder = load_model(model)
    Calibration.from_encoder(encoder)
    return serialize_model(encoder)


def _have_same_weights(first: Encoder, second: Encoder) -> bool:
    return first.config == second.config and all(
        np.array_equal(first.tensors.get(name, ()), second.tensors.get(name, ()))
        for name in {*first.tensors, *second.tensors}
        if not name.startswith(_CALIBRATION_TENSOR_PREFIXES)
    )


def _find_new_templates(templates: np.ndarray, enrolled: np.ndarray) -> list[int]:
    """Returns one index for each distinct row of `templates` that is not in `enrolled`."""
    known = {template.tobytes() for template in enrolled}
    index_by_content = {template.tobytes(): index for index, template in enumerate(templates)}
    return [index for content, index in index_by_content.items() if content not in known]
