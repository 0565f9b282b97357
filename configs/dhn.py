"""The B-DHN paper's Table 1 network in float, with plain bits."""

from palmjax.config import Config, load_config


def get_config() -> Config:
    return load_config(
        "bdhn",
        {
            "model.binary": False,
            "code.kind": "bits",
            "code.balance_outputs": False,
            "train.epochs": 15,
            "train.learning_rate": 1e-3,
        },
    )
