"""Preparing the sources of an experiment with TFDS, and reading them into memory."""

import contextlib
import dataclasses
import functools
import io
import logging
import os
import shutil
import sys
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from palmjax.config import DataConfig, ModelConfig, SourceConfig
from palmjax.data.dataset import PalmDataset
from palmjax.data.merging import IdRegistry, add_training_source
from palmjax.data.notes import describe_defects, describe_split
from palmjax.data.protocols import PROTOCOLS, Split, make_split, split_domains
from palmjax.data.selection import filter_dataset
from palmjax.errors import PalmjaxError
from palmjax.experiments.data_validation import (
    get_builder_class,
    get_extra_sources,
    get_test_sources,
    validate_source,
)
from palmjax.utils.files import get_cache_directory

log = logging.getLogger(__name__)


def create_builder(source: SourceConfig, model: ModelConfig) -> Any:
    """Returns the `tfds_builders.PalmBuilder` that reads `source` at the model's input shape.

    Raises:
        PalmjaxError: If the builder is unknown, or the source is absent or not understood.
    """
    import tfds_builders
    from tfds_builders.external import convert_to_list

    validate_source(source)
    builder_class = get_builder_class(source.name)
    if not issubclass(builder_class, tfds_builders.PalmBuilder):
        with contextlib.redirect_stdout(sys.stderr):  # Standard output is for results.
            list_path = convert_to_list(builder_class, source)
        source = dataclasses.replace(source, name="folder", source=str(list_path), subset="")
        builder_class = get_builder_class(source.name)
    return builder_class(
        data_dir=os.environ.get("TFDS_DATA_DIR") or get_cache_directory() / "tfds",
        size=model.size,
        channels=model.channels,
        **{option: getattr(source, option) for option in builder_class.OPTIONS},
    )


def _prepare_and_read(builder: Any) -> PalmDataset:
    from tfds_builders.records import read_dataset

    directory = Path(builder.data_dir).parent
    with FileLock(get_cache_directory() / f"prepare-{directory.name}.lock"):
        for incomplete in directory.glob("incomplete.*"):  # Left by a process that was killed.
            shutil.rmtree(incomplete)
        try:
            with contextlib.redirect_stdout(io.StringIO()):  # TFDS announces a download.
                builder.download_and_prepare()
        except RuntimeError as error:  # ArrayRecord's error for a full disk.
            raise PalmjaxError(f"Cannot prepare {builder.name}: {error}") from error
    return read_dataset(builder)


def _load_filtered(
    source: SourceConfig, model: ModelConfig, read_fn: Callable[[Any], PalmDataset]
) -> PalmDataset:
    builder = create_builder(source, model)
    if len(builder.subsets) > 1:
        raise PalmjaxError(
            f"{source.source} holds the subsets {', '.join(builder.subsets)}. "
            "Choose one with --config.data.subset."
        )
    dataset = filter_dataset(read_fn(builder).add_notes(*builder.get_notes()), source)
    sources = np.full(len(dataset), source.source or source.name)
    return dataclasses.replace(dataset, sources=sources).add_notes(*describe_defects(dataset))


def load_source(source: SourceConfig, model: ModelConfig) -> PalmDataset:
    """Loads one source, preparing it first if necessary.

    Args:
        source: The builder, its options, and the filters on sessions and images.
        model: Gives the size and the channels of the ROIs.

    Returns:
        One subset's images, ordered by palm, session and name.

    Raises:
        PalmjaxError: If the source is absent, is not understood, or has an unreadable file.
    """
    return _load_filtered(source, model, _prepare_and_read)


def load_split(data: DataConfig, model: ModelConfig) -> tuple[PalmDataset, Split]:
    """Loads every source that `data` names, applies its protocol, and logs the notes.

    Args:
        data: The sources and the protocol.
        model: Gives the size and the channels of the ROIs.

    Returns:
        The dataset, and the rows of each role.

    Raises:
        PalmjaxError: As `load_source` does, or if the protocol leaves too little to test on.
    """
    return _load_and_split(data, functools.partial(load_source, model=model))


def load_split_labels(data: DataConfig) -> tuple[PalmDataset, Split]:
    """Returns what `load_split` does, without extracting any ROI.

    The dataset's images have the shape [n, 0, 0, 0], and it has no failures to acquire. Its
    digests are 0, unless they are needed to recognize the same images in two sources.
    """
    has_several_sources = bool(data.extra_train or data.test_name or data.test_source)

    def load_labels(source: SourceConfig) -> PalmDataset:
        return _load_filtered(
            source, ModelConfig(), lambda builder: builder.read_labels(has_several_sources)
        )

    return _load_and_split(data, load_labels)


def _get_database_key(source: SourceConfig) -> Hashable:
    """Returns a key that is equal for sources whose ids mean the same palms."""
    if getattr(get_builder_class(source.name), "HAS_FIXED_IDS", False):
        return source.name
    return source.name, Path(source.source).expanduser().resolve()


def _load_and_split(
    data: DataConfig, load_fn: Callable[[SourceConfig], PalmDataset]
) -> tuple[PalmDataset, Split]:
    registry = IdRegistry()

    def load_with_shared_ids(source: SourceConfig, keep_ids: bool = False) -> PalmDataset:
        return registry.register(_get_database_key(source), load_fn(source), keep_ids)

    if PROTOCOLS[data.protocol].assign_rows is None:
        test_sources = get_test_sources(data)
        domains = {s: load_with_shared_ids(s, True) for s in dict.fromkeys(test_sources)}
        gallery, probes = (domains[source] for source in test_sources)
        train = domains[data] if data in domains else load_with_shared_ids(data)
        dataset, split = split_domains(train, gallery, probes, data.split_seed)
        if _get_database_key(data) != _get_database_key(test_sources[0]):
            dataset = dataset.add_notes(*_describe_equal_labels(train, probes))
    else:
        dataset = load_with_shared_ids(data, True)
        split = make_split(dataset, data.protocol, data.known_share, data.split_seed)
    dataset = dataset.add_notes(*describe_split(dataset, split, data.split_seed is not None))
    reserved = np.union1d(
        dataset.subject_ids[split.scored],
        np.setdiff1d(dataset.subject_ids, dataset.subject_ids[split.train]),
    )
    for name, source in zip(data.extra_train, get_extra_sources(data), strict=True):
        extra = load_with_shared_ids(source)
        dataset, split = add_training_source(dataset, split, extra, name.split(":")[0], reserved)
    for note in dataset.notes:
        log.warning(note)
    return dataset, split


def _describe_equal_labels(train: PalmDataset, test: PalmDataset) -> list[str]:
    is_distinct = ~np.isin(train.palm_ids, test.palm_ids)
    if not len(labels := np.intersect1d(train.labels[is_distinct], test.labels)):
        return []
    return [
        f"{len(labels):,} labels occur in both sources, and are taken to be different subjects' "
        "palms. If they are the same palms, make them subsets of one source."
    ]
