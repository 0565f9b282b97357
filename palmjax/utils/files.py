"""The cache directory, and the one way to write an output.

A command calls `check_output` before it starts work, and writes through `write_atomically`.
"""

import contextlib
import json
import os
import re
import stat
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from palmjax.errors import PalmjaxError

PathLike = str | os.PathLike[str]

_HEADER_BYTES = 4096


@dataclass(frozen=True)
class FileKind:
    """A kind of file, recognized by its content.

    Attributes:
        description: A noun phrase with its article, for error messages.
        signature: A regular expression that matches at the start of the file.
    """

    description: str
    signature: bytes

    def matches(self, header: bytes) -> bool:
        """Returns whether a file that starts with `header` is of this kind."""
        return re.match(self.signature, header, re.DOTALL) is not None


MODEL = FileKind("a palmjax model", rb'.{8}\{"__metadata__":\{"palmjax"')
ONNX = FileKind("an ONNX graph", rb"\x08[\x01-\x1f][\x12\x1a\x22\x28\x32\x3a]")
HTML = FileKind("an HTML page", rb"(?i)<!doctype html")
PDF = FileKind("a PDF document", rb"%PDF-")
GALLERY = FileKind("a gallery or another SQLite database", rb"SQLite format 3\x00")
_KNOWN_KINDS = (
    GALLERY,
    FileKind("a safetensors file", rb'.{4}\x00{4}\{"'),
    FileKind("a zip or .npz archive", rb"PK\x03\x04"),
    FileKind(
        "an image",
        rb"\x89PNG|\xff\xd8\xff|BM.{4}\x00{4}|II[*+]\x00|MM\x00[*+]|RIFF.{4}WEBP|.{4}ftyp"
        rb"|GIF8[79]a|P[1-6]\s",
    ),
    ONNX,
    HTML,
    PDF,
)


def make_table_kind(description: str, columns: Sequence[str]) -> FileKind:
    """Returns the kind of the CSV files whose header starts with `columns`."""
    return FileKind(description, re.escape(",".join(columns).encode()) + rb"[,\r\n]")


def check_output(path: PathLike, kind: FileKind, inputs: Iterable[object] = ()) -> None:
    """Checks that writing a file of `kind` to `path` would lose nothing but an earlier output.

    Args:
        path: The output. It may be absent, empty, or a file of `kind`.
        kind: What will be written.
        inputs: What the command reads. Elements that are not paths of existing files are ignored.
            Files are compared by inode, which covers links and case-insensitive file systems.

    Raises:
        PalmjaxError: If `path` is one of `inputs`, is not a regular file, or is of another kind.
    """
    path = Path(path)
    header = read_header(path)
    if path.exists():
        for source in inputs:
            is_file = isinstance(source, str | os.PathLike) and Path(source).is_file()
            if is_file and path.samefile(source):  # type: ignore[arg-type]
                raise _make_overwrite_error(path, "is also an input")
    if header and not kind.matches(header):
        raise _make_overwrite_error(path, f"exists and is not {kind.description}")


def join_inside(directory: PathLike, relative_path: PathLike) -> Path:
    """Returns `directory / relative_path`.

    Raises:
        PalmjaxError: If `..`, an absolute path or a symbolic link leads out of `directory`.
    """
    path = Path(directory, relative_path)
    if not path.resolve().is_relative_to(Path(directory).resolve()):
        raise PalmjaxError(f"The output {path} resolves to a path outside {directory}.")
    return path


@contextlib.contextmanager
def write_atomically(path: PathLike, *, private: bool = False) -> Iterator[Path]:
    """Yields an empty temporary file that replaces `path` if the block succeeds.

    Args:
        path: The output. Its parent directories are created. The temporary file has its suffix.
        private: Whether only the owner can read the file, from its creation on. Required for
            anything that shows a palm.

    Raises:
        PalmjaxError: If `path` is not a regular file, or has another format than the new content.
    """
    path = Path(path)
    read_header(path)  # Rejects a directory or a device before anything is written.
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{os.urandom(8).hex()}{path.suffix}")
    temporary_path.touch(0o600 if private else 0o666, exist_ok=False)
    try:
        yield temporary_path
        if header := read_header(path):
            old_format, new_format = map(_describe_format, (header, read_header(temporary_path)))
            if old_format != new_format:
                raise _make_overwrite_error(path, f"exists and is {old_format}")
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text(path: PathLike, text: str, *, private: bool = False) -> None:
    """Writes `text` as UTF-8, through `write_atomically`."""
    with write_atomically(path, private=private) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: PathLike, value: Any) -> None:
    """Writes `value` as strict JSON, through `write_atomically`."""
    write_text(path, json.dumps(value, indent=2, allow_nan=False) + "\n")


def read_json(path: PathLike) -> dict[str, Any] | None:
    """Returns the JSON object in `path`, or None if the file is absent or holds anything else."""
    try:
        value = json.loads(Path(path).read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    return value if isinstance(value, dict) else None


def read_header(path: Path) -> bytes:
    """Returns the first bytes of an output, which are empty if it is absent."""
    if not path.exists():
        return b""
    if not path.is_file():
        raise _make_overwrite_error(path, "is a directory or a device")
    with path.open("rb") as file:
        return file.read(_HEADER_BYTES)


def _describe_format(header: bytes) -> str:
    descriptions = (kind.description for kind in _KNOWN_KINDS if kind.matches(header))
    return next(descriptions, "a file of another kind")


def _make_overwrite_error(path: Path, cause: str) -> PalmjaxError:
    return PalmjaxError(f"The output {path} {cause}. It was not replaced; choose another path.")


def get_cache_directory() -> Path:
    """Returns a writable, owner-only directory for everything that can be computed again.

    It is `$PALMJAX_CACHE`, or `palmjax` under `$XDG_CACHE_HOME` or `~/.cache`. Where that is not
    writable, it is a directory of this user's under the system's temporary directory.

    Raises:
        PalmjaxError: If neither is usable.
    """
    with contextlib.suppress(OSError, RuntimeError):  # RuntimeError: the user has no home.
        directory = _get_configured_cache_directory()
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.access(directory, os.W_OK):
            return directory
    with contextlib.suppress(OSError):
        directory = Path(tempfile.gettempdir(), f"palmjax-cache-{os.getuid()}")
        directory.mkdir(mode=0o700, exist_ok=True)
        status = directory.lstat()  # Another user could have created it first.
        if status.st_uid == os.getuid() and status.st_mode & 0o170077 == stat.S_IFDIR:
            return directory
    raise PalmjaxError("No cache directory is writable. Set PALMJAX_CACHE to one that is.")


def find_cache_entry(name: str) -> Path:
    """Returns the path of `name` in the cache, preferring one that exists in a read-only cache."""
    with contextlib.suppress(OSError, RuntimeError):
        if (path := _get_configured_cache_directory() / name).exists():
            return path
    return get_cache_directory() / name


def _get_configured_cache_directory() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "palmjax")
    return Path(os.environ.get("PALMJAX_CACHE") or default).expanduser()
