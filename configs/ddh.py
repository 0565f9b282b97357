"""Deep distillation hashing: L_DHN + alpha L_rela + beta L_hard."""

from palmjax.config import Config, load_config


def get_config() -> Config:
    return load_config(
        "student", {"teacher.model": "teacher", "loss.relative": 1.0, "loss.hard": 0.8}
    )
