"""Reading any other TFDS builder, by converting its examples to a list of image files.

The `folder` builder then detects, crops and caches those images as it does a user's own.
"""

import inspect
import shutil
import sys
from pathlib import Path, PurePosixPath
from typing import Any

import tensorflow_datasets as tfds
from filelock import FileLock
from PIL import Image
from tqdm import tqdm

from palmjax.config import SourceConfig
from palmjax.errors import PalmjaxError, UnusableImage
from palmjax.utils.files import get_cache_directory
from palmjax.utils.fingerprints import compute_fingerprint
from palmjax.utils.images import read_image
from palmjax.utils.tables import is_image_name, write_csv
from tfds_builders.records import ALL_IMAGES
from tfds_builders.sources import get_file_stamp

EXTERNAL_OPTIONS = ("source", "subset", "images", "keypoints")

# For each column of the list, the features that can fill it, in order of preference.
_FEATURES_BY_COLUMN = {
    "path": ("relative_path", "path", "file_name", "image/filename"),
    "label": ("palm", "label"),
    "person": ("person", "subject"),
    "hand": ("hand",),
    "session": ("session",),
}
_LIST_FILE = "list.csv"


def convert_to_list(builder_class: type[tfds.core.DatasetBuilder], config: SourceConfig) -> Path:
    """Writes a builder's examples to the cache as lossless images and a list.

    It is done again whenever the builder's file or the files in `config.source` change.

    Args:
        builder_class: A `GeneratorBasedBuilder` with the features `image`, and `palm` or `label`.
            The split `all_images` is read if there is one, and otherwise every split.
        config: `source` is passed as TFDS's `manual_dir`, and to the constructor if that has a
            parameter of this name. `subset` is passed as the config name.

    Returns:
        The path of the list.

    Raises:
        PalmjaxError: If the source does not exist, or a required feature is missing.
    """
    source = Path(config.source).expanduser().resolve() if config.source else None
    if source and not source.exists():
        raise PalmjaxError(f"The source {config.source} does not exist.")
    code_path = getattr(sys.modules.get(builder_class.__module__), "__file__", None)
    if code_path and builder_class.pkg_dir_path is None:
        # TFDS looks for a builder's metadata files in its package, and a plugin has none.
        builder_class.pkg_dir_path = Path(code_path).parent
    key = compute_fingerprint(
        builder_class.name,
        config.subset,
        Path(code_path).read_bytes() if code_path else b"",
        [get_file_stamp(p) for p in sorted([source, *source.rglob("*")]) if p.is_file()]
        if source
        else [],
    )
    directory = get_cache_directory() / "external" / key
    with FileLock(get_cache_directory() / f"convert-{key}.lock"):
        if not (directory / _LIST_FILE).exists():
            shutil.rmtree(directory, ignore_errors=True)  # An interrupted run may have left files.
            kwargs: dict[str, Any] = {"config": config.subset} if config.subset else {}
            if source and "source" in inspect.signature(builder_class.__init__).parameters:
                kwargs["source"] = str(source)
            builder = builder_class(data_dir=get_cache_directory() / "tfds", **kwargs)
            _write_list(builder, source, directory)
    return directory / _LIST_FILE


def _write_list(builder: tfds.core.DatasetBuilder, source: Path | None, directory: Path) -> None:
    available = list(builder.info.features.keys())
    features = {
        column: names[0]
        for column, candidates in _FEATURES_BY_COLUMN.items()
        if (names := [name for name in candidates if name in available])
    }
    if "image" not in available or "label" not in features:
        raise PalmjaxError(
            f"The builder {builder.name} needs the features 'image' and 'label' (or 'palm'); it "
            f"has {available}."
        )
    rows: list[list[str]] = []
    for split, examples in _get_split_generators(builder, source).items():
        for _, example in tqdm(examples, "Converting", unit="image", leave=False, delay=1):
            row = {
                column: _format_value(example[name], builder.info.features[name])
                for column, name in features.items()
            }
            name = _make_relative(row.get("path", ""), source)
            if not name or (directory / name).exists():
                name = f"{split}/{len(rows):06d}.png"
            try:
                image = Image.fromarray(read_image(example["image"]))
            except UnusableImage as error:
                raise PalmjaxError(f"The image {name} of {builder.name} {error}.") from error
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            # The format is PNG whatever the name, since images are recognized by their content.
            image.save(directory / name, "PNG", compress_level=1)
            rows.append([(row | {"path": name}).get(column, "") for column in _FEATURES_BY_COLUMN])
    if not rows:
        raise PalmjaxError(f"The builder {builder.name} generated no examples.")
    write_csv(directory / _LIST_FILE, list(_FEATURES_BY_COLUMN), rows)


def _get_split_generators(builder: Any, source: Path | None) -> dict[str, Any]:
    """Returns the examples before TFDS encodes them, which for arrays would need TensorFlow."""
    download_config = tfds.download.DownloadConfig(manual_dir=source)
    splits = builder._split_generators(builder._make_download_manager(None, download_config))
    if not isinstance(splits, dict):  # The older form, a list of `tfds.core.SplitGenerator`.
        splits = {split.name: builder._generate_examples(**split.gen_kwargs) for split in splits}
    return {ALL_IMAGES: splits[ALL_IMAGES]} if ALL_IMAGES in splits else splits


def _format_value(value: Any, feature: tfds.features.FeatureConnector) -> str:
    if isinstance(feature, tfds.features.ClassLabel):
        if (index := int(feature.encode_example(value))) < 0:
            raise PalmjaxError("The builder has an example without a label (-1).")
        return feature.int2str(index)
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _make_relative(name: str, source: Path | None) -> str:
    """Returns `name` relative to `source`, or "" if it is not an image's path within it."""
    path = PurePosixPath(name)
    if source and path.is_relative_to(source):
        path = path.relative_to(source)
    is_valid = not path.is_absolute() and ".." not in path.parts and is_image_name(name)
    return str(path) if is_valid else ""
