"""Dataclass fields with documentation and limits, and mappings of free-form settings."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import field
from typing import Any

from palmjax.errors import PalmjaxError, make_unknown_name_error


class Options(dict[str, Any]):
    """Settings whose keys an extension defines. Hashable, and never changed once made."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


def make_field(default: Any, doc: str, low: float | None = None, high: float | None = None) -> Any:
    """Declares a setting. `doc` appears in the reference; `low` and `high` are inclusive limits."""
    limits = {} if low is None else {"range": (low, high)}
    return field(default=default, metadata={"doc": doc, **limits})


def resolve_arguments(
    target: Callable,
    options: Mapping[str, Any],
    prefix: str,
    provided: Mapping[str, Any],
    reserved: Collection[str] = (),
) -> dict[str, Any]:
    """Matches options to the parameters of a function or a class.

    Args:
        target: What will be called with the result.
        options: The values from the config.
        prefix: The config key of `options`, for error messages.
        provided: Values that are passed if `target` has a parameter of that name.
        reserved: Parameters that the caller passes itself, or that are not settings.

    Returns:
        Keyword arguments for `target`.

    Raises:
        PalmjaxError: If an option names no parameter or has another type than the parameter's
            default, or if a required parameter has no value.
    """
    parameters = {
        name: parameter
        for name, parameter in inspect.signature(target).parameters.items()
        if name not in reserved
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }
    arguments = {name: value for name, value in provided.items() if name in parameters}
    for name, value in options.items():
        if name not in parameters or name in arguments:
            keys = [f"{prefix}.{other}" for other in parameters if other not in arguments]
            raise make_unknown_name_error("config key", f"{prefix}.{name}", keys or ["(none)"])
        _check_option_type(f"{prefix}.{name}", value, parameters[name].default)
        arguments[name] = value
    for name, parameter in parameters.items():
        if name not in arguments and parameter.default is parameter.empty:
            raise PalmjaxError(f"config.{prefix}.{name} has no default, so it must be set.")
    return arguments


def _check_option_type(key: str, value: Any, default: Any) -> None:
    accepted_types = {bool: (bool, int), int: (int, float), float: (int, float), str: (str,)}
    if value is not None and type(value) not in accepted_types.get(type(default), (type(value),)):
        raise PalmjaxError(f"config.{key} must be of type {type(default).__name__}; got {value!r}.")
