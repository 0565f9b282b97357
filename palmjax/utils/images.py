"""Finding, reading, resizing and writing images.

An image gives the same pixels however it was saved or passed. No setting of Pillow is changed.
"""

import contextlib
import io
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import cv2
import numpy as np
from PIL import ExifTags, Image, PngImagePlugin

from palmjax.errors import PalmjaxError, UnusableImage
from palmjax.utils.files import FileKind, PathLike, write_atomically

EncodedImage = bytes | bytearray | memoryview
ImageSource = PathLike | EncodedImage | IO[bytes] | Image.Image | np.ndarray

MAX_PIXELS = 256 * 10**6  # Phones take 200 megapixels, which exceeds Pillow's default limit.
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp"}
    | {".heic", ".heif", ".avif", ".pgm", ".ppm", ".gif"}
)
MAX_CHANNELS = 4

_PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "GIF", "TIFF", "WEBP", "AVIF")
_BIT_DEPTHS = (8, 10, 12, 14, 16, 24, 32)
_FLOAT_OVERSHOOT = 0.25  # Interpolation leaves floats outside their range, by up to this fraction.
_TRANSPOSE_BY_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def make_natural_sort_key(name: object) -> list[str | int]:
    """Returns a case-insensitive sort key that orders `2.png` before `10.png`."""
    parts = re.split(r"(\d+)", str(name).casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def list_image_files(directory: Path) -> list[Path]:
    """Returns the images below `directory` in natural order, without hidden files or `__MACOSX`."""
    image_paths, visited = [], set()
    for parent, subdirectories, names in os.walk(directory, followlinks=True):
        real_path = os.path.realpath(parent)
        if real_path in visited:  # A symbolic link to a directory that is already listed.
            subdirectories.clear()
            continue
        visited.add(real_path)
        subdirectories[:] = sorted(
            name for name in subdirectories if not name.startswith(".") and name != "__MACOSX"
        )
        paths = (Path(parent, name) for name in names if not name.startswith("."))
        image_paths += [path for path in paths if path.suffix.lower() in SUFFIXES]
    return sorted(image_paths, key=make_natural_sort_key)


def find_images(paths: Iterable[PathLike]) -> list[Path]:
    """Returns `paths` with each directory replaced by the images below it.

    Raises:
        PalmjaxError: If a path does not exist, or is a directory without images.
    """
    image_paths = []
    for path in map(Path, paths):
        if not path.exists():
            raise PalmjaxError(f"{path} does not exist.")
        images = list_image_files(path) if path.is_dir() else [path]
        if not images:
            raise PalmjaxError(f"{path} holds no images.")
        image_paths += images
    return image_paths


def lookup_by_path_suffix(table: Mapping[str, np.ndarray], path: Path) -> np.ndarray | None:
    """Returns the value whose key is the longest run of trailing components of `path`, or None."""
    suffixes = (Path(*path.parts[start:]).as_posix() for start in range(len(path.parts)))
    return next((table[name] for name in suffixes if name in table), None) if table else None


def buffer_image(image: ImageSource) -> ImageSource:
    """Reads a file object whole, so that it can be decoded twice. Returns others unchanged."""
    if not hasattr(image, "read"):
        return image
    with contextlib.suppress(AttributeError, OSError):  # Pipes and responses cannot seek.
        image.seek(0)  # type: ignore[union-attr]
    if isinstance(image, io.TextIOBase):
        raise PalmjaxError("A file object that holds an image must be opened in binary mode.")
    return image.read()


def read_image(image: ImageSource, min_side: int | None = None) -> np.ndarray:
    """Converts any image to upright 8-bit pixels. An alpha channel is dropped.

    Args:
        image: A path, the bytes of a file, a binary file object, a PIL image, or an array [h, w],
            [h, w, c] or [c, h, w] of 1 to 4 channels in RGBA order. Integers may use 8 to 32 bits
            of their dtype, and floats may also span [0, 1].
        min_side: Allows a JPEG to be decoded smaller, and faster, down to this shorter side.

    Returns:
        uint8 [h, w] for a grayscale image, and [h, w, 3] otherwise.

    Raises:
        UnusableImage: With reason "unreadable", if the file cannot be decoded or the values are
            not intensities.
        PalmjaxError: If `image` has another type or shape, or if memory runs out.
    """
    image = buffer_image(image)
    if isinstance(image, Image.Image):
        with _convert_decoder_errors():
            return _convert_pil_image(image)
    if not isinstance(image, str | os.PathLike | EncodedImage):
        return _convert_array(image)
    with _open_image(image) as (decoder, file):
        if decoder.mode in ("RGB", "RGBA") and re.search(r";16[BLN]", str(decoder.tile[:1])):
            file.seek(0)  # Pillow keeps only the high byte of 16-bit color.
            flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR_RGB
            return _convert_array(cv2.imdecode(np.frombuffer(file.read(), np.uint8), flags))
        if min_side:
            decoder.draft(None, (min_side, min_side))
        return _convert_pil_image(decoder)


def read_image_size(path: PathLike) -> tuple[int, int]:
    """Returns the stored width and height without decoding. Raises as `read_image` does."""
    with _open_image(path) as (decoder, _):
        return decoder.size


@contextlib.contextmanager
def _convert_decoder_errors() -> Iterator[None]:
    try:
        yield
    except MemoryError as error:  # Not an `UnusableImage`, since the image may be fine.
        raise PalmjaxError("Out of memory while decoding an image.") from error
    except UnusableImage:
        raise
    except Exception as error:  # Decoders raise many types for a damaged file.
        raise _make_unreadable_error(error) from error


def _make_unreadable_error(cause: object) -> UnusableImage:
    return UnusableImage(f"cannot be read as an image ({str(cause).strip()})", "unreadable")


@contextlib.contextmanager
def _open_image(source: PathLike | EncodedImage) -> Iterator[tuple[Any, IO[bytes]]]:
    with (
        _convert_decoder_errors(),
        io.BytesIO(source) if isinstance(source, EncodedImage) else Path(source).open("rb") as file,
    ):
        seekable_file = file if file.seekable() else io.BytesIO(file.read())
        decoder = _create_decoder(seekable_file)
        if decoder.width * decoder.height > MAX_PIXELS:
            raise ValueError(f"it has more than {MAX_PIXELS:,} pixels")
        yield decoder, seekable_file


def _create_decoder(file: IO[bytes]) -> Image.Image:
    """Replaces `Image.open`, whose pixel limit and list of formats are process-wide settings."""
    prefix = file.read(32)
    file.seek(0)
    if prefix[4:8] == b"ftyp" and b"avif" not in prefix:
        from pi_heif.as_plugin import HeifImageFile

        return HeifImageFile(file)
    Image.preinit()
    for name in _PILLOW_FORMATS:
        if name not in Image.OPEN:
            Image.init()
        create, accept = Image.OPEN[name]
        if accept and accept(prefix):
            return create(file, "")
    raise ValueError("it is not in a supported format")


def _convert_pil_image(image: Image.Image) -> np.ndarray:
    image.load()  # A TIFF applies and removes its orientation here.
    transpose = None
    # `ImageOps.exif_transpose` also rewrites the other tags, and fails on any mistyped one.
    with contextlib.suppress(Exception):
        transpose = _TRANSPOSE_BY_ORIENTATION.get(image.getexif()[ExifTags.Base.Orientation])
    if transpose is not None:
        image = image.transpose(transpose)
    if image.mode.startswith(("I", "F")):  # Pillow's conversion would clip rather than scale.
        return _scale_to_uint8(np.asarray(image))
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    return np.asarray(image if image.mode == mode else image.convert(mode))


def _convert_array(image: Any) -> np.ndarray:
    if not hasattr(image, "__array__"):
        raise PalmjaxError(
            "An image must be a path, bytes, a binary file object, a PIL image or an array; "
            f"got {type(image).__name__}."
        )
    pixels = array = np.asarray(image)
    if pixels.ndim == 4 and len(pixels) == 1:
        pixels = pixels[0]
    if pixels.ndim == 3 and len(pixels) in (1, 3, 4) and pixels.shape[2] > MAX_CHANNELS:
        pixels = np.moveaxis(pixels, 0, -1)
    is_image = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= MAX_CHANNELS)
    if not is_image or not pixels.size or pixels.dtype.kind not in "buif":
        raise PalmjaxError(
            "An image array must be numeric, with shape [h, w] or [h, w, 1 to 4]; "
            f"got {array.dtype} {list(array.shape)}."
        )
    if pixels.ndim == 3:
        pixels = pixels[..., 0] if pixels.shape[2] < 3 else pixels[..., :3]
    return np.ascontiguousarray(_scale_to_uint8(pixels))


