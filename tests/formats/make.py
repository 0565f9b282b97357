"""Writes a small file of each format from synthetic palms: python tests/formats/make.py DIRECTORY

Run it once for each new format version. The files of a released version never change.
"""

import dataclasses
import json
import shutil
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np

import palmjax
from palmjax.config import to_dict
from palmjax.experiments.loading import load_split
from palmjax.experiments.model_sources import open_model
from palmjax.training import checkpoints
from palmjax.training.input_pipeline import TrainBatchSource
from palmjax.training.trainer import Trainer

WORKDIR_FILES = ("config.json", "metrics.json", "pairs.npz", "model.safetensors")


def describe_model(model, rois):
    templates = model.encode(rois)
    return {
        "first_bytes": templates[:, :16].tolist(),
        "distance": model.distance(templates, templates).tolist(),
    }


def write_binary_run(output_directory, workdir):
    changes = {"data.palms": 4, "data.images_per_session": 2, "data.protocol": "open_set"}
    changes |= {"model.name": "student", "model.size": 32, "train.steps": 2}
    config = palmjax.load_config("bdhn", changes)
    palmjax.run_experiment(config, workdir)
    (output_directory / "workdir").mkdir(parents=True)
    for name in WORKDIR_FILES:
        shutil.copy(workdir / name, output_directory / "workdir")
    shutil.copy(workdir / "model.safetensors", output_directory)

    # A checkpoint of step 0 whose weights are signs compresses well.
    dataset, split = load_split(config.data, config.model)
    trainer = Trainer(config, TrainBatchSource(config, dataset[split.train], {}, None))
    state = jax.device_get(jax.jit(trainer.create_state)({}))
    signs = jax.tree.map(lambda x: np.sign(x) if x.ndim > 1 else x, state.params)
    record = checkpoints.TrainingRecord(to_dict(config.model), [], to_dict(config.code))
    checkpoints.save_checkpoint(
        output_directory / "checkpoints", dataclasses.replace(state, params=signs), record
    )
    for marker in output_directory.rglob("commit_success.txt"):  # They hold absolute paths.
        marker.write_text("")


def main(output_directory, temporary_directory):
    write_binary_run(output_directory, temporary_directory / "binary")

    changes = {"data.palms": 40, "data.images_per_session": 3, "model.bits": 8, "augment.views": 1}
    config = palmjax.load_config(
        "default", changes | {"train.steps": 0, "train.calibration_share": 0.5}
    )
    palmjax.run_experiment(config, temporary_directory / "aligned")
    rois = load_split(config.data, config.model)[0].images[[-1, -2, -7], ..., 0]
    np.save(output_directory / "rois.npy", rois)
    with palmjax.Gallery(
        output_directory / "people.db", temporary_directory / "aligned", far=1e-2
    ) as gallery:
        gallery.enroll("Zoë", rois[0], cropped=True)
        expected = {"gallery": [gallery.identify(roi, cropped=True).distance for roi in rois]}
    for name in ("model.safetensors", "checkpoints"):
        model = open_model(str(output_directory / name), "", embeddings_only=True)
        expected[name] = describe_model(model, rois)
    (output_directory / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        main(Path(sys.argv[1]), Path(directory))
