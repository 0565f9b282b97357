import itertools
import json
import signal
import socket
import subprocess
import sys

import jax
import numpy as np
import orbax.checkpoint as ocp
import pytest

import palmjax
from palmjax import PalmjaxError, run_experiment
from palmjax.experiments.fitters.validation_split import split_validation
from palmjax.experiments.loading import load_split
from palmjax.experiments.model_sources import open_model
from palmjax.training import input_pipeline


def restore_latest_state(workdir):
    (step,) = (workdir / "checkpoints").glob("[0-9]*")
    return ocp.StandardCheckpointer().restore(step / "state")


def run_until_signal(config, workdir, monkeypatch, signal_number, step=2):
    steps = itertools.count(1)

    def raise_signal_at_step(progress, count=1):
        if progress.desc == "Training" and next(steps) == step:
            signal.raise_signal(signal_number)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("palmjax.training.loop.tqdm.update", raise_signal_at_step)
        run_experiment(config, workdir)


@pytest.fixture(scope="module")
def student_history(tiny, tmp_path_factory):
    return run_experiment(tiny("student"), tmp_path_factory.mktemp("student"))["training"][
        "history"
    ]


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_resumes_to_the_same_result(
    tiny, finished_run, tmp_path, monkeypatch, signal_number
):
    run_until_signal(tiny(), tmp_path, monkeypatch, signal_number)
    assert restore_latest_state(tmp_path)["step"] == 2
    with pytest.raises(PalmjaxError, match="code is fitted after training"):
        open_model(str(tmp_path / "checkpoints/2"), "")

    run_experiment(palmjax.load_config(tmp_path / "config.json"), tmp_path)
    jax.tree.map(
        np.testing.assert_array_equal, *map(restore_latest_state, (tmp_path, finished_run))
    )
    np.testing.assert_equal(*(palmjax.load_model(run).tensors for run in (tmp_path, finished_run)))


def test_the_final_checkpoint_opens_with_the_runs_code(finished_run):
    model = open_model(str(finished_run / "checkpoints/4"), "")
    np.testing.assert_equal(model.tensors, palmjax.load_model(finished_run).tensors)


@pytest.mark.parametrize("source", ["", "checkpoints/4", "model.safetensors"])
def test_init_from_copies_the_weights(tiny, finished_run, tmp_path, source):
    run_experiment(tiny(**{"train.init_from": finished_run / source, "train.steps": 0}), tmp_path)
    np.testing.assert_equal(*(palmjax.load_model(run).tensors for run in (tmp_path, finished_run)))


def test_examples_on_the_device_give_the_same_run(tiny, finished_run, tmp_path, monkeypatch):
    is_default_on_device = input_pipeline._can_fit_on_device(1)
    monkeypatch.setattr(input_pipeline, "_can_fit_on_device", lambda _: not is_default_on_device)
    run_experiment(tiny(), tmp_path)
    np.testing.assert_equal(*(palmjax.load_model(run).tensors for run in (tmp_path, finished_run)))


def test_keep_best_selects_the_step_of_lowest_validation_eer(tiny, tmp_path, monkeypatch):
    eers = iter([0.3, 0.1, 0.2, 0.25])
    evaluation = type(
        "Evaluation",
        (),
        {"metrics": property(lambda self: self), "eer": property(lambda _: next(eers))},
    )
    monkeypatch.setattr(
        "palmjax.experiments.fitters.network.evaluate_encoder", lambda *_: evaluation()
    )
    config = tiny("student", **{"train.eval_every_steps": 1, "train.keep_best": True})
    run_until_signal(config, tmp_path, monkeypatch, signal.SIGINT, step=3)
    training = run_experiment(config, tmp_path)["training"]

    assert [row["validation_eer"] for row in training["history"]] == [0.3, 0.1, 0.2, 0.25]
    assert (training["selected_step"], restore_latest_state(tmp_path)["step"]) == (2, 4)
    kernel = palmjax.load_model(tmp_path).tensors["code/kernel"]
    for path, is_equal in (("", True), ("best_checkpoint/2", True), ("checkpoints/4", False)):
        variables = palmjax.load_checkpoint(tmp_path / path)[1]
        assert np.array_equal(variables["params"]["code"]["kernel"], kernel) == is_equal
    events = b"".join(path.read_bytes() for path in (tmp_path / "tensorboard").iterdir())
    assert all(
        tag in events for tag in (b"train/learning_rate", b"train/grad_norm", b"validation/eer")
    )


