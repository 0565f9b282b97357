"""Reading lists of labeled images: lines of `path label`, or a table."""

import contextlib
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from palmjax.errors import PalmjaxError
from palmjax.utils.images import SUFFIXES
from palmjax.utils.tables import (
    PATH_COLUMNS,
    Row,
    is_image_name,
    iterate_data_rows,
    read_lines,
    read_rows,
)
from tfds_builders.labels import HAND_WORD, LabeledFile, find_hand, find_mixed_hands

LIST_SUFFIXES = (".txt", ".csv", ".tsv", ".lst")

_FIELD_BY_COLUMN = {
    **dict.fromkeys(PATH_COLUMNS, "path"),
    **dict.fromkeys(("label", "palm", "palmid", "class", "classid"), "label"),
    **dict.fromkeys(("person", "personid", "subject", "subjectid"), "person"),
    **dict.fromkeys(("hand", "side"), "hand"),
    **dict.fromkeys(("session", "sessionid"), "session"),
    **dict.fromkeys(("subset", "band"), "subset"),
}
_PATH_AND_REMAINDER = re.compile(
    rf'"?(.+(?:{"|".join(map(re.escape, SUFFIXES))}))"?\s+([^,;\s].*)', re.IGNORECASE
)
_HEADER_ADVICE = "Add a header that names path and label, and any of person, hand, session, subset."

Fields = dict[str, str]


def read_list(list_path: Path, root: str = "") -> list[LabeledFile]:
    """Reads a list. Without a header, its columns are the path, the label and maybe the person.

    Args:
        list_path: A UTF-8 file, delimited by whitespace, tabs, commas or semicolons.
        root: The directory where the images are now. Leading directories are dropped from each
            path until it names a file there. If empty, paths are relative to the list, or else
            to the current directory.

    Returns:
        Each file once, in the order of the list.

    Raises:
        PalmjaxError: If a line is malformed or names no file, or the labels are ambiguous.
    """
    if root and not Path(root).expanduser().is_dir():
        raise PalmjaxError(f"config.data.root={root!r} is not a directory.")
    directory = Path(root).expanduser().resolve() if root else list_path.parent
    files: dict[str, tuple[Fields, LabeledFile]] = {}
    for line_number, fields in _read_fields(list_path):
        try:
            file = _make_labeled_file(fields, directory, drops_directories=bool(root))
        except PalmjaxError as error:
            raise PalmjaxError(f"{list_path}, line {line_number}: {error}") from None
        first_fields, first_file = files.setdefault(file.path, (fields, file))
        if root and first_fields["path"] != fields["path"]:
            conflict = f"is found for both {first_fields['path']} and {fields['path']}"
        else:
            conflict = "has two different labels" if first_file != file else ""
        if conflict:
            raise PalmjaxError(f"{list_path}, line {line_number}: {file.path} {conflict}.")
    if not files:
        raise PalmjaxError(
            f"{list_path} lists no images. Expected lines of `path label`, or a CSV."
        )
    labeled_files = [file for _, file in files.values()]
    if mixed_hands := find_mixed_hands(labeled_files):
        raise PalmjaxError(f"{list_path}: {mixed_hands}. Give each hand a label of its own.")
    return labeled_files


def _is_header(names: tuple[str, ...]) -> bool:
    fields = set(map(_FIELD_BY_COLUMN.get, names))
    return "path" in fields and ("label" in fields or {"person", "hand"} <= fields)


def _split_at_whitespace(line: str) -> list[str]:
    """Splits at the whitespace that is outside quotes and outside a leading path."""
    match = _PATH_AND_REMAINDER.fullmatch(line)
    cells = re.findall(r'"[^"]*"|\S+', match[2] if match else line)
    return ([match[1]] if match else []) + [cell.strip('"') for cell in cells]


