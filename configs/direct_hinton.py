"""L_DHN + L_dir, with Hinton's distillation of the classifier."""

from palmjax.config import Config, load_config


def get_config() -> Config:
    return load_config("direct", {"loss.softmax": 1.0, "loss.hinton": 1.0})
