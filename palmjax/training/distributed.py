"""Training across devices and hosts. Every host runs one command; host 0 keeps the workdir."""

import contextlib
import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec, Sharding

from palmjax.errors import PalmjaxError

logger = logging.getLogger(__name__)


@contextlib.contextmanager
def join_hosts(
    workdir: Path, coordinator: str | None, host_count: int | None, host_index: int | None
) -> Iterator[Path]:
    """Connects to the other hosts. JAX detects the arguments that are None, on TPUs and Slurm.

    Yields:
        `workdir` on the primary host, and a temporary directory on the others.

    Raises:
        PalmjaxError: If an argument is missing and cannot be detected.
    """
    try:
        jax.distributed.initialize(
            coordinator, host_count, host_index, coordinator_bind_address=coordinator
        )
    except (ValueError, TypeError) as error:
        raise PalmjaxError(
            f"Cannot join the other hosts: {error} Give --coordinator, --hosts and --host."
        ) from error
    with tempfile.TemporaryDirectory() as temporary_directory:
        yield workdir if is_primary_host() else Path(temporary_directory)


def is_primary_host() -> bool:
    """Returns whether this is host 0."""
    return jax.process_index() == 0


def broadcast_from_primary(tree: Any) -> Any:
    """Returns the primary host's value of a pytree. Every host must call it, with one structure."""
    return tree if jax.process_count() == 1 else multihost_utils.broadcast_one_to_all(tree)


def reduce_max_over_hosts(value: int) -> int:
    """Returns the maximum of `value` over all hosts. Every host must call it."""
    if jax.process_count() == 1:
        return value
    return int(multihost_utils.process_allgather(np.int32(value)).max())


def make_shardings(batch_size: int) -> tuple[NamedSharding, NamedSharding]:
    """Returns the replicated and the batch sharding, over as many devices as divide `batch_size`.

    Raises:
        PalmjaxError: If there are several hosts and `batch_size` would leave a device idle.
    """
    devices = jax.devices()
    device_count = max(count for count in range(1, len(devices) + 1) if batch_size % count == 0)
    if device_count < len(devices):
        if jax.process_count() > 1:
            raise PalmjaxError(
                f"A batch of {batch_size} does not divide among {len(devices)} devices."
            )
        logger.warning(
            "A batch of %d fills only %d of %d devices.", batch_size, device_count, len(devices)
        )
    mesh = Mesh(np.array(devices[:device_count]), ("batch",))
    return NamedSharding(mesh, PartitionSpec()), NamedSharding(mesh, PartitionSpec("batch"))


def shard_tree(tree: Any, sharding: Sharding) -> Any:
    """Converts host arrays to global `jax.Array`s.

    Args:
        tree: A pytree of arrays. Every host must pass the same values.
        sharding: The target sharding, applied to every leaf.
    """
    if jax.process_count() == 1:
        return jax.device_put(tree, sharding)
    return jax.tree.map(
        lambda x: jax.make_array_from_callback(np.shape(x), sharding, np.asarray(x).__getitem__),
        tree,
    )


def get_local_replica(tree: Any) -> Any:
    """Returns this host's copy of a pytree of replicated arrays, as NumPy arrays."""
    return jax.device_get(jax.tree.map(lambda x: x.addressable_data(0), tree))
