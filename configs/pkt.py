"""L_DHN with probabilistic knowledge transfer, weighted up since its divergence is tiny."""

from palmjax.config import Config, load_config


def get_config() -> Config:
    return load_config("student", {"teacher.model": "teacher", "loss.pkt": 1000.0})
