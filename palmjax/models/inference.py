"""Running a JAX function over batches of any size, on all local devices."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec


def make_apply_fn(
    batch_fn: Callable[[Any, jax.Array], jax.Array], variables: Any
) -> Callable[[np.ndarray], np.ndarray]:
    """Compiles `batch_fn` for inference at the highest matrix precision.

    Args:
        batch_fn: Maps (variables, inputs [n, ...]) to outputs [n, ...], row by row. Passing the
            same function again reuses its compiled programs.
        variables: A pytree of arrays. It is copied to every local device once.

    Returns:
        A function of NumPy inputs. It splits them among the local devices, and pads each part to
        a power of two, so that few shapes are compiled.
    """
    mesh = Mesh(np.array(jax.local_devices()), ("batch",))
    variables = jax.device_put(variables, NamedSharding(mesh, PartitionSpec()))
    jitted_fn = jax.jit(batch_fn)

    def apply_fn(inputs: np.ndarray) -> np.ndarray:
        rows_per_device = 1 << ((len(inputs) - 1) // mesh.size).bit_length()
        padded = np.resize(inputs, (rows_per_device * mesh.size, *inputs.shape[1:]))
        sharded = jax.device_put(padded, NamedSharding(mesh, PartitionSpec("batch")))
        with jax.default_matmul_precision("highest"):
            return np.asarray(jitted_fn(variables, sharded))[: len(inputs)]

    return apply_fn


def has_accelerator() -> bool:
    """Returns whether JAX computes on a GPU or a TPU."""
    return jax.default_backend() != "cpu"
