"""CompNet: learned Gabor filters, ArcFace, and float embeddings under the cosine distance."""

from palmjax.config import AugmentConfig, CodeConfig, Config, LossConfig, ModelConfig, TrainConfig


def get_config() -> Config:
    return Config(
        model=ModelConfig(name="compnet", bits=512, preprocess="standardize"),
        code=CodeConfig(kind="float"),
        loss=LossConfig(arcface=1.0),
        augment=AugmentConfig(shift=0.05, rotation=4, zoom=0.05, perspective=0.035, light=0.1),
        train=TrainConfig(epochs=10, palms_per_batch=32, images_per_palm=1, learning_rate=1e-3),
    )
