"""Building optax's optimizers and schedules from a config."""

import inspect
from collections.abc import Callable
from types import ModuleType

import optax
import optax.contrib

from palmjax.config import TrainConfig
from palmjax.config.fields import resolve_arguments
from palmjax.errors import PalmjaxError, make_unknown_name_error

NAMED_SCHEDULES = ("constant", "cosine", "linear")
# These take the loss or its function in `update`, which the train step does not pass.
_UNSUPPORTED_OPTIMIZERS = ("lbfgs", "polyak_sgd", "momo", "momo_adam", "dpsgd", "sophia")


def make_schedule(config: TrainConfig, step_count: int) -> float | optax.Schedule:
    """Builds the learning rate.

    The warm-up rises linearly from a tenth of `config.learning_rate`. "cosine" and "linear" then
    decay to 0 at `step_count`. An optax schedule receives the learning rate as its initial or
    peak value, and the remaining steps as its length, unless `config.schedule_options` set them.

    Returns:
        A function of the step, or the rate itself if it is constant.

    Raises:
        PalmjaxError: If the schedule is unknown, or its options do not fit it.
    """
    rate, warmup_steps = config.learning_rate, config.warmup_steps
    if warmup_steps is None:
        warmup_steps = step_count // 20 if config.schedule == "cosine" else 0
    decay_steps = max(step_count - warmup_steps, 1)
    if config.schedule == "constant" and not warmup_steps:
        return rate
    if config.schedule == "constant":
        schedule = optax.constant_schedule(rate)
    elif config.schedule == "cosine":
        schedule = optax.cosine_decay_schedule(rate, decay_steps)
    elif config.schedule == "linear":
        schedule = optax.linear_schedule(rate, 0, decay_steps)
    else:
        schedule = _make_optax_schedule(config, decay_steps)
    warmup = optax.linear_schedule(rate / 10, rate, warmup_steps)
    return optax.join_schedules([warmup, schedule], [warmup_steps]) if warmup_steps else schedule


def make_optimizer(
    config: TrainConfig, schedule: float | optax.Schedule
) -> optax.GradientTransformation:
    """Builds the optimizer, preceded by gradient clipping and an L2 penalty if they are set.

    Raises:
        PalmjaxError: If the optimizer is unknown, or its options do not fit it.
    """
    optimizers = {
        name: factory
        for module in (optax.contrib, optax)
        for name, factory in _find_factories(module, "learning_rate").items()
        if name not in _UNSUPPORTED_OPTIMIZERS and not name.startswith(("scale_", "schedule_free"))
    }
    if config.optimizer not in optimizers:
        raise make_unknown_name_error("config.train.optimizer", config.optimizer, optimizers)
    factory = optimizers[config.optimizer]
    provided = {"learning_rate": schedule, "weight_decay": config.weight_decay}
    arguments = resolve_arguments(
        factory, config.optimizer_options, "train.optimizer_options", provided
    )

    transforms = []
    if config.grad_clip_norm:
        transforms.append(optax.clip_by_global_norm(config.grad_clip_norm))
    if config.weight_decay and "weight_decay" not in arguments:
        transforms.append(optax.add_decayed_weights(config.weight_decay))
    return optax.chain(*transforms, factory(**arguments)) if transforms else factory(**arguments)


def _make_optax_schedule(config: TrainConfig, decay_steps: int) -> optax.Schedule:
    schedules = _find_factories(optax.schedules, "init_value", "peak_value", "value")
    if config.schedule not in schedules:
        names = [*NAMED_SCHEDULES, *schedules]
        raise make_unknown_name_error("config.train.schedule", config.schedule, names)
    factory = schedules[config.schedule]
    has_peak = "peak_value" in inspect.signature(factory).parameters
    defaults = {
        **dict.fromkeys(("value", "peak_value"), config.learning_rate),
        "init_value": 0.0 if has_peak else config.learning_rate,
        **dict.fromkeys(("decay_steps", "transition_steps"), decay_steps),
    }
    provided = {key: value for key, value in defaults.items() if key not in config.schedule_options}
    options = resolve_arguments(
        factory, config.schedule_options, "train.schedule_options", provided
    )
    try:
        if "boundaries_and_scales" in options:  # A config holds it as a list of pairs.
            options["boundaries_and_scales"] = dict(options["boundaries_and_scales"])
        return factory(**options)
    except (TypeError, ValueError) as error:
        raise PalmjaxError(f"config.train.schedule={config.schedule!r}: {error}") from error


def _find_factories(module: ModuleType, *parameter_names: str) -> dict[str, Callable]:
    """Returns the functions of `module` that have one of `parameter_names`."""
    return {
        name: value
        for name, value in vars(module).items()
        if inspect.isfunction(value)
        and set(parameter_names) & set(inspect.signature(value).parameters)
    }
