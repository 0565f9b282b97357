"""Hinton's distillation: a classifier on the code learns from labels and soft labels."""

from palmjax.config import Config, load_config


def get_config() -> Config:
    return load_config(
        "student",
        {"teacher.model": "teacher", "loss": {"contrastive": 0, "softmax": 1, "hinton": 1}},
    )
