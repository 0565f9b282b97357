"""DHPN: the signs of the principal components of ImageNet VGG-16 features."""

from palmjax.config import Config, ModelConfig


def get_config() -> Config:
    return Config(model=ModelConfig(name="dhpn", channels=3, preprocess="imagenet"))
