"""Opening the models that an experiment evaluates, starts from or learns from."""

from pathlib import Path

import flax.linen as nn
import numpy as np

from palmjax.config import CodeConfig, Config, ModelConfig, list_preset_names, override
from palmjax.encoders.base import Encoder
from palmjax.encoders.families import build_encoder, get_family
from palmjax.encoders.model_file import BUILT_IN_MODELS, MODEL_FILE, load_model
from palmjax.encoders.quantization import requires_fitting
from palmjax.errors import PalmjaxError
from palmjax.experiments.workdir import CONFIG_FILE
from palmjax.inference.layer_specs import has_backbone
from palmjax.inference.registry import find_layer_specs
from palmjax.inference.tensors import Tensors
from palmjax.models.imagenet import load_backbone
from palmjax.models.networks import Variables, build_module, infer_variable_shapes
from palmjax.models.variables import select_backbone_tensors, to_tensors, to_variables
from palmjax.training import checkpoints
from palmjax.utils.files import PathLike, read_json


def is_teacher_recipe(source: str) -> bool:
    """Returns whether `teacher.model` names a config to train, rather than a finished model."""
    is_preset = source in list_preset_names() and source not in BUILT_IN_MODELS
    return is_preset or source.endswith((".py", ".json"))


def load_pretrained_tensors(model: ModelConfig, imagenet_weights: str) -> dict[str, np.ndarray]:
    """Returns ImageNet's weights if the network of `model` has a backbone, else nothing."""
    return load_backbone(imagenet_weights) if has_backbone(find_layer_specs(model)) else {}


def load_checkpoint(path: PathLike) -> tuple[nn.Module, Variables]:
    """Loads a run's network as Flax objects. Register a custom network before loading it.

    Args:
        path: A workdir, for the step that its model was made from, or one step's directory.

    Returns:
        The module and its variables. `module.apply(variables, images, train=False)` maps
        preprocessed images, such as `load_model(workdir).preprocess(rois)`, to embeddings. A binary
        network has its latent weights, and a frozen backbone is included.

    Raises:
        PalmjaxError: If there is no checkpoint, or it cannot be read.
    """
    checkpoint = checkpoints.find_checkpoint(Path(path).expanduser())
    if checkpoint is None:
        raise PalmjaxError(f"There is no checkpoint at {path}.")
    model = override(ModelConfig(), checkpoints.read_record(checkpoint).model)
    variables = checkpoints.restore_variables(checkpoint, infer_variable_shapes(model))
    if frozen_tensors := _load_frozen_tensors(checkpoint, model, Config.imagenet_weights):
        variables["params"] |= to_variables(frozen_tensors, model)["params"]
    return build_module(model), variables


def open_model(source: str, imagenet_weights: str, embeddings_only: bool = False) -> Encoder:
    """Opens anything that `load_model` does, or a checkpoint.

    The checkpoint that a finished run's model was made from opens as that model.

    Args:
        source: A model file, a workdir, a checkpoint or a built-in name.
        imagenet_weights: The source of a frozen backbone, if the checkpoint's run names none.
        embeddings_only: Whether the caller needs only the network. Otherwise a checkpoint is
            refused if its run's code is fitted after training.

    Raises:
        PalmjaxError: If there is no such model, or it cannot be opened.
    """
    path = Path(source).expanduser()
    checkpoint = None if source in BUILT_IN_MODELS else checkpoints.find_checkpoint(path)
    if checkpoint is None or (path / MODEL_FILE).exists():
        return load_model(source, cache_features=True)

    record, workdir = checkpoints.read_record(checkpoint), checkpoint.parents[1]
    model = override(ModelConfig(), record.model)
    tensors = to_tensors(
        checkpoints.restore_variables(checkpoint, infer_variable_shapes(model)), model
    )
    if (workdir / MODEL_FILE).is_file():
        finished = load_model(workdir, cache_features=True)
        if all(
            np.array_equal(finished.tensors.get(name, ()), value) for name, value in tensors.items()
        ):
            return finished

    run_config = read_json(workdir / CONFIG_FILE) or {}
    code = override(CodeConfig(), record.code or run_config.get("code", {}))
    if requires_fitting(code) and not embeddings_only:
        raise PalmjaxError(
            f"{source} is a checkpoint of a run with code.kind={code.kind!r} and "
            f"code.balance_outputs={code.balance_outputs}, whose code is fitted after training. "
            "Use the finished run, or fit the code with `palmjax train` and "
            f"--config.train.init_from={source} --config.train.steps=0."
        )
    tensors |= _load_frozen_tensors(checkpoint, model, imagenet_weights)
    tensors |= get_family(model).make_provisional_tensors(model, code)
    return build_encoder(model, tensors | {"seen": np.array(record.seen, np.int64)}, True)


def _load_frozen_tensors(checkpoint: Path, model: ModelConfig, imagenet_weights: str) -> Tensors:
    """A checkpoint omits a frozen backbone, so it comes from the run's model or from ImageNet."""
    if not (model.freeze_trunk and has_backbone(find_layer_specs(model))):
        return {}
    workdir = checkpoint.parents[1]
    if (workdir / MODEL_FILE).is_file():
        return select_backbone_tensors(load_model(workdir).tensors, model)
    if imagenet_weights == Config.imagenet_weights:
        imagenet_weights = (read_json(workdir / CONFIG_FILE) or {}).get(
            "imagenet_weights", imagenet_weights
        )
    return load_backbone(imagenet_weights)
