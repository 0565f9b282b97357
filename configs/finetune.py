"""The shipped model, fine-tuned on a user's own palms and calibrated on a held-out part."""

from palmjax.config import Config, load_config


def get_config() -> Config:
    train = {"init_from": "default", "steps": 300, "learning_rate": 1e-3, "calibration_share": 0.33}
    return load_config("default", {"train": train, "data.known_share": 0.8})
