"""Finding the image files in a directory or an archive."""

import contextlib
import os
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from filelock import FileLock
from tqdm import tqdm

from palmjax.errors import PalmjaxError
from palmjax.utils.files import get_cache_directory
from palmjax.utils.fingerprints import compute_fingerprint
from palmjax.utils.images import list_image_files
from palmjax.utils.tables import is_image_name

MAX_EXTRACTED_BYTES = 500 * 2**30
MAX_MEMBER_COUNT = 5_000_000

_ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
_ARCHIVE_ERRORS = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    EOFError,
    KeyError,
    RuntimeError,
)


class ArchiveMember(NamedTuple):
    """A file in an archive."""

    name: str
    byte_count: int
    open_stream: Callable[[], IO[bytes] | None]


def get_file_stamp(path: str | Path) -> tuple[str, int, int, int]:
    """Returns a value that changes whenever the file does."""
    status = os.stat(path)  # noqa: PTH116
    return str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def find_source_images(source: Path) -> dict[str, str]:
    """Lists the images of a directory or an archive. An archive is extracted into the cache.

    Args:
        source: An absolute path.

    Returns:
        The absolute path of each image by its path within `source`, in natural order.

    Raises:
        PalmjaxError: If `source` is a file that cannot be extracted.
    """
    directory = source if source.is_dir() else extract_archive(source)
    prefix_length = len(directory.as_posix().rstrip("/")) + 1
    paths = (path.as_posix() for path in list_image_files(directory))
    return {path[prefix_length:]: path for path in paths}


def list_archives(directory: Path) -> list[Path]:
    """Returns the zip and tar archives that are directly in `directory`."""
    return sorted(p for p in directory.glob("[!.]*") if p.name.lower().endswith(_ARCHIVE_SUFFIXES))


@contextlib.contextmanager
def open_archive(archive: Path) -> Iterator[list[ArchiveMember]]:
    """Yields the image files of a zip or tar archive. Raises `PalmjaxError` if it is damaged."""
    try:
        with contextlib.ExitStack() as stack:
            if zipfile.is_zipfile(archive):
                zip_file = stack.enter_context(zipfile.ZipFile(archive))
                members = [
                    ArchiveMember(info.filename, info.file_size, partial(zip_file.open, info))
                    for info in zip_file.infolist()
                ]
            elif tarfile.is_tarfile(archive):
                tar_file = stack.enter_context(tarfile.open(archive))
                members = [
                    ArchiveMember(info.name, info.size, partial(tar_file.extractfile, info))
                    for info in tar_file
                ]
            else:
                raise PalmjaxError(
                    f"{archive} is not a complete zip or tar archive. Extract it, and give the "
                    "directory."
                )
            yield [
                member._replace(name=member.name.replace("\\", "/").lstrip("/"))
                for member in members
                if is_image_name(member.name)
            ]
    except _ARCHIVE_ERRORS as error:
        raise PalmjaxError(f"{archive} cannot be extracted: {error}") from error


def get_archive_stem(archive: Path) -> str:
    """Returns the name of the directory that `archive` extracts to, which a layout may match."""
    return archive.name.split(".")[0] or "archive"


def extract_archive(archive: Path) -> Path:
    """Extracts the images of `archive` into the cache, once, and returns their directory.

    Only regular files are created, and only inside that directory: a link becomes a copy of the
    member that it names.

    Raises:
        PalmjaxError: If the archive is damaged, too large, or names a path outside itself.
    """
    key = compute_fingerprint(get_file_stamp(archive))
    parent = get_cache_directory() / "archives" / key
    directory, incomplete = parent / get_archive_stem(archive), parent / ".incomplete"
    with FileLock(get_cache_directory() / f"extract-{key}.lock"):
        if not directory.exists():
            shutil.rmtree(parent, ignore_errors=True)  # An interrupted run may have left files.
            incomplete.mkdir(parents=True)
            with open_archive(archive) as members:
                _check_members(archive, members, incomplete)
                for member in tqdm(members, "Extracting", unit="file", leave=False, delay=1):
                    _write_member(member, incomplete / member.name)
            incomplete.rename(directory)
    return directory


def _check_members(archive: Path, members: list[ArchiveMember], directory: Path) -> None:
    for member in members:
        if ".." in PurePosixPath(member.name).parts:
            raise PalmjaxError(f"{archive} cannot be extracted: {member.name} is outside it.")
    byte_count = sum(member.byte_count for member in members)
    max_byte_count = min(MAX_EXTRACTED_BYTES, shutil.disk_usage(directory).free)
    if byte_count > max_byte_count or len(members) > MAX_MEMBER_COUNT:
        raise PalmjaxError(
            f"{archive} extracts to {byte_count / 2**30:.1f} GiB in {len(members):,} files; the "
            f"limit is {max_byte_count / 2**30:.1f} GiB in {MAX_MEMBER_COUNT:,} files."
        )


def _write_member(member: ArchiveMember, path: Path) -> None:
    if stream := member.open_stream():  # A directory has none.
        path.parent.mkdir(parents=True, exist_ok=True)
        with stream, path.open("wb") as file:
            shutil.copyfileobj(stream, file)
