"""The structure of a paper's tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from palmjax.config import Config, load_config


@dataclass(frozen=True)
class Run:
    """The recipe behind a row.

    Attributes:
        preset: The name of a preset. If its `teacher.model` is another run, that run teaches.
        changes: The settings that define this row. Users' overrides do not replace them.
        weights_of: Another run, whose trained network this one only quantizes differently.
        note: A phrase shown under the row's label, such as "our recipe".
    """

    preset: str
    changes: Mapping[str, Any] = field(default_factory=dict)
    weights_of: str = ""
    note: str = ""

    def load_config(self) -> Config:
        """Returns the preset with `changes` applied."""
        return load_config(self.preset, self.changes)


@dataclass(frozen=True)
class Table:
    """One printed table.

    Attributes:
        title: The heading, unique within the paper.
        metric: A key of `comparison.METRICS`.
        rows: The name of each row's run, by label.
        printed: The paper's figure for each row, by column. A column is a database or a subset.
        any_database: Whether the figures are sizes or costs, which any database's run gives.
    """

    title: str
    metric: str
    rows: Mapping[str, str]
    printed: Mapping[str, Sequence[float | None]]
    any_database: bool = False


@dataclass(frozen=True)
class Paper:
    """Everything that `palmjax reproduce` needs.

    Attributes:
        title: The page's title.
        protocol: The paper's `data.protocol`.
        runs: The recipes, by name.
        tables: The printed tables.
        curves: The names of the runs in the ROC figures, by label.
        defaults: The paper's other `data` settings, by database.
        notes: Sentences for the top of the page.
    """

    title: str
    protocol: str
    runs: Mapping[str, Run]
    tables: Sequence[Table]
    curves: Mapping[str, str]
    defaults: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    notes: Sequence[str] = ()

    def get_data_settings(self, database: str) -> dict[str, Any]:
        """Returns the settings, by dotted key, under which the paper measures `database`."""
        return {"data.protocol": self.protocol, **self.defaults.get(database, {})}


def transpose_rows(columns: str, *rows: Sequence[float | None]) -> dict[str, list[float | None]]:
    """Transposes printed rows into `Table.printed`, given the space-separated column names."""
    return dict(zip(columns.split(), map(list, zip(*rows, strict=True)), strict=True))
