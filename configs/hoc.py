"""HOC with shift search. There is nothing to train."""

from palmjax.config import Config, ModelConfig


def get_config() -> Config:
    return Config(model=ModelConfig(name="hoc"))
