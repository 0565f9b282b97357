"""Summarizing finished runs in one table and one set of figures."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from palmjax.data.protocols import PROTOCOLS
from palmjax.evaluation.score_files import load_histograms
from palmjax.experiments.finished_runs import (
    find_runs,
    find_varying_keys,
    format_settings,
    get_setting,
)
from palmjax.experiments.run_groups import RunGroup, group_runs
from palmjax.experiments.workdir import REPORT_FILE
from palmjax.reporting import html, plots, tables
from palmjax.reporting.tables import ResultRow
from palmjax.utils.files import PDF, check_output

_TEMPLATE_NAME = "summary.html"
_FIGURES = {
    "det.pdf": (plots.plot_det, html.DET_CAPTION),
    "roc.pdf": (plots.plot_roc, "Receiver operating characteristic"),
    "cmc.pdf": (plots.plot_cmc, html.CMC_CAPTION),
}


def check_summary_outputs(output_directory: Path) -> None:
    """Raises `PalmjaxError` if a summary would replace any file but an earlier summary's."""
    kinds = {
        REPORT_FILE: html.make_page_kind(_TEMPLATE_NAME),
        "results.csv": tables.CSV_TABLE,
        "results.tex": tables.LATEX_TABLE,
        "results.md": tables.MARKDOWN_TABLE,
        **dict.fromkeys(_FIGURES, PDF),
    }
    for name, kind in kinds.items():
        check_output(output_directory / name, kind)


def _get_results_by_variant(metrics: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    """Returns the metrics of each code, under the keys that pairs.npz uses."""
    results = {"": metrics, **metrics.get("codes", {})}
    results.pop(metrics.get("code"), None)
    return results | ({"short_code": metrics["short_code"]} if "short_code" in metrics else {})


def _make_rows(group: RunGroup, varying_keys: Sequence[str]) -> list[ResultRow]:
    results = [_get_results_by_variant(run.metrics) for run in group.runs]
    metrics = group.runs[0].metrics
    rows = []
    for variant in (name for name in results[0] if all(name in run for run in results)):
        code = variant.replace("_", " ") or metrics.get("code")
        rows.append(
            ResultRow(
                name=group.name,
                variant=variant,
                label=f"{group.name} ({code})" if code else group.name,
                model=metrics["model"],
                data=group.data,
                protocol=metrics["protocol"],
                settings={key: get_setting(group.settings, key) for key in varying_keys},
                results=[run[variant] for run in results],
            )
        )
    return rows


def _load_curves(
    groups: Sequence[RunGroup], rows_by_group: Sequence[Sequence[ResultRow]]
) -> plots.CurvesByLabel:
    """Several experiments show their own and short codes. A single one shows every code."""
    contexts = [{"data": rows[0].data, "protocol": rows[0].protocol} for rows in rows_by_group]
    varying_keys = find_varying_keys(contexts)
    curves: dict[str, list[plots.Curves]] = {}
    for group, rows, context in zip(groups, rows_by_group, contexts, strict=True):
        labels = {
            row.variant: ", ".join([row.label, *(context[key] for key in varying_keys)])
            for row in rows
            if len(groups) == 1 or row.variant in ("", "short_code")
        }
        for run in group.runs:
            histograms = load_histograms(run.workdir)  # Version 1 stored none for a short code.
            for variant in (name for name in labels if name in histograms):
                curve = plots.Curves.from_histograms(histograms[variant])
                curves.setdefault(labels[variant], []).append(curve)
    return curves


def _collect_notes(groups: Sequence[RunGroup]) -> dict[str, list[str]]:
    """Returns the names of the groups that each note is about."""
    names_by_note: dict[str, list[str]] = {}
    for group in groups:
        for note in dict.fromkeys(note for run in group.runs for note in run.metrics["notes"]):
            names_by_note.setdefault(note, []).append(group.name)
    return names_by_note


def summarize_runs(
    directories: Sequence[Path], output_directory: Path, labels: Mapping[str, str] | None = None
) -> list[ResultRow]:
    """Writes results.csv, results.tex, results.md, det.pdf, roc.pdf, cmc.pdf and report.html.

    Runs are averaged only if they differ in nothing but `train.seed` and `data.split_seed`.

    Args:
        directories: Workdirs, or directories with workdirs below them.
        output_directory: Where to write.
        labels: New names for rows, by their default names.

    Returns:
        The rows of the table.

    Raises:
        PalmjaxError: If a directory holds no finished run, a key of `labels` names no row, or an
            output is a file of another kind.
    """
    check_summary_outputs(output_directory)
    groups = group_runs(find_runs(directories), labels or {})
    varying_keys = find_varying_keys([group.settings for group in groups])
    rows_by_group = [_make_rows(group, varying_keys) for group in groups]
    rows = [row for group_rows in rows_by_group for row in group_rows]
    curves, table = _load_curves(groups, rows_by_group), tables.format_table(rows)

    tables.write_csv_table(output_directory / "results.csv", rows)
    tables.write_latex_table(output_directory / "results.tex", table)
    tables.write_markdown_table(output_directory / "results.md", table)
    figures = {caption: plot_fn(curves) for plot_fn, caption in _FIGURES.values()}
    for name, figure in zip(_FIGURES, figures.values(), strict=True):
        plots.save_pdf(figure, output_directory / name)
    html.write_page(
        output_directory / REPORT_FILE,
        _TEMPLATE_NAME,
        figures,
        table=table,
        protocols={row.protocol: PROTOCOLS[row.protocol].description for row in rows},
        groups=groups,
        names_by_note=_collect_notes(groups),
        settings=[
            format_settings(
                {key: group.settings[key] for key in varying_keys if key in group.settings}
            )
            for group in groups
        ],
        directory=output_directory,
    )
    return rows
