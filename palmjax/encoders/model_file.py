"""model.safetensors: a model's tensors, with its settings as JSON in the header."""

import json
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from palmjax.config import ModelConfig, override, to_dict
from palmjax.encoders.base import Encoder
from palmjax.encoders.families import build_encoder
from palmjax.encoders.handcrafted.methods import CODING_METHODS
from palmjax.errors import PalmjaxError
from palmjax.utils.files import PathLike, write_atomically
from palmjax.utils.fingerprints import compute_fingerprint
from palmjax.utils.versions import FORMAT_VERSION, check_format_version

MODEL_FILE = "model.safetensors"
SHIPPED_MODEL = Path(__file__).with_name("default.safetensors")
BUILT_IN_MODELS = ("default", *CODING_METHODS)

_VERSION_1_KEYS = (
    "name",
    "size",
    "channels",
    "bits",
    "preprocess",
    "smoothing",
    "binary",
    "balance_weights",
    "estimator",
    "output_gain",
    "freeze_trunk",
    "shifts",
)


def serialize_model(encoder: Encoder) -> bytes:
    """Returns the content of the model file of `encoder`."""
    header = {"format_version": FORMAT_VERSION, "model": to_dict(encoder.config)}
    tensors = {name: np.asarray(tensor, order="C") for name, tensor in encoder.tensors.items()}
    return safetensors.numpy.save(tensors, {"palmjax": json.dumps(header)})


def deserialize_model(content: bytes, origin: PathLike, cache_features: bool = False) -> Encoder:
    """Builds a model from the content of a model file.

    Args:
        content: The file's bytes.
        origin: Where they came from, for error messages.
        cache_features: As for `load_model`.

    Raises:
        PalmjaxError: If the content is damaged, is not a model, has a newer format version, or
            needs a network that is not registered.
    """
    try:
        tensors = safetensors.numpy.load(content)
        header_length = int.from_bytes(content[:8], "little")
        header = json.loads(json.loads(content[8 : 8 + header_length])["__metadata__"]["palmjax"])
        version, settings = int(header["format_version"]), dict(header["model"])
    except (KeyError, TypeError) as error:
        raise PalmjaxError(f"{origin} is a safetensors file, but not a palmjax model.") from error
    except (safetensors.SafetensorError, ValueError) as error:
        raise PalmjaxError(f"{origin} is not a complete palmjax model: {error}") from error
    check_format_version(version, origin)
    try:
        return build_encoder(override(ModelConfig(), settings), tensors, cache_features)
    except PalmjaxError as error:
        raise PalmjaxError(f"{origin} cannot be loaded. {error}") from error


def save_model(encoder: Encoder, path: PathLike) -> None:
    """Writes the model file of `encoder` to `path`."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(serialize_model(encoder))


def find_model_file(model: PathLike | None) -> Path | None:
    """Returns the file that `load_model(model)` reads, or None for a coding method."""
    if isinstance(model, str) and model.lower() in CODING_METHODS:
        return None
    path = SHIPPED_MODEL if model is None or model == "default" else Path(model).expanduser()
    return path / MODEL_FILE if path.is_dir() else path


def load_model(model: PathLike | None = None, *, cache_features: bool = False) -> Encoder:
    """Loads a model. A model file never runs code: register a custom network before loading it.

    Args:
        model: A model file, a finished run's workdir, the name of a coding method, or "default"
            or None for the shipped model.
        cache_features: Whether a frozen backbone's features of each image are cached on disk.

    Returns:
        The model, with `encode`, `embed` and `distance`.

    Raises:
        PalmjaxError: If there is no such model, or it cannot be loaded.
    """
    if (path := find_model_file(model)) is None:
        return build_encoder(ModelConfig(name=str(model).lower()), {})
    if not path.is_file():
        raise PalmjaxError(
            f"There is no model at {path}. Give a model file, a finished run's workdir, "
            f"or one of: {', '.join(BUILT_IN_MODELS)}."
        )
    return deserialize_model(path.read_bytes(), path, cache_features)


def compute_model_fingerprint(encoder: Encoder) -> str:
    """Returns a hash of a model's settings and tensors.

    Workdirs store it, so its input is a fixed text in which a setting that is newer than format
    version 1 appears only when it differs from its default.
    """
    defaults = to_dict(ModelConfig())
    settings = ", ".join(
        f"{key}={value!r}"
        for key, value in to_dict(encoder.config).items()
        if key in _VERSION_1_KEYS or value != defaults[key]
    )
    tensors = (np.asarray(encoder.tensors[name]) for name in sorted(encoder.tensors))
    return compute_fingerprint(f"ModelConfig({settings})".encode(), *tensors)
