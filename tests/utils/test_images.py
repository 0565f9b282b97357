import io
import os
import struct
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from palmjax.errors import PalmjaxError, UnusableImage
from palmjax.utils.files import check_output
from palmjax.utils.images import (
    find_images,
    make_image_kind,
    read_image,
    read_image_size,
    resize_image,
    write_image,
)


@pytest.fixture
def gray(rois):
    return rois[0, 0, :, :96]


@pytest.fixture
def rgb(gray):
    return np.dstack([gray, gray // 2, gray // 3])


def encode_image(pixels, file_format, **options):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, file_format, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "mode"),
    [("a.PNG", "L"), ("a.bmp", "P"), ("a.tiff", "CMYK"), ("手 a.png", "RGBA"), ("a.png", "LA")],
)
def test_lossless_formats_give_the_same_pixels(tmp_path, rois, name, mode):
    Image.fromarray(rois[0, 0]).convert(mode).save(tmp_path / name)
    assert np.array_equal(resize_image(read_image(tmp_path / name), 128, 1)[..., 0], rois[0, 0])


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "GIF", "PPM"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_8_bit_files_decode_exactly_as_in_pillow(rgb, file_format, orientation):
    """Models store digests of decoded pixels, so these must never change."""
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = encode_image(rgb[:24, :16], file_format, exif=exif)
    expected = ImageOps.exif_transpose(Image.open(io.BytesIO(content))).convert("RGB")
    assert np.array_equal(read_image(content), expected)
    assert np.array_equal(read_image(Image.open(io.BytesIO(content))), expected)


@pytest.mark.parametrize(
    "tag",
    [
        struct.pack(">HHI4s", 0x011A, 2, 3, b"72"),  # XResolution as text.
        struct.pack(">HHII", 0x0131, 5, 1, 8),  # Software as a rational.
        struct.pack(">HHII", 0x0128, 4, 1, 2**20),  # ResolutionUnit beyond 16 bits.
    ],
)
def test_orientation_is_applied_despite_a_mistyped_tag(gray, tag):
    orientation = struct.pack(">HHIHH", 0x0112, 3, 1, 6, 0)
    exif = b"Exif\0\0MM\0*\0\0\0\x08\0\2" + orientation + tag + bytes(4)
    expected = np.rot90(read_image(encode_image(gray, "JPEG")), -1)
    assert np.array_equal(read_image(encode_image(gray, "JPEG", exif=exif)), expected)


def test_heic_is_decoded_upright():
    """The file is 96x64 with a red top left quarter, to be rotated clockwise."""
    is_red = read_image(Path(__file__).with_name("rotated.heic"))[..., 0] > 100
    assert is_red.shape == (96, 64) and is_red[:46, 34:].all() and not is_red[50:].any()


def test_corrupt_exif_is_ignored(gray):
    assert np.array_equal(read_image(encode_image(gray, "PNG", exif=b"Exif\0\0garbage!")), gray)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("depth", [8, 10, 12, 14, 16])
def test_16_bit_files_are_scaled_by_their_depth(gray, rgb, suffix, depth):
    for pixels in (gray, rgb):
        samples = np.rint(pixels * ((2**depth - 1) / 255)).astype(np.uint16)
        content = cv2.imencode(suffix, np.atleast_3d(samples)[..., ::-1])[1].tobytes()
        assert np.array_equal(read_image(content), pixels)


