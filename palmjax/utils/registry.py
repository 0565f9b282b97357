"""A table of named extensions, shared by the built-in ones and users' own."""

from typing import TypeVar

from palmjax.errors import PalmjaxError, make_unknown_name_error

Entry = TypeVar("Entry")


class Registry(dict[str, Entry]):
    """A dict whose missing keys raise a `PalmjaxError` that suggests the closest name."""

    def __init__(self, kind: str) -> None:
        super().__init__()
        self._kind = kind

    def __missing__(self, name: str) -> Entry:
        error = make_unknown_name_error(self._kind, name, self)
        raise PalmjaxError(
            f"{error} If it is your own, import the file that registers it: --plugin=FILE.py."
        )

    def check_name(self, name: str) -> None:
        """Raises `PalmjaxError` unless `name` can be part of a dotted config key."""
        if not isinstance(name, str) or not name.replace("-", "_").isidentifier():
            raise PalmjaxError(
                f"The name of a {self._kind} must be a string of letters, digits and underscores; "
                f"got {name!r}."
            )
