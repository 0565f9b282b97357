"""The ImageNet weights of the VGG-16 backbone."""

from pathlib import Path

import huggingface_hub
import numpy as np
import safetensors

from palmjax.errors import PalmjaxError
from palmjax.inference.architectures import VGG_BACKBONE
from palmjax.inference.layer_specs import ConvSpec

_WEIGHTS_FILE = "model.safetensors"


class WeightsMissing(PalmjaxError):
    """The ImageNet weights are not on this machine and cannot be downloaded."""


def _locate_weights(source: str) -> Path:
    path = Path(source).expanduser()
    if path.exists():
        return path / _WEIGHTS_FILE if path.is_dir() else path
    try:
        return Path(huggingface_hub.hf_hub_download(source, _WEIGHTS_FILE))
    except (OSError, ValueError) as error:
        raise WeightsMissing(
            f"The ImageNet weights {source!r} are not on this machine and could not be downloaded "
            f"({type(error).__name__}). Get {_WEIGHTS_FILE} from "
            "huggingface.co/timm/vgg16.tv_in1k and pass its directory as "
            "--config.imagenet_weights=DIR."
        ) from error


def load_backbone(source: str) -> dict[str, np.ndarray]:
    """Loads the tensors of `VGG_BACKBONE`.

    Args:
        source: timm's VGG-16 as safetensors: a Hugging Face name, a directory or a file.

    Raises:
        WeightsMissing: If `source` is not a path and cannot be downloaded.
        PalmjaxError: If the file holds something else.
    """
    path, tensors, index = _locate_weights(source), {}, 0
    try:
        with safetensors.safe_open(path, "numpy") as file:
            for spec in VGG_BACKBONE:
                if isinstance(spec, ConvSpec):
                    kernel = file.get_tensor(f"features.{index}.weight").transpose(2, 3, 1, 0)
                    tensors[f"{spec.name}/kernel"] = np.ascontiguousarray(kernel)
                    tensors[f"{spec.name}/bias"] = file.get_tensor(f"features.{index}.bias")
                index += 2 if isinstance(spec, ConvSpec) else 1  # PyTorch numbers each ReLU too.
    except (OSError, safetensors.SafetensorError) as error:
        raise PalmjaxError(f"{path} is not timm's VGG-16 as safetensors: {error}.") from error
    return tensors
