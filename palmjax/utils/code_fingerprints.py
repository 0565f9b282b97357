"""Fingerprints of users' functions and classes, so that editing one makes a new experiment."""

import functools
import inspect
import site
import sys
import sysconfig
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from palmjax.utils.fingerprints import compute_fingerprint

_LIBRARY_DIRECTORIES = (
    Path(__file__).resolve().parents[1],
    *(
        Path(path).resolve()
        for path in (
            sysconfig.get_path("stdlib"),
            *site.getsitepackages(),
            site.getusersitepackages(),
        )
    ),
)


def compute_code_fingerprint(*definitions: Any) -> str:
    """Hashes the bytecode and the constants of user code, and of the user code that it refers to.

    Comments, docstrings, line numbers and unrelated definitions in the same file do not count.
    Installed libraries and palmjax itself count by name only.

    Args:
        *definitions: Functions and classes.

    Returns:
        The hash, or "" if none of `definitions` is user code.
    """
    definitions = tuple(each for each in definitions if _is_user_code(each))
    return compute_fingerprint(*_describe_value(definitions, {})) if definitions else ""


def _is_user_code(value: Any) -> bool:
    if isinstance(value, functools.partial):
        return True
    module = value if inspect.ismodule(value) else sys.modules.get(getattr(value, "__module__", ""))
    if (path := getattr(module, "__file__", None)) is None:  # A notebook, or a built-in module.
        return module is None or module.__name__ == "__main__"
    return not any(Path(path).resolve().is_relative_to(root) for root in _LIBRARY_DIRECTORIES)


def _describe_value(value: Any, visited: dict[int, Any]) -> Iterator[Any]:
    if isinstance(value, str | bytes | int | float | complex | Path | None):
        yield repr(value)
    elif id(value) not in visited:
        visited[id(value)] = value  # Holding it keeps its id from being reused.
        for part in _list_parts(value):
            yield from [part] if isinstance(part, np.ndarray) else _describe_value(part, visited)


def _list_parts(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, property):
        return [value.fget]
    if hasattr(value, "__array__") and not inspect.isclass(value):
        return [np.asarray(value)]
    if hasattr(value, "__wrapped__") and not inspect.isclass(value):  # Flax's and JAX's wrappers.
        return [value.__wrapped__]
    if not _is_user_code(value):
        return [getattr(value, "__name__", type(value).__name__)]
    if isinstance(value, types.FunctionType):
        return _list_function_parts(value)
    if inspect.isclass(value):
        return [*value.__bases__, _list_public_members(value)]
    return (
        [_list_public_members(value)]
        if inspect.ismodule(value)
        else [type(value), getattr(value, "__dict__", None)]
    )


def _list_public_members(namespace: Any) -> list[tuple[str, Any]]:
    """Leaves out what Python, dataclasses and Flax generate."""
    return [
        (name, member)
        for name, member in vars(namespace).items()
        if name == "__call__" or not (name.startswith("__") or name in ("parent", "_parent_ref"))
    ]


def _list_function_parts(function: types.FunctionType) -> list[Any]:
    parts: list[Any] = [function.__defaults__, function.__kwdefaults__]
    parts += [cell.cell_contents for cell in function.__closure__ or ()]
    codes = [function.__code__]
    for code in codes:  # It grows by the code of nested functions.
        codes += filter(inspect.iscode, code.co_consts)
        constants = [c for c in code.co_consts if not inspect.iscode(c) and c != function.__doc__]
        parts += [code.co_code, code.co_names, constants]
        parts += [function.__globals__.get(name) for name in code.co_names]
    return parts
