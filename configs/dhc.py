"""Deep hash codes: the float network's bits."""

from palmjax.config import Config, load_config


def get_config() -> Config:
    return load_config("dhn")
