"""Errors that users can act on. The command line prints them without a traceback."""

import difflib
from collections.abc import Iterable, Sequence


class PalmjaxError(ValueError):
    """Invalid input, with a message that names the cause."""


class UnusableImage(PalmjaxError):
    """A failure to acquire: the image gives no template. It is neither a match nor a non-match.

    Attributes:
        reason: A stable code for the cause, such as "too_dark".
        value: The measurement that failed its limit, or None if the cause has none.
    """

    def __init__(self, message: str, reason: str = "unusable", value: float | None = None) -> None:
        super().__init__(message)
        self.reason = reason
        self.value = value


def make_unknown_name_error(kind: str, name: str, known_names: Iterable[str]) -> PalmjaxError:
    """Returns the error for a `name` that is not in `known_names`, suggesting the closest one."""
    known_names = sorted(known_names)
    matches = difflib.get_close_matches(name, known_names, n=1)
    hint = f"Did you mean {matches[0]!r}?" if matches else f"Choose from: {', '.join(known_names)}."
    return PalmjaxError(f"Unknown {kind} {name!r}. {hint}")


def format_truncated_list(items: Sequence[object], max_count: int = 5) -> str:
    """Joins the first `max_count` of `items` with commas, and counts the remainder."""
    remainder = f" and {len(items) - max_count:,} more" if len(items) > max_count else ""
    return ", ".join(map(str, items[:max_count])) + remainder
