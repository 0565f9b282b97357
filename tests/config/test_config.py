import dataclasses

import pytest

from palmjax.config import Config, LossConfig, flatten, load_config, override
from palmjax.errors import PalmjaxError


def test_text_is_parsed_to_each_type():
    changes = {
        "train.steps": "20",
        "data.sessions": "1,2",
        "model.binary": "True",
        "model.channels": "3",
        "model.float_layers": "conv1,code",
        "model.options": {"width": "64", "depths": "[1, 2]", "kind": "wide", "bias": "false"},
        "loss.hard": "1e-2",
    }
    config = override(Config(), changes)
    assert (config.train.steps, config.data.sessions) == (20, (1, 2))
    assert (config.model.binary, config.model.channels, config.model.float_layers) == (
        True,
        3,
        ("conv1", "code"),
    )
    assert config.model.options == {"width": 64, "depths": (1, 2), "kind": "wide", "bias": False}
    assert config.loss == LossConfig(hard=0.01)
    assert override(config, {"train.steps": "None"}).train.steps is None
    assert hash(override(Config(), flatten(config))) == hash(config)


def test_loss_weights_can_be_replaced_like_fields():
    loss = dataclasses.replace(LossConfig(cosine=1.0, margin_bits=3), triplet=2.0)
    assert (loss.weights, loss.margin_bits) == ({"cosine": 1, "triplet": 2}, 3)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("train.stpes", "1", "Did you mean 'train.steps'"),
        ("train", "1", "Unknown config key"),
        ("train.steps.x", "1", "Unknown config key"),
        ("history", "1", "Unknown config key"),
        ("train.steps", "many", "whole number"),
        ("train.steps", "-1", "from 0"),
        ("train.learning_rate", "nan", "must lie"),
        ("loss.cosine", "-1", "must lie"),
        ("model.options.width", object(), "finite number"),
        ("data.protocol", "halves", "one of half"),
        ("model.binary", "maybe", "true or false"),
    ],
)
def test_invalid_settings_are_named(key, value, message):
    with pytest.raises(PalmjaxError, match=message):
        override(Config(), {key: value})


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "return Config(model=ModelConfig(smoothing=3))",
            "mine.py: config.model.smoothing must be one of",
        ),
        ("return Config(model=ModelConfig(sise=3))", "mine.py, line 3: TypeError"),
        ("return {}", "must define get_config"),
        ("return (", "SyntaxError"),
    ],
)
def test_invalid_config_files_are_named(tmp_path, body, message):
    (tmp_path / "mine.py").write_text(
        f"from palmjax.config import *\ndef get_config():\n    {body}\n"
    )
    with pytest.raises(PalmjaxError, match=message):
        load_config(tmp_path / "mine.py")


def test_a_runs_config_json_is_a_config(tiny, finished_run):
    assert load_config(finished_run / "config.json") == tiny()
    assert load_config(finished_run / "config.json", {"train.seed": 3}).train.seed == 3


def test_student_and_ddh_have_one_schedule_and_augmentation():
    student, ddh = load_config("student"), load_config("ddh")
    assert (student.model, student.train, student.augment) == (ddh.model, ddh.train, ddh.augment)
