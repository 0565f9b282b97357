"""The training loop: it runs compiled steps, logs, validates and saves checkpoints."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
from tensorboardX import SummaryWriter
from tqdm import tqdm

from palmjax.config import TrainConfig
from palmjax.errors import PalmjaxError
from palmjax.models.networks import Variables
from palmjax.training import checkpoints, distributed
from palmjax.training.checkpoints import TrainingRecord
from palmjax.training.interrupts import defer_interrupts
from palmjax.training.train_step import TrainState

MIN_LOG_INTERVAL = 10
_MAX_LOG_COUNT = 500


@dataclass(frozen=True)
class TrainProgram:
    """A compiled run.

    Attributes:
        step_fn: Maps (state, metrics, step index) to the next state and metrics, donating `state`.
        empty_metrics: The CLU collection with which each logging interval starts.
        step_count: The length of the run.
        validation_fn: Maps variables to the validation EER, or is None.
    """

    step_fn: Callable[[TrainState, Any, int], tuple[TrainState, Any]]
    empty_metrics: Any
    step_count: int
    validation_fn: Callable[[Variables], float] | None = None


def run_training_loop(
    program: TrainProgram,
    state: TrainState,
    record: TrainingRecord,
    config: TrainConfig,
    workdir: Path,
) -> TrainState:
    """Trains from `state.step` to the end of `program`.

    Args:
        program: The steps.
        state: The state, replicated on the devices.
        record: The run so far. Its history and time are updated in place.
        config: Gives the intervals of validation and checkpoints.
        workdir: Receives the checkpoints and the TensorBoard log.

    Returns:
        The final state, in host memory.

    Raises:
        KeyboardInterrupt: On every host, after a checkpoint, if any received SIGINT or SIGTERM.
        PalmjaxError: If training diverges.
    """
    first_step, metrics = int(distributed.get_local_replica(state.step)), program.empty_metrics
    log_interval = max(MIN_LOG_INTERVAL, program.step_count // _MAX_LOG_COUNT)
    last_save_time = time.monotonic()
    with (
        SummaryWriter(str(workdir / "tensorboard"), purge_step=first_step + 1) as writer,
        tqdm(
            desc="Training", initial=first_step, total=program.step_count, mininterval=1
        ) as progress,
        defer_interrupts() as stop_requested,
    ):
        for step in range(first_step + 1, program.step_count + 1):
            previous_metrics = metrics
            state, metrics = program.step_fn(state, metrics, step - 1)
            jax.block_until_ready(previous_metrics)  # The host stays one step ahead, and no more.
            progress.update()

            is_last = step == program.step_count
            is_validated = bool(
                config.eval_every_steps and (step % config.eval_every_steps == 0 or is_last)
            )
            is_logged = step % log_interval == 0 or is_validated or is_last
            # Several hosts can agree to stop only at steps where all of them ask.
            can_stop = is_logged or jax.process_count() == 1
            should_stop = can_stop and distributed.reduce_max_over_hosts(stop_requested.is_set())
            if not (is_logged or should_stop):
                continue

            scalars = _compute_scalars(metrics, step, config)
            metrics = program.empty_metrics
            if is_validated and program.validation_fn:
                scalars["validation_eer"] = program.validation_fn(
                    distributed.get_local_replica(state.variables)
                )
            is_best = config.keep_best and _is_best(scalars, record)
            record.history.append({"step": step, **scalars})
            _write_scalars(writer, scalars, step)
            progress.set_postfix(loss=f"{scalars['loss']:.4g}", refresh=False)

            elapsed_seconds = time.monotonic() - last_save_time
            if is_last or should_stop or is_best or elapsed_seconds >= config.checkpoint_seconds:
                record.seconds += elapsed_seconds
                _save_state(state, record, config, workdir, is_best)
                last_save_time = time.monotonic()
            if should_stop:
                raise KeyboardInterrupt
    return distributed.get_local_replica(state)


def _compute_scalars(metrics: Any, step: int, config: TrainConfig) -> dict[str, float]:
    means = distributed.get_local_replica(metrics).compute()
    scalars = {name: float(mean) for name, mean in means.items()}
    if not all(map(math.isfinite, scalars.values())):
        raise _make_divergence_error(step, config)
    return scalars


def _is_best(scalars: dict[str, float], record: TrainingRecord) -> bool:
    """A tie goes to the later step, which has trained for longer."""
    best_eer = min(
        (row.get("validation_eer", math.inf) for row in record.history), default=math.inf
    )
    return "validation_eer" in scalars and scalars["validation_eer"] <= best_eer


def _write_scalars(writer: SummaryWriter, scalars: dict[str, float], step: int) -> None:
    for name, value in scalars.items():
        writer.add_scalar(
            "validation/eer" if name == "validation_eer" else f"train/{name}", value, step
        )


def _save_state(
    state: TrainState, record: TrainingRecord, config: TrainConfig, workdir: Path, is_best: bool
) -> None:
    state = distributed.get_local_replica(state)
    # A hard sign hides NaN weights from the loss.
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state)):
        raise _make_divergence_error(int(state.step), config)
    if distributed.is_primary_host():
        if is_best:  # First, so that the latest record never names a best step that is missing.
            checkpoints.save_checkpoint(workdir / checkpoints.BEST_DIRECTORY, state, record)
        checkpoints.save_checkpoint(workdir / checkpoints.LATEST_DIRECTORY, state, record)


def _make_divergence_error(step: int, config: TrainConfig) -> PalmjaxError:
    return PalmjaxError(
        f"Training diverged by step {step}: the loss, the gradient or the weights are not finite, "
        f"and were not saved. Lower config.train.learning_rate ({config.learning_rate:g}) or the "
        "loss weights, or set config.train.grad_clip_norm."
    )
