"""Tables III to XV of Shao, Zhong and Du's deep distillation hashing paper, 2020."""

from collections.abc import Sequence

from palmjax.experiments.papers.tables import Paper, Run, Table, transpose_rows

_PHONES, _BANDS = "IF IN HF HN LF LN MF MN SF SN", "Blue Green Red NIR"

_COMPARISON_ROWS = {
    "Student": "student",
    "AlexNet": "alexnet",
    "BNN": "bnn",
    "Hinton's": "hinton",
    "L_dir + Hinton's": "direct_hinton",
    "L_dir": "direct",
    "PKT": "pkt",
    "Relative teacher": "relative",
    "DDH": "ddh",
    "Teacher": "teacher",
}
_RANK1_RATES = {
    "student": (89.49, 75.43, 83.64, 70.10, 84.97, 78.80, 85.15, 77.92, 84.38, 77.74),
    "alexnet": (83.57, 76.75, 87.78, 74.50, 76.06, 60.60, 87.73, 81.04, 92.39, 78.97),
    "bnn": (86.63, 70.36, 82.83, 55.20, 83.94, 63.80, 82.47, 67.60, 83.54, 71.18),
    "hinton": (35.20, 51.27, 38.28, 44.80, 31.71, 43.30, 37.53, 33.96, 18.96, 37.74),
    "direct_hinton": (88.06, 83.05, 75.60, 74.34, 76.00, 79.48, 83.20, 82.92, 82.71, 79.36),
    "direct": (87.96, 82.03, 85.45, 70.50, 89.64, 76.40, 84.23, 80.10, 85.31, 76.01),
    "pkt": (87.65, 79.29, 85.66, 67.80, 87.04, 69.90, 85.98, 74.79, 88.44, 76.00),
    "relative": (89.19, 84.87, 87.07, 75.70, 87.15, 75.20, 87.43, 82.08, 89.27, 80.62),
    "ddh": (90.10, 86.80, 87.58, 77.90, 90.47, 79.70, 88.45, 84.38, 90.42, 83.59),
    "teacher": (98.78, 97.56, 98.38, 99.10, 99.27, 97.70, 98.97, 98.96, 99.27, 98.77),
}
_EERS = {
    "student": (1.34, 4.86, 3.51, 8.17, 3.00, 5.27, 3.23, 4.04, 2.73, 5.08),
    "alexnet": (3.64, 7.75, 4.07, 7.87, 7.53, 12.90, 4.13, 6.22, 3.03, 7.23),
    "bnn": (1.82, 7.64, 4.14, 11.97, 3.15, 9.07, 7.57, 5.44, 3.06, 7.26),
    "hinton": (21.64, 12.09, 17.32, 17.92, 20.94, 16.52, 23.73, 19.74, 25.23, 19.23),
    "direct_hinton": (1.41, 3.61, 3.67, 6.35, 2.66, 5.81, 2.55, 2.76, 2.12, 4.82),
    "direct": (1.47, 4.23, 3.53, 7.35, 2.80, 7.27, 3.44, 3.38, 2.48, 5.06),
    "pkt": (1.31, 4.94, 3.67, 8.58, 2.53, 7.42, 3.43, 4.55, 2.14, 5.56),
    "relative": (1.34, 3.14, 2.85, 6.22, 2.04, 5.69, 2.79, 3.02, 1.79, 4.46),
    "ddh": (1.12, 2.52, 2.68, 5.06, 1.66, 5.13, 2.41, 2.67, 1.77, 3.36),
    "teacher": (0.24, 0.37, 0.27, 0.20, 0.22, 0.47, 0.21, 0.30, 0.24, 0.36),
}
# (alpha, beta): accuracy and then EER, on IF, IN, HF and HN.
_SWEEP_FIGURES = {
    (0.5, 0.8): ((88.98, 85.79, 84.14, 76.43), (1.53, 2.61, 3.32, 6.25)),
    (0.8, 0.8): ((88.98, 85.79, 86.67, 75.81), (1.59, 2.52, 2.83, 6.05)),
    (1, 0.8): ((90.10, 86.80, 87.58, 77.90), (1.12, 2.52, 2.68, 5.06)),
    (1.5, 0.8): ((89.29, 81.02, 85.56, 76.02), (1.29, 3.72, 3.04, 5.53)),
    (1, 0.1): ((89.80, 82.74, 86.57, 77.00), (1.58, 3.52, 2.84, 5.10)),
    (1, 0.5): ((89.49, 83.35, 87.27, 74.44), (1.20, 3.10, 3.12, 6.33)),
    (1, 1): ((89.39, 84.47, 87.27, 77.20), (1.66, 3.30, 2.88, 5.54)),
    (1, 2): ((87.86, 85.99, 86.97, 76.70), (1.48, 3.40, 2.93, 5.65)),
}
_SWEEP_RUNS = {
    (alpha, beta): "ddh" if (alpha, beta) == (1, 0.8) else f"ddh_alpha{alpha}_beta{beta}"
    for alpha, beta in _SWEEP_FIGURES
}
# The main tables show the presets that follow the paper, and then the tuned ones.
_MAIN_ROWS = {
    **{label: f"{label.lower()}_paper" for label in ("Student", "DDH", "Teacher")},
    **{f"{label}, tuned": label.lower() for label in ("Student", "DDH", "Teacher")},
}
_ABLATION_ROWS = {
    "L_DHN": "student",
    "L_DHN + L_dir": "direct",
    "L_DHN + L_rela": "relative",
    "L_DHN + L_rela + L_hard": "ddh",
}
_COST_ROWS = {
    label: _COMPARISON_ROWS[label] for label in ("Teacher", "Student", "DDH", "AlexNet", "BNN")
}


