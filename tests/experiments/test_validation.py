import pytest

from palmjax import PalmjaxError, load_config, run_experiment
from palmjax.config import CodeConfig, Config, ModelConfig, list_preset_names
from palmjax.experiments.validation import validate_config


def parse_changes(text):
    return dict(change.split("=") for change in text.split())


@pytest.mark.parametrize("name", list_preset_names())
def test_every_preset_is_valid(name):
    assert validate_config(load_config(name)) == load_config(name)


@pytest.mark.parametrize(
    ("preset", "changes", "message"),
    [
        ("student", "model.preprocess=imagenet", "requires model.channels=3"),
        ("default", "model.size=96", "requires model.size=128; got size=96"),
        ("student", "model.bits=100", "multiple of 8"),
        ("alexnet", "model.size=32", "too small"),
        ("student", "model.name=studnet", "Did you mean 'student'"),
        ("teacher", "model.binary=true", "float ImageNet weights"),
        ("bdhn", "model.float_layers=conv9", "float_layers 'conv9'"),
        ("student", "model.options.width=3", "model.options.width"),
        ("student", "train.optimizer=adamm", "Did you mean 'adam'"),
        ("student", "train.optimizer_options.beta=1", "train.optimizer_options.beta"),
        (
            "student",
            "train.schedule=exponential_decay",
            "schedule_options.decay_rate has no default",
        ),
        ("student", "train.keep_best=true", "needs config.train.eval_every_steps"),
        ("student", "loss.cosnie=1", "Did you mean 'loss.cosine'"),
        ("student", "loss.triplet=1 loss.options.triplet.margin=wide", "must be of type float"),
        ("student", "loss.contrastive=0 loss.quantization=0", "nothing to train"),
        ("student", "loss.local_balance=1", "takes maps"),
        ("student", "loss.hard=1", "needs config.teacher.model"),
        ("student", "teacher.model=teacher", "no loss reads the teacher"),
        (
            "teacher",
            "loss.cosine=0 loss.contrastive=1 train.images_per_palm=1",
            "needs genuine pairs",
        ),
        ("ddh", "train.images_per_palm=1 loss.contrastive=0", "loss.hard needs genuine pairs"),
        ("ddh", "teacher.model=absent.py", "absent.py does not exist"),
        ("default", "code.kind=trits", "config.code.kind has no effect"),
        ("bocv", "train.steps=5", "config.train.steps has no effect"),
        ("student", "model.shifts=1", "config.model.shifts has no effect"),
        ("student", "model.gabor_sigma=4", "config.model.gabor_sigma has no effect"),
        ("bocv", "model.gabor_sigma=4", "config.model.gabor_sigma has no effect"),
        ("student", "model.estimator=clipped", "no effect with model.binary=False"),
        ("student", "loss.cosine_scale=3", "config.loss.cosine_scale has no effect"),
        ("student", "loss.options.triplet.margin=1", "triplet.margin has no effect"),
        ("student", "train.steps=3 train.epochs=5", "no effect with train.steps=3"),
        ("ddh", "teacher.model=default teacher.steps=3", "config.teacher.steps has no effect"),
    ],
)
def test_invalid_configs_are_refused_before_any_work(tmp_path, preset, changes, message):
    with pytest.raises(PalmjaxError, match=message):
        run_experiment(load_config(preset, parse_changes(changes)), tmp_path / "run")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (Config(model=ModelConfig("bocv", smoothing=3)), "smoothing must be one of"),
        (Config(model=ModelConfig("bocv"), code=CodeConfig("trits")), "code.kind has no effect"),
    ],
)
def test_directly_constructed_configs_are_validated(config, message):
    with pytest.raises(PalmjaxError, match=message):
        validate_config(config)


@pytest.mark.parametrize(
    ("preset", "changes"),
    [
        ("student", "model.preprocess=plain"),
        ("student", "loss.contrastive=0 loss.arcface=1 train.steps=3"),
        ("bdhn", "model.name=bocv"),
    ],
)
def test_inherited_keys_may_lose_their_effect(preset, changes):
    config = load_config(preset, parse_changes(changes))
    assert validate_config(config) == config


def test_a_workdir_that_orbax_cannot_restore_from_is_refused(tiny, tmp_path):
    with pytest.raises(PalmjaxError, match="without brackets"):
        run_experiment(tiny(), tmp_path / "try[1]")
