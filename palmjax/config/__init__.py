"""Typed experiment settings."""

from palmjax.config.data import DataConfig, SourceConfig
from palmjax.config.overrides import flatten, override, to_dict
from palmjax.config.presets import list_preset_names, load_config
from palmjax.config.schema import (
    AugmentConfig,
    CodeConfig,
    Config,
    LossConfig,
    ModelConfig,
    TeacherConfig,
    TrainConfig,
)

__all__ = [
    "AugmentConfig",
    "CodeConfig",
    "Config",
    "DataConfig",
    "LossConfig",
    "ModelConfig",
    "SourceConfig",
    "TeacherConfig",
    "TrainConfig",
    "flatten",
    "list_preset_names",
    "load_config",
    "override",
    "to_dict",
]
