"""A whole training run's rate against its bare step's, on random images."""

import argparse
import functools
import tempfile
import time
from pathlib import Path

import jax
import numpy as np

from palmjax.config import Config, load_config, to_dict
from palmjax.data.dataset import PalmDataset
from palmjax.losses.registry import make_loss_fn
from palmjax.models.networks import apply_for_training, infer_input_shape, split_module
from palmjax.training.checkpoints import TrainingRecord
from palmjax.training.input_pipeline import TrainBatchSource
from palmjax.training.loop import run_training_loop
from palmjax.training.optimizers import make_optimizer, make_schedule
from palmjax.training.train_step import TrainState, train_step
from palmjax.training.trainer import COMPILER_OPTIONS, Trainer

PALM_COUNT, IMAGES_PER_PALM = 600, 10


def time_bare_step(config: Config, state: TrainState, batch_size: int, step_count: int) -> float:
    """Returns the seconds of the gradient and the update alone, on a resident batch."""
    update_fn = functools.partial(
        train_step,
        apply_fn=functools.partial(
            apply_for_training, split_module(config.model, config.train.dtype)[1]
        ),
        loss_fn=make_loss_fn(config.loss),
        optimizer=make_optimizer(config.train, make_schedule(config.train, step_count)),
    )
    step_fn = jax.jit(update_fn, donate_argnums=0, compiler_options=COMPILER_OPTIONS)
    inputs = np.random.default_rng(0).standard_normal(
        (batch_size, *infer_input_shape(config.model)), np.float32
    )
    labels = np.arange(batch_size) // config.train.images_per_palm
    arguments = jax.device_put(({"inputs": inputs, "labels": labels}, jax.random.key(0), 0.5))
    state = jax.block_until_ready(step_fn(state, *arguments)[0])
    start = time.perf_counter()
    for _ in range(step_count):
        state, _ = step_fn(state, *arguments)
    jax.block_until_ready(state)
    return (time.perf_counter() - start) / step_count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", default="bdhn")
    parser.add_argument("--steps", type=int, default=40 if jax.default_backend() == "cpu" else 5000)
    args = parser.parse_args()

    config = load_config(args.config, {"train.steps": args.steps})
    shape = (
        PALM_COUNT * IMAGES_PER_PALM,
        config.model.size,
        config.model.size,
        config.model.channels,
    )
    images = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    dataset = PalmDataset.from_arrays(np.arange(len(images)) // IMAGES_PER_PALM, images)
    batches = TrainBatchSource(config, dataset, {}, None)
    trainer = Trainer(config, batches)
    create_state = functools.partial(jax.jit(trainer.create_state), {})
    bare_seconds = time_bare_step(
        config, create_state(), batches.sampler.batch_size, args.steps // 10
    )

    program = trainer.build_program()
    jax.block_until_ready(
        program.step_fn(trainer.replicate_state(create_state()), program.empty_metrics, 0)
    )
    record, state = (
        TrainingRecord(to_dict(config.model), []),
        trainer.replicate_state(create_state()),
    )
    with tempfile.TemporaryDirectory() as workdir:
        start = time.perf_counter()
        run_training_loop(program, state, record, config.train, Path(workdir))
        total_seconds = time.perf_counter() - start
    print(
        f"{args.config} on {jax.devices()[0].device_kind}: bare step {1000 * bare_seconds:.2f} ms"
    )
    for name, seconds in (("before", record.seconds), ("with", total_seconds)):
        step_seconds = seconds / args.steps
        print(
            f"{args.steps} steps with sampling, augmentation and logging, {name} the final "
            f"checkpoint: {1000 * step_seconds:.2f} ms a step, "
            f"{bare_seconds / step_seconds:.0%} of the bare rate"
        )


if __name__ == "__main__":
    main()
