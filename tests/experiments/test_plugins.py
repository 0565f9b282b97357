"""A network and a loss from a file outside the package work like built-in ones."""

import json
import signal

import numpy as np
import pytest

import palmjax
from palmjax import PalmjaxError, load_config, run_experiment
from palmjax.cli import main
from palmjax.inference.registry import NETWORKS
from palmjax.losses.registry import LOSSES
from tests.training.test_loop import run_until_signal

PLUGIN = """
import flax.linen as nn
import jax.numpy as jnp

import palmjax
from palmjax.models import BinaryDense

SCALE = 1.0


@palmjax.register_network("mine")
class Mine(nn.Module):
    bits: int
    width: int = 4

    @nn.compact
    def __call__(self, images, train: bool):
        x = nn.BatchNorm(use_running_average=not train)(nn.Conv(self.width, (8, 8), 8)(images))
        x = nn.Dropout(0.3, deterministic=not train)(x + nn.relu(x)).reshape(len(x), -1)
        self.sow("features", "hidden", x)
        return BinaryDense(self.bits)(x) * self.param("gain", nn.initializers.ones, ())


def penalize(x):
    return SCALE * (x**2).mean()


@palmjax.register_loss("triplet")
def my_loss(inputs: palmjax.LossInputs, margin: float = 0.2):
    return margin + 0 * penalize(inputs.features["hidden"])


def get_config():
    return palmjax.load_config("student", {
        "data": {"palms": 8, "images_per_session": 2},
        "model": {"name": "mine", "size": 32, "bits": 16, "options.width": 3},
        "loss": {"triplet": 1.0, "options.triplet.margin": 0.5},
        "code.kind": "float",
        "train": {"steps": 4, "eval_every_steps": 2},
    })
"""


@pytest.fixture(autouse=True)
def restored_registries():
    saved = [(registry, dict(registry)) for registry in (NETWORKS, LOSSES)]
    yield
    for registry, entries in saved:
        registry.clear()
        registry.update(entries)


def load_plugin(directory, old="", new=""):
    (directory / "mine.py").write_text(PLUGIN.replace(old, new))
    return load_config(directory / "mine.py")


def test_a_module_trains_resumes_loads_and_teaches(tiny, rois, tmp_path, monkeypatch, capsys):
    config, workdir = load_plugin(tmp_path), tmp_path / "run"
    metrics = run_experiment(config, workdir)
    assert [
        (row["triplet"], "validation_eer" in row) for row in metrics["training"]["history"]
    ] == [(0.5, True)] * 2
    assert metrics["template_bits"] == 16 * 32

    model, (module, variables) = palmjax.load_model(workdir), palmjax.load_checkpoint(workdir)
    assert module.width == 3 and variables["batch_stats"]["BatchNorm_0"]["mean"].any()
    outputs = module.apply(variables, model.preprocess(rois[0]), train=False)
    np.testing.assert_allclose(model.embed(rois[0]), outputs, atol=1e-5)

    run_until_signal(config, tmp_path / "resumed", monkeypatch, signal.SIGTERM)
    run_experiment(config, tmp_path / "resumed")
    np.testing.assert_equal(palmjax.load_model(tmp_path / "resumed").tensors, model.tensors)

    student = run_experiment(
        tiny("ddh", teacher={"model": workdir}, train={"steps": 0}), tmp_path / "student"
    )
    assert student["teacher"]["eer"] == metrics["eer"]

    del NETWORKS["mine"]
    (tmp_path / "copy.py").write_text(PLUGIN)
    data_flags = ["--config.data.palms=8", "--config.data.images_per_session=2"]
    evaluate = [
        "evaluate",
        f"--model={workdir}",
        f"--workdir={tmp_path / 'again'}",
        "--json",
        *data_flags,
    ]
    capsys.readouterr()
    assert main(evaluate) == 2 and "--plugin" in capsys.readouterr().err
    assert main([*evaluate, f"--plugin={tmp_path / 'copy.py'}"]) == 0
    assert json.loads(capsys.readouterr().out)["eer"] == metrics["eer"]
    assert main(["export", f"--model={workdir}", "-o", str(tmp_path / "model.onnx")]) == 2
    assert "has no ONNX form" in capsys.readouterr().err

    assert (
        run_experiment(load_plugin(tmp_path, "SCALE = 1.0", "# A comment.\nSCALE = 1.0"), workdir)
        == metrics
    )
    for old, new in (
        ("SCALE = 1.0", "SCALE = 2.0"),
        ("x**2", "x**4"),
        ("Dropout(0.3", "Dropout(0.4"),
    ):
        with pytest.raises(PalmjaxError, match=r"another experiment: fingerprint\.code"):
            run_experiment(load_plugin(tmp_path, old, new), workdir)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("BinaryDense(self.bits)", "BinaryDense(5)", r"shape \(6, 5\); expected \(6, 16\)"),
        ("nn.relu(x)", "nn.relu(y)", "network 'mine' raised NameError"),
        (".mean()", ".mean(1)", "must return a scalar"),
        (
            'inputs.features["hidden"]',
            "inputs.teacher_embeddings",
            "with no teacher, raised TypeError",
        ),
        ("options.width", "options.widht", "Did you mean 'model.options.width'"),
        ('"size": 32', '"binary": True', "asks for the packed form"),
    ],
)
def test_mistakes_in_a_plugin_are_named_before_any_work(tmp_path, old, new, message):
    with pytest.raises(PalmjaxError, match=message):
        run_experiment(load_plugin(tmp_path, old, new), tmp_path / "run")
    assert not (tmp_path / "run").exists()
