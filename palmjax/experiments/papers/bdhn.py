"""Tables 4 to 8 of Lin, Leng and Kim, Electronics 12(11):2455, 2023."""

from palmjax.experiments.papers.tables import Paper, Run, Table, transpose_rows

_BASELINES = "PalmCode OrdinalCode FusionCode CompCode RLOC HOC DOC DCC DRCC BOCV DHPN PalmNet"
_BASELINE_ROWS = {label: label.lower() for label in _BASELINES.split()}
_METHOD_ROWS = {
    **_BASELINE_ROWS,
    "DHC": "dhc",
    "DTC": "dtc",
    "B-DHN": "bdhn_paper",
    "B-DHN, tuned": "bdhn",
}
_ABLATION_ROWS = {
    "None": "bdhn_none",
    "Weight balancing": "bdhn_weights",
    "Output balancing, trits": "bdhn_outputs_trits",
    "Weight and output balancing": "bdhn_weights_outputs",
    "Weight balancing, trits": "bdhn_weights_trits",
    "All three": "bdhn_paper",
}
# Every weight of `bdhn` is binary, as Table 8 assumes.
_COST_ROWS = {"DHPN": "dhpn", "DHN": "dhc", "DTC": "dtc", "B-DHN": "bdhn"}

_UNBALANCED_WEIGHTS = {"model.balance_weights": False}
_UNBALANCED_OUTPUTS = {"code.balance_outputs": False}
_BITS = {"code.kind": "bits"}
_RUNS = {
    "bdhn_paper": Run("bdhn_paper"),
    "bdhn": Run("bdhn", note="our recipe"),
    **{name: Run(name) for name in _BASELINE_ROWS.values()},
    "dhc": Run("dhc", note="our recipe"),
    "dtc": Run("dtc", weights_of="dhc", note="our recipe"),
    "bdhn_none": Run("bdhn_paper", _UNBALANCED_WEIGHTS | _UNBALANCED_OUTPUTS | _BITS),
    "bdhn_weights": Run("bdhn_paper", _UNBALANCED_OUTPUTS | _BITS, "bdhn_paper"),
    "bdhn_outputs_trits": Run("bdhn_paper", _UNBALANCED_WEIGHTS, "bdhn_none"),
    "bdhn_weights_outputs": Run("bdhn_paper", _BITS, "bdhn_paper"),
    "bdhn_weights_trits": Run("bdhn_paper", _UNBALANCED_OUTPUTS, "bdhn_paper"),
}

_EERS = transpose_rows(
    "polyu iitd tongji Blue Green Red NIR",
    (0.35, 5.45, 0.11, 0.28, 0.25, 0.23, 0.2),
    (0.23, 5.5, 0.16, 0.16, 0.15, 0.072, 0.11),
    (0.24, 6.2, 0.0731, 0.31, 0.19, 0.12, 0.17),
    (0.12, 5.5, 0.11, 0.0911, 0.11, 0.0357, 0.0579),
    (0.13, 5.0, 0.0253, 0.0799, 0.0855, 0.0443, 0.0629),
    (0.16, 6.55, 0.0954, 0.18, 0.16, 0.1, 0.0839),
    (0.18, 6.2, 0.0431, 0.13, 0.12, 0.0584, 0.0501),
    (0.15, 5.49, 0.0506, 0.11, 0.0979, 0.045, 0.0575),
    (0.18, 5.42, 0.0308, 0.11, 0.0927, 0.0659, 0.0563),
    (0.0856, 4.56, 0.0056, 0.0358, 0.0593, 0.0241, 0.0261),
    (0.0456, 3.731, 0.0694, 0.0213, 0.0352, 0.0369, 0.002),
    (0.111, 4.204, 0.0332, 0.0178, 0.0087, 0.0366, 0.0871),
    (0.0513, 3.118, 0.0001, 0.0, 0.0, 0.0, 0.0),
    (0.0302, 2.927, 0.0, 0.0, 0.0, 0.0, 0.0),
    *[(0.0673, 3.796, 0.0075, 0.0018, 0.0003, 0.0087, 0.0159)] * 2,
)
_TEMPLATE_BITS = [2048, 3072, 2048, 3072, 6144, 2048, 2048, None, 2048, 6144, *[None] * 4, 128, 128]


def _make_eer_table(title: str, columns: str) -> Table:
    return Table(title, "eer", _METHOD_ROWS, {name: _EERS[name] for name in columns.split()})


def _make_cost_table(title: str, metric: str, column: str, printed: list[float | None]) -> Table:
    return Table(f"Table 8: {title}", metric, _COST_ROWS, {column: printed}, any_database=True)


def _limit_images_per_palm(image_count: int) -> dict[str, int]:
    return {"data.min_images_per_palm": image_count, "data.max_images_per_palm": image_count}


PAPER = Paper(
    title="Double quantification of template and network (B-DHN)",
    protocol="all_pairs",
    runs=_RUNS,
    tables=[
        Table(
            "Table 4: ablation, EER (%)",
            "eer",
            _ABLATION_ROWS,
            {"polyu": [3.0431, 0.0913, 1.8691, 0.0763, 0.085, 0.0673]},
        ),
        _make_eer_table("Table 5: EER (%)", "polyu iitd tongji"),
        _make_eer_table("Table 6: multispectral EER (%)", "Blue Green Red NIR"),
        Table(
            "Table 7: template size (bits)",
            "template_bits",
            _METHOD_ROWS,
            {"bits": _TEMPLATE_BITS},
            any_database=True,
        ),
        _make_cost_table("model size (MiB)", "model_mib", "MiB", [527.76, 213.49, 213.49, 6.67]),
        _make_cost_table(
            "floating-point operations (millions)",
            "million_flops",
            "FLOPs",
            [30816.89, 176.58, 176.59, None],
        ),
        _make_cost_table(
            "multiply-accumulates (millions)",
            "million_macs",
            "MACs",
            [13621.1, 88.29, 88.29, 88.29],
        ),
    ],
    curves=_METHOD_ROWS,
    defaults={
        "polyu": _limit_images_per_palm(20),  # Table 3.
        "iitd": _limit_images_per_palm(5),
        "tongji": {"data.sessions": "1"},  # The paper's pair counts are one session's.
    },
    notes=[
        "The baselines are reconstructions. Table 4's rows are inferred from its figures.",
        "A template of 128 trits takes 256 bits; the paper counts it as 128.",
        "The paper counts no floating-point operations for B-DHN. Ours are those of the first "
        "layer, whose input is not binary.",
    ],
)
