"""Reading and changing settings by dotted key, with every value checked."""

import ast
import contextlib
import dataclasses
import math
import types
import typing
from collections.abc import Mapping
from typing import Any, Literal, TypeVar

from palmjax.config.fields import Options
from palmjax.config.schema import Config, LossConfig
from palmjax.errors import PalmjaxError, make_unknown_name_error

Settings = TypeVar("Settings")

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_TYPE_DESCRIPTIONS = {bool: "true or false", int: "a whole number", float: "a number"}


def to_dict(settings: Any) -> dict[str, Any]:
    """Converts a config, or one of its sections, to the nested dict that config.json holds."""
    result: dict[str, Any] = {}
    for field in dataclasses.fields(settings):
        value = getattr(settings, field.name)
        if isinstance(settings, LossConfig) and field.name == "weights":
            result |= value
        elif field.compare:
            result[field.name] = to_dict(value) if dataclasses.is_dataclass(value) else value
    return result


def flatten(settings: Any, prefix: str = "") -> dict[str, Any]:
    """Converts a config or a nested dict to a dict with dotted keys, such as "train.steps"."""
    nested = settings if isinstance(settings, Mapping) else to_dict(settings)
    flat: dict[str, Any] = {}
    for name, value in nested.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{name}.")
        else:
            flat[f"{prefix}{name}"] = _to_tuples(value)
    return flat


def override(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    """Returns a copy of a config, or of one of its sections, with `changes` applied.

    Args:
        settings: The config or the section.
        changes: New values under dotted or nested keys. A value may be text, as on the command
            line.

    Raises:
        PalmjaxError: If a key is unknown, or a value has the wrong type or is out of range. The
            names of losses and options depend on plugins, so `run_experiment` checks those.
    """
    result: Any = settings
    for key, value in flatten(changes).items():
        try:
            result = _replace_value(result, key, value)
        except KeyError:
            raise make_unknown_name_error("config key", key, flatten(settings)) from None
        except ValueError as error:
            raise PalmjaxError(f"config.{key} must {error}; got {value!r}.") from None
    if isinstance(settings, Config):
        history = (*(settings.history or [Config()]), dataclasses.replace(settings, history=()))
        result = dataclasses.replace(result, history=history)
    return result


def normalize_config(config: Config) -> Config:
    """Checks the type and the range of every value of a config that was constructed directly.

    Returns:
        An equal config whose values have their declared types.

    Raises:
        PalmjaxError: As `override` does.
    """
    return dataclasses.replace(override(Config(), flatten(config)), history=config.history)


def _replace_value(settings: Any, key: str, value: Any) -> Any:
    name, _, subkey = key.partition(".")
    fields = {field.name: field for field in dataclasses.fields(settings) if field.compare}
    if isinstance(settings, LossConfig) and name not in fields and not subkey:
        weight = _parse_field(float, fields["weights"].metadata, value)
        return dataclasses.replace(settings, **{name: weight})

    field, current = fields[name], getattr(settings, name, None)
    if field.type is Options and subkey and name != "weights":
        value = Options({**flatten(current), subkey: _parse_option(value)})
    elif dataclasses.is_dataclass(current) and subkey:
        value = _replace_value(current, subkey, value)
    elif subkey or field.type is Options or dataclasses.is_dataclass(current):
        raise KeyError(key)
    else:
        value = _parse_field(field.type, field.metadata, value)
    return dataclasses.replace(settings, **{name: value})


def _parse_field(value_type: Any, metadata: Mapping[str, Any], value: Any) -> Any:
    parsed = _parse_value(value_type, value)
    if parsed is not None and "range" in metadata:
        low, high = metadata["range"]
        if not low <= parsed <= high:
            raise ValueError(f"lie from {low:g} to {high:g}")
    return parsed


def _parse_value(value_type: Any, value: Any) -> Any:
    """Converts `value` to `value_type`, or raises a ValueError that says what was expected."""
    origin, arguments = typing.get_origin(value_type), typing.get_args(value_type)
    text = str(value)
    if origin is types.UnionType:
        return None if text.lower() == "none" else _parse_value(arguments[0], value)
    if origin is tuple:
        items = value if isinstance(value, tuple) else text.strip("()[]").split(",")
        items = [item.strip(" '\"") if isinstance(item, str) else item for item in items]
        return tuple(_parse_value(arguments[0], item) for item in items if item != "")
    if origin is Literal:
        choices = {str(choice): choice for choice in arguments}
        if text in choices:
            return choices[text]
        raise ValueError(f"be one of {', '.join(choices)}")
    with contextlib.suppress(ValueError, KeyError):
        return _BOOLEANS[text.lower()] if value_type is bool else value_type(text)
    raise ValueError(f"be {_TYPE_DESCRIPTIONS[value_type]}")


def _parse_option(value: Any) -> Any:
    """Reads text as a Python literal where it is one, and checks that JSON can store the result."""
    if isinstance(value, str):
        literal = value.capitalize() if value.lower() in ("true", "false", "none") else value
        with contextlib.suppress(ValueError, SyntaxError):
            value = _to_tuples(ast.literal_eval(literal))
    if isinstance(value, tuple):
        return tuple(map(_parse_option, value))
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return float(value)
    raise ValueError("be a finite number, a string, true, false, None or a list of those")


def _to_tuples(value: Any) -> Any:
    return tuple(map(_to_tuples, value)) if isinstance(value, list | tuple) else value
