"""An allocator setting that keeps XLA's freed buffers mapped between steps."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8


def keep_freed_memory() -> None:
    """Stops glibc from unmapping large buffers, which XLA would fault in again on every step.

    It changes the whole process, and works best before JAX has started its threads. The command
    line calls it; a Python program may.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_ARENA_MAX, 1)
        mallopt(_MMAP_MAX, 0)
        mallopt(_TRIM_THRESHOLD, -1)
