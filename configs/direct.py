"""The student copies the teacher's outputs: L_DHN + L_dir."""

from palmjax.config import Config, load_config


def get_config() -> Config:
    return load_config("student", {"teacher.model": "teacher", "loss.direct": 1.0})
