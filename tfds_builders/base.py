"""The TFDS mechanics that every builder shares: options, splits and the prepared directory."""

import abc
import dataclasses
import functools
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds
from tqdm import tqdm

from palmjax import roi
from palmjax.config import DataConfig
from palmjax.data.dataset import PalmDataset
from palmjax.data.protocols import PROTOCOLS, make_split
from palmjax.data.selection import filter_dataset
from palmjax.errors import PalmjaxError, make_unknown_name_error
from palmjax.utils.fingerprints import compute_fingerprint
from tfds_builders import records
from tfds_builders.records import ALL_IMAGES, ImageEntry, LoadedRoi
from tfds_builders.writing import write_split

RANDOM_ACCESS_FORMAT = "array_record" if sys.platform == "linux" else "parquet"

# The options that decide the splits `train`, `gallery` and `probe`.
_SPLIT_OPTIONS = (
    "protocol",
    "known_share",
    "split_seed",
    "sessions",
    "min_images_per_palm",
    "max_images_per_palm",
)
_NETWORKS_MISSING_FILE = "prepared_without_hand_networks"

Examples = Iterator[tuple[int, dict[str, Any]]]


class _LocalDatasetInfo(tfds.core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """Does nothing, since these datasets are not in TFDS's Google Cloud bucket."""


class PalmBuilder(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """The base of the builders. A subclass lists labeled images and loads their ROIs.

    Attributes:
        CITATION: The work to cite.
        OPTIONS: The fields of `SourceConfig` that the builder accepts as keyword arguments.
        HAS_FIXED_IDS: Whether an id means the same palm in every copy of the database.
        MIXES_SUBSETS: Whether an experiment may use several subsets as one.
        options: The values of the options, with defaults for those that were not given.
        image_shape: The shape of a record's image, (size, size, channels).
    """

    VERSION = tfds.core.Version("2.0.0")
    CITATION: ClassVar[str] = ""
    OPTIONS: ClassVar[tuple[str, ...]] = ()
    HAS_FIXED_IDS: ClassVar[bool] = True
    MIXES_SUBSETS: ClassVar[bool] = False

    def __init__(self, *, size: int = 128, channels: int = 1, **kwargs: Any) -> None:
        """Creates the builder. It decodes no image.

        Args:
            size: The side of the stored ROIs, in pixels.
            channels: 1 for grayscale, or 3 for RGB.
            **kwargs: The `OPTIONS`; `protocol`, `known_share`, `split_seed`, `sessions`,
                `min_images_per_palm` and `max_images_per_palm`, which add the splits `train`,
                `gallery` and `probe`; and TFDS's own arguments. `config` names a subset.

        Raises:
            PalmjaxError: If an option is invalid, or the source is not understood.
        """
        self._kwargs = {"size": size, "channels": channels, **kwargs}
        self.image_shape = (size, size, channels)
        options = {name: kwargs.pop(name) for name in self.OPTIONS if name in kwargs}
        self._split_options = {name: kwargs.pop(name) for name in _SPLIT_OPTIONS if name in kwargs}
        if self._split_options and self._split_options.get("protocol") not in PROTOCOLS:
            protocol = str(self._split_options.get("protocol", ""))
            raise make_unknown_name_error("protocol", protocol, PROTOCOLS)
        if config := kwargs.pop("config", None):
            subset = getattr(config, "name", config)
            if "subset" not in self.OPTIONS:
                raise PalmjaxError(f"{self.name} has no subsets; got the config name {subset!r}.")
            if options.setdefault("subset", subset) != subset:
                raise PalmjaxError(f"The config name {subset!r} contradicts the subset option.")
        for name, value in options.items():
            options[name] = os.fspath(value) if isinstance(value, os.PathLike) else value
        self.options = DataConfig(self.name, **options, **self._split_options)
        self._file_format = tfds.core.FileFormat(kwargs.pop("file_format", RANDOM_ACCESS_FORMAT))
        super().__init__(file_format=self._file_format, **kwargs)
        self._original_state = self._kwargs  # What TFDS passes to `__init__` when unpickling.

    @abc.abstractmethod
    def list_entries(self) -> list[ImageEntry]:
        """Returns the images to build from, in name order within each palm and session."""

    @abc.abstractmethod
    def load_rois(self, entries: Sequence[ImageEntry]) -> Iterator[LoadedRoi]:
        """Yields the ROI of each of `entries`, in order."""

    def compute_digests(self, entries: Sequence[ImageEntry]) -> list[int]:
        """Returns the `LoadedRoi.digest` of each of `entries`."""
        return [loaded.digest for loaded in self.load_rois(entries)]

    def get_cache_key(self) -> Any:
        """Returns a JSON value that changes whenever the records would."""
        return [getattr(self.options, name) for name in self.OPTIONS]

    def get_notes(self) -> list[str]:
        """Returns caveats about this copy of the database, for the reader of the results."""
        return []

    @property
    def subsets(self) -> tuple[str, ...]:
        """The subsets that an experiment must choose between."""
        return ()

    def read_labels(self, with_digests: bool = False) -> PalmDataset:
        """Returns the rows that `records.read_dataset` would, without ROIs or failures.

        Args:
            with_digests: Whether to decode the images for their digests, which are otherwise 0.
        """
        entries = self.list_entries()
        rows = list(records.make_label_records(entries))
        digests = self.compute_digests(entries) if with_digests else [0] * len(entries)
        fields = {name: [row[name] for row in rows] for name in rows[0]}
        return records.make_dataset({**fields, "digest": digests})

    def is_prepared(self) -> bool:
        """Returns whether the records are on disk and up to date."""
        return super().is_prepared() and not self._is_stale()

    def download_and_prepare(self, *, download_config: Any = None, **kwargs: Any) -> None:
        """Writes the records, unless they are on disk and up to date."""
        if self._is_stale():
            shutil.rmtree(self.data_dir)
        config = download_config or tfds.download.DownloadConfig()
        super().download_and_prepare(
            download_config=dataclasses.replace(config, try_download_gcs=False), **kwargs
        )
        if not self.info.splits:  # Another process prepared it after this builder was created.
            self.info.read_from_directory(self.data_dir)

    def _is_stale(self) -> bool:
        """Returns whether the records were made without hand networks that are available now."""
        if not Path(self.data_dir, _NETWORKS_MISSING_FILE).exists():
            return False
        try:
            roi.fetch_networks()
        except roi.NetworksMissing:
            return False
        return True

    def _create_builder_config(self, *_: Any, **__: Any) -> Any:
        """Accepts any subset, where TFDS accepts only declared ones and defaults to the first."""
        return tfds.core.BuilderConfig(name=str(self.options.subset) or "all")

    def _build_data_dir(self, given_data_dir: str | None) -> tuple[str, str]:
        """Names the directory by content, so that a changed source is prepared again."""
        root, _ = super()._build_data_dir(given_data_dir)
        name = compute_fingerprint(
            self.get_cache_key(), self.image_shape, self._file_format.value, self._split_options
        )
        return root, f"{root}/{self.name}/{name}/{self.version}"

    def _as_dataset(self, split: Any, decoders: Any = None, **kwargs: Any) -> Any:
        """Gives `tfds.load` the data source, since `tf.data` cannot stream ArrayRecord files."""
        if decoders or self.info.file_format != tfds.core.FileFormat.ARRAY_RECORD:
            return super()._as_dataset(split=split, decoders=decoders, **kwargs)
        import tensorflow as tf

        return tf.data.Dataset.from_generator(
            functools.partial(iter, self.as_data_source(split)),
            output_signature=self.info.features.get_tensor_spec(),
        )

    def _info(self) -> tfds.core.DatasetInfo:
        return _LocalDatasetInfo(
            builder=self,
            description=self.__doc__,
            features=records.make_features(self.image_shape),
            supervised_keys=("image", "palm"),
            citation=self.CITATION,
        )

    def _generate_splits(self, dl_manager: Any, download_config: Any) -> list[Any]:
        return [
            write_split(
                examples, self._get_filename_template(name), self._file_format, download_config
            )
            for name, examples in self._split_generators(dl_manager).items()
        ]

    def _split_generators(self, dl_manager: Any) -> dict[str, Examples]:
        entries = self.list_entries()
        records.set_class_names(self.info.features, entries)
        if self._split_options:
            return self._make_protocol_generators()
        return {ALL_IMAGES: self._generate_examples(entries)}

    def _generate_examples(self, entries: Sequence[ImageEntry]) -> Examples:
        rows = zip(records.make_label_records(entries), self.load_rois(entries), strict=True)
        for key, (labels, loaded) in enumerate(
            tqdm(rows, "Preparing", len(entries), unit="image", leave=False, delay=1)
        ):
            if loaded.networks_missing:
                Path(self.data_dir, _NETWORKS_MISSING_FILE).touch()
            yield key, labels | records.make_image_record(loaded)

    def _make_protocol_generators(self) -> dict[str, Examples]:
        """Copies the records of the builder without a protocol, so ROIs are extracted once."""
        kwargs = {name: value for name, value in self._kwargs.items() if name not in _SPLIT_OPTIONS}
        kwargs["file_format"] = RANDOM_ACCESS_FORMAT
        unsplit = type(self)(**kwargs)
        unsplit.download_and_prepare()
        if (marker := Path(unsplit.data_dir, _NETWORKS_MISSING_FILE)).exists():
            shutil.copy(marker, self.data_dir)
        options, source = self.options, unsplit.as_data_source(ALL_IMAGES)
        dataset = filter_dataset(records.read_dataset(unsplit), options)
        split = make_split(dataset, options.protocol, options.known_share, options.split_seed)

        def select_records(rows: np.ndarray) -> Examples:
            paths = {path.encode() for path in dataset.relative_paths[rows]}
            return enumerate(record for record in source if record["relative_path"] in paths)

        roles = {"train": split.train, "gallery": split.gallery, "probe": split.probes}
        generators = {name: select_records(rows) for name, rows in roles.items() if len(rows)}
        return {ALL_IMAGES: enumerate(source), **generators}
