"""Loading presets, config files and the config.json of earlier runs."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from palmjax.config.overrides import normalize_config, override, to_dict
from palmjax.config.schema import Config
from palmjax.errors import PalmjaxError, make_unknown_name_error
from palmjax.utils.files import PathLike, read_json
from palmjax.utils.plugins import import_python_file, make_user_code_error

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# The wheel carries the checkout's configs/ as palmjax/presets/.
_PRESET_DIRECTORY = _PACKAGE_DIRECTORY / "presets"
if not _PRESET_DIRECTORY.is_dir():
    _PRESET_DIRECTORY = _PACKAGE_DIRECTORY.parent / "configs"


def list_preset_names() -> list[str]:
    """Returns the names of the built-in presets, sorted."""
    return sorted(path.stem for path in _PRESET_DIRECTORY.glob("*.py"))


def load_config(name: PathLike, changes: Mapping[str, Any] | None = None) -> Config:
    """Loads a config.

    Args:
        name: A preset's name, a Python file that defines `get_config()`, or a run's config.json.
            A Python file is executed.
        changes: New values under dotted or nested keys, such as `{"train.steps": 100}`.

    Returns:
        The config, with `changes` applied.

    Raises:
        PalmjaxError: If there is no such config, its file raises, or a value is invalid.
    """
    path = Path(name).expanduser()
    if path.suffix == ".json":
        config = _read_run_config(path)
    elif path.suffix == ".py":
        config = _execute_config_file(path)
    elif str(name) in list_preset_names():
        config = _execute_config_file(_PRESET_DIRECTORY / f"{name}.py")
    else:
        raise make_unknown_name_error("preset", str(name), list_preset_names())
    return override(config, changes or {})


def _execute_config_file(path: Path) -> Config:
    get_config = getattr(import_python_file(path), "get_config", lambda: None)
    try:
        config = get_config()
        if not isinstance(config, Config):
            raise PalmjaxError("It must define get_config(), returning a palmjax.config.Config.")
        return normalize_config(config)
    except Exception as error:
        raise make_user_code_error(path.resolve(), error) from error


def _read_run_config(path: Path) -> Config:
    if (stored := read_json(path)) is None:
        raise PalmjaxError(f"The config file {path} does not exist or holds no JSON object.")
    if "versions" not in stored:  # Written by hand, so every key must be a setting.
        return override(Config(), stored)
    config = override(Config(), {key: stored[key] for key in to_dict(Config()) if key in stored})
    # A run records every setting, including those without effect, so all count as inherited.
    return dataclasses.replace(config, history=(dataclasses.replace(config, history=()),))
