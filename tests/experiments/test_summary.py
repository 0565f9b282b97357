"""`summarize` on workdirs that hold only config.json, metrics.json and pairs.npz; and `sweep`."""

import csv
import json
import shutil

import numpy as np
import pytest

from palmjax.cli import main
from palmjax.config import load_config
from palmjax.errors import PalmjaxError
from palmjax.evaluation.score_files import export_scores, load_histograms
from palmjax.experiments import sweep
from palmjax.experiments.finished_runs import find_runs
from palmjax.experiments.run_groups import group_runs
from palmjax.experiments.summary import summarize_runs


@pytest.fixture
def copy_run(finished_run, tmp_path):
    """Returns a function that copies the finished run, with another EER and other settings."""

    def copy(name, eer=0.1, **changes):
        workdir = tmp_path / "runs" / name
        workdir.mkdir(parents=True)
        shutil.copy(finished_run / "pairs.npz", workdir)
        config, metrics = (
            json.loads((finished_run / f"{stem}.json").read_text())
            for stem in ("config", "metrics")
        )
        for section, values in changes.items():
            config[section] |= values
        (workdir / "config.json").write_text(json.dumps(config))
        (workdir / "metrics.json").write_text(json.dumps(metrics | {"eer": eer}))
        return workdir

    return copy


def read_results(directory):
    with (directory / "results.csv").open() as file:
        return list(csv.DictReader(file))


def test_summary_has_means_and_deviations_and_escapes_names(copy_run, tmp_path):
    for seed, eer in enumerate([0.1, 0.2, 0.6]):
        copy_run(f"net-seed{seed}", eer, train={"seed": seed})
    name = r"=a_b&<i>|$\x$"
    copy_run(name, train={"learning_rate": 0.5})
    output = tmp_path / "summary"
    assert (
        main(["summarize", str(tmp_path / "runs"), "-o", str(output), "--label", "net", "Ours"])
        == 0
    )
    rows = {(row["name"], row["variant"]): row for row in read_results(output)}
    assert set(rows) == {(n, v) for n in ("Ours", f"'{name}") for v in ("", "float", "bits")}
    row = rows["Ours", ""]
    assert float(row["eer_mean"]) == pytest.approx(0.3) and row["runs"] == "3"
    assert float(row["eer_std"]) == pytest.approx(np.std([0.1, 0.2, 0.6], ddof=1))
    assert rows[f"'{name}", ""]["train.learning_rate"] == "0.5"
    latex = (output / "results.tex").read_text()
    assert r"30.00 $\pm$ 26.46" in latex
    assert r"=a\_b\&\textless{}i\textgreater{}\textbar{}\$\textbackslash{}x\$" in latex
    assert r"=a_b\&\<i\>\|\$\\x\$" in (output / "results.md").read_text()
    assert "<i>" not in (output / "report.html").read_text()
    for figure_name in ("det", "roc", "cmc"):
        pdf = (output / f"{figure_name}.pdf").read_bytes()
        assert pdf.startswith(b"%PDF") and b"/Type3" not in pdf


@pytest.mark.parametrize(
    ("changes", "run_counts"),
    [
        ({"train": {"seed": 1}, "data": {"source": "/another/machine"}}, [2]),
        ({"data": {"split_seed": 1}}, [2]),
        ({}, [1]),  # A copy.
        ({"train": {"seed": 1, "steps": 9}}, [1, 1]),
        ({"train": {"seed": 1}, "data": {"protocol": "cross_session"}}, [1, 1]),
        ({"train": {"seed": 1}, "fingerprint": {"images": "other"}}, [1, 1]),
        ({"train": {"seed": 1}, "fingerprint": {"teacher": "other"}}, [1, 1]),
    ],
)
def test_only_repeats_of_one_experiment_are_grouped(copy_run, changes, run_counts):
    groups = group_runs(find_runs([copy_run("a/run"), copy_run("b/run", **changes)]), {})
    assert [len(group.runs) for group in groups] == run_counts
    assert len({(group.name, group.settings["data.protocol"]) for group in groups}) == len(groups)


