"""The format version of model files, checkpoints and galleries."""

from palmjax.errors import PalmjaxError

FORMAT_VERSION = 2


def check_format_version(version: int, origin: object) -> None:
    """Raises `PalmjaxError`, naming `origin`, if `version` is newer than `FORMAT_VERSION`."""
    if version > FORMAT_VERSION:
        raise PalmjaxError(
            f"{origin} has format version {version}; this release reads up to {FORMAT_VERSION}. "
            "Upgrade palmjax to open it."
        )