def _scale_to_uint8(pixels: np.ndarray) -> np.ndarray:
    """Scales by the smallest usual range that holds the values: files do not state their depth."""
    if pixels.dtype == np.uint8:
        return pixels
    low, high = float(pixels.min()), float(pixels.max())
    ranges, overshoot = [2**depth - 1 for depth in _BIT_DEPTHS], 0.0
    if pixels.dtype.kind in "bf":
        ranges, overshoot = [1, *ranges], _FLOAT_OVERSHOOT
    elif pixels.itemsize > 1 and not (pixels % 257).any():  # 8 bits expanded to 16, however dark.
        ranges = [2**16 - 1]
    white = next((limit for limit in ranges if high <= limit * (1 + overshoot)), None)
    if white is None or low < -overshoot * white:
        raise _make_unreadable_error(f"its values span {low:g} to {high:g}; expected intensities")
    return np.rint(np.clip(pixels.astype(np.float32) * (255 / white), 0, 255)).astype(np.uint8)


def resize_image(image: np.ndarray, size: int, channels: int) -> np.ndarray:
    """Converts uint8 [h, w] or [h, w, 1 or 3] to a read-only uint8 [size, size, channels]."""
    if image.ndim == 3 and image.shape[2] == 3 and channels == 1:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    if image.shape[:2] != (size, size):
        is_downscale = min(image.shape[:2]) >= size
        interpolation = cv2.INTER_AREA if is_downscale else cv2.INTER_CUBIC
        image = cv2.resize(image, (size, size), interpolation=interpolation)
    return np.broadcast_to(image.reshape(size, size, -1), (size, size, channels))


def make_image_kind(label: str) -> FileKind:
    """Returns the kind of the PNG and JPEG files that `write_image` wrote with `label`."""
    comment = re.escape(_format_comment(label).encode())
    signature = rb"(\x89PNG.{33}tEXtComment\x00|\xff\xd8.{18}\xff\xfe..)" + comment
    return FileKind(f"a palmjax {label}", signature)


def write_image(path: PathLike, pixels: np.ndarray, label: str = "image") -> None:
    """Writes an image atomically, readable by its owner only.

    Args:
        path: The output. Its suffix selects the format.
        pixels: uint8 [h, w] or [h, w, 3].
        label: What the image is. It is stored as a comment, by which `make_image_kind` tells an
            earlier output from a photo.
    """
    png_info = PngImagePlugin.PngInfo()
    png_info.add_text("Comment", _format_comment(label))
    with write_atomically(path, private=True) as temporary_path:
        Image.fromarray(pixels).save(
            temporary_path, pnginfo=png_info, comment=_format_comment(label)
        )


def _format_comment(label: str) -> str:
    return f"palmjax {label}."
