import numpy as np
import pytest
import safetensors.numpy

import palmjax
from palmjax import PalmjaxError, load_config, run_experiment
from palmjax.experiments import run
from palmjax.experiments.loading import load_split
from palmjax.inference.architectures import VGG_BACKBONE
from palmjax.inference.layer_specs import ConvSpec, DenseSpec
from palmjax.models.imagenet import load_backbone

DATA = {"palms": 8, "images_per_session": 2}


def write_random_vgg_weights(directory, seed):
    """Writes the layout of timm's VGG-16."""
    rng, tensors, channels = np.random.default_rng(seed), {}, 3
    convolutions = [spec for spec in VGG_BACKBONE if isinstance(spec, ConvSpec)]
    for index, spec in zip((0, 2, 5, 7, 10, 12, 14, 17, 19, 21), convolutions, strict=True):
        kernel = rng.standard_normal((spec.features, channels, 3, 3), np.float32)
        tensors[f"features.{index}.weight"] = kernel * np.float32(np.sqrt(2 / 9 / channels))
        tensors[f"features.{index}.bias"] = np.zeros(spec.features, np.float32)
        channels = spec.features
    safetensors.numpy.save_file(tensors, directory / "model.safetensors")
    return directory


@pytest.fixture(scope="module")
def vgg_directory(tmp_path_factory):
    return write_random_vgg_weights(tmp_path_factory.mktemp("vgg"), seed=0)


@palmjax.register_network("test_short_vgg")
def make_short_vgg_specs(bits):
    return (*VGG_BACKBONE[:3], DenseSpec("code", bits, "tanh"))


@pytest.mark.parametrize(("is_frozen", "noise"), [(True, 0), (True, 2), (False, 0)])
def test_a_backbone_is_frozen_or_tuned(tiny, vgg_directory, rois, tmp_path, is_frozen, noise):
    model = {"name": "test_short_vgg", "size": 32, "freeze_trunk": is_frozen}
    config = tiny("teacher", model=model, augment={"noise": noise}, imagenet_weights=vgg_directory)
    run_experiment(config, tmp_path)
    encoder, original = (
        palmjax.load_model(tmp_path),
        load_backbone(str(vgg_directory))["conv1_1/kernel"],
    )
    np.testing.assert_allclose(encoder.tensors["conv1_1/kernel"], original, atol=0.02)
    assert np.array_equal(encoder.tensors["conv1_1/kernel"], original) == is_frozen

    module, variables = palmjax.load_checkpoint(tmp_path)
    outputs = module.apply(variables, encoder.preprocess(rois[0]), train=False)
    np.testing.assert_allclose(outputs, encoder.embed(rois[0]), atol=0.02)


def test_dhpn_is_a_centered_projection_and_depends_on_the_imagenet_weights(vgg_directory, tmp_path):
    changes = {"data": DATA, "model.size": 32, "model.bits": 8, "imagenet_weights": vgg_directory}
    config = load_config("dhpn", changes)
    assert run_experiment(config, tmp_path / "run")["template_bits"] == 8
    model, (dataset, split) = (
        palmjax.load_model(tmp_path / "run"),
        load_split(config.data, config.model),
    )
    kernel, outputs = model.tensors["code/kernel"], model.embed(dataset.images[split.train])
    np.testing.assert_allclose(kernel.T @ kernel, np.eye(8), atol=1e-4)
    np.testing.assert_allclose(outputs.mean(0) / outputs.std(0), 0, atol=1e-2)

    changes["imagenet_weights"] = write_random_vgg_weights(tmp_path, seed=1)
    with pytest.raises(PalmjaxError, match=r"another experiment: fingerprint\.imagenet_weights"):
        run_experiment(load_config("dhpn", changes), tmp_path / "run")


def test_missing_weights_say_what_to_do(monkeypatch):
    def raise_offline_error(*_):
        raise OSError

    monkeypatch.setattr("huggingface_hub.hf_hub_download", raise_offline_error)
    with pytest.raises(PalmjaxError, match="imagenet_weights=DIR"):
        load_backbone("timm/vgg16.tv_in1k")


def test_every_distillation_loss_trains(tiny, finished_run, tmp_path):
    weights = dict.fromkeys(("direct", "relative", "hard", "hinton", "pkt"), 1)
    config = tiny(
        "ddh", loss=weights, teacher={"model": finished_run / "checkpoints/4"}, augment={"views": 2}
    )
    metrics = run_experiment(config, tmp_path)
    assert all(metrics["training"]["history"][0][name] > 0 for name in weights)
    assert metrics["teacher"]["eer"] == run_experiment(tiny(), finished_run)["eer"]


def test_a_teacher_is_trained_once_for_all_students(tiny, tmp_path, monkeypatch):
    fitted, fit_encoder = [], run.fit_encoder
    monkeypatch.setattr(
        run, "fit_encoder", lambda x: fitted.append(x.config.model.name) or fit_encoder(x)
    )
    for index, teacher in enumerate(["palmnet", "palmnet", "default"]):
        config = tiny("ddh", teacher={"model": teacher}, train={"steps": 0})
        metrics = run_experiment(config, tmp_path / str(index))
    assert fitted == ["palmnet", "student", "student", "student"]
    assert metrics["teacher"]["model"] == palmjax.load_model("default").config.name


def test_a_teacher_that_saw_the_probes_is_refused(tiny, finished_run, tmp_path):
    changes = {"data.protocol": "cross_session", "model.size": 64, "teacher.model": finished_run}
    with pytest.raises(PalmjaxError, match="teacher was fitted on 8 images"):
        run_experiment(tiny("ddh", **changes), tmp_path)
