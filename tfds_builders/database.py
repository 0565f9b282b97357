"""The base of the builders for published databases: a pattern for paths, and their labels."""

import abc
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar

import tensorflow_datasets as tfds

from palmjax.errors import PalmjaxError, format_truncated_list
from tfds_builders.image_files import ImageFilesBuilder
from tfds_builders.records import Identity, ImageEntry
from tfds_builders.sources import find_source_images, get_archive_stem, list_archives, open_archive

_MAX_PALM_ID = 10**6


def _get_image_key(entry: ImageEntry) -> tuple[Identity, str]:
    """Returns a key that is equal for two copies of one image, in any format."""
    return entry.identity, entry.path.rpartition("/")[2].rpartition(".")[0].lower()


def _group_by_subset(entries: Iterable[ImageEntry]) -> dict[str, list[ImageEntry]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[entry.identity.subset].append(entry)
    return groups


class DatabaseBuilder(ImageFilesBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Builds a database whose paths encode the labels.

    Attributes:
        PATTERN: A regular expression for the end of a path, in lower case and without its
            extension. It starts at a directory separator. Other files are ignored.
        SUBSETS: The subsets of a full copy. They are the TFDS config names.
        PALM_COUNT: The palms in each subset of a full copy, or 0 if unknown.
        IMAGE_COUNT: The images in each subset of a full copy, or 0 if unknown.
    """

    PATTERN: ClassVar[str]
    SUBSETS: ClassVar[tuple[str, ...]] = ()
    PALM_COUNT: ClassVar[int] = 0
    IMAGE_COUNT: ClassVar[int] = 0

    _ignored_paths: tuple[str, ...] = ()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.BUILDER_CONFIGS = [tfds.core.BuilderConfig(name=name) for name in cls.SUBSETS]

    @staticmethod
    @abc.abstractmethod
    def parse_identity(match: re.Match[str]) -> Identity:
        """Returns the labels of the file whose path gave `match`."""

    @classmethod
    def match_path(cls, path: str) -> Identity | None:
        """Returns the labels of the file `path`, or None if it does not fit `PATTERN`."""
        match = re.search(f"/(?:{cls.PATTERN})$", path.rpartition(".")[0].lower())
        return cls.parse_identity(match) if match else None

    def find_entries(self, source: Path) -> list[ImageEntry]:
        paths = find_source_images(source)
        if source.is_dir() and not any(map(self.match_path, paths.values())):
            paths |= self._find_archived_images(source)
        identities = {name: self.match_path(path) for name, path in paths.items()}
        entries = [
            ImageEntry(found, name, paths[name]) for name, found in identities.items() if found
        ]
        if not entries:
            raise self.make_layout_error(paths)
        if invalid := [
            entry.path for entry in entries if not 0 <= entry.identity.palm < _MAX_PALM_ID
        ]:
            raise PalmjaxError(
                f"{invalid[0]} has a number out of range; {self.name} expects {self.LAYOUT}."
            )
        directories = {entry.relative_path.rpartition("/")[0] for entry in entries}
        self._ignored_paths = tuple(
            name
            for name, identity in identities.items()
            if not identity and name.rpartition("/")[0] in directories
        )
        return entries

    def _find_archived_images(self, directory: Path) -> dict[str, str]:
        """Lists the images of this database's archives in `directory`, as in a `manual_dir`."""
        paths: dict[str, str] = {}
        for archive in list_archives(directory):
            with open_archive(archive) as members:
                names = [f"/{get_archive_stem(archive)}/{member.name}" for member in members]
            if any(map(self.match_path, names)):
                images = find_source_images(archive)
                paths |= {f"{archive.name}/{name}": path for name, path in images.items()}
        return paths

    def list_entries(self) -> list[ImageEntry]:
        """Returns either the ROIs or the originals of each subset, where a copy has both."""
        roi_paths, entries = self.detected_roi_paths, []
        prefers_hands = self.options.images == "hands" or bool(self.options.keypoints)
        for group in _group_by_subset(self.found_entries).values():
            rois = [entry for entry in group if entry.path in roi_paths]
            hands = [entry for entry in group if entry.path not in roi_paths]
            if (
                self.options.images == "auto"
                and 0 < 2 * len(rois) < len(hands)
                and not prefers_hands
            ):
                raise PalmjaxError(
                    f"The source has {len(hands):,} whole hands but only {len(rois):,} ROIs, such "
                    f"as {rois[0].path}. Set config.data.images to hands or rois."
                )
            entries += (hands or rois) if prefers_hands else (rois or hands)
        first_paths: dict[tuple[Identity, str], str] = {}
        for entry in entries:
            if (first := first_paths.setdefault(_get_image_key(entry), entry.path)) != entry.path:
                raise PalmjaxError(f"{first} and {entry.path} are the same image. Give one copy.")
        return entries

    def get_notes(self) -> list[str]:
        notes = []
        for subset, entries in _group_by_subset(self.found_entries).items():
            palms = {entry.identity.palm for entry in entries}
            image_count = len(set(map(_get_image_key, entries)))
            if len(palms) >= self.PALM_COUNT and image_count >= self.IMAGE_COUNT:
                continue
            note = (
                f"This copy of {f'{self.name} {subset}'.strip()} is partial: {len(palms)} of "
                f"{self.PALM_COUNT} palms, and {image_count:,} of {self.IMAGE_COUNT:,} images."
            )
            missing = [palm + 1 for palm in range(self.PALM_COUNT) if palm not in palms]
            if missing and max(palms) < self.PALM_COUNT:  # Otherwise the numbering has gaps.
                note += f" Missing palms, counted from 1: {format_truncated_list(missing)}."
            notes.append(note)
        if self._ignored_paths:
            notes.append(
                f"These images were ignored, since their names do not fit {self.LAYOUT}: "
                f"{format_truncated_list(self._ignored_paths)}."
            )
        return notes
