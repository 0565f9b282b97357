"""A paper's tables, filled in from finished runs, as a page and as CSV."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from palmjax.config import Config, override, to_dict
from palmjax.data.protocols import PROTOCOLS
from palmjax.errors import PalmjaxError
from palmjax.evaluation.score_files import load_histograms
from palmjax.experiments.finished_runs import (
    FinishedRun,
    find_varying_keys,
    format_settings,
    get_portable_settings,
    get_setting,
    load_run,
)
from palmjax.experiments.papers.tables import Paper, Table
from palmjax.experiments.workdir import METRICS_FILE, REPORT_FILE
from palmjax.reporting import plots
from palmjax.reporting.html import write_page
from palmjax.training.input_pipeline import count_steps
from palmjax.utils.files import check_output, make_table_kind, read_json
from palmjax.utils.tables import escape_spreadsheet_text, write_csv

TIMING_FILE, CSV_FILE = "timing.json", "tables.csv"
VARIANT_SEPARATOR = "+"  # Follows the run's name in the workdir of a second set of settings.

METRICS: dict[str, Callable[[Mapping[str, Any]], float | None]] = {
    "eer": lambda run: 100 * run["eer"],
    "rank1": lambda run: 100 * run["rank1"],
    "template_bits": lambda run: run["template_bits"],
    "model_mib": lambda run: run["model_bytes"] / 2**20,
    "million_macs": lambda run: run["macs"] / 1e6 if run.get("macs") else None,
    "million_flops": lambda run: run["flops"] / 1e6 if run.get("flops") else None,
    "million_weights": lambda run: run["weights"] / 1e6,
    "steps": lambda run: run["training"]["steps"],
    "encode_ms": lambda run: run.get("encode_ms"),
    "match_ms": lambda run: run.get("match_ms"),
}


class Column(NamedTuple):
    """A database or a subset, and the data settings in which its runs depart from the paper."""

    name: str
    settings: str = ""


@dataclass(frozen=True)
class RowRun:
    """A finished run, with its position in the tables and its departures from the row's recipe."""

    name: str
    column: Column
    run: FinishedRun
    departures: str


@dataclass(frozen=True)
class Cell:
    """A row of tables.csv: one run's figure, or a figure that has no run.

    Attributes:
        table: The table's title.
        row: The row's label.
        column: The database or the subset.
        paper: The printed figure, if there is one.
        ours: The measured figure. It and the four attributes after it are None without a run.
        protocol: The run's protocol.
        genuine_pairs: The run's number of genuine pairs.
        impostor_pairs: The run's number of impostor pairs.
        template_bits: The size of the run's templates.
        note: How the row's recipe differs from the paper's.
        data_settings: The run's data settings that differ from the paper's.
        settings: The run's other departures from the row's recipe, such as a shortened schedule.
        url: A link to the run, relative to the tables.
    """

    table: str
    row: str
    column: str
    paper: float | None
    ours: float | None = None
    protocol: str | None = None
    genuine_pairs: int | None = None
    impostor_pairs: int | None = None
    template_bits: int | None = None
    note: str = ""
    data_settings: str = ""
    settings: str = ""
    url: str = ""

    @property
    def column_key(self) -> Column:
        """The cell's column on the page."""
        return Column(self.column, self.data_settings)


def _find_changed_settings(run: FinishedRun, recipe: Config) -> dict[str, Any]:
    keys = find_varying_keys([run.settings, get_portable_settings(to_dict(recipe))])
    return {key: get_setting(run.settings, key) for key in keys}


def _is_shortened(run: FinishedRun, recipe: Config) -> bool:
    training, changed = run.metrics.get("training"), _find_changed_settings(run, recipe)
    if not training or not any(key.startswith(("train.steps", "train.epochs")) for key in changed):
        return False
    sizes = run.metrics["training_images"], run.metrics["palms"], training["batch_size"]
    return training["steps"] < count_steps(recipe.train, *sizes)


def _load_dependency(paper: Paper, run: FinishedRun, stored_path: str) -> FinishedRun | None:
    """Finds a run's teacher or source of weights beside it, as the path may be another host's."""
    workdir = run.workdir.parent / Path(stored_path).name
    is_row = workdir != run.workdir and _get_run_name(workdir) in paper.runs
    return load_run(workdir) if is_row and (workdir / METRICS_FILE).exists() else None


def _describe_departures(paper: Paper, run: FinishedRun) -> str:
    """Describes how a run and its teacher differ from their rows' recipes, but for the data."""
    row = paper.runs[_get_run_name(run.workdir)]
    recipe, init_from = row.load_config(), run.config["train"]["init_from"]
    changed = _find_changed_settings(run, recipe)
    teacher = _load_dependency(paper, run, run.config["teacher"]["model"])
    if _get_run_name(Path(run.config["teacher"]["model"])) == recipe.teacher.model:
        changed.pop("teacher.model", None)
    if row.weights_of and (source := _load_dependency(paper, run, init_from)):
        run = source  # The row takes no step itself, so its schedule is that of its weights.
        init_from = source.config["train"]["init_from"]
        changed["train.steps"] = source.settings["train.steps"]
        if changed["train.steps"] == recipe.train.steps:
            del changed["train.steps"]
    if init_from != recipe.train.init_from:
        changed["train.init_from"] = Path(init_from).name
    teacher_departures = _describe_departures(paper, teacher) if teacher else ""
    parts = [
        "shortened schedule" if _is_shortened(run, recipe) else "",
        format_settings({k: v for k, v in changed.items() if not k.startswith("data.")}),
        teacher_departures and f"teacher ({teacher_departures})",
    ]
    return "; ".join(filter(None, parts))


