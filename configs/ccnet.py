"""CCNet: two orders of Gabor responses, with ArcFace and a supervised contrastive loss."""

from palmjax.config import Config, load_config


def get_config() -> Config:
    return load_config(
        "compnet",
        {
            "model.name": "ccnet",
            "model.bits": 2048,
            "loss.arcface": 0.8,
            "loss.supervised_contrastive": 0.2,
            "loss.options.supervised_contrastive.features": "dense_outputs",
            "train.images_per_palm": 2,
        },
    )
