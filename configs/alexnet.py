"""AlexNet with softmax, and a code layer below its classifier."""

from palmjax.config import Config, load_config


def get_config() -> Config:
    return load_config(
        "student",
        {
            "model.name": "alexnet",
            "loss": {"contrastive": 0, "quantization": 0, "softmax": 1},
            "train.epochs": 6,
            "train.learning_rate": 1e-3,
        },
    )
