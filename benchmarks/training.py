"""Training steps against PyTorch, with each preset's network, loss and batch, and Adam."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import torch

from benchmarks.timing import measure_interleaved, print_timing
from benchmarks.torch_peer import DEVICE, make_torch_network, torch_loss
from palmjax.config import Config, load_config
from palmjax.losses.registry import make_loss_fn
from palmjax.models.networks import apply_for_training, infer_input_shape, split_module
from palmjax.training.loop import MIN_LOG_INTERVAL
from palmjax.training.optimizers import make_optimizer
from palmjax.training.train_step import Batch, TrainState, create_train_state, train_step
from palmjax.training.trainer import COMPILER_OPTIONS

PALM_COUNT = 600
BURST_LENGTH = 1 if DEVICE == "cpu" else MIN_LOG_INTERVAL  # Steps between two reads of the loss.

RunStepsFn = Callable[[int], float]  # Takes a number of steps, and returns the last loss.


def make_jax_steps(config: Config, state: TrainState, batch: Batch) -> RunStepsFn:
    update_fn = functools.partial(
        train_step,
        apply_fn=functools.partial(apply_for_training, split_module(config.model)[1]),
        loss_fn=make_loss_fn(config.loss),
        optimizer=make_optimizer(config.train, config.train.learning_rate),
    )
    step_fn = jax.jit(update_fn, donate_argnums=0, compiler_options=COMPILER_OPTIONS)
    arguments = jax.device_put((batch, jax.random.key(0), 0.5))  # A sharpness of 1, as the peer's.

    def run_steps(count: int) -> float:
        nonlocal state
        for _ in range(count):
            state, scalars = step_fn(state, *arguments)
        return float(jax.block_until_ready((state, scalars))[1]["loss"])

    return run_steps


def make_torch_steps(config: Config, state: TrainState, batch: Batch, compiled: bool) -> RunStepsFn:
    network = make_torch_network(config.model, state.params["network"]).to(DEVICE)
    centers = torch.tensor(np.asarray(state.params["centres"]), device=DEVICE, requires_grad=True)
    optimizer = torch.optim.Adam([*network.parameters(), centers], fused=True)
    inputs, labels = (torch.tensor(batch[name], device=DEVICE) for name in ("inputs", "labels"))

    def compute_loss() -> torch.Tensor:
        return torch_loss(config.loss, network(inputs.movedim(3, 1)), labels, centers)

    # The mode adds CUDA graphs.
    forward = (
        torch.compile(compute_loss, mode="reduce-overhead", dynamic=False)
        if compiled
        else compute_loss
    )

    def run_steps(count: int) -> float:
        for _ in range(count):
            optimizer.zero_grad()
            loss = forward()
            loss.backward()
            optimizer.step()
        return loss.item()

    return run_steps


def compare_preset(preset: str) -> None:
    config = load_config(preset)
    shape, module = infer_input_shape(config.model), split_module(config.model)[1]
    labels = np.arange(config.train.palms_per_batch).repeat(config.train.images_per_palm)
    inputs = np.random.default_rng(0).integers(-127, 128, (len(labels), *shape)) / 64
    batch: Any = {"inputs": inputs.astype(np.float32), "labels": labels}
    optimizer, centers_shape = make_optimizer(config.train, 0), (PALM_COUNT, config.model.bits)
    state = jax.jit(
        lambda key: create_train_state(key, module, optimizer, shape, centers_shape, {})
    )(jax.random.key(0))
    peers = {
        "PyTorch": make_torch_steps(config, state, batch, compiled=False),
        "compiled": make_torch_steps(config, state, batch, compiled=True),
    }
    ours = make_jax_steps(config, state, batch)
    # A sum that rounds the other way flips a sign, so binary networks agree only roughly.
    tolerance = 2e-2 if config.model.binary else 1e-4 if DEVICE == "cpu" else 5e-3
    np.testing.assert_allclose([steps(1) for steps in peers.values()], ours(1), rtol=tolerance)
    bursts = {
        name: functools.partial(f, BURST_LENGTH) for name, f in (peers | {"ours": ours}).items()
    }
    times = {
        name: time / BURST_LENGTH for name, time in measure_interleaved(bursts, budget=0.2).items()
    }
    print_timing(f"{preset}, a step of {len(labels)}", times.pop("ours"), times)


def main() -> None:
    torch.backends.cudnn.benchmark = True
    if DEVICE == "cuda":
        torch.set_float32_matmul_precision("high")  # TensorFloat-32, as in JAX.
    for preset in ("bdhn", "student", "teacher"):
        compare_preset(preset)
