"""Checking the `data` section of a config, and resolving the sources that it names."""

import dataclasses
import re
from typing import Any

from palmjax.config import DataConfig, SourceConfig
from palmjax.data.protocols import PROTOCOLS
from palmjax.errors import PalmjaxError, make_unknown_name_error

_FILTER_SETTINGS = ("sessions", "min_images_per_palm", "max_images_per_palm")
_GENERATOR_SETTINGS = ("palms", "images_per_session", "seed")


def get_builder_class(name: str) -> Any:
    """Returns the registered TFDS builder `name`. Raises `PalmjaxError` if there is none."""
    from tensorflow_datasets.core import registered

    import tfds_builders

    try:
        return registered.imported_builder_cls(name)
    except registered.DatasetNotFoundError:
        error = make_unknown_name_error("dataset", name, tfds_builders.NAMES)
        raise PalmjaxError(f"{error} Import a builder of your own with --plugin.") from None


def get_builder_options(name: str) -> tuple[str, ...]:
    """Returns the fields of `SourceConfig` that the builder `name` uses."""
    from tfds_builders import PalmBuilder, external

    builder_class = get_builder_class(name)
    is_external = not issubclass(builder_class, PalmBuilder)
    return external.EXTERNAL_OPTIONS if is_external else builder_class.OPTIONS


def get_test_sources(data: DataConfig) -> tuple[DataConfig, DataConfig]:
    """Returns the sources of the gallery and the probes under `cross_domain`.

    Raises:
        PalmjaxError: If both are the training source.
    """
    probes = dataclasses.replace(data, subset=data.test_subset or data.subset)
    if data.test_name or data.test_source:
        probes = dataclasses.replace(
            data, name=data.test_name or data.name, source=data.test_source, subset=data.test_subset
        )
        if probes.source != data.source:  # These describe the files of `data.source`.
            probes = dataclasses.replace(probes, keypoints="", root="", layout="")
    gallery = dataclasses.replace(probes, subset=data.gallery_subset or probes.subset)
    if data == gallery == probes:
        raise PalmjaxError(
            "cross_domain needs a second domain: set config.data.test_subset, or "
            "config.data.test_name and config.data.test_source."
        )
    return gallery, probes


def get_extra_sources(data: DataConfig) -> list[SourceConfig]:
    """Parses `data.extra_train`. An entry without a source is another subset of `data.source`.

    Raises:
        PalmjaxError: If an entry is not `NAME[/SUBSET][:SOURCE]`.
    """
    sources: list[SourceConfig] = []
    for entry in data.extra_train:
        if not (match := re.fullmatch(r"(\w+)(?:/([^:]+))?(?::(.*))?", entry)):
            raise PalmjaxError(
                f"An entry of config.data.extra_train must be NAME[/SUBSET]:SOURCE; got {entry!r}."
            )
        name, subset, source = match.groups("")
        if name == data.name and source in ("", data.source):
            sources.append(dataclasses.replace(data, subset=subset))
        else:
            settings = {key: getattr(data, key) for key in _GENERATOR_SETTINGS}
            sources.append(SourceConfig(name, source, subset, **settings))
    return sources


def validate_data_config(data: DataConfig) -> None:
    """Checks that every setting is valid and has an effect. It reads no data.

    Args:
        data: The section to check. A setting at its default value is always accepted.

    Raises:
        PalmjaxError: Naming the key.
    """
    protocol = PROTOCOLS[data.protocol]
    sources = [data, *get_extra_sources(data)]
    if protocol.assign_rows is None:
        sources += get_test_sources(data)
    for source in sources:
        validate_source(source)
    used = {"name", "protocol", "extra_train", *_FILTER_SETTINGS, *protocol.settings}
    used.update(get_builder_options(data.name))
    for source in sources[1:]:
        used.update({*_GENERATOR_SETTINGS, "images"} & set(get_builder_options(source.name)))
    protocol_settings = {name for other in PROTOCOLS.values() for name in other.settings}
    for field in dataclasses.fields(data):
        if field.name not in used and getattr(data, field.name) != field.default:
            cause = "protocol" if field.name in protocol_settings else "name"
            raise PalmjaxError(
                f"config.data.{field.name} has no effect with "
                f"config.data.{cause}={getattr(data, cause)!r}."
            )


def validate_source(config: SourceConfig) -> None:
    """Checks that the options of one source fit its builder. Raises `PalmjaxError` if not."""
    from tfds_builders import DatabaseBuilder
    from tfds_builders.folder import is_list_file
    from tfds_builders.layouts import compile_layout

    builder_class, options = get_builder_class(config.name), get_builder_options(config.name)
    for name in ("source", "subset"):
        if getattr(config, name) and name not in options:
            raise PalmjaxError(
                f"config.data.{name}={getattr(config, name)!r} has no effect, since {config.name} "
                "palms are generated. Set config.data.name to the database, or to folder."
            )
    if config.subset and issubclass(builder_class, DatabaseBuilder):
        subsets = builder_class.SUBSETS
        if not subsets:
            raise PalmjaxError(f"config.data.subset has no effect: {config.name} has no subsets.")
        if config.subset.lower() not in map(str.lower, subsets):
            raise make_unknown_name_error(f"{config.name} subset", config.subset, subsets)
    if config.keypoints and config.images == "rois":
        raise PalmjaxError("config.data.keypoints has no effect with config.data.images='rois'.")
    if config.root and not is_list_file(config.source):
        raise PalmjaxError("config.data.root has no effect unless config.data.source is a list.")
    if config.layout:
        if is_list_file(config.source):
            raise PalmjaxError(
                "config.data.layout has no effect when config.data.source is a list."
            )
        compile_layout(config.layout)
