"""The relative teacher: L_DHN + L_rela."""

from palmjax.config import Config, load_config


def get_config() -> Config:
    return load_config("student", {"teacher.model": "teacher", "loss.relative": 1.0})
