"""Writing the ROIs of whole-hand images to a directory."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from tqdm import tqdm

from palmjax import roi
from palmjax.errors import PalmjaxError, UnusableImage
from palmjax.utils.files import PathLike, check_output, join_inside
from palmjax.utils.images import find_images, lookup_by_path_suffix, make_image_kind, write_image

_ROI_LABEL, _DRAWING_LABEL = "ROI", "drawing"


@dataclass(frozen=True)
class CropSummary:
    """What `crop_files` wrote.

    Attributes:
        output: The directory of the ROIs.
        written: The number of ROIs.
        failed: The reason for each failure to acquire, by path.
    """

    output: str
    written: int
    failed: dict[str, str]


def crop_files(
    inputs: Sequence[Path],
    output_directory: Path,
    size: int,
    drawing_directory: Path | None = None,
    keypoints: PathLike | None = None,
) -> CropSummary:
    """Writes the ROI of each image as a PNG, mirroring the inputs' directory tree.

    Args:
        inputs: Images, or directories of images.
        output_directory: Receives the ROIs. If it is below an input, it is not read.
        size: The side of an ROI in pixels.
        drawing_directory: Receives a picture of each image's key points and box.
        keypoints: A CSV or JSON file of 14 key points for each image.

    Raises:
        PalmjaxError: Before anything is written, if an output would replace anything but an earlier
            output of its kind, or would lie outside its directory.
    """
    directories = {_ROI_LABEL: output_directory}
    if drawing_directory:
        directories[_DRAWING_LABEL] = drawing_directory
    relative_outputs = _map_to_relative_outputs(inputs, list(directories.values()))
    _check_outputs(relative_outputs, directories)
    keypoints_by_path = roi.read_keypoints(keypoints) if keypoints else {}

    def crop_file(path: Path) -> str | None:
        try:
            hand = roi.extract_roi(path, size, lookup_by_path_suffix(keypoints_by_path, path))
        except UnusableImage as error:
            return str(error)
        write_image(output_directory / relative_outputs[path], hand.pixels, _ROI_LABEL)
        if drawing_directory:
            drawing = roi.draw_roi(hand)
            write_image(drawing_directory / relative_outputs[path], drawing, _DRAWING_LABEL)
        return None

    paths = list(relative_outputs)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        failures = tqdm(pool.map(crop_file, paths), "Cropping", len(paths), leave=False, delay=1)
        failed = {str(path): text for path, text in zip(paths, failures, strict=True) if text}
    return CropSummary(str(output_directory), len(paths) - len(failed), failed)


def _check_outputs(relative_outputs: Mapping[Path, Path], directories: Mapping[str, Path]) -> None:
    used_paths = {path.resolve() for path in relative_outputs}
    for label, directory in directories.items():
        kind = make_image_kind(label)
        for path, relative_output in relative_outputs.items():
            output = join_inside(directory, relative_output)
            check_output(output, kind, [path])
            if output.resolve() in used_paths:
                raise PalmjaxError(f"The output {output} is also an input or another output.")
            used_paths.add(output.resolve())


def _map_to_relative_outputs(
    inputs: Sequence[Path], output_directories: Sequence[Path]
) -> dict[Path, Path]:
    """Maps each image to its output's relative path, which keeps the suffix if stems collide."""
    inputs = [_make_absolute(path) for path in inputs]
    output_directories = [_make_absolute(path) for path in output_directories]
    root = os.path.commonpath([path if path.is_dir() else path.parent for path in inputs])
    paths = dict.fromkeys(
        path
        for source in inputs
        for path in find_images([source])
        if not any(source in out.parents and out in path.parents for out in output_directories)
    )
    stem_counts = Counter(str(path.with_suffix("")).casefold() for path in paths)
    outputs = {}
    for path in paths:
        collides = stem_counts[str(path.with_suffix("")).casefold()] > 1
        name = f"{path.name if collides else path.stem}.png"
        outputs[path] = path.relative_to(root).with_name(name)
    return outputs


def _make_absolute(path: Path) -> Path:
    """Resolves `..` as the file system does, but keeps the name of a link to an image."""
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name