def _read_fields(list_path: Path) -> list[tuple[int, Fields]]:
    """Returns the line number and the named cells of each data row."""
    rows = read_rows(list_path)
    is_delimited = any(len(row.cells) > 1 and any(map(is_image_name, row.cells)) for row in rows)
    if not is_delimited:
        lines = enumerate(map(str.strip, read_lines(list_path)), 1)
        rows = [
            Row(number, _split_at_whitespace(line)) for number, line in lines if line[:1] not in "#"
        ]
        rows = [row for row in rows if any(row.cells)]
    rows = list(iterate_data_rows(rows, _is_header))
    # Without a header, the path comes first, wherever it is in the row.
    unnamed = {
        row.line_number: sorted(filter(None, row.cells), key=lambda cell: not is_image_name(cell))
        for row in rows
        if not row.columns
    }
    columns = _infer_columns(list_path, unnamed, is_delimited)
    result = []
    for row in rows:
        names = [_FIELD_BY_COLUMN.get(name, "") for name in row.columns] or columns
        cells = unnamed.get(row.line_number, row.cells)
        if len(cells) > len(names) and not is_delimited:
            if names != ["path", "label"]:
                raise PalmjaxError(
                    f"{list_path}, line {row.line_number}: expected {len(names)} columns, found "
                    f"{len(cells)}. Put quotes around a value that contains spaces."
                )
            cells = [cells[0], " ".join(cells[1:])]
        result.append((row.line_number, dict(zip(names, cells, strict=False))))
    return result


def _infer_columns(list_path: Path, rows: dict[int, list[str]], is_delimited: bool) -> list[str]:
    """Names the columns of rows without a header. A label may contain spaces if undelimited."""
    long_rows = {number: cells for number, cells in rows.items() if len(cells) > 2}
    if not long_rows:
        return ["path", "label"]
    if all(len(cells) == 3 for cells in rows.values()):
        pairs = {(first, second) for _, first, second in rows.values()}
        firsts, seconds = (Counter(column) for column in zip(*pairs, strict=True))
        if all(map(HAND_WORD.fullmatch, seconds)):
            return ["path", "person", "hand"]
        if all(map(HAND_WORD.fullmatch, firsts)):
            return ["path", "hand", "person"]
        is_one_name = len(seconds) == len(pairs) and not is_delimited and not _has_ids(pairs)
        if len(firsts) == len(pairs) and max(seconds.values()) <= 2 and not is_one_name:
            return ["path", "label", "person"]
    if is_delimited or _has_ids([cells[1:] for cells in long_rows.values()]):
        raise PalmjaxError(
            f"{list_path}, line {min(long_rows)}: the columns are not path, palm and person, so "
            f"they need a header. {_HEADER_ADVICE}"
        )
    return ["path", "label"]


def _has_ids(rows: Iterable[Sequence[str]]) -> bool:
    """Returns whether each row has two cells with digits, as ids have and a name has not."""
    return all(sum(bool(re.search(r"\d", cell)) for cell in cells) >= 2 for cells in rows)


def _make_labeled_file(fields: Fields, directory: Path, drops_directories: bool) -> LabeledFile:
    # Labels that look the same are the same, whatever spaces or accents were typed.
    label, person, hand = (
        unicodedata.normalize("NFKC", fields.get(name, "")) for name in ("label", "person", "hand")
    )
    if "label" not in fields and person and hand:
        label = f"{person} {hand}"
    if not fields.get("path") or not label:
        raise PalmjaxError(
            f"expected an image's path and its palm's label; got {[*fields.values()]}."
        )
    path = _find_file(fields["path"], directory, drops_directories)
    return LabeledFile(
        os.path.realpath(path),
        Path(os.path.relpath(path, directory)).as_posix(),
        label,
        person,
        find_hand(hand) or hand.lower(),
        _parse_session(fields.get("session") or "0"),
        fields.get("subset", ""),
    )


def _find_file(listed_path: str, directory: Path, drops_directories: bool) -> str:
    # Unlike pathlib's, these functions accept any text without raising.
    path = os.path.expanduser(listed_path.replace("\\", "/"))  # noqa: PTH111
    if drops_directories:
        parts = [part for part in path.split("/") if part not in ("", ".", "..")]
        candidates = [str(directory.joinpath(*parts[start:])) for start in range(len(parts))]
    else:
        candidates = [str(directory / path), path]
    if found := next(filter(os.path.isfile, candidates), None):
        return found
    if drops_directories:
        raise PalmjaxError(f"{path} is not under config.data.root, {directory}.")
    raise PalmjaxError(
        f"{path} is not beside the list or in the current directory. If the images have moved, "
        "give their directory as --config.data.root."
    )


def _parse_session(text: str) -> int:
    with contextlib.suppress(ValueError):
        number = float(text.replace(",", "."))
        if number.is_integer() and 0 <= number < 10**9:
            return int(number)
    raise PalmjaxError(f"the session {text!r} is not a whole number.")
