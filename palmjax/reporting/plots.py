"""Figures for pages and papers, one column wide."""

import base64
import io
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from palmjax.evaluation.metrics import ScoreHistograms, compute_cmc
from palmjax.utils.files import write_atomically

_MAX_RANK = 20
_DISTRIBUTION_BINS = 100
_WIDTH_INCHES, _HEIGHT_INCHES, _LEGEND_LINE_INCHES = 3.5, 2.6, 0.15
_FONT_SIZE = 8
# Okabe and Ito's palette without its yellow. The dashes tell curves apart in grayscale.
_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_LINE_STYLES = ("-", "--", "-.", ":")


@dataclass(frozen=True)
class Curves:
    """What the DET, ROC and CMC figures need of one run, in percent."""

    far: np.ndarray
    frr: np.ndarray
    cmc: np.ndarray
    frr_resolution: float

    @classmethod
    def from_histograms(cls, histograms: ScoreHistograms) -> "Curves":
        """Computes the curves. They start at a false accept rate of one impostor pair."""
        far, frr = histograms.compute_roc()
        first = np.flatnonzero(far == 0)[-1]
        far = np.maximum(far[first:], 1 / histograms.impostor.sum())
        cmc = compute_cmc(histograms.ranks, _MAX_RANK)
        return cls(100 * far, 100 * frr[first:], 100 * cmc, 100 / histograms.genuine.sum())


# Each label has one curve for each of its repeated runs.
CurvesByLabel = Mapping[str, Sequence[Curves]]


def _format_decimal(value: float, _position: float = 0) -> str:
    return f"{value:.10f}".rstrip("0").rstrip(".")


