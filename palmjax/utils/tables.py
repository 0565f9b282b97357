"""Reading and writing delimited text tables."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from palmjax.errors import PalmjaxError
from palmjax.utils.files import PathLike, write_atomically
from palmjax.utils.images import SUFFIXES

# The names of a column of image paths, as `Row.columns` normalizes them.
PATH_COLUMNS = ("path", "file", "filename", "filepath", "image", "imagepath", "imagename", "img")

_SUMMARY_TITLE = re.compile(r"(grand |sub-?)?totals?\b.*|sum|count|mean|average", re.IGNORECASE)


class Row(NamedTuple):
    """A row of a table.

    Attributes:
        line_number: Counted from 1.
        cells: Stripped of surrounding whitespace, without the empty cells at the end.
        columns: The normalized names in the header above the row, or () if there is none.
    """

    line_number: int
    cells: list[str]
    columns: tuple[str, ...] = ()


def write_csv(path: PathLike, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Writes a UTF-8 table atomically. Pass users' text through `escape_spreadsheet_text` first."""
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(rows)


def escape_spreadsheet_text(text: str, prefix: str = "'") -> str:
    """Prepends `prefix` if a spreadsheet would run `text` as a formula."""
    return prefix + text if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def read_lines(path: PathLike) -> list[str]:
    """Returns the lines of a UTF-8 file. Raises `PalmjaxError` if it has another encoding."""
    try:
        return Path(path).read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError as error:
        raise PalmjaxError(f"{path} is not UTF-8 text. Save it as UTF-8 or CSV UTF-8.") from error


def read_rows(path: PathLike) -> list[Row]:
    """Reads a table that is delimited by tabs, semicolons or commas.

    The delimiter is the one that occurs in the most lines. A tie goes to the one that follows
    file names.

    Args:
        path: A UTF-8 file.

    Returns:
        The rows that are not blank.

    Raises:
        PalmjaxError: If the file is not UTF-8 or not valid CSV.
    """
    lines = read_lines(path)
    unquoted_lines = [re.sub(r'"[^"]*"', "", line) for line in lines]
    delimiter = max("\t;,", key=lambda candidate: _score_delimiter(unquoted_lines, candidate))
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=delimiter, skipinitialspace=True)
    rows = []
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                rows.append(Row(reader.line_num, cells))
    except csv.Error as error:
        raise PalmjaxError(f"{path}, line {reader.line_num}: {error}.") from error
    return rows


def _score_delimiter(lines: list[str], delimiter: str) -> tuple[int, int]:
    after_file_name = re.compile(rf"\.[a-zA-Z]{{3,4}}{delimiter}")
    return (
        sum(delimiter in line for line in lines),
        sum(bool(after_file_name.search(line)) for line in lines),
    )


def is_image_name(text: str) -> bool:
    """Returns whether `text` ends with the extension of an image format."""
    return text.lower().endswith(tuple(SUFFIXES))


def iterate_data_rows(
    rows: Iterable[Row], is_header: Callable[[tuple[str, ...]], bool]
) -> Iterator[Row]:
    """Separates the rows of a table of images from its titles, headers, `#` comments and totals.

    Args:
        rows: All the rows of a file.
        is_header: Receives a row's cells in lower case, with only their letters and digits.

    Yields:
        Each data row, with the `columns` of its header. Below the header or the first row that
        names an image, malformed rows are yielded too, so that the caller reports them.
    """
    columns: tuple[str, ...] = ()
    has_started = False
    for row in rows:
        names = tuple(re.sub(r"[\W_]", "", cell.casefold()) for cell in row.cells)
        first_cell = next(filter(None, row.cells))
        has_file_name = any(map(is_image_name, row.cells))
        is_comment = re.match(r"#(\s|$)" if has_file_name else "#", first_cell)
        if is_header(names):
            columns, has_started = names, True
        elif is_comment or (_SUMMARY_TITLE.fullmatch(first_cell) and not has_file_name):
            continue
        elif has_started or has_file_name:
            has_started = True
            yield row._replace(columns=columns)
