"""The TFDS record of a palm image: its fields, and reading it back into a `PalmDataset`."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from tensorflow_datasets.core.decode import DeserializeMethod
from tensorflow_datasets.proto import tf_example_pb2
from tqdm import tqdm

from palmjax.data.dataset import PalmDataset
from palmjax.errors import UnusableImage
from palmjax.roi import CONTEXT_DTYPE

ALL_IMAGES = "all_images"

_INTEGER_FIELDS = ("session", "sample", "digest", "roi_digest")
_STRING_FIELDS = ("label", "hand", "subset", "path", "relative_path", "failure", "context")
_DATASET_COLUMNS = {
    "palm": "palm_ids",
    "person": "subject_ids",
    "session": "sessions",
    "label": "labels",
    "subset": "subsets",
    "path": "paths",
    "relative_path": "relative_paths",
    "digest": "digests",
    "roi_digest": "roi_digests",
    "failure": "failures",
}


@dataclass(frozen=True)
class Identity:
    """The labels of an image.

    Attributes:
        palm: The palm's id, from 0.
        person: The subject's id, from 0.
        label: The palm's name in its database.
        hand: "left", "right", or "" if unknown.
        session: The session's number, or 0 if unknown.
        subset: The band or capture condition.
    """

    palm: int
    person: int
    label: str
    hand: str = ""
    session: int = 0
    subset: str = ""

    @classmethod
    def from_subject(cls, number: int, is_right: bool, **fields: Any) -> "Identity":
        """Labels one hand of the subject `number`, counted from 1."""
        hand = "right" if is_right else "left"
        return cls(2 * (number - 1) + is_right, number - 1, f"{number:03d} {hand}", hand, **fields)

    @classmethod
    def from_palm(cls, number: int, **fields: Any) -> "Identity":
        """Labels the palm `number`, counted from 1. Palms 2k-1 and 2k are one subject's."""
        return cls(number - 1, (number - 1) // 2, f"{number:03d}", **fields)


@dataclass(frozen=True)
class ImageEntry:
    """An image that has been found and labeled, but not decoded.

    Attributes:
        identity: Its labels.
        relative_path: Its unique name within the source, with forward slashes.
        path: The absolute path of its file, or "" if it has none.
    """

    identity: Identity
    relative_path: str
    path: str = ""


@dataclass(frozen=True)
class LoadedRoi:
    """The ROI of an `ImageEntry`.

    Attributes:
        pixels: uint8 [size, size, channels], all zeros after a failure to acquire.
        digest: The digest of the source image at full resolution.
        roi_digest: The digest of the ROI before it is brought to the record's shape.
        context: The bytes of `Roi.context`, empty unless the ROI was cropped from a whole hand.
        failure: The failure to acquire, if any.
        networks_missing: Whether the hand networks were needed and unavailable.
    """

    pixels: np.ndarray
    digest: int
    roi_digest: int
    context: bytes = b""
    failure: UnusableImage | None = None
    networks_missing: bool = False


def make_features(image_shape: tuple[int, int, int]) -> tfds.features.FeaturesDict:
    """Returns the record's features. `set_class_names` completes them."""
    return tfds.features.FeaturesDict(
        {
            "image": tfds.features.Tensor(shape=image_shape, dtype=np.uint8, encoding="bytes"),
            "palm": tfds.features.ClassLabel(),
            "person": tfds.features.ClassLabel(),
            **dict.fromkeys(_INTEGER_FIELDS, np.int64),
            **dict.fromkeys(_STRING_FIELDS, np.str_),
        }
    )


def set_class_names(features: tfds.features.FeaturesDict, entries: Sequence[ImageEntry]) -> None:
    """Gives the `palm` and `person` features a class for each id up to the largest."""
    for name in ("palm", "person"):
        class_count = max(getattr(entry.identity, name) for entry in entries) + 1
        features[name].names = [str(index) for index in range(class_count)]


def _escape_surrogates(text: str) -> str:
    """Makes a file name that is not valid UTF-8 storable."""
    return text.encode(errors="backslashreplace").decode()


def make_label_records(entries: Iterable[ImageEntry]) -> Iterator[dict[str, Any]]:
    """Yields the fields of each entry's record that do not depend on its pixels."""
    sample_counts: Counter[Identity] = Counter()
    for entry in entries:
        yield {
            **vars(entry.identity),
            "label": _escape_surrogates(entry.identity.label),
            "subset": _escape_surrogates(entry.identity.subset),
            "sample": sample_counts[entry.identity],
            "path": _escape_surrogates(entry.path),
            "relative_path": _escape_surrogates(entry.relative_path),
        }
        sample_counts[entry.identity] += 1


def make_image_record(loaded: LoadedRoi) -> dict[str, Any]:
    """Returns the fields of a record that depend on its pixels."""
    return {
        "image": loaded.pixels,
        "digest": loaded.digest,
        "roi_digest": loaded.roi_digest,
        "context": loaded.context,
        "failure": _escape_surrogates(str(loaded.failure or "")),
    }


def make_dataset(fields: dict[str, Sequence[Any]], **arrays: Any) -> PalmDataset:
    """Builds a dataset, ordered by palm, session and name.

    Args:
        fields: For each field of `make_label_records`, and optionally others, its n values.
        **arrays: Further arguments of `PalmDataset.from_arrays`.

    Returns:
        The dataset.
    """
    arrays |= {column: fields[name] for name, column in _DATASET_COLUMNS.items() if name in fields}
    order = np.lexsort([fields[name] for name in ("subset", "sample", "session", "palm")])
    return PalmDataset.from_arrays(**arrays)[order]


def read_dataset(builder: tfds.core.DatasetBuilder) -> PalmDataset:
    """Reads all the records of a prepared builder, ordered by palm, session and name.

    The records are parsed directly, which is several times faster than TFDS's decoders.
    """
    records = builder.as_data_source(ALL_IMAGES, deserialize_method=DeserializeMethod.RAW_BYTES)
    shape = builder.info.features["image"].shape
    images, contexts = np.empty((len(records), *shape), np.uint8), None
    fields: dict[str, Any] = {name: [] for name in (*_DATASET_COLUMNS, "sample")}
    for row, record in enumerate(tqdm(records, "Reading", unit="image", leave=False, delay=1)):
        features = tf_example_pb2.Example.FromString(record).features.feature
        images[row] = np.frombuffer(features["image"].bytes_list.value[0], np.uint8).reshape(shape)
        if context := features["context"].bytes_list.value[0]:
            contexts = np.zeros(len(records), CONTEXT_DTYPE) if contexts is None else contexts
            contexts[row] = np.frombuffer(context, CONTEXT_DTYPE)[0]
        for name, values in fields.items():
            if name in _STRING_FIELDS:
                values.append(features[name].bytes_list.value[0].decode())
            else:
                values.append(features[name].int64_list.value[0])
    return make_dataset(fields, images=images, contexts=contexts)
