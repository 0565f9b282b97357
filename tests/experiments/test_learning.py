"""The papers' recipes learn. Each run trains the small student network on synthetic palms."""

import pytest

from palmjax.config import load_config
from palmjax.experiments.run import run_experiment

SMALL_RUN = {
    "data.palms": 24,
    "data.images_per_session": 4,
    "model.name": "student",
    "model.size": 48,
    "train.palms_per_batch": 12,
    "train.images_per_palm": 2,
}


@pytest.fixture
def train_preset(tmp_path):
    """Returns a function that trains a preset in `tmp_path / name` and returns its EER."""

    def run_preset(name, preset, changes):
        return run_experiment(load_config(preset, SMALL_RUN | changes), tmp_path / name)["eer"]

    return run_preset


def test_binary_network_learns_with_paper_loss(train_preset):
    changes = {
        "data.palms": 8,
        "model": {"size": 64, "smoothing": 4, "float_layers": ()},
        "train": {"steps": 100, "images_per_palm": 3},
    }
    eer = train_preset("binary", "bdhn_paper", changes)
    assert eer < 0.1  # With a learning rate of 0 it is over 0.35.


def test_distillation_improves_student(train_preset, tmp_path):
    teacher_changes = {"loss.contrastive": 0, "loss.cosine": 1, "train.steps": 200}
    teacher_eer = train_preset("teacher", "student", teacher_changes)
    student_eer = train_preset("student", "student", {"train.steps": 100})
    distilled_eer = train_preset(
        "distilled", "ddh", {"train.steps": 100, "teacher.model": tmp_path / "teacher"}
    )
    assert teacher_eer < student_eer
    assert distilled_eer < 0.8 * student_eer
