"""The shipped model: a short code to search with, and a local code to align and decide with."""

from palmjax.config import AugmentConfig, Config, DataConfig, LossConfig, ModelConfig, TrainConfig
from palmjax.config.fields import Options


def get_config() -> Config:
    return Config(
        data=DataConfig(protocol="open_set"),
        model=ModelConfig(
            "aligned",
            bits=512,
            preprocess="contrast",
            smoothing=2,
            output_gain=2,
            options=Options({"whole_palm": True}),
        ),
        loss=LossConfig(
            aligned=1.0, cosine_scale=20, cosine_margin=0.2, quantization=0.1, local_balance=10
        ),
        augment=AugmentConfig(
            shift=0.03, rotation=6, zoom=0.07, bend=0.006, light=0.6, blur=1.7, noise=2, views=8
        ),
        train=TrainConfig(
            epochs=20,
            palms_per_batch=24,
            images_per_palm=2,
            learning_rate=1e-2,
            calibration_share=0.2,
        ),
    )