@pytest.mark.parametrize("is_closed_set", [False, True])
def test_validation_probes_are_not_trained_on(tiny, is_closed_set):
    config = tiny(**{"train.eval_every_steps": 1})
    dataset = load_split(config.data, config.model)[0]
    split = split_validation(dataset, config.train, is_closed_set)
    assert (
        len(split.probes) and not np.intersect1d(split.probes, [*split.train, *split.gallery]).size
    )
    is_trained_subject = np.isin(
        dataset.subject_ids[split.probes], dataset.subject_ids[split.train]
    )
    assert set(is_trained_subject) == {is_closed_set}


@pytest.mark.parametrize("preset", ["student", "bdhn"])
def test_divergence_is_named_and_not_saved(tiny, tmp_path, preset):
    with pytest.raises(PalmjaxError, match=r"diverged.*learning_rate"):
        run_experiment(tiny(preset, **{"train.learning_rate": 1e38}), tmp_path)
    assert not [*tmp_path.glob("checkpoints/*"), *tmp_path.glob("model.safetensors")]


def test_bfloat16_follows_float32(tiny, student_history, tmp_path):
    (row,) = run_experiment(tiny("student", **{"train.dtype": "bfloat16"}), tmp_path)["training"][
        "history"
    ]
    assert row != student_history[0]
    assert row["loss"] == pytest.approx(student_history[0]["loss"], rel=0.1)


def test_sigterm_on_one_of_two_hosts_saves_and_stops_both(
    tiny, tiny_flags, student_history, tmp_path, monkeypatch
):
    """One device begins, two hosts of two devices each continue, and one device finishes."""
    run_until_signal(tiny("student"), tmp_path, monkeypatch, signal.SIGINT)
    with socket.create_server(("127.0.0.1", 0)) as unused_socket:
        coordinator = f"--coordinator=127.0.0.1:{unused_socket.getsockname()[1]}"
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    monkeypatch.setenv("JAX_NUM_CPU_DEVICES", "2")
    script = (
        "import signal, sys; from palmjax.cli import main; from palmjax.training import loop;"
        "loop.MIN_LOG_INTERVAL = 3;"
        "loop.tqdm.update = lambda bar, _=1: bar.desc == 'Training' and '--host=1' in sys.argv"
        " and signal.raise_signal(signal.SIGTERM); sys.exit(main())"
    )
    arguments = ["train", "--config=student", f"--workdir={tmp_path}", *tiny_flags, coordinator]
    hosts = [
        subprocess.Popen([sys.executable, "-c", script, *arguments, "--hosts=2", f"--host={index}"])
        for index in range(2)
    ]
    try:
        assert [host.wait(timeout=300) for host in hosts] == [130, 130]
    finally:
        for host in hosts:
            host.kill()
    assert restore_latest_state(tmp_path)["step"] == 3

    run_experiment(tiny("student"), tmp_path)
    history = json.loads((tmp_path / "metrics.json").read_text())["training"]["history"]
    assert [row["step"] for row in history] == [2, 3, 4]
    mean_loss = np.average([row["loss"] for row in history], weights=[2, 1, 1])
    assert mean_loss == pytest.approx(student_history[0]["loss"], rel=2e-2)


def test_four_devices_agree_with_one(tiny_flags, student_history, python, tmp_path):
    arguments = ["launch.py", "--config=configs/student.py", f"--workdir={tmp_path}", "--json"]
    metrics = json.loads(python(*arguments, *tiny_flags, devices=4))
    assert metrics["training"]["history"][0] == pytest.approx(student_history[0], rel=2e-2)