def _create_axes(x_label: str, y_label: str) -> Axes:
    axes = Figure((_WIDTH_INCHES, _HEIGHT_INCHES), layout="constrained").subplots()
    axes.set_xlabel(x_label, fontsize=_FONT_SIZE)
    axes.set_ylabel(y_label, fontsize=_FONT_SIZE)
    axes.tick_params(which="both", labelsize=_FONT_SIZE - 1)
    axes.grid(alpha=0.3, linewidth=0.5)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _add_legend(axes: Axes) -> Figure:
    """Adds a legend below the axes, unless no curve has a label, and returns the figure."""
    figure = axes.get_figure(root=True)
    assert figure is not None
    handles = [artist for artist in (*axes.lines, *axes.patches) if artist.get_gid()]
    labels = [textwrap.fill(str(artist.get_gid()), 55) for artist in handles]
    if labels:
        column_count = int(np.clip(56 // (max(map(len, labels)) + 8), 1, 4))
        column_count = -(-len(labels) // -(-len(labels) // column_count))  # Fills the last row.
        line_count = -(-sum(label.count("\n") + 1 for label in labels) // column_count)
        figure.set_figheight(_HEIGHT_INCHES + _LEGEND_LINE_INCHES * (line_count + 1))
        legend = figure.legend(
            handles,
            labels,
            loc="outside lower center",
            ncols=column_count,
            frameon=False,
            fontsize=_FONT_SIZE - 1,
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    return figure


def _draw_mean(axes: Axes, label: str, x: np.ndarray, ys: np.ndarray) -> None:
    """Draws the mean of `ys` [runs, points], over a band from their minimum to their maximum."""
    index = len(axes.lines)
    color, line_style = _COLORS[index % len(_COLORS)], _LINE_STYLES[index % len(_LINE_STYLES)]
    axes.plot(x, ys.mean(0), color=color, linestyle=line_style, linewidth=1.2, gid=label)
    if len(ys) > 1:
        axes.fill_between(x, ys.min(0), ys.max(0), color=color, alpha=0.15, linewidth=0)


def _interpolate_frr(runs: Sequence[Curves]) -> tuple[np.ndarray, np.ndarray]:
    """Returns false accept rates [points] and each run's false reject rates [runs, points]."""
    if len(runs) == 1:
        return runs[0].far, runs[0].frr[None]
    far = np.geomspace(max(run.far[0] for run in runs), 100, 500)
    return far, np.array([np.interp(np.log(far), np.log(run.far), run.frr) for run in runs])


def _create_far_axes(curves: CurvesByLabel, y_label: str) -> Axes:
    """The x axis ends at the decade in which every curve has reached its last value."""
    runs = [run for repeats in curves.values() for run in repeats]
    min_far = min(run.far[0] for run in runs)
    max_far = max(100 * min_far, *(run.far[np.argmin(run.frr)] for run in runs))
    axes = _create_axes("False accept rate (%)", y_label)
    axes.set(xscale="log", xlim=(min_far, min(10 ** np.ceil(np.log10(max_far)), 100)))
    axes.xaxis.set_major_locator(LogLocator(numticks=12))
    axes.xaxis.set_minor_locator(NullLocator())
    return axes


def plot_det(curves: CurvesByLabel) -> Figure:
    """Plots the detection error trade-off on logarithmic axes. The lowest tick may stand for 0."""
    axes = _create_far_axes(curves, "False reject rate (%)")
    runs = [run for repeats in curves.values() for run in repeats]
    min_frr = min(max(run.frr[-1], run.frr_resolution) for run in runs)
    max_frr = min(max(10 * min_frr, *(1.5 * run.frr[0] for run in runs)), 110)
    zero_position = min_frr / 3
    for label, repeats in curves.items():
        far, frr = _interpolate_frr(repeats)
        _draw_mean(axes, label, far, np.maximum(frr, zero_position))
    axes.plot([min_frr, 100], [min_frr, 100], color="0.6", linewidth=0.5, zorder=1)
    axes.set_yscale("log")
    multiples = (1, 2, 5) if max_frr < 300 * min_frr else (1,)
    candidates = np.outer(10.0 ** np.arange(-9, 3), multiples).ravel()
    ticks = {tick: _format_decimal(tick) for tick in candidates if min_frr / 1.5 < tick <= max_frr}
    if any(run.frr[-1] == 0 for run in runs):
        ticks[zero_position] = "0"
    axes.set_yticks(list(ticks), list(ticks.values()))
    axes.yaxis.set_minor_locator(NullLocator())
    axes.set_ylim(0.8 * min(min_frr, *ticks), max_frr)
    return _add_legend(axes)


def _fit_percent_axis(axes: Axes) -> None:
    low, high = axes.dataLim.intervaly
    low = min(low, high - 0.1)
    axes.set_ylim(low - 0.03 * (high - low), high + 0.03 * (high - low))
    axes.ticklabel_format(axis="y", useOffset=False)


def plot_roc(curves: CurvesByLabel) -> Figure:
    """Plots the true accept rate against the false accept rate."""
    axes = _create_far_axes(curves, "True accept rate (%)")
    for label, repeats in curves.items():
        far, frr = _interpolate_frr(repeats)
        _draw_mean(axes, label, far, 100 - frr)
    _fit_percent_axis(axes)
    return _add_legend(axes)


def plot_cmc(curves: CurvesByLabel) -> Figure:
    """Plots the cumulative match characteristic."""
    axes = _create_axes("Rank", "Identification rate (%)")
    for label, repeats in curves.items():
        rates = np.array([run.cmc for run in repeats])
        _draw_mean(axes, label, np.arange(1, _MAX_RANK + 1), rates)
    axes.set_xticks([1, *range(5, _MAX_RANK + 1, 5)])
    _fit_percent_axis(axes)
    return _add_legend(axes)


def plot_distributions(histograms: ScoreHistograms) -> Figure:
    """Plots the genuine and the impostor distances, over the range in which they occur."""
    counts = {"Genuine": histograms.genuine.sum(0), "Impostor": histograms.impostor.sum(0)}
    distances = histograms.bin_distances[(counts["Genuine"] + counts["Impostor"])[:-1] > 0]
    # Bars are whole multiples of the distance's step, so that none is empty by aliasing.
    span = np.ptp(distances)
    step = max(np.diff(distances).min(), 1e-6 * span) if span else 1.0
    bar_width = step * max(np.ceil(span / step / _DISTRIBUTION_BINS), 1)
    edges = distances[0] - step / 2 + bar_width * np.arange(int((span + step) / bar_width) + 2)
    axes = _create_axes("Distance", "Pairs (%)")
    for color, (label, pairs) in zip(_COLORS, counts.items(), strict=False):
        heights = np.histogram(histograms.bin_distances, edges, weights=pairs[:-1] / pairs.sum())[0]
        axes.stairs(100 * heights, edges, fill=True, alpha=0.6, color=color, gid=label)
    axes.xaxis.get_offset_text().set_fontsize(_FONT_SIZE - 1)
    return _add_legend(axes)


def plot_history(
    history: Sequence[Mapping[str, float]], names: Sequence[str], y_label: str, scale: float = 1
) -> Figure:
    """Plots values from the rows of a training history that have them, times `scale`."""
    axes = _create_axes("Step", y_label)
    for name in names:
        steps, values = np.array([(row["step"], row[name]) for row in history if name in row]).T
        _draw_mean(axes, name if len(names) > 1 else "", steps, scale * values[None])
        axes.lines[-1].set_marker("." if len(steps) < 30 else "")
    low, high = axes.dataLim.intervaly
    if high > 10 * min(np.median(np.abs(line.get_ydata())) for line in axes.lines) and high > 0:
        linear_range = 10 ** np.floor(np.log10(max(low, 1e-3 * high)))
        axes.set_yscale("symlog", linthresh=linear_range, linscale=0.3)
        axes.set_ylim(0 if low >= 0 else None, 1.5 * high)
        axes.yaxis.set_major_formatter(_format_decimal)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5]))
    return _add_legend(axes)


def encode_svg_url(figure: Figure) -> str:
    """Returns the figure as a data URL."""
    svg = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "palmjax"}):
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def save_pdf(figure: Figure, path: Path) -> None:
    """Writes the figure with embedded TrueType fonts, since publishers reject Type 3."""
    with write_atomically(path) as temporary_path, matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(temporary_path, format="pdf", metadata={"CreationDate": None})