def test_loss_weight_of_zero_is_a_setting(copy_run):
    workdirs = [copy_run(f"{name}/run", loss={"softmax": w}) for name, w in (("a", 0), ("b", 0.5))]
    names = [group.name for group in group_runs(find_runs(workdirs), {})]
    assert names == ["run [loss.softmax=0.0]", "run [loss.softmax=0.5]"]


def test_version_1_results_open(copy_run, tmp_path):
    workdir = copy_run("old")
    expected = load_histograms(workdir)[""]
    arrays = {"genuine": expected.genuine, "impostor": expected.impostor, "level_size": 0.5}
    np.savez(
        workdir / "pairs.npz", rank=expected.ranks, rank_person=expected.rank_subjects, **arrays
    )
    metrics = json.loads((workdir / "metrics.json").read_text())
    metrics["short_code"] = metrics.pop("codes")["bits"]
    del metrics["code"], metrics["worst_pairs"], metrics["short_code"]["template_bits"]
    (workdir / "metrics.json").write_text(json.dumps(metrics))

    np.testing.assert_array_equal(
        load_histograms(workdir)[""].bin_distances, expected.bin_distances
    )
    assert [len(np.loadtxt(path)) for path in export_scores(workdir, tmp_path)] == [32, 224, 256]
    assert [row.label for row in summarize_runs([workdir], tmp_path)] == ["old", "old (short code)"]


def test_summary_replaces_no_other_file(finished_run, tmp_path):
    with pytest.raises(PalmjaxError, match="is not a palmjax summary page"):
        summarize_runs([finished_run], finished_run)
    with pytest.raises(PalmjaxError, match="holds no finished run"):
        summarize_runs([finished_run, tmp_path / "absent"], tmp_path)
    (tmp_path / "results.tex").write_text(r"\section{Results}")
    with pytest.raises(PalmjaxError, match="is not a palmjax LaTeX table"):
        summarize_runs([finished_run], tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["results.tex"]


def test_parse_grid_keeps_lists_whole():
    grid = sweep.parse_grid(["train.seed=0, 1", "config.data.sessions=[1,2],[1]"])
    assert grid == {"train.seed": ["0", "1"], "data.sessions": ["[1,2]", "[1]"]}
    with pytest.raises(PalmjaxError, match="twice"):
        sweep.parse_grid(["train.seed=0", "train.seed=1"])


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"train.optimizer": ["adam", "nonsense"]}, "Cell train.optimizer=nonsense"),
        ({"train.learning_rate": ["0.1", "1e-1"]}, "lists it twice"),
        ({"train.sed": ["0"]}, "Did you mean 'train.seed'"),
        ({"data.sessions": ["1", "7"]}, "no session 7"),
    ],
)
def test_sweep_validates_every_cell_before_any_work(tiny, tmp_path, grid, message):
    with pytest.raises(PalmjaxError, match=message):
        sweep.run_sweep(tiny(), grid, tmp_path)
    assert not list(tmp_path.iterdir())


def test_sweep_survives_a_failed_cell_and_resumes(tmp_path, monkeypatch):
    settings = {"data.palms": 8, "data.images_per_session": 2, "data.protocol": "open_set"}
    run_experiment = sweep.run_experiment

    def raise_on_second_split(config, workdir):
        if config.data.split_seed == 2:
            raise PalmjaxError("The loss is not finite.")
        return run_experiment(config, workdir)

    with monkeypatch.context() as patch, pytest.raises(PalmjaxError, match="1 of 2 cells failed"):
        patch.setattr(sweep, "run_experiment", raise_on_second_split)
        sweep.run_sweep(load_config("bocv", settings), {"data.split_seed": [2, 1]}, tmp_path)
    assert [row["runs"] for row in read_results(tmp_path)] == ["1"]
    metrics_path = tmp_path / "data.split_seed=1/metrics.json"
    modified_time = metrics_path.stat().st_mtime_ns

    flags = [f"--config.{key}={value}" for key, value in settings.items()]
    flags += ["--config=bocv", "--grid", "data.split_seed=1,2", f"--workdir={tmp_path}"]
    assert main(["sweep", *flags]) == 0
    assert [row["runs"] for row in read_results(tmp_path)] == ["2"]
    assert metrics_path.stat().st_mtime_ns == modified_time
