"""Deep distillation hashing as published: Eq. 10, with Eq. 2 and 6-9 as printed."""

from palmjax.config import Config, load_config


def get_config() -> Config:
    return load_config(
        "student_paper",
        {
            "teacher.model": "teacher_paper",
            "loss.relative": 1.0,
            "loss.options.relative.squared": False,
            "loss.hard": 0.8,
            "loss.hard_form": "printed",
            "loss.teacher_distance": "plain",
        },
    )