def test_a_dark_image_stays_dark_in_16_bits(gray):
    assert np.array_equal(read_image((gray // 20).astype(np.uint16) * 257), gray // 20)


@pytest.mark.parametrize("white", [1, 255, 65535])
def test_float_files_are_scaled_by_their_range(gray, white):
    assert np.array_equal(read_image(encode_image(gray * np.float32(white / 255), "TIFF")), gray)


def test_arrays_of_every_usual_shape_and_dtype(gray, rgb):
    for array in (
        gray[..., None],
        gray[None],
        np.dstack([gray, gray]),
        gray / 255,
        gray.astype(int),
    ):
        assert np.array_equal(read_image(array), gray)
    for array in (np.dstack([rgb, gray]), rgb[None], np.moveaxis(rgb, 2, 0) / np.float32(255)):
        assert np.array_equal(read_image(array), rgb)
    assert read_image(np.array([[True, False]])).tolist() == [[255, 0]]
    assert read_image(np.array([[-0.02, 0.2, 1.03]])).tolist() == [[0, 51, 255]]


def test_bytes_and_file_objects(gray):
    content = encode_image(gray, "PNG")
    reader, writer = os.pipe()
    os.write(writer, encode_image(gray[:8], "PNG"))
    os.close(writer)
    with os.fdopen(reader, "rb") as pipe:
        assert np.array_equal(read_image(pipe), gray[:8])
    file = io.BytesIO(content)
    for source in (content, bytearray(content), memoryview(content), file, file):
        assert np.array_equal(read_image(source), gray)


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (None, "got NoneType"),
        (io.StringIO("text"), "binary mode"),
        (np.zeros((9, 9, 9), np.uint8), r"got uint8 \[9, 9, 9\]"),
        (np.zeros((0, 9)), r"got float64 \[0, 9\]"),
        (np.array([[-1.0, 1.0]]), "span -1 to 1"),
        (np.array([[np.nan, 1.0]]), "span nan"),
    ],
)
def test_other_values_are_refused_with_the_cause(image, message):
    with pytest.raises(PalmjaxError, match=message):
        read_image(image)


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "BMP", "TIFF", "WEBP", "AVIF", "GIF"])
def test_damaged_files_are_unusable(rgb, file_format):
    content = encode_image(rgb, file_format)
    for length in (0, 20, len(content) // 2):
        with pytest.raises(UnusableImage, match="cannot be read") as raised:
            read_image(content[:length])
        assert raised.value.reason == "unreadable"


def test_damaged_avif_and_heif_payloads_are_unusable(rgb):
    content = encode_image(rgb, "AVIF")
    start = content.index(b"mdat") + 4
    for damaged in (
        content[:start].ljust(len(content), b"\xff"),
        content.replace(b"avif", b"heic"),
    ):
        with pytest.raises(UnusableImage, match="cannot be read"):
            read_image(damaged)


def test_running_out_of_memory_is_not_blamed_on_the_image(gray, monkeypatch):
    def raise_memory_error(*_):
        raise MemoryError

    content = encode_image(gray, "PNG")
    monkeypatch.setattr(Image.core, "new", raise_memory_error)
    with pytest.raises(PalmjaxError, match="Out of memory") as raised:
        read_image(content)
    assert not isinstance(raised.value, UnusableImage)


def test_pixel_limit_admits_phone_photos_without_changing_pillow(tmp_path, recwarn):
    for name, height in (("phone", 12240), ("larger", 16320)):
        (tmp_path / name).write_bytes(b"P5 16320 %d 255\n" % height)
    assert read_image_size(tmp_path / "phone") == (16320, 12240) and not recwarn
    with pytest.raises(UnusableImage, match="more than 256,000,000 pixels"):
        read_image(tmp_path / "larger")
    assert Image.MAX_IMAGE_PIXELS < 16320 * 12240 and "HEIF" not in Image.OPEN


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_written_images_are_recognized_by_label(tmp_path, rgb, name):
    path = tmp_path / name
    write_image(path, rgb, "ROI")
    check_output(path, make_image_kind("ROI"))
    with pytest.raises(PalmjaxError, match="not a palmjax drawing"):
        check_output(path, make_image_kind("drawing"))
    Image.fromarray(rgb).save(path)
    with pytest.raises(PalmjaxError, match="not a palmjax ROI"):
        check_output(path, make_image_kind("ROI"))


def test_find_images_sorts_naturally_and_skips_hidden_files(tmp_path):
    for name in ("10.png", "2.PNG", "._2.png", "Thumbs.db", "__MACOSX/1.png", "sub/1.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "sub" / "loop").symlink_to(tmp_path)
    assert [path.name for path in find_images([tmp_path])] == ["2.PNG", "10.png", "1.jpg"]
    with pytest.raises(PalmjaxError, match="does not exist"):
        find_images([tmp_path / "absent"])
