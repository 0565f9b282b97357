"""The DDH teacher: ImageNet's VGG-16, frozen through pool4, with new layers above it."""

from palmjax.config import Config, LossConfig, ModelConfig, TrainConfig


def get_config() -> Config:
    return Config(
        model=ModelConfig(name="vgg16", channels=3, preprocess="imagenet", output_gain=3),
        loss=LossConfig(cosine=1.0, quantization=0.5),
        train=TrainConfig(epochs=3, palms_per_batch=64, images_per_palm=1, learning_rate=1e-3),
    )
