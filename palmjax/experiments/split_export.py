"""Writing a protocol's file lists, for models that are trained elsewhere."""

from pathlib import Path

from palmjax.config import DataConfig
from palmjax.experiments.loading import load_split_labels
from palmjax.utils.files import check_output, make_table_kind
from palmjax.utils.tables import escape_spreadsheet_text, write_csv

SPLIT_COLUMNS = ("path", "palm", "person", "session", "split")


def export_split(data: DataConfig, output_path: Path) -> dict[str, int]:
    """Writes a CSV with a row for each image in each of `train`, `gallery` and `probe`.

    Args:
        data: The sources and the protocol. If there are several sources, each path is relative to
            its own, which a further column `source` gives.
        output_path: The CSV.

    Returns:
        The number of rows of each split.

    Raises:
        PalmjaxError: As `load_split_labels` does, or if the output would replace another file.
    """
    inputs = [data.source, data.test_source, data.keypoints]
    check_output(output_path, make_table_kind("a split table", SPLIT_COLUMNS), inputs)
    dataset, split = load_split_labels(data)
    # With "./", a name such as "-1.png" is the same path and is not a spreadsheet formula.
    columns = [
        [escape_spreadsheet_text(path, "./") for path in dataset.relative_paths.tolist()],
        *(ids - min(ids.min(), 0) for ids in (dataset.palm_ids, dataset.subject_ids)),
        dataset.sessions,
    ]
    has_sources = len(set(dataset.sources)) > 1
    roles = {"train": split.train, "gallery": split.gallery, "probe": split.probes}
    table = (
        [*(column[row] for column in columns), name]
        + [escape_spreadsheet_text(dataset.sources[row], "./")] * has_sources
        for name, rows in roles.items()
        for row in rows
    )
    write_csv(output_path, [*SPLIT_COLUMNS] + ["source"] * has_sources, table)
    return {name: len(rows) for name, rows in roles.items()}
