"""Every process-wide change that the command line makes. Importing the library makes none."""

import atexit
import gc
import logging
import os
import sys
from typing import Any

from palmjax.training.memory import keep_freed_memory
from palmjax.utils import native_logs
from palmjax.utils.files import get_cache_directory


def configure_process() -> None:
    """Sets up logging and garbage collection for any command."""
    logger = logging.getLogger("palmjax")
    logger.handlers, logger.propagate = [logging.StreamHandler()], False
    logger.setLevel(logging.INFO)
    # After a failed save, which has its own message, Orbax logs a traceback and abandons writes.
    logging.getLogger("absl").disabled = True
    sys.unraisablehook = _filter_unraisable_exception
    native_logs.enable_filtering()

    gc.set_threshold(100_000)  # Collecting during imports and at exit is a third of a short run.
    atexit.register(gc.freeze)


def configure_jax_process() -> None:
    """Sets up the allocator and JAX's compilation cache, for commands that train or evaluate."""
    keep_freed_memory()

    import jax

    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        jax.config.update("jax_compilation_cache_dir", str(get_cache_directory() / "jax"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def _filter_unraisable_exception(unraisable: Any) -> None:
    if str(unraisable.exc_value) != "Event loop is closed":
        sys.__unraisablehook__(unraisable)
