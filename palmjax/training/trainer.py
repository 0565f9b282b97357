"""Assembles a config's module, losses, optimizer and batches into a run, and resumes it."""

import functools
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from clu import metrics as clu_metrics

from palmjax.config import Config
from palmjax.losses.registry import get_active_losses, make_loss_fn
from palmjax.models.inference import has_accelerator
from palmjax.models.networks import Variables, apply_for_training, infer_input_shape, split_module
from palmjax.training import checkpoints, distributed
from palmjax.training.checkpoints import TrainingRecord
from palmjax.training.input_pipeline import TrainBatchSource
from palmjax.training.loop import TrainProgram, run_training_loop
from palmjax.training.optimizers import make_optimizer, make_schedule
from palmjax.training.train_step import TrainState, create_train_state, train_step

logger = logging.getLogger(__name__)

# Otherwise a GPU sums in another order in every run, and a resumed run drifts.
COMPILER_OPTIONS = {"xla_gpu_deterministic_ops": True}


class Trainer:
    """The compiled parts of one run."""

    def __init__(self, config: Config, batches: TrainBatchSource) -> None:
        self._config, self._batches = config, batches
        self._module = split_module(config.model, jnp.dtype(config.train.dtype))[1]
        self._schedule = make_schedule(config.train, batches.step_count)
        self._optimizer = make_optimizer(config.train, self._schedule)
        self._replicated, self._sharded = distributed.make_shardings(batches.sampler.batch_size)

    def create_state(self, initial_variables: Variables) -> TrainState:
        """Returns the state at step 0, with `initial_variables` in place of random ones."""
        model = self._config.model
        return create_train_state(
            jax.random.key(self._config.train.seed),
            self._module,
            self._optimizer,
            infer_input_shape(model),
            (self._batches.sampler.class_count, model.bits),
            initial_variables,
        )

    def replicate_state(self, state: TrainState) -> TrainState:
        """Copies `state` to every device."""
        return distributed.shard_tree(state, self._replicated)

    def build_program(
        self, validation_fn: Callable[[Variables], float] | None = None
    ) -> TrainProgram:
        """Jits one step: augmentation, preprocessing, the gradient and the update."""
        config, batches = self._config, self._batches
        names = ["loss", *get_active_losses(config.loss), "grad_norm", "learning_rate"]
        collection = clu_metrics.Collection.create(
            **{name: clu_metrics.Average.from_output(name) for name in names}
        )
        update_fn = functools.partial(
            train_step,
            apply_fn=functools.partial(apply_for_training, self._module),
            loss_fn=make_loss_fn(config.loss),
            optimizer=self._optimizer,
        )

        def device_step(state: TrainState, metrics: Any, resident: Any, sampled: Any) -> tuple:
            run_key = jax.random.fold_in(jax.random.key(config.train.seed), 2)
            batch_key, module_key = jax.random.split(jax.random.fold_in(run_key, state.step))
            batch = batches.prepare_batch(resident, sampled, batch_key)
            if not has_accelerator():
                # XLA's CPU backend fuses across a barrier but not across a loop (which here
                # never runs). It would
                # otherwise repeat the preprocessing filters inside a slow transposition.
                batch["inputs"] = jax.lax.fori_loop(state.step, 0, lambda _, x: -x, batch["inputs"])
            rate = self._schedule(state.step) if callable(self._schedule) else self._schedule
            state, scalars = update_fn(state, batch, module_key, state.step / batches.step_count)
            scalars["learning_rate"] = jnp.float32(rate)
            return state, metrics.merge(collection.single_from_model_output(**scalars))

        jitted_step = jax.jit(
            device_step,
            out_shardings=self._replicated,
            donate_argnums=0,
            compiler_options=COMPILER_OPTIONS,
        )
        resident, empty_metrics = distributed.shard_tree(
            (batches.resident_arrays, collection.empty()), self._replicated
        )

        def step_fn(state: TrainState, metrics: Any, step: int) -> tuple[TrainState, Any]:
            sampled = distributed.shard_tree(batches.sample_batch(step), self._sharded)
            return jitted_step(state, metrics, resident, sampled)

        return TrainProgram(step_fn, empty_metrics, batches.step_count, validation_fn)

    def train(
        self,
        workdir: Path,
        record: TrainingRecord,
        initial_variables: Variables,
        validation_fn: Callable[[Variables], float] | None = None,
    ) -> tuple[Variables, TrainingRecord]:
        """Trains to the end, from the workdir's latest checkpoint if it has one.

        Args:
            workdir: Receives the checkpoints and the TensorBoard log.
            record: The record of a new run. A checkpoint's own replaces it.
            initial_variables: Values that replace the random initial ones in a new run.
            validation_fn: Maps variables to the validation EER.

        Returns:
            The variables of the last step, or with `train.keep_best` of the best, and the record.

        Raises:
            KeyboardInterrupt: After saving a checkpoint, on SIGINT or SIGTERM.
            PalmjaxError: If training diverges, or a checkpoint cannot be written or read.
        """
        if latest := checkpoints.find_checkpoint(workdir / checkpoints.LATEST_DIRECTORY):
            record = checkpoints.read_record(latest)
            state = checkpoints.restore_state(latest, jax.eval_shape(self.create_state, {}))
            logger.info("Resuming from step %d.", state.step)
        else:
            state = jax.jit(self.create_state)(initial_variables)
        state = distributed.broadcast_from_primary(state)
        if int(state.step) < self._batches.step_count:
            state = self.replicate_state(state)
            state = run_training_loop(
                self.build_program(validation_fn), state, record, self._config.train, workdir
            )

        variables = state.variables
        if self._config.train.keep_best:
            if best := checkpoints.find_checkpoint(workdir / checkpoints.BEST_DIRECTORY):
                variables = checkpoints.restore_variables(best, variables)
            variables = distributed.broadcast_from_primary(variables)
        return variables, record
