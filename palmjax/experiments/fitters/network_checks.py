"""Checks of a training config that need no data: its network and losses are traced abstractly."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from palmjax.config import Config, LossConfig
from palmjax.errors import PalmjaxError
from palmjax.experiments.model_sources import is_teacher_recipe
from palmjax.inference.layer_specs import has_backbone, infer_layer_shapes
from palmjax.inference.registry import find_layer_specs
from palmjax.losses.registry import LossInputs, configure_losses, get_active_losses
from palmjax.models.networks import (
    apply_for_training,
    infer_input_shape,
    infer_variable_shapes,
    split_module,
)
from palmjax.training.optimizers import NAMED_SCHEDULES, make_optimizer, make_schedule

_PALM_COUNT = 3  # In the abstract batch.


def validate_training(config: Config, embedding_kind: str) -> None:
    """Checks the optimizer, the network and the losses of `config`, and how they fit together.

    Args:
        config: The experiment.
        embedding_kind: Whether the network outputs "vectors" or "maps".

    Raises:
        PalmjaxError: Naming the first setting that is wrong.
    """
    train = config.train
    make_optimizer(train, make_schedule(train, 10**6))
    if train.keep_best and not train.eval_every_steps:
        raise PalmjaxError("config.train.keep_best needs config.train.eval_every_steps.")
    if train.steps is None and train.epochs is None and not train.epochs_per_palm:
        raise PalmjaxError("Set one of config.train.steps, epochs and epochs_per_palm.")

    losses = get_active_losses(config.loss)
    if not losses:
        raise PalmjaxError("Every weight in config.loss is 0, so there is nothing to train.")
    for name, loss in losses.items():
        if loss.embedding_kind not in (embedding_kind, "any"):
            raise PalmjaxError(
                f"config.loss.{name} takes {loss.embedding_kind}, but the network "
                f"{config.model.name!r} outputs {embedding_kind}."
            )
        if loss.needs_teacher and not config.teacher.model:
            raise PalmjaxError(f"config.loss.{name} needs config.teacher.model.")
        if loss.needs_genuine_pairs and train.images_per_palm < 2:
            raise PalmjaxError(
                f"config.loss.{name} needs genuine pairs in each batch, but "
                "config.train.images_per_palm=1 gives none. Set it to 2 or more."
            )
    _check_losses(config, _make_abstract_inputs(config, embedding_kind))


def _make_abstract_inputs(config: Config, embedding_kind: str) -> LossInputs:
    model, batch_size = config.model, _PALM_COUNT * config.train.images_per_palm
    features: Any = {}
    if specs := find_layer_specs(model):
        output_shape = list(infer_layer_shapes(specs, model))[-1][2]
        embeddings = _make_abstract_array(
            batch_size, *(output_shape[2:] if output_shape[0] == 1 else output_shape)
        )
    else:
        apply_fn = functools.partial(
            apply_for_training, split_module(model, jnp.dtype(config.train.dtype))[1]
        )
        images = _make_abstract_array(batch_size, *infer_input_shape(model))
        embeddings, features, _ = _call_user_code(
            f"The network {model.name!r}",
            lambda: jax.eval_shape(
                apply_fn, infer_variable_shapes(model), images, jax.random.key(0), 0.0
            ),
        )
    if embedding_kind == "vectors" and embeddings.shape != (batch_size, model.bits):
        raise PalmjaxError(
            f"The network {model.name!r} maps a batch of {batch_size} to shape {embeddings.shape}; "
            f"expected {(batch_size, model.bits)}, since config.model.bits={model.bits}."
        )
    centers = _make_abstract_array(_PALM_COUNT, model.bits)
    inputs = LossInputs(
        embeddings, _make_abstract_array(batch_size, dtype=jnp.int32), centers, features=features
    )
    if not config.teacher.model:
        return inputs
    teacher_embeddings = _make_abstract_array(batch_size, model.bits)
    return dataclasses.replace(
        inputs, teacher_embeddings=teacher_embeddings, teacher_class_centers=centers
    )


def _check_losses(config: Config, inputs: LossInputs) -> None:
    is_teacher_used = False
    for name, loss_fn in configure_losses(config.loss).items():

        def trace_loss(
            teacher_embeddings: Any, inputs: LossInputs, loss_fn: Callable = loss_fn
        ) -> Any:
            return loss_fn(dataclasses.replace(inputs, teacher_embeddings=teacher_embeddings))

        subject = f"config.loss.{name}" + ("" if config.teacher.model else ", with no teacher,")
        trace_fn = functools.partial(jax.make_jaxpr(trace_loss), inputs.teacher_embeddings, inputs)
        program = _call_user_code(subject, trace_fn)
        if (shapes := [output.shape for output in program.out_avals]) != [()]:
            raise PalmjaxError(f"config.loss.{name} must return a scalar; got shapes {shapes}.")
        first_input = program.jaxpr.invars[0]
        is_teacher_used |= any(each is first_input for op in program.eqns for each in op.invars)
    if config.teacher.model and not is_teacher_used:
        raise PalmjaxError(
            "config.teacher.model is set, but no loss reads the teacher. Give a weight to one that "
            "does, such as config.loss.relative, hard, direct, hinton or pkt."
        )


def _call_user_code(subject: str, trace_fn: Callable[[], Any]) -> Any:
    try:
        return trace_fn()
    except PalmjaxError:
        raise
    except Exception as error:
        reason = str(error).partition("\n")[0]
        raise PalmjaxError(f"{subject} raised {type(error).__name__}: {reason}") from error


def _make_abstract_array(*shape: int, dtype: Any = jnp.float32) -> Any:
    return jax.ShapeDtypeStruct(shape, dtype)


def find_network_no_effect_cause(config: Config, key: str) -> str | None:
    """Returns the setting that leaves the dotted `key` without effect on a network, or None."""
    model, train, specs = config.model, config.train, find_layer_specs(config.model)
    binary_keys = ("model.balance_weights", "model.estimator", "model.float_layers")
    spec_keys = ("model.output_gain", "model.pool_before_norm")
    rules = [  # (keys or their prefixes, whether they have no effect, the cause)
        (("model.shifts", "model.gabor_sigma"), True, f"model.name={model.name!r}"),
        (spec_keys, specs is None, f"model.name={model.name!r}"),
        (("model.freeze_trunk",), not has_backbone(specs), f"model.name={model.name!r}"),
        (binary_keys, not model.binary, "model.binary=False"),
        (
            ("model.smoothing",),
            model.preprocess != "contrast",
            f"model.preprocess={model.preprocess!r}",
        ),
        (("code.threshold_step",), config.code.kind != "trits", f"code.kind={config.code.kind!r}"),
        (("code.balance_outputs",), config.code.kind == "float", "code.kind='float'"),
        (("train.epochs",), train.steps is not None, f"train.steps={train.steps}"),
        (("train.epochs_per_palm",), train.epochs is not None, f"train.epochs={train.epochs}"),
        (
            ("train.schedule_options.",),
            train.schedule in NAMED_SCHEDULES,
            f"train.schedule={train.schedule!r}",
        ),
        (("train.validation_fraction",), not train.eval_every_steps, "no train.eval_every_steps"),
        (
            ("teacher.steps",),
            not is_teacher_recipe(config.teacher.model),
            f"teacher.model={config.teacher.model!r}",
        ),
        (("loss.",), not _is_loss_key_used(config.loss, key), "these loss weights"),
    ]
    return next((cause for keys, applies, cause in rules if applies and key.startswith(keys)), None)


def _is_loss_key_used(config: LossConfig, key: str) -> bool:
    name, _, option = key.removeprefix("loss.").partition(".")
    losses = get_active_losses(config)
    if name == "teacher_distance" and config.teacher_distance == "plain":
        return True  # The `student` preset sets it for the distilled configs derived from it.
    if name == "options":
        return option.partition(".")[0] in losses
    return name in config.weights or any(name in loss.shared_settings for loss in losses.values())