def _get_run_name(workdir: Path) -> str:
    return workdir.name.partition(VARIANT_SEPARATOR)[0]


def _load_row_runs(paper: Paper, runs_directory: Path) -> Iterator[RowRun]:
    printed_columns = {column for table in paper.tables for column in table.printed}
    for path in sorted(runs_directory.glob(f"*/*/{METRICS_FILE}")):
        if _get_run_name(path.parent) not in paper.runs:
            continue
        run = load_run(path.parent)
        timing = read_json(path.with_name(TIMING_FILE)) or {}
        run = dataclasses.replace(run, workdir=path.parent, metrics={**run.metrics, **timing})
        database, subset = run.settings["data.name"], run.settings["data.subset"]
        expected = paper.get_data_settings(database) | {
            "data.name": database,
            "data.subset": subset,
        }
        changed = _find_changed_settings(run, override(Config(), expected))
        column = Column(
            subset if subset in printed_columns else path.parts[-3],
            format_settings({k: v for k, v in changed.items() if k.startswith("data.")}),
        )
        yield RowRun(_get_run_name(path.parent), column, run, _describe_departures(paper, run))


def _list_columns(table: Table, paper: Paper, runs: Sequence[RowRun]) -> list[Column]:
    """Lists the printed columns. The first table of a kind adds the databases that none prints."""
    siblings = [t for t in paper.tables if (t.metric, t.rows) == (table.metric, table.rows)]
    printed_names = {name for sibling in siblings for name in sibling.printed}
    measured = {run.column for run in runs if run.name in table.rows.values()}
    columns = []
    for name in table.printed:
        columns += sorted(column for column in measured if column.name == name) or [Column(name)]
    if table is siblings[0] and not table.any_database:
        columns += sorted(column for column in measured if column.name not in printed_names)
    return columns


def _make_cells(
    table: Table, paper: Paper, runs: Sequence[RowRun], workdir: Path
) -> Iterator[Cell]:
    columns = _list_columns(table, paper, runs)
    for index, (label, name) in enumerate(table.rows.items()):
        for column in columns:
            printed = table.printed[column.name][index] if column.name in table.printed else None
            position, note = (table.title, label, column.name), paper.runs[name].note
            empty_cell = Cell(*position, printed, note=note, data_settings=column.settings)
            matches = [
                r for r in runs if r.name == name and (table.any_database or r.column == column)
            ]
            if table.any_database:  # One database's run stands for all that have its settings.
                matches = list({match.departures: match for match in reversed(matches)}.values())
            if not matches:
                yield empty_cell
            for match in matches:
                metrics = match.run.metrics
                keys = ("protocol", "genuine_pairs", "impostor_pairs", "template_bits")
                yield dataclasses.replace(
                    empty_cell,
                    ours=METRICS[table.metric](metrics),
                    settings=match.departures,
                    url=match.run.get_url(workdir),
                    **{key: metrics[key] for key in keys},
                )


def _load_curves(paper: Paper, runs: Sequence[RowRun]) -> plots.CurvesByLabel:
    return {
        f"{label} [{run.departures}]" if run.departures else label: [
            plots.Curves.from_histograms(load_histograms(run.run.workdir)[""])
        ]
        for label, name in paper.curves.items()
        for run in runs
        if run.name == name
    }


def check_comparison_outputs(workdir: Path, paper_name: str) -> None:
    """Raises `PalmjaxError` if `workdir` holds outputs of anything but this paper's tables."""
    if (workdir / REPORT_FILE).exists() and not (workdir / paper_name).is_dir():
        raise PalmjaxError(f"{workdir} holds another experiment. Choose another --workdir.")
    check_output(
        workdir / CSV_FILE, make_table_kind("a paper's tables", ["table", "row", "column"])
    )


def write_comparison(paper: Paper, runs_directory: Path, workdir: Path) -> list[Cell]:
    """Writes report.html and tables.csv.

    Args:
        paper: The tables and their printed figures.
        runs_directory: Holds the runs, as `DATABASE[-SUBSET]/RUN`.
        workdir: Where to write.

    Returns:
        The cells of all the tables.
    """
    runs = list(_load_row_runs(paper, runs_directory))
    tables = {table.title: list(_make_cells(table, paper, runs, workdir)) for table in paper.tables}
    cells = [cell for table_cells in tables.values() for cell in table_cells]
    records = (vars(cell) | ({"ours": "not run"} if cell.ours is None else {}) for cell in cells)
    write_csv(
        workdir / CSV_FILE,
        [field.name for field in dataclasses.fields(Cell)],
        (
            [escape_spreadsheet_text(v) if isinstance(v, str) else v for v in r.values()]
            for r in records
        ),
    )
    runs_by_column = {run.column: [r for r in runs if r.column == run.column] for run in runs}
    figures = {
        ", ".join(filter(None, [f"ROC on {column.name}", column.settings])): plots.plot_roc(curves)
        for column, column_runs in runs_by_column.items()
        if (curves := _load_curves(paper, column_runs))
    }
    write_page(
        workdir / REPORT_FILE,
        "comparison.html",
        figures,
        paper=paper,
        tables=tables,
        runs_by_column=runs_by_column,
        protocols=PROTOCOLS,
    )
    return cells
