"""The base of the builders that read image files."""

import abc
import functools
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np
import tensorflow_datasets as tfds

from palmjax import roi
from palmjax.errors import PalmjaxError, format_truncated_list, make_unknown_name_error
from palmjax.utils.images import lookup_by_path_suffix
from tfds_builders import extraction
from tfds_builders.base import Examples, PalmBuilder
from tfds_builders.records import ImageEntry, LoadedRoi, set_class_names
from tfds_builders.sources import get_file_stamp

_CHUNK_SIZE = 256  # Images that are decoded ahead of the writer.
_MAX_NETWORKS_MISSING_FRACTION = 0.2

Result = TypeVar("Result")


def _map_in_chunks(
    entry_fn: Callable[[ImageEntry], Result], entries: Sequence[ImageEntry]
) -> Iterator[list[Result]]:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for start in range(0, len(entries), _CHUNK_SIZE):
            yield list(pool.map(entry_fn, entries[start : start + _CHUNK_SIZE]))


class ImageFilesBuilder(PalmBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Builds from the files in the option `source`, or in TFDS's `manual_dir` if that is empty.

    Attributes:
        LAYOUT: The expected layout, for error messages.
    """

    LAYOUT: ClassVar[str] = ""
    MANUAL_DOWNLOAD_INSTRUCTIONS = "Put the images in manual_dir, or give the option `source`."
    OPTIONS: ClassVar[tuple[str, ...]] = ("source", "subset", "images", "keypoints")

    _manual_dir = ""

    @abc.abstractmethod
    def find_entries(self, source: Path) -> list[ImageEntry]:
        """Returns every image of every subset in `source`, in name order. It opens none."""

    def make_layout_error(self, relative_paths: Collection[str]) -> PalmjaxError:
        """Returns the error for a source whose images, `relative_paths`, do not fit `LAYOUT`."""
        examples = format_truncated_list(list(relative_paths), 3)
        content = f"{len(relative_paths):,} images laid out otherwise: {examples}"
        return PalmjaxError(
            f"{self.name} expects {self.LAYOUT}, but {self.options.source or self._manual_dir} "
            f"holds {content if relative_paths else 'no images'}."
        )

    @functools.cached_property
    def found_entries(self) -> list[ImageEntry]:
        """The result of `find_entries`, restricted to the option `subset`."""
        source = self.options.source or self._manual_dir
        if not source:
            raise PalmjaxError(
                f"{self.name} needs a source (--config.data.source=PATH, or builder_kwargs="
                f"{{'source': PATH}}), laid out as {self.LAYOUT}. "
                + self.MANUAL_DOWNLOAD_INSTRUCTIONS
            )
        if not (path := Path(source).expanduser().resolve()).exists():
            raise PalmjaxError(f"The source {source} does not exist.")
        entries, subset = self.find_entries(path), str(self.options.subset)
        selected = [e for e in entries if not subset or e.identity.subset.lower() == subset.lower()]
        if not selected:
            present = {entry.identity.subset or "(none)" for entry in entries}
            raise make_unknown_name_error("subset", subset, present)
        return selected

    @functools.cached_property
    def _keypoints(self) -> dict[str, np.ndarray]:
        """The key points by absolute path."""
        if not self.options.keypoints:
            return {}
        table = roi.read_keypoints(self.options.keypoints)
        keypoints = {
            entry.path: points
            for entry in self.found_entries
            if (points := lookup_by_path_suffix(table, Path(entry.path))) is not None
        }
        if not keypoints:
            raise PalmjaxError(
                f"{self.options.keypoints} names none of the images: it has {next(iter(table))}, "
                f"and the source has {self.found_entries[0].relative_path}."
            )
        return keypoints

    @functools.cached_property
    def detected_roi_paths(self) -> set[str]:
        """The paths that look like ROIs. An image with key points is a whole hand."""
        paths = [entry.path for entry in self.found_entries if entry.path not in self._keypoints]
        return extraction.find_roi_files(paths, strict=self.options.images == "auto")

    @property
    def subsets(self) -> tuple[str, ...]:
        if self.MIXES_SUBSETS and not self.options.subset:
            return ("",)
        return tuple(sorted({entry.identity.subset for entry in self.found_entries}))

    def get_cache_key(self) -> Any:
        if not self.options.source:  # As usual in TFDS, `manual_dir` is read only once.
            return super().get_cache_key()
        files = [(get_file_stamp(e.path), e.relative_path, e.identity) for e in self.found_entries]
        return files, self.options.images, self._keypoints

    def list_entries(self) -> list[ImageEntry]:
        return self.found_entries

    def compute_digests(self, entries: Sequence[ImageEntry]) -> list[int]:
        chunks = _map_in_chunks(lambda entry: extraction.compute_file_digest(entry.path), entries)
        return [digest for chunk in chunks for digest in chunk]

    def load_rois(self, entries: Sequence[ImageEntry]) -> Iterator[LoadedRoi]:
        images, keypoints = self.options.images, self._keypoints
        if images not in ("auto", "rois", "hands"):
            raise PalmjaxError(f"images must be auto, rois or hands; got {images!r}.")
        roi_paths = self.detected_roi_paths if images == "auto" else ()

        def load_roi(entry: ImageEntry) -> LoadedRoi:
            if images == "rois" or entry.path in roi_paths:
                return extraction.load_roi_file(entry.path, self.image_shape)
            return extraction.load_hand_file(
                entry.path, self.image_shape, keypoints.get(entry.path)
            )

        for chunk in _map_in_chunks(load_roi, entries):
            failures = [row.failure for row in chunk if row.failure and row.networks_missing]
            if len(failures) > _MAX_NETWORKS_MISSING_FRACTION * len(chunk):
                raise PalmjaxError(f"Many images of {self.name} gave no ROI: {failures[0]}.")
            yield from chunk

    def _info(self) -> tfds.core.DatasetInfo:
        info = super()._info()
        if self.options.source:  # `num_classes` is then known before the data is prepared.
            set_class_names(info.features, self.found_entries)
        return info

    def _split_generators(self, dl_manager: Any) -> dict[str, Examples]:
        if not self.options.source:
            try:
                self._manual_dir = os.fspath(dl_manager.manual_dir)
            except AssertionError as error:  # TFDS's error for an absent or empty directory.
                raise PalmjaxError(
                    f"{self.name} needs builder_kwargs={{'source': PATH}} or a manual_dir, laid "
                    f"out as {self.LAYOUT}. {error}"
                ) from error
            self._kwargs = self._kwargs | {"source": self._manual_dir}
        return super()._split_generators(dl_manager)
