"""The student binarized, with the clipped straight-through estimator."""

from palmjax.config import Config, load_config


def get_config() -> Config:
    return load_config(
        "student", {"model": {"binary": True, "estimator": "clipped", "balance_weights": False}}
    )
