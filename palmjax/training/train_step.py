"""The training state, and the pure step that advances it."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax import Array

from palmjax.losses import LossInputs
from palmjax.models.networks import Variables, initialize_variables

Batch = dict[str, Array]  # "inputs", and the fields of `LossInputs` that come from the data.
ApplyFn = Callable[[Variables, Array, Array, Array], tuple[Array, dict[str, Array], Variables]]
LossFn = Callable[[LossInputs], tuple[Array, dict[str, Array]]]


@struct.dataclass
class TrainState:
    """Everything that a step changes.

    Attributes:
        step: The number of completed steps.
        params: The module's parameters under "network", and the class centers under "centres".
        collections: The module's other variable collections, such as "batch_stats".
        opt_state: The optimizer's state.
    """

    step: Array
    params: dict[str, Any]
    collections: Variables
    opt_state: optax.OptState

    @property
    def variables(self) -> Variables:
        """The module's variables, ready for `module.apply`."""
        return {"params": self.params["network"], **self.collections}


def create_train_state(
    key: Array,
    module: nn.Module,
    optimizer: optax.GradientTransformation,
    input_shape: tuple[int, ...],
    centers_shape: tuple[int, int],
    initial_variables: Variables,
) -> TrainState:
    """Initializes training.

    Args:
        key: Seeds the weights.
        module: The network.
        optimizer: The optimizer.
        input_shape: The shape of one input of `module`.
        centers_shape: (classes, output dimension).
        initial_variables: Values that replace those of the module's top-level submodules.

    Returns:
        The state at step 0.
    """
    network_key, centers_key = jax.random.split(key)
    collections = {
        name: collection | initial_variables.get(name, {})
        for name, collection in initialize_variables(module, network_key, input_shape).items()
    }
    centers = 0.02 * jax.random.normal(centers_key, centers_shape)
    params = {"network": collections.pop("params"), "centres": centers}
    return TrainState(jnp.zeros((), jnp.int32), params, collections, optimizer.init(params))


def train_step(
    state: TrainState,
    batch: Batch,
    key: Array,
    progress: Array,
    *,
    apply_fn: ApplyFn,
    loss_fn: LossFn,
    optimizer: optax.GradientTransformation,
) -> tuple[TrainState, dict[str, Array]]:
    """Takes one gradient step.

    Args:
        state: The state before the step.
        batch: The network's inputs and the losses' targets.
        key: The source of the module's randomness in this step.
        progress: The fraction of training that is done.
        apply_fn: `models.networks.apply_for_training`, with its module bound.
        loss_fn: Gives the objective and its named terms.
        optimizer: The optimizer.

    Returns:
        The new state, and the scalars "loss", "grad_norm" and each term of the objective.
    """
    targets = {name: value for name, value in batch.items() if name != "inputs"}

    def compute_loss(params: dict[str, Any]) -> tuple[Array, tuple]:
        variables = {"params": params["network"], **state.collections}
        embeddings, features, collections = apply_fn(variables, batch["inputs"], key, progress)
        loss, terms = loss_fn(
            LossInputs(embeddings, class_centers=params["centres"], features=features, **targets)
        )
        return loss, (collections, {"loss": loss, **terms})

    gradients, (collections, scalars) = jax.grad(compute_loss, has_aux=True)(state.params)
    updates, opt_state = optimizer.update(gradients, state.opt_state, state.params)
    params: Any = optax.apply_updates(state.params, updates)
    scalars |= {"grad_norm": _compute_global_norm(gradients)}
    return TrainState(state.step + 1, params, collections, opt_state), scalars


def _compute_global_norm(tree: Any) -> Array:
    """Sums along axis 0 first, which XLA's CPU backend does twice as fast as a whole reduction."""
    partial_sums = [(jnp.atleast_1d(leaf) ** 2).sum(0) for leaf in jax.tree.leaves(tree)]
    return jnp.sqrt(sum(part.sum() for part in jax.lax.optimization_barrier(partial_sums)))
