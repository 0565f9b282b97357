"""Reading the embeddings or the scores of a model from any framework."""

import posixpath
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from palmjax.errors import PalmjaxError, format_truncated_list


@dataclass(frozen=True)
class ArrayFile:
    """The arrays of a user's .npz file, with accessors whose errors name the file."""

    path: Path
    arrays: dict[str, np.ndarray]

    @classmethod
    def read(cls, path: Path, required_names: Sequence[str]) -> "ArrayFile":
        """Reads the arrays in `required_names`, and `failed` if the file has it.

        Raises:
            PalmjaxError: If `path` is not an .npz file with those arrays, or they are pickled.
        """
        if not path.is_file():
            raise PalmjaxError(f"{path} does not exist or is not a file.")
        expected = f"expected an .npz file with the arrays {', '.join(required_names)}"
        if not zipfile.is_zipfile(path):
            raise PalmjaxError(f"{path} is not an .npz file; {expected}.")
        arrays = {"failed": np.array([], str)}
        with np.load(path) as file:
            if not set(required_names) <= set(file):
                raise PalmjaxError(f"{path} holds {format_truncated_list(list(file))}; {expected}.")
            for name in {*required_names, "failed"} & set(file):
                try:
                    arrays[name] = file[name]
                except (ValueError, zipfile.BadZipFile) as error:
                    raise PalmjaxError(
                        f"{path}: cannot read the array {name!r} ({error}). Save paths as "
                        "np.array(paths, dtype=str), and numbers with a numeric dtype."
                    ) from error
        return cls(path, arrays)

    def get_paths(self, name: str) -> list[str]:
        """Returns an array of paths, normalized. Raises `PalmjaxError` if any is repeated."""
        array = self.arrays[name]
        if array.ndim != 1 or (array.size and array.dtype.kind not in "SU"):
            raise self._make_shape_error(name, "strings [n]")
        paths = [_normalize_path(p.decode() if isinstance(p, bytes) else p) for p in array.tolist()]
        repeated = [path for path, count in Counter(paths).items() if count > 1]
        self.check_no_rows(repeated, f"are repeated in {name!r}, which must list each image once")
        return paths

    def get_matrix(self, name: str, row_count: int, column_count: int | None = None) -> np.ndarray:
        """Returns a numeric array [row_count, column_count]. None allows any positive width."""
        array = self.arrays[name]
        has_shape = array.ndim == 2 and array.shape == (row_count, column_count or array.shape[1])
        if not has_shape or not array.size or array.dtype.kind not in "biuf":
            raise self._make_shape_error(name, f"numbers [{row_count}, {column_count or 'd'}]")
        return array

    def find_rows(self, name: str, relative_paths: np.ndarray) -> np.ndarray:
        """Finds images in an array of paths.

        Args:
            name: The array. Its paths may have a prefix, such as the source's directory.
            relative_paths: str [n], the images' paths relative to their source.

        Returns:
            int [n], each image's index in the array, or -1 if it is listed in `failed`.

        Raises:
            PalmjaxError: If an image is in neither array, or several paths lead to one image.
        """
        images = {_normalize_path(path): index for index, path in enumerate(relative_paths)}
        paths = self.get_paths(name)
        rows = np.full(len(relative_paths), -2)
        for image, row in self._match_paths(paths, images).items():
            rows[image] = row
        rows[list(self._match_paths(self.get_paths("failed"), images))] = -1
        self.check_no_rows(
            relative_paths[rows == -2].tolist(),
            f"that the protocol scores are missing from {name!r}, which holds paths such as "
            f"{paths[0] if paths else None!r}",
        )
        return rows

    def check_no_rows(self, paths: Sequence[str], problem: str) -> None:
        """Raises a `PalmjaxError` that names `paths` and their `problem`, if there are any."""
        if paths:
            raise PalmjaxError(
                f"{self.path}: {len(paths):,} paths {problem}: {format_truncated_list(paths)}."
            )

    def _match_paths(self, paths: Sequence[str], images: dict[str, int]) -> dict[int, int]:
        """Maps images to the indices of the paths that equal or, failing that, end in theirs."""
        exact = {images[path]: row for row, path in enumerate(paths) if path in images}
        by_suffix: dict[int, list[int]] = {}
        for row, path in enumerate(paths):
            image = next((images[s] for s in _list_suffixes(path) if s in images), None)
            if image is not None and image not in exact:
                by_suffix.setdefault(image, []).append(row)
        repeated = [paths[row] for rows in by_suffix.values() if len(rows) > 1 for row in rows]
        self.check_no_rows(repeated, "are repeated names of the same images")
        return exact | {image: rows[0] for image, rows in by_suffix.items()}

    def _make_shape_error(self, name: str, expected: str) -> PalmjaxError:
        array = self.arrays[name]
        return PalmjaxError(
            f"{self.path}: the array {name!r} is {array.dtype} {list(array.shape)}; "
            f"expected {expected}."
        )


def _normalize_path(path: str) -> str:
    return posixpath.normpath(unicodedata.normalize("NFC", path).replace("\\", "/"))


def _list_suffixes(path: str) -> Iterable[str]:
    parts = path.split("/")
    return ("/".join(parts[start:]) for start in range(len(parts)))
