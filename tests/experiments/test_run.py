import json
import re
import shutil

import numpy as np
import pytest

import palmjax
from palmjax.config import load_config
from palmjax.errors import PalmjaxError
from palmjax.evaluation.score_files import export_scores
from palmjax.experiments.evaluation import evaluate_model
from palmjax.experiments.loading import load_split
from palmjax.experiments.run import run_experiment
from palmjax.experiments.workdir import lock_workdir
from palmjax.utils.images import write_image


def read_files(directory):
    return {
        path: path.read_bytes()
        for path in directory.rglob("*")
        if path.is_file() and path.name != ".lock"
    }


def read_metrics(workdir):
    return json.loads((workdir / "metrics.json").read_text())


def test_a_workdir_holds_the_documented_files(finished_run):
    metrics, page = read_metrics(finished_run), (finished_run / "report.html").read_text()
    assert (metrics["genuine_pairs"], metrics["impostor_pairs"]) == (32, 224)
    assert (metrics["protocol"], metrics["template_bits"]) == ("half", 256)
    config = json.loads((finished_run / "config.json").read_text())
    assert config["train"]["seed"] == 0 and "jax" in config["versions"]
    assert "synthetic" in page
    assert [url[:5] for url in re.findall(r'(?:src|href)="(.*?)"', page)] == ["data:"] * 6


def test_a_finished_run_is_reused_and_never_overwritten(tiny, finished_run):
    before = read_files(finished_run)
    assert run_experiment(tiny(), finished_run) == read_metrics(finished_run)
    with pytest.raises(PalmjaxError, match=r"another experiment: train.steps is 4 there and 5"):
        run_experiment(tiny(**{"train.steps": 5}), finished_run)
    with pytest.raises(PalmjaxError, match="another experiment"):
        evaluate_model("bocv", tiny(), finished_run)
    assert read_files(finished_run) == before


def test_foreign_and_busy_workdirs_are_refused(tiny, tmp_path):
    with lock_workdir(tmp_path), pytest.raises(PalmjaxError, match="Another run"):
        run_experiment(tiny(), tmp_path)
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(PalmjaxError, match=r"report\.html from something else"):
        run_experiment(tiny(), tmp_path)


def test_evaluate_repeats_the_runs_metrics_and_flags_leaks(tiny, finished_run, tmp_path):
    again = evaluate_model(str(finished_run), tiny(), tmp_path / "same")
    assert again["eer"] == read_metrics(finished_run)["eer"]
    leaky = evaluate_model(str(finished_run), tiny(**{"data.protocol": "open_set"}), tmp_path / "b")
    assert "fitted on 8 images" in leaky["notes"][-1]


def test_exported_scores_hold_every_pair(tiny, finished_run, tmp_path):
    genuine, impostor, both = map(np.loadtxt, export_scores(finished_run, tmp_path))
    assert (len(genuine), len(impostor)) == (32, 224)
    np.testing.assert_array_equal(both[both[:, 0] == 1, 1], genuine)
    pooled_deviation = np.sqrt((genuine.var() + impostor.var()) / 2)
    d_prime = (genuine.mean() - impostor.mean()) / pooled_deviation
    assert d_prime == pytest.approx(read_metrics(finished_run)["d_prime"])
    model, (dataset, split) = (
        palmjax.load_model(finished_run),
        load_split(tiny().data, tiny().model),
    )
    templates = (model.encode(dataset.images[rows]) for rows in (split.probes, split.gallery))
    np.testing.assert_array_equal(np.sort(-both[:, 1]), np.sort(model.distance(*templates), None))


def test_users_text_stays_text_and_changed_data_is_noticed(tmp_path, rois):
    for palm, image in np.ndindex(3, 2):
        write_image(tmp_path / f"palms/{palm}/{image}.png", rois[palm, image])
    write_image(tmp_path / "palms/<b>/0.png", rois[5, 0])
    config = load_config("bocv", {"data.name": "folder", "data.source": tmp_path / "palms"})
    run_experiment(config, tmp_path / "run")
    assert (
        "only one image, and so no genuine pair: &lt;b&gt;"
        in (tmp_path / "run/report.html").read_text()
    )
    shutil.rmtree(tmp_path / "palms/<b>")
    with pytest.raises(PalmjaxError, match=r"fingerprint\.images"):
        run_experiment(config, tmp_path / "run")


def test_cross_domain_keeps_test_subjects_out_of_training(tmp_path, rois):
    for light, palm, image in np.ndindex(2, 8, 2):
        directory = f"LG/{('Flash', 'Nature')[light]}/{'LR'[palm % 2]}_{palm // 2 + 1:03d}"
        write_image(tmp_path / f"x/{directory}/{image}.png", rois[palm, 2 * light + image])
    data = {"name": "xjtu_up", "source": tmp_path / "x", "protocol": "cross_domain"}
    data |= {"subset": "LF", "test_subset": "LN", "gallery_subset": "LF"}
    metrics = run_experiment(load_config("palmnet", {"data": data}), tmp_path / "run")
    assert (metrics["training_images"], metrics["palms"], metrics["genuine_pairs"]) == (8, 4, 4)
    assert metrics["subsets"] == ["LF", "LN"]
