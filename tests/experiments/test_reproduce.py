import csv
import itertools
import re
import shutil

import pytest

from palmjax.cli import main
from palmjax.errors import PalmjaxError
from palmjax.experiments import reproduce
from palmjax.experiments.comparison import METRICS
from palmjax.experiments.papers.tables import Paper, Run, Table
from palmjax.experiments.reproduce import PAPERS, reproduce_paper
from palmjax.utils.images import write_image

SMALL_DATA = {"data.palms": 8, "data.images_per_session": 2}
SMALL_NETWORK = {"model.name": "student", "model.size": 48, "train.palms_per_batch": 4}

ROWS = {"BOCV": "bocv", "Trits": "trits", "Bits": "bits"}
PAPER = Paper(
    title="A paper",
    protocol="half",
    runs={
        "bocv": Run("bocv"),
        "trits": Run("bdhn", note="our recipe"),
        "bits": Run("bdhn", {"code.kind": "bits"}, weights_of="trits"),
        "teacher": Run("teacher"),
        "ddh": Run("ddh"),
    },
    tables=[
        Table("Errors", "eer", ROWS, {"tongji": [0.0056, 1, 2]}),
        Table("Ranks", "rank1", {"DDH": "ddh"}, {"tongji": [99]}),
    ],
    curves=ROWS,
)


@pytest.fixture
def paper(monkeypatch):
    monkeypatch.setitem(PAPERS, "bdhn", PAPER)


@pytest.fixture
def plan_runs(paper, monkeypatch, tmp_path):
    """Returns the configs that `reproduce_paper` would run, by workdir name."""

    def plan(overrides, only):
        configs = {}
        monkeypatch.setattr(
            reproduce, "run_experiment", lambda config, path: configs.update({path.name: config})
        )
        reproduce_paper("bdhn", overrides, tmp_path, only)
        return configs

    return plan


@pytest.mark.parametrize("name", PAPERS)
def test_every_row_has_a_valid_run_and_a_printed_figure(name, monkeypatch, tmp_path):
    paper, configs = PAPERS[name], []
    for table in paper.tables:
        assert set(table.rows.values()) <= set(paper.runs) and table.metric in METRICS
        assert {len(column) for column in table.printed.values()} == {len(table.rows)}
    monkeypatch.setattr(reproduce, "run_experiment", lambda config, _: configs.append(config))
    monkeypatch.setattr(reproduce, "_measure_timing", lambda _: None)
    reproduce_paper(name, {}, tmp_path)
    assert len(set(map(repr, configs))) == len(paper.runs)


def test_overrides_reach_the_runs_that_they_affect(plan_runs):
    overrides = {"model.shifts": 1, "model.preprocess": "plain", "code.kind": "trits"}
    configs = plan_runs(overrides | {"teacher.steps": 7, "train.steps": 3}, None)
    assert configs["bocv"].model.shifts == 1 and configs["bocv"].train.steps is None
    assert configs["trits"].model.shifts == 3 and configs["trits"].model.preprocess == "plain"
    assert configs["bits"].code.kind == "bits" and configs["bits"].train.steps == 0
    assert configs["teacher"].model.preprocess == "imagenet" and configs["teacher"].train.steps == 7
    assert configs["ddh"].teacher.model.endswith("/teacher") and configs["ddh"].train.steps == 3


@pytest.mark.parametrize(
    ("overrides", "only", "message"),
    [
        ({"train.steps": 3}, ["bocv"], "train.steps has no effect on bocv"),
        ({"loss.hinton": 1}, ["bocv", "trits"], "Run trits: "),
        ({}, ["bocvv"], "Did you mean 'bocv'"),
    ],
)
def test_invalid_requests_are_refused_before_any_work(
    plan_runs, tmp_path, overrides, only, message
):
    with pytest.raises(PalmjaxError, match=message):
        plan_runs(overrides, only)
    assert not list(tmp_path.iterdir())


def test_each_cell_states_its_own_settings(paper, tmp_path):
    workdir = tmp_path / "first"
    reproduce_paper("bdhn", SMALL_DATA | SMALL_NETWORK | {"train.steps": 2}, workdir, ["bits"])
    for overrides in ({}, {"model.shifts": 0}, {"data.protocol": "cross_session"}, {}):
        reproduce_paper("bdhn", SMALL_DATA | overrides, workdir, ["bocv"])

    # The tables need three files of each run, wherever the runs were made.
    copy = tmp_path / "copy"
    ignored = shutil.ignore_patterns("*.html", "*.csv", "*.safetensors", "checkpoints")
    shutil.copytree(workdir, copy, ignore=ignored)
    shutil.rmtree(workdir)
    assert main(["reproduce", "bdhn", "--report-only", f"--workdir={copy}"]) == 0
    with (copy / "tables.csv").open() as file:
        cells = list(csv.DictReader(file))
    measured = [cell for cell in cells if cell["ours"] != "not run"]
    assert [(c["protocol"], c["settings"]) for c in measured if c["row"] == "BOCV"] == [
        ("half", ""),
        ("half", "model.shifts=0"),
        ("cross_session", ""),
    ]
    trits, bits = measured[-2:]
    assert trits["note"] == "our recipe" and trits["settings"].startswith("shortened schedule; ")
    assert bits["settings"] == trits["settings"] and bits["template_bits"] == "128"
    assert (cells[0]["column"], cells[0]["paper"], cells[0]["ours"]) == (
        "tongji",
        "0.0056",
        "not run",
    )

    page = (copy / "report.html").read_text()
    unfolded = re.sub(r"<details>.*?</details>", "", page, flags=re.DOTALL)
    assert "0.0056" in page and "0.0056" not in unfolded and "Ranks" not in unfolded
    assert "data.protocol=cross_session" in unfolded
    urls = re.findall(r'href="(.*?)"', unfolded)
    assert len(urls) == 5 and all((copy / url.replace("%2B", "+")).exists() for url in urls)


def test_every_subset_is_run(paper, tmp_path, rois):
    phones = ("iPhone", "HUAWEI", "LG", "Samsung", "MI8")
    for index, (phone, light) in enumerate(itertools.product(phones, ("Flash", "Nature"))):
        for hand, image in itertools.product(range(2), repeat=2):
            path = tmp_path / f"x/{phone}/{light}/{'LR'[hand]}_001/{image}.jpg"
            write_image(path, rois[index + hand, image])
    overrides = {"data.name": "xjtu_up", "data.source": tmp_path / "x"}
    cells = reproduce_paper("bdhn", overrides, tmp_path / "out", ["bocv"])
    columns = {cell.column for cell in cells if cell.ours is not None}
    assert columns == {f"xjtu_up-{phone}{light}" for phone in "IHLSM" for light in "FN"}
