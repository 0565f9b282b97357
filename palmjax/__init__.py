"""Palmprint recognition by deep hashing. Heavy libraries are imported on first use."""

import importlib
from typing import Any

__version__ = "0.2.0"

_LAZY_EXPORTS = {
    "Gallery": "palmjax.recognition.gallery",
    "DuplicatePalm": "palmjax.recognition.matching",
    "TooManyPalms": "palmjax.recognition.matching",
    "HammingIndex": "palmjax.recognition.hamming_index",
    "load_model": "palmjax.encoders.model_file",
    "load_config": "palmjax.config",
    "run_experiment": "palmjax.experiments.run",
    "load_checkpoint": "palmjax.experiments.model_sources",
    "register_network": "palmjax.models",
    "register_loss": "palmjax.losses",
    "LossInputs": "palmjax.losses",
    "PalmjaxError": "palmjax.errors",
    "UnusableImage": "palmjax.errors",
}
__all__ = list(_LAZY_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _LAZY_EXPORTS:
        raise AttributeError(f"module 'palmjax' has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY_EXPORTS[name]), name)


def __dir__() -> list[str]:
    return [*_LAZY_EXPORTS, "__version__"]
