"""Self-contained HTML pages, and the report of one run."""

import base64
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from palmjax.config import flatten
from palmjax.data.protocols import PROTOCOLS
from palmjax.evaluation.metrics import ScoreHistograms
from palmjax.reporting import plots
from palmjax.utils.files import FileKind, write_text

DET_CAPTION = "Detection error trade-off. The diagonal marks equal error rates."
CMC_CAPTION = "Cumulative match characteristic"

# History columns with a figure of their own: the axis label and the factor. The rest are losses.
_HISTORY_FIGURES = {
    "validation_eer": ("Validation EER (%)", 100),
    "learning_rate": ("Learning rate", 1),
    "grad_norm": ("Gradient norm", 1),
}


def format_percent(rate: float | None) -> str:
    """Formats a fraction in percent, with enough digits to tell it from 0 and from 100."""
    if rate is None:
        return "too few pairs"
    return f"{100 * rate:.{count_percent_decimals(rate)}f}"


def count_percent_decimals(rate: float) -> int:
    """Returns the number of decimals that `format_percent` uses."""
    margin = min(rate, 1 - rate)
    return 4 if 0 < margin < 1e-3 else 3 if 0 < margin < 1e-2 else 2


def _format_number(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.{4 if value >= 10 else 3}g}"


def encode_png_url(image: np.ndarray) -> str:
    """Returns uint8 [h, w, 1 or 3] as a data URL."""
    png = io.BytesIO()
    Image.fromarray(image.squeeze()).save(png, "PNG")
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()


def make_page_kind(template_name: str) -> FileKind:
    """Returns the kind of the pages that `write_page` makes from a template."""
    signature = rf'<!doctype html>.*<meta name="generator" content="palmjax {template_name}">'
    return FileKind(f"a palmjax {Path(template_name).stem} page", signature.encode())


def write_page(
    path: Path,
    template_name: str,
    figures: Mapping[str, Figure] | None = None,
    private: bool = False,
    **values: Any,
) -> None:
    """Renders a template. All values are escaped.

    Args:
        path: The output.
        template_name: A file in templates/.
        figures: Figures by caption, embedded after the content.
        private: Whether only the owner can read the page. Required if it shows a palm.
        **values: The template's variables.
    """
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("palmjax.reporting", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {
        "percent": format_percent,
        "thousands": "{:,}".format,
        "number": _format_number,
    }
    urls = {caption: plots.encode_svg_url(figure) for caption, figure in (figures or {}).items()}
    template = environment.get_template(template_name)
    page = template.render(template_name=template_name, figures=urls, **values)
    write_text(path, page, private=private)


def _plot_training(history: list[dict[str, float]]) -> dict[str, Figure]:
    names = dict.fromkeys(name for row in history for name in row if name != "step")
    figures = {}
    if losses := [name for name in names if name not in _HISTORY_FIGURES]:
        caption = "The training loss, and its terms before weighting"
        figures[caption] = plots.plot_history(history, losses, "Loss")
    for name, (label, scale) in _HISTORY_FIGURES.items():
        if name in names:
            figures[label] = plots.plot_history(history, [name], label, scale)
    return figures


def write_report(
    path: Path,
    metrics: Mapping[str, Any],
    histograms_by_code: Mapping[str, ScoreHistograms],
    settings: Mapping[str, Any],
) -> None:
    """Writes a run's report, which shows no palm.

    Args:
        path: The output.
        metrics: The contents of metrics.json.
        histograms_by_code: The contents of pairs.npz.
        settings: The contents of config.json.
    """
    main_label = metrics.get("code", "full template") if len(histograms_by_code) > 1 else ""
    curves = {
        code.replace("_", " ") or main_label: [plots.Curves.from_histograms(histograms)]
        for code, histograms in histograms_by_code.items()
    }
    figures = {
        DET_CAPTION: plots.plot_det(curves),
        CMC_CAPTION: plots.plot_cmc(curves),
        "Genuine and impostor distances": plots.plot_distributions(histograms_by_code[""]),
        **_plot_training(metrics.get("training", {}).get("history", [])),
    }
    protocol = PROTOCOLS[metrics["protocol"]].description
    write_page(
        path, "report.html", figures, run=metrics, protocol=protocol, settings=flatten(settings)
    )
