"""Filtering lines that native libraries write to standard error and offer no setting for.

It redirects a file descriptor of the whole process, so only the command line enables it.
"""

import contextlib
import os
import tempfile
import threading
from collections.abc import Iterator

_is_enabled = threading.Event()
_redirection_lock = threading.Lock()


def enable_filtering() -> None:
    """Makes `filter_stderr` take effect for the rest of the process."""
    _is_enabled.set()


@contextlib.contextmanager
def filter_stderr(prefix: bytes) -> Iterator[None]:
    """Drops the lines that start with `prefix` and forwards the others, if filtering is enabled."""
    if not _is_enabled.is_set():
        yield
        return
    with _redirection_lock, os.fdopen(os.dup(2), "wb") as stderr, tempfile.TemporaryFile() as log:
        os.dup2(log.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr.fileno(), 2)
            log.seek(0)
            stderr.writelines(line for line in log if not line.startswith(prefix))
