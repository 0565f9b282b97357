"""Validating a whole config before any work."""

import itertools

from palmjax.config import Config, flatten
from palmjax.config.overrides import normalize_config
from palmjax.encoders.families import get_family
from palmjax.errors import PalmjaxError
from palmjax.experiments.data_validation import validate_data_config
from palmjax.experiments.fitters import get_fitter

# The first four apply to every model; `validate_data_config` judges the data's keys. The last two
# say where weights lie and how often to save, and may be given to any run.
_COMMON_KEYS = (
    "model.name",
    "model.size",
    "model.channels",
    "train.calibration_share",
    "data.",
    "imagenet_weights",
    "train.checkpoint_seconds",
)


def validate_config(config: Config) -> Config:
    """Checks every setting, and how the settings fit together. It reads no data.

    Returns:
        An equal config whose values have their declared types.

    Raises:
        PalmjaxError: Naming the first key that is invalid, or that was set and has no effect.
    """
    config = normalize_config(config)
    get_family(config.model).validate(config.model)
    get_fitter(config.model).validate(config)
    for key, cause in find_ineffective_keys(config).items():
        raise PalmjaxError(f"config.{key} has no effect with {cause}. Remove it.")
    validate_data_config(config.data)
    return config


def find_ineffective_keys(config: Config) -> dict[str, str]:
    """Finds the keys that were set to a new value, but have no effect.

    A key does not count if it had an effect when it was set. So a preset's `model.smoothing` may
    stay in a config that changes `model.preprocess`.

    Returns:
        The cause, such as "model.binary=False", by dotted key.
    """
    stages = [*(config.history or [Config()]), config]
    last_changed_in: dict[str, Config] = {}
    for before, after in itertools.pairwise(stages):
        old_values = flatten(before)
        changed_keys = [
            key for key, value in flatten(after).items() if old_values.get(key, 0) != value
        ]
        last_changed_in |= dict.fromkeys(changed_keys, after)
    return {
        key: cause
        for key, stage in last_changed_in.items()
        if (cause := find_no_effect_cause(config, key)) and find_no_effect_cause(stage, key)
    }


def find_no_effect_cause(config: Config, key: str) -> str | None:
    """Returns why the dotted `key` has no effect on `config`, or None if it may have one."""
    if key.startswith(_COMMON_KEYS):
        return None
    return get_fitter(config.model).find_no_effect_cause(config, key)
