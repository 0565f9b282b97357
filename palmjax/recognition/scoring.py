"""Distances between image files: one pair, or every probe against every gallery image."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from palmjax.encoders.base import Encoder
from palmjax.encoders.calibration import Calibration, is_calibrated
from palmjax.errors import PalmjaxError, UnusableImage
from palmjax.recognition.explanation import check_explanation_path, write_pair_explanation
from palmjax.recognition.templates import EncodedImages, encode_images, encode_palm
from palmjax.utils.batching import map_batches
from palmjax.utils.files import FileKind, check_output, make_table_kind, write_atomically
from palmjax.utils.images import find_images
from palmjax.utils.tables import escape_spreadsheet_text, write_csv

_CSV_COLUMNS = ("probe", "gallery", "distance")
_KIND_BY_SUFFIX = {
    ".npz": FileKind("a palmjax score matrix", rb"PK\x03\x04.{26}distance\.npy"),
    ".csv": make_table_kind("a palmjax score table", _CSV_COLUMNS),
}


@dataclass(frozen=True)
class ScoreSummary:
    """What `score_files` wrote.

    Attributes:
        output: The file.
        probes: The number of usable probe images.
        gallery: The number of usable gallery images.
        failed: The reason for each failure to acquire, by path.
    """

    output: str
    probes: int
    gallery: int
    failed: dict[str, str]


@dataclass(frozen=True)
class Comparison:
    """The result of `compare_files`. An uncalibrated model gives only `distance`.

    Attributes:
        distance: Lower is closer.
        far: The rate at which impostor pairs are at most this far apart.
        extrapolated: Whether `far` is below what the calibration could measure.
    """

    distance: float
    far: float | None = None
    extrapolated: bool | None = None


def score_files(
    encoder: Encoder, gallery_path: Path, probe_path: Path, output: Path, cropped: bool
) -> ScoreSummary:
    """Writes the distance from every probe image to every gallery image.

    Args:
        encoder: The model.
        gallery_path: An image, or a directory of images.
        probe_path: Likewise.
        output: A .npz or .csv file.
        cropped: Whether the images are ROIs rather than whole hands.

    Raises:
        PalmjaxError: If `output` cannot be replaced, or if either side has no usable image.
    """
    suffix = output.suffix.lower()
    if suffix not in _KIND_BY_SUFFIX:
        raise PalmjaxError(f"The output must end in .npz or .csv; got {output.name}.")
    gallery_paths, probe_paths = find_images([gallery_path]), find_images([probe_path])
    check_output(output, _KIND_BY_SUFFIX[suffix], [gallery_path, probe_path])
    gallery = probes = _encode_files(encoder, gallery_paths, cropped, "gallery")
    if probe_paths != gallery_paths:
        probes = _encode_files(encoder, probe_paths, cropped, "probe")
    distances = map_batches(
        lambda batch: encoder.distance(batch, gallery.templates[:, 0]),
        probes.templates[:, 0],
        description="Scoring",
    )
    failed = gallery.failed | probes.failed
    if suffix == ".csv":
        _write_score_table(output, probes.names, gallery.names, distances)
    else:
        with write_atomically(output) as temporary_path, temporary_path.open("wb") as file:
            np.savez(
                file,
                distance=distances,
                probe=probes.names,
                gallery=gallery.names,
                failed=np.array(list(failed), str),
            )
    return ScoreSummary(str(output), len(probes.names), len(gallery.names), failed)


def compare_files(
    encoder: Encoder, first: Path, second: Path, cropped: bool, explain: Path | None = None
) -> Comparison:
    """Compares two image files.

    Args:
        encoder: The model.
        first: The probe.
        second: The reference.
        cropped: Whether the images are ROIs rather than whole hands.
        explain: A .png or .jpg file for a picture of both palms and their agreement.

    Raises:
        UnusableImage: For a failure to acquire, naming the file.
        PalmjaxError: If `explain` cannot be replaced.
    """
    if explain:
        check_explanation_path(explain, [first, second])
    palms = []
    for path in (first, second):
        try:
            palms.append(encode_palm(encoder, path, cropped))
        except UnusableImage as error:
            raise UnusableImage(f"{path}: {error}", error.reason, error.value) from error
    if explain:
        write_pair_explanation(explain, encoder, *palms)
    integer_distance = encoder.distance.compute_on_host(*(p.templates for p in palms)).item()
    distance = integer_distance * encoder.distance.scale
    if not is_calibrated(encoder):
        return Comparison(distance)
    calibration = Calibration.from_encoder(encoder)
    far = calibration.get_far(integer_distance)
    return Comparison(distance, far, far < calibration.min_measured_far)


def _encode_files(encoder: Encoder, paths: list[Path], cropped: bool, role: str) -> EncodedImages:
    encoded = encode_images(encoder, paths, cropped)
    if not encoded.names:
        hint = "" if cropped else " If these are ROIs already, add --cropped."
        raise PalmjaxError(f"No {role} image gave a template. {encoded.format_failures()}.{hint}")
    return encoded


def _write_score_table(
    output: Path, probe_names: list[str], gallery_names: list[str], distances: np.ndarray
) -> None:
    gallery_names = list(map(escape_spreadsheet_text, gallery_names))
    rows = (
        (probe_name, gallery_name, f"{distance:.9g}")
        for probe_name, row in zip(
            map(escape_spreadsheet_text, probe_names), distances, strict=True
        )
        for gallery_name, distance in zip(gallery_names, row.tolist(), strict=True)
    )
    write_csv(output, _CSV_COLUMNS, rows)
