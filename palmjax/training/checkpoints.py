"""Orbax checkpoints: the training state, and a JSON record of the run so far."""

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from palmjax.errors import PalmjaxError
from palmjax.models.networks import Variables
from palmjax.training.train_step import TrainState
from palmjax.utils.files import read_json
from palmjax.utils.versions import FORMAT_VERSION, check_format_version

LATEST_DIRECTORY, BEST_DIRECTORY = "checkpoints", "best_checkpoint"


@dataclass
class TrainingRecord:
    """The JSON item of a checkpoint.

    Attributes:
        model: The `model` section of the config.
        seen: The digests of the images that the weights depend on.
        code: The `code` section of the config. Format version 1 lacks it.
        history: The mean of each scalar over each logging interval, with its "step".
        seconds: The training time so far.
    """

    model: dict[str, Any]
    seen: list[int]
    code: dict[str, Any] | None = None
    history: list[dict[str, float]] = field(default_factory=list)
    seconds: float = 0.0


def check_checkpoint_path(path: Path) -> None:
    """Raises `PalmjaxError` if Orbax, which globs paths, could not restore from under `path`."""
    if "[" in str(path.resolve()):
        raise PalmjaxError(
            f"The path {path.resolve()} contains '[', under which Orbax cannot restore a "
            "checkpoint. Choose a directory without brackets."
        )


def save_checkpoint(directory: Path, state: TrainState, record: TrainingRecord) -> None:
    """Adds a checkpoint to `directory`, and removes the previous one once it is complete.

    Raises:
        PalmjaxError: If it cannot be written.
    """
    directory.mkdir(exist_ok=True)
    options = ocp.CheckpointManagerOptions(
        max_to_keep=1,
        create=False,
        enable_async_checkpointing=False,
        cleanup_tmp_directories=True,
        multiprocessing_options=_make_single_host_options(),
    )
    items = ocp.args.Composite(
        state=ocp.args.StandardSave(_to_stored_tree(state)),
        record=ocp.args.JsonSave({"format_version": FORMAT_VERSION, **vars(record)}),
    )
    try:
        with ocp.CheckpointManager(directory.resolve(), options=options) as manager:
            if int(state.step) not in manager.all_steps():  # A resumed run may repeat a step.
                manager.save(int(state.step), args=items, force=True)
    except ValueError as error:  # How TensorStore reports a full disk.
        reason = str(error).partition(" [")[0]
        raise PalmjaxError(f"Cannot save a checkpoint in {directory}: {reason}") from error


def find_checkpoint(path: Path) -> Path | None:
    """Resolves a checkpoint.

    Args:
        path: A step's directory, a directory of steps, or a workdir.

    Returns:
        That step; the latest step; or a workdir's best step if it keeps one, else its latest.
        None if there is none.
    """
    if (path / "record").is_dir():
        return path.resolve()
    for directory in (path / BEST_DIRECTORY, path / LATEST_DIRECTORY, path):
        steps = [step for step in directory.glob("[0-9]*") if (step / "record").is_dir()]
        if steps := [step for step in steps if step.name.isdigit()]:
            return max(steps, key=lambda step: int(step.name)).resolve()
    return None


def read_record(checkpoint: Path) -> TrainingRecord:
    """Reads the record of a step's directory.

    Raises:
        PalmjaxError: If it is damaged or has a newer format version.
    """
    values = read_json(checkpoint / "record" / "metadata") or {}
    check_format_version(values.pop("format_version", 0), checkpoint)
    try:
        return TrainingRecord(**values)
    except TypeError as error:
        raise PalmjaxError(f"{checkpoint} is not a complete palmjax checkpoint.") from error


def restore_state(checkpoint: Path, template: TrainState) -> TrainState:
    """Restores a state with the structure of `template` to host memory.

    Raises:
        PalmjaxError: If the checkpoint is damaged or has another structure.
    """
    tree = _restore_tree(checkpoint, _to_stored_tree(template), partial=False)
    fields = {name: tree.pop(name) for name in ("step", "params", "opt_state")}
    return dataclasses.replace(template, **fields, collections=tree)


def restore_variables(checkpoint: Path, template: Variables) -> Variables:
    """Restores the module's variables alone, with the structure of `template`.

    Raises:
        PalmjaxError: If the checkpoint is damaged or has another structure.
    """
    tree = _restore_tree(
        checkpoint, template | {"params": {"network": template["params"]}}, partial=True
    )
    return tree | {"params": tree["params"]["network"]}


def _to_stored_tree(state: TrainState) -> dict[str, Any]:
    return {
        "step": state.step,
        "params": state.params,
        "opt_state": state.opt_state,
        **state.collections,
    }


def _make_single_host_options() -> ocp.options.MultiprocessingOptions:
    """Every host holds the whole state, so Orbax need not wait for the others."""
    host_index = jax.process_index()
    return ocp.options.MultiprocessingOptions(host_index, {host_index}, f"host{host_index}")


def _restore_tree(checkpoint: Path, template: Any, partial: bool) -> Any:
    check_checkpoint_path(checkpoint)
    arguments = jax.tree.map(lambda _: ocp.RestoreArgs(restore_type=np.ndarray), template)
    options = _make_single_host_options()
    try:
        handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=options)
        tree = ocp.Checkpointer(handler, multiprocessing_options=options).restore(
            checkpoint / "state",
            args=ocp.args.PyTreeRestore(template, arguments, partial_restore=partial),
        )
    except Exception as error:  # TensorStore reports damage with bare exceptions.
        raise PalmjaxError(f"The checkpoint {checkpoint} cannot be read: {error}") from error
    for (path, leaf), expected in zip(
        jax.tree.leaves_with_path(tree), jax.tree.leaves(template), strict=True
    ):
        if not isinstance(leaf, np.ndarray | np.generic) or leaf.shape != expected.shape:
            raise PalmjaxError(
                f"The checkpoint {checkpoint} has no array {jax.tree_util.keystr(path)} of shape "
                f"{expected.shape}. Its network was defined differently."
            )
    return tree
