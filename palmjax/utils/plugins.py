"""Importing users' Python files: configs, networks, losses and TFDS builders."""

import functools
import sys
import traceback
import types
from pathlib import Path

from palmjax.errors import PalmjaxError
from palmjax.utils.files import PathLike


def import_python_file(path: PathLike) -> types.ModuleType:
    """Executes a Python file as a module, once for each version of its text.

    Args:
        path: The file. It may be anywhere, and can import modules from its own directory.

    Returns:
        The module.

    Raises:
        PalmjaxError: If the file does not exist or raises. The message names the line.
    """
    path = Path(path).expanduser()
    if not path.is_file():
        raise PalmjaxError(f"The Python file {path} does not exist.")
    return _execute_source(path.resolve(), path.read_bytes())


@functools.cache
def _execute_source(path: Path, source: bytes) -> types.ModuleType:
    module = types.ModuleType(f"palmjax_plugin_{path.stem}_{len(sys.modules)}".replace(".", "_"))
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # Dataclasses, Flax and TFDS look their classes up here.
    sys.path.append(str(path.parent))
    try:
        exec(compile(source, path, "exec"), vars(module))
    except Exception as error:
        raise make_user_code_error(path, error) from error
    finally:
        sys.path.remove(str(path.parent))
    return module


def make_user_code_error(path: PathLike, error: Exception) -> PalmjaxError:
    """Returns an error that names the last line of `path` in the traceback of `error`."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [f", line {frame.lineno}" for frame in frames if frame.filename == str(path)]
    kind = "" if isinstance(error, PalmjaxError) else f"{type(error).__name__}: "
    return PalmjaxError(f"{path}{lines[-1] if lines else ''}: {kind}{error}")