def _make_phone_table(title: str, metric: str, rows: dict[str, str]) -> Table:
    printed = _RANK1_RATES if metric == "rank1" else _EERS
    figures = (printed[name.removesuffix("_paper")] for name in rows.values())
    return Table(title, metric, rows, transpose_rows(_PHONES, *figures))


def _make_main_table(title: str, metric: str, columns: str, *figures: Sequence[float]) -> Table:
    """Sets the printed rows of the student, DDH and the teacher beside both presets of each."""
    return Table(title, metric, _MAIN_ROWS, transpose_rows(columns, *figures, *figures))


def _make_sweep_table(title: str, metric: str) -> Table:
    rows = {f"alpha = {alpha}, beta = {beta}": run for (alpha, beta), run in _SWEEP_RUNS.items()}
    printed = (figures[metric == "eer"] for figures in _SWEEP_FIGURES.values())
    return Table(title, metric, rows, transpose_rows("IF IN HF HN", *printed))


def _make_cost_table(title: str, metric: str, printed: list[float]) -> Table:
    return Table(f"Table XV: {title}", metric, _COST_ROWS, {"cost": printed}, any_database=True)


PAPER = Paper(
    title="Deep distillation hashing (DDH)",
    protocol="half",
    runs={
        **{
            run: Run("ddh", {"loss.relative": alpha, "loss.hard": beta}, note="our recipe")
            for (alpha, beta), run in _SWEEP_RUNS.items()
        },
        **{name: Run(name, note="our recipe") for name in _COMPARISON_ROWS.values()},
        **{name: Run(name) for name in ("student_paper", "ddh_paper", "teacher_paper")},
    },
    tables=[
        _make_phone_table("Table III: XJTU-UP, rank-1 (%)", "rank1", _MAIN_ROWS),
        _make_main_table(
            "Table IV: multispectral, rank-1 (%)",
            "rank1",
            _BANDS,
            (87.87, 86.40, 93.10, 91.27),
            (95.50, 91.93, 96.13, 95.97),
            (99.97, 99.90, 100, 99.83),
        ),
        _make_main_table("Table V: Tongji, rank-1 (%)", "rank1", "tongji", [97.85], [98.92], [100]),
        _make_phone_table("Table VI: XJTU-UP, EER (%)", "eer", _MAIN_ROWS),
        _make_main_table(
            "Table VII: multispectral, EER (%)",
            "eer",
            _BANDS,
            (2.52, 2.79, 1.77, 2.31),
            (1.02, 1.73, 1.08, 0.95),
            (0.0012, 0.0055, 0.0061, 0.0054),
        ),
        _make_main_table("Table VIII: Tongji, EER (%)", "eer", "tongji", [3.89], [2.53], [0.013]),
        _make_phone_table("Table IX: losses, rank-1 (%)", "rank1", _ABLATION_ROWS),
        _make_phone_table("Table X: losses, EER (%)", "eer", _ABLATION_ROWS),
        _make_sweep_table("Table XI: alpha and beta, rank-1 (%)", "rank1"),
        _make_sweep_table("Table XII: alpha and beta, EER (%)", "eer"),
        _make_phone_table("Table XIII: comparisons, rank-1 (%)", "rank1", _COMPARISON_ROWS),
        _make_phone_table("Table XIV: comparisons, EER (%)", "eer", _COMPARISON_ROWS),
        _make_cost_table("model size (MiB)", "model_mib", [93, 1.19, 1.19, 3.5, 0.30]),
        _make_cost_table(
            "weights (millions)", "million_weights", [156, 12.04, 12.04, 57.38, 12.04]
        ),
        _make_cost_table("encoding one image (ms)", "encode_ms", [12.30, 3.33, 3.32, 5.78, 2.86]),
        _make_cost_table("matching one pair (ms)", "match_ms", [0.011, 0.012, 0.011, 0.142, 0.011]),
        _make_cost_table("iterations", "steps", [10_000] * 5),
    ],
    curves=_COMPARISON_ROWS,
    notes=[
        "The paper's costs are for 224x224 images on a GPU. Ours are for the size that was run, "
        "timed on the machine that first made this page.",
    ],
)
