"""One table of results as CSV, LaTeX, Markdown and HTML cells."""

import re
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from palmjax.evaluation.metrics import FAR_TARGETS
from palmjax.reporting.html import count_percent_decimals
from palmjax.utils.files import FileKind, make_table_kind, write_text
from palmjax.utils.tables import escape_spreadsheet_text, write_csv

_LATEX_COMMENT = r"% palmjax results; requires \usepackage{booktabs}."
_MARKDOWN_COMMENT = "<!-- palmjax results -->"
CSV_TABLE = make_table_kind("a palmjax results table", ["name", "variant", "model", "data"])
LATEX_TABLE = FileKind("a palmjax LaTeX table", re.escape(_LATEX_COMMENT.encode()))
MARKDOWN_TABLE = FileKind("a palmjax Markdown table", re.escape(_MARKDOWN_COMMENT.encode()))

_TAR_NAMES = {f"tar_at_far_{target:.0e}": target for target in FAR_TARGETS}
_METRIC_NAMES = ("eer", "rank1", "rank5", "rank10", *_TAR_NAMES, "d_prime")
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
    | {"[": "{[}", "]": "{]}", "*": "{*}", "\n": " ", "\r": " "}  # `\\` would read on into [ or *.
)


@dataclass(frozen=True)
class ResultRow:
    """The results of one code of one experiment, over its repeated runs.

    Attributes:
        name: The experiment's label.
        variant: "" for the model's own code, and otherwise "short_code" or a code kind.
        label: `name` with the code, for display.
        model: The model's name.
        data: The test data in words.
        protocol: The protocol's name.
        settings: The settings in which the table's experiments differ.
        results: Each run's metrics, under the keys of metrics.json.
    """

    name: str
    variant: str
    label: str
    model: str
    data: str
    protocol: str
    settings: Mapping[str, Any]
    results: Sequence[Mapping[str, Any]]

    def compute_statistics(self, metric_name: str) -> tuple[float | None, float | None]:
        """Returns a metric's mean and sample standard deviation, each None if it is undefined."""
        far = metric_name.removeprefix("tar_at_far_")
        values = [run["tar_at_far"].get(far, run.get(metric_name)) for run in self.results]
        if None in values:
            return None, None
        return statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else None

    def to_record(self) -> dict[str, Any]:
        """Returns the row of results.csv. Rates are fractions."""
        record = {
            key: getattr(self, key) for key in ("name", "variant", "model", "data", "protocol")
        }
        record |= {"runs": len(self.results), "template_bits": self.results[0].get("template_bits")}
        for name in _METRIC_NAMES:
            record[f"{name}_mean"], record[f"{name}_std"] = self.compute_statistics(name)
        interval = self.results[0]["eer_interval"] if len(self.results) == 1 else (None, None)
        return record | {"eer_low": interval[0], "eer_high": interval[1], **self.settings}


@dataclass(frozen=True)
class TextTable:
    """A table formatted for display. Columns after the first `text_column_count` are numbers."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_column_count: int


def _format_rates(rows: Sequence[ResultRow], metric_name: str) -> list[str]:
    """Formats a column in percent, with one number of decimals."""
    cells = [row.compute_statistics(metric_name) for row in rows]
    decimals = max(count_percent_decimals(mean or 0) for mean, _ in cells)
    return [
        " ± ".join(f"{100 * value:.{decimals}f}" for value in cell if value is not None) or "-"
        for cell in cells
    ]


def format_table(rows: Sequence[ResultRow]) -> TextTable:
    """Formats the main metrics. Data or a protocol that all rows share moves to the caption."""
    columns, shared_values = {"Method": [row.label for row in rows]}, []
    for title in ("Data", "Protocol"):
        values = [getattr(row, title.lower()) for row in rows]
        if len(set(values)) > 1:
            columns[title] = values
        else:
            shared_values.append(f"{title}: {values[0]}.")
    text_column_count = len(columns)
    sizes = [row.results[0].get("template_bits") for row in rows]
    columns["Template bits"] = [f"{size:,}" if size else "-" for size in sizes]
    caption = " ".join([*shared_values, "Rates are in percent."])
    if any(len(row.results) > 1 for row in rows):
        columns["Runs"] = [str(len(row.results)) for row in rows]
        caption += " Repeated runs give their mean ± sample standard deviation."
    columns |= {"EER": _format_rates(rows, "eer"), "Rank-1": _format_rates(rows, "rank1")}
    tar_columns = {
        f"TAR at FAR {100 * far:g}%": _format_rates(rows, name)
        for name, far in _TAR_NAMES.items()
        if far >= 1e-4
    }
    columns |= [(title, cells) for title, cells in tar_columns.items() if set(cells) != {"-"}][-2:]
    cells = list(zip(*columns.values(), strict=True))
    return TextTable(caption, list(columns), cells, text_column_count)


def format_plain_table(table: TextTable) -> str:
    """Returns the table with aligned columns, and its caption below it."""
    lines = [table.header, *table.rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    aligned = ("  ".join(map(str.ljust, cells, widths)).rstrip() for cells in lines)
    return "\n".join([*aligned, table.caption])


def write_csv_table(path: Path, rows: Sequence[ResultRow]) -> None:
    """Writes each row's `to_record`."""
    records = [row.to_record() for row in rows]
    cells = (
        [escape_spreadsheet_text(v) if isinstance(v, str) else v for v in record.values()]
        for record in records
    )
    write_csv(path, list(records[0]), cells)


def _join_cells(table: TextTable, escape_fn: Callable[[str], str], separator: str) -> list[str]:
    return [separator.join(map(escape_fn, cells)) for cells in (table.header, *table.rows)]


def _escape_latex(text: str) -> str:
    return text.translate(_LATEX_ESCAPES).replace("--", "-{}-")


def write_latex_table(path: Path, table: TextTable) -> None:
    """Writes a `tabular` environment, for `\\input` inside a `table`."""
    header, *rows = (rf"{line} \\" for line in _join_cells(table, _escape_latex, " & "))
    alignment = ("l" * table.text_column_count).ljust(len(table.header), "r")
    lines = [
        _LATEX_COMMENT,
        rf"% \caption{{{_escape_latex(table.caption)}}}",
        rf"\begin{{tabular}}{{{alignment}}}",
        *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
        r"\end{tabular}",
    ]
    write_text(path, "\n".join(lines) + "\n")


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&$~]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))


def write_markdown_table(path: Path, table: TextTable) -> None:
    """Writes the table, and its caption below it."""
    header, *rows = _join_cells(table, _escape_markdown, " | ")
    alignments = [
        "---" if i < table.text_column_count else "---:" for i in range(len(table.header))
    ]
    lines = [f"| {line} |" for line in (header, " | ".join(alignments), *rows)]
    write_text(
        path, "\n".join([_MARKDOWN_COMMENT, *lines, "", _escape_markdown(table.caption), ""])
    )
