"""The names of enrolled subjects."""

import re
import unicodedata

from palmjax.errors import PalmjaxError

# Soft hyphen, zero-width space, word joiner, byte order mark and direction marks. Zero-width
# joiners and non-joiners are kept, because they change the spelling in some scripts.
_INVISIBLE = re.compile("[\xad\u200b\u2060\ufeff\u200e\u200f\u202a-\u202e\u2066-\u2069]")


def normalize_name(name: str, allow_blank: bool = True) -> str:
    """Maps the spellings of a name that look the same to one. Letter case is kept.

    Args:
        name: Any spelling.
        allow_blank: Whether to return a name without visible characters unchanged. Version 1 could
            store one, so it must remain possible to look it up.

    Returns:
        `name` in Unicode NFC, without invisible characters or outer white space, and with single
        spaces inside.

    Raises:
        PalmjaxError: If `name` is empty, is not valid Unicode text, or is a disallowed blank.
    """
    if not isinstance(name, str) or not name or name != name.encode(errors="ignore").decode():
        raise PalmjaxError(f"name must be valid text and not empty; got {name!r}.")
    normalized = unicodedata.normalize("NFC", " ".join(_INVISIBLE.sub("", name).split()))
    if not normalized and not allow_blank:
        raise PalmjaxError(f"name must have a visible character; got {name!r}.")
    return normalized or name
