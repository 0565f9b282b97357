"""Running every combination of a grid of settings."""

import itertools
import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from palmjax.config import Config, flatten, override, to_dict
from palmjax.errors import PalmjaxError, format_truncated_list
from palmjax.experiments.finished_runs import format_settings, get_setting
from palmjax.experiments.loading import load_split_labels
from palmjax.experiments.run import run_experiment
from palmjax.experiments.summary import check_summary_outputs, summarize_runs
from palmjax.experiments.validation import validate_config
from palmjax.experiments.workdir import check_run_identity, lock_workdir
from palmjax.reporting.tables import ResultRow
from palmjax.utils.fingerprints import compute_fingerprint

logger = logging.getLogger(__name__)

_MAX_NAME_LENGTH = 200
_LIST_SEPARATOR = re.compile(r",(?![^\[]*\])")  # A comma that is not between brackets.


def parse_grid(arguments: Sequence[str]) -> dict[str, list[str]]:
    """Parses `KEY=VALUE,VALUE,...` arguments. A value that is a list is written in brackets.

    Raises:
        PalmjaxError: If an argument has another form, or a key is repeated.
    """
    grid: dict[str, list[str]] = {}
    for argument in arguments:
        key, _, values = argument.removeprefix("config.").partition("=")
        if not values:
            raise PalmjaxError(f"--grid takes KEY=VALUE,VALUE,...; got {argument!r}.")
        if key in grid:
            raise PalmjaxError(f"--grid names {key} twice. List all its values in one --grid.")
        grid[key] = [value.strip() for value in _LIST_SEPARATOR.split(values)]
    return grid


def _make_cell_name(settings: Mapping[str, Any]) -> str:
    """Returns a directory name that does not depend on the order or the spelling of the grid."""
    name = format_settings(dict(sorted(settings.items()))).replace(", ", ",")
    safe_name = re.sub(r"[^\w.,=+-]", "_", name, flags=re.ASCII)[:_MAX_NAME_LENGTH]
    return name if name == safe_name else f"{safe_name},{compute_fingerprint(name)[:8]}"


def _list_cells(
    config: Config, grid: Mapping[str, Sequence[Any]], workdir: Path
) -> dict[Path, Config]:
    """Returns the validated config of each cell, by its workdir."""
    cells: dict[Path, Config] = {}
    for values in itertools.product(*grid.values()):
        changes = dict(zip(grid, values, strict=True))
        try:
            cell = override(config, changes)
            cell_workdir = workdir / _make_cell_name(
                {key: get_setting(flatten(cell), key) for key in grid}
            )
            if cell_workdir in cells:
                raise PalmjaxError("The grid lists it twice.")
            validate_config(cell)
            check_run_identity(cell_workdir, {"job": "train", **to_dict(cell)})
        except PalmjaxError as error:
            raise PalmjaxError(f"Cell {format_settings(changes)}: {error}") from error
        cells[cell_workdir] = cell
    for data in dict.fromkeys(cell.data for cell in cells.values()):
        load_split_labels(data)
    return cells


def run_sweep(config: Config, grid: Mapping[str, Sequence[Any]], workdir: Path) -> list[ResultRow]:
    """Runs each cell of a grid in a subdirectory of `workdir`, and summarizes the cells there.

    Every cell is validated before any runs. Finished cells are reused and an interrupted one
    resumes, so a grid can be extended later.

    Args:
        config: The settings that the cells share.
        grid: The values of each dotted key.
        workdir: The directory of the cells and of the summary.

    Returns:
        The rows of the summary.

    Raises:
        PalmjaxError: If a cell is invalid; or if one fails, after the others have been summarized.
    """
    if not grid or not all(grid.values()):
        raise PalmjaxError(f"A sweep needs at least one key, each with a value; got {grid}.")
    check_summary_outputs(workdir)
    cells = _list_cells(config, grid, workdir)
    errors: dict[Path, PalmjaxError] = {}
    with lock_workdir(workdir):
        for number, (cell_workdir, cell) in enumerate(cells.items(), 1):
            logger.info("Cell %d of %d: %s", number, len(cells), cell_workdir.name)
            try:
                run_experiment(cell, cell_workdir)
            except PalmjaxError as error:  # One cell that diverges must not stop the others.
                logger.warning("%s failed: %s", cell_workdir.name, error)
                errors[cell_workdir] = error
        finished = [cell_workdir for cell_workdir in cells if cell_workdir not in errors]
        rows = summarize_runs(finished, workdir) if finished else []
    if errors:
        reasons = format_truncated_list([f"{path.name} ({e})" for path, e in errors.items()], 3)
        raise PalmjaxError(f"{len(errors)} of {len(cells)} cells failed: {reasons}")
    return rows
