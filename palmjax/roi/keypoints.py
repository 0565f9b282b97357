"""The 14 key points of the DDH paper: their files, and the square that they define."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from palmjax.errors import PalmjaxError, UnusableImage
from palmjax.roi.box import Box
from palmjax.roi.geometry import rotate_clockwise
from palmjax.utils.files import PathLike
from palmjax.utils.tables import PATH_COLUMNS, is_image_name, iterate_data_rows, read_rows

KEYPOINT_COUNT = 14
SIDE = 3 / 5  # The square's side, in palm widths.
OFFSET = 2 / 5  # From the middle valley to the square's center, in palm widths.

_COORDINATE_COLUMNS = [f"{axis}{index}" for index in range(KEYPOINT_COUNT) for axis in "xy"]

# Where an entry is in its file, the image's path, and the coordinates.
_Entry = tuple[str, str, Any]


def compute_keypoint_box(keypoints: np.ndarray, offset: float = OFFSET) -> Box:
    """Returns the DDH paper's square.

    Args:
        keypoints: float [14, 2], x and y. P0 and P12 are the palm's edges, and P3, P6 and P9 the
            valleys from the index finger on.
        offset: The distance from P6 to the square's center, in palm widths.

    Raises:
        PalmjaxError: If `keypoints` has another shape or is not finite.
        UnusableImage: If the points are degenerate.
    """
    points = np.asarray(keypoints, float)
    if points.shape != (KEYPOINT_COUNT, 2) or not np.isfinite(points).all():
        raise PalmjaxError(
            f"Key points must be {KEYPOINT_COUNT} finite x,y pairs; got shape {points.shape}."
        )
    width = float(np.linalg.norm(points[12] - points[0]))
    down = rotate_clockwise(points[9] - points[3])
    # The palm's edges lie on the wrist's side of the valleys, whichever hand it is.
    down *= np.sign(down @ (points[[0, 12]].mean(0) - points[[3, 6, 9]].mean(0)))
    if not width or not down.any():
        raise UnusableImage(
            "the key points do not outline a palm; check their order", "bad_keypoints"
        )
    down /= np.linalg.norm(down)
    return Box.from_direction(points[6] + offset * width * down, SIDE * width, -down, points)


def read_keypoints(path: PathLike) -> dict[str, np.ndarray]:
    """Reads a key-point file.

    Args:
        path: A table of rows `path,x0,y0,...,x13,y13`, or a JSON object of points by path.

    Returns:
        float [14, 2] for each image path, which is written with forward slashes.

    Raises:
        PalmjaxError: If the file is absent or empty, or an entry is malformed. It names the entry.
    """
    path = Path(path)
    if not path.is_file():
        raise PalmjaxError(f"The key-point file {path} does not exist.")
    entries = (
        _read_json_entries(path) if path.suffix.lower() == ".json" else _read_csv_entries(path)
    )
    keypoints: dict[str, np.ndarray] = {}
    for location, name, values in entries:
        name = name.strip().replace("\\", "/").removeprefix("./")
        points = _parse_points(values, location)
        if not is_image_name(name):
            raise PalmjaxError(f"{location}: {name!r} is not an image's name with its extension.")
        if not np.array_equal(keypoints.setdefault(name, points), points):
            raise PalmjaxError(f"{location}: {name} was already given other key points.")
    if not keypoints:
        raise PalmjaxError(
            f"{path} holds no key points. Expected rows of NAME.jpg,x0,y0,...,x13,y13."
        )
    return keypoints


def _parse_points(values: Any, location: str) -> np.ndarray:
    expected = f"{location}: expected {KEYPOINT_COUNT} x,y pairs"
    try:
        points = np.array(values, float)
    except (TypeError, ValueError) as error:
        raise PalmjaxError(f"{expected} of numbers ({error}).") from error
    if points.shape not in ((KEYPOINT_COUNT, 2), (2 * KEYPOINT_COUNT,)):
        raise PalmjaxError(f"{expected}, found {' x '.join(map(str, points.shape or [1]))} values.")
    if not np.isfinite(points).all():
        raise PalmjaxError(f"{expected}, but one value is missing or infinite.")
    return points.reshape(KEYPOINT_COUNT, 2)


def _read_json_entries(path: Path) -> Iterator[_Entry]:
    try:
        table = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise PalmjaxError(f"{path} is not valid JSON ({error}).") from error
    if not isinstance(table, dict):
        raise PalmjaxError(f'{path} must hold one object: {{"image path": [[x0, y0], ...]}}.')
    for name, values in table.items():
        yield f"{path}, entry {name!r}", name, values


def _read_csv_entries(path: Path) -> Iterator[_Entry]:
    rows = iterate_data_rows(read_rows(path), set(_COORDINATE_COLUMNS).issubset)
    for line_number, cells, columns in rows:
        if columns:
            others = [name for name in columns if name and name not in _COORDINATE_COLUMNS]
            path_column = min(others, key=lambda name: name not in PATH_COLUMNS, default="")
            row = dict(zip(columns, cells, strict=False))
            cells = [row.get(name, "") for name in (path_column, *_COORDINATE_COLUMNS)]
        name, *values = list(filter(None, cells)) or [""]
        location = f"{path}, line {line_number}"
        yield location, name, [_normalize_number(value, location) for value in values]


def _normalize_number(text: str, location: str) -> str:
    """Removes a thousands separator, and replaces a decimal comma."""
    if re.fullmatch(r"[1-9],\d{3}", text):
        raise PalmjaxError(f"{location}: {text} is ambiguous; write it without a comma.")
    return re.sub(r"(?<=\d)(\s(?=\d{3}\b)|[.,](?=\d{3}[.,]))", "", text).replace(",", ".")
