"""PalmNet: PCA and Gabor filters learned without labels, and block histograms."""

from palmjax.config import Config, ModelConfig


def get_config() -> Config:
    return Config(model=ModelConfig(name="palmnet", size=64))
