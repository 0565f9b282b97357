"""CompNet, CCNet and their Gabor bank."""

import functools
import itertools
import math

import jax
import numpy as np
import optax
import pytest
import scipy.signal

from palmjax.config import load_config
from palmjax.experiments.validation import validate_config
from palmjax.inference.preprocessing import preprocess
from palmjax.losses.registry import make_loss_fn
from palmjax.models.gabor import GaborBank, make_gabor_kernel
from palmjax.models.networks import apply_for_training, build_module, infer_variable_shapes
from palmjax.training.train_step import create_train_state, train_step


def test_gabor_kernel_equals_formula():
    expected = np.empty((7, 7, 1, 3))
    for row, column, direction in itertools.product(range(7), range(7), range(3)):
        offset = complex(column - 3, row - 3) * np.exp(-1j * math.pi * direction / 3)
        envelope = math.exp(-((2 * offset.real) ** 2 + offset.imag**2) / (16 * 2.3**2))
        expected[row, column, 0, direction] = -envelope * math.cos(2 * math.pi * 0.2 * offset.real)
    kernel = make_gabor_kernel(7, 3, sigma=2.3, frequency=0.2, aspect=2.0)
    np.testing.assert_allclose(kernel, expected - expected.mean((0, 1)), atol=1e-5)


def test_gabor_bank_filters_each_channel_with_one_kernel(rng):
    inputs = rng.standard_normal((1, 12, 12, 2), np.float32)
    bank = GaborBank(size=7, scale=0.25, direction_count=3, stride=2, padding=3)
    responses, variables = jax.jit(bank.init_with_output)(jax.random.key(0), inputs)
    assert variables["params"] == pytest.approx({"sigma": 2.3, "frequency": 0.228, "aspect": 2})
    kernel = np.asarray(make_gabor_kernel(7, 3, **variables["params"]))[:, :, 0, 1]
    expected = sum(scipy.signal.correlate2d(plane, kernel, "same") for plane in inputs[0].T.mT)
    np.testing.assert_allclose(responses[0, :, :, 1], expected[::2, ::2], atol=1e-4)


COMPNET_BRANCH_PARAMETERS = 3 + 2 + (25 * 9 + 1) * 32 + (32 + 1) * 12
CCNET_BRANCH_PARAMETERS = [2 * (3 + 2 * count**2 + (25 * count + 1) * 16) for count in (9, 36, 9)]


@pytest.mark.parametrize(
    ("preset", "dense_shapes", "branch_parameter_count"),
    [
        ("compnet", [(9708, 512)], 3 * COMPNET_BRANCH_PARAMETERS),
        ("ccnet", [(13152, 4096), (4096, 2048)], sum(CCNET_BRANCH_PARAMETERS)),
    ],
)
def test_shapes_and_parameter_count(preset, dense_shapes, branch_parameter_count):
    params = infer_variable_shapes(load_config(preset).model)["params"]
    shapes = [layer["kernel"].shape for name, layer in params.items() if name.startswith("Dense")]
    assert shapes == dense_shapes
    dense_parameter_count = sum((rows + 1) * columns for rows, columns in dense_shapes)
    parameter_count = sum(leaf.size for leaf in jax.tree.leaves(params))
    assert parameter_count == dense_parameter_count + branch_parameter_count


@pytest.mark.parametrize(
    ("preset", "model_changes"),
    [("compnet", {"size": 56}), ("ccnet", {"size": 32, "options.hidden_size": 256})],
)
def test_baseline_learns(preset, model_changes, rois):
    """Trains on one batch with the preset's losses, since a whole run compiles for much longer."""
    config = validate_config(load_config(preset, {"model": {"bits": 256, **model_changes}}))
    module, optimizer, size = build_module(config.model), optax.adam(1e-3), config.model.size
    images = preprocess(rois[:3, :2, :size, :size].reshape(6, size, size, 1), config.model)
    batch = {"inputs": images, "labels": np.repeat(np.arange(3), 2)}
    step_fn = functools.partial(
        train_step,
        apply_fn=functools.partial(apply_for_training, module),
        loss_fn=make_loss_fn(config.loss),
        optimizer=optimizer,
    )

    @jax.jit
    def train_module(key):
        state = create_train_state(key, module, optimizer, images.shape[1:], (3, 256), {})
        keys = jax.random.split(key, 30)
        return jax.lax.scan(lambda state, key: step_fn(state, batch, key, 0.0), state, keys)[1]

    history = train_module(jax.random.key(0, impl="rbg"))
    for name in config.loss.weights:
        assert history[name][-5:].mean() < history[name][0] / 4, name
