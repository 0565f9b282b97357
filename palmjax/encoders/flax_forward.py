"""Running a model's Flax form on ROIs, with a frozen backbone's features cached on disk."""

import contextlib
import functools
import hashlib
import sqlite3
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from palmjax.config import ModelConfig
from palmjax.inference.layer_specs import split_frozen_layers
from palmjax.inference.preprocessing import preprocess
from palmjax.inference.registry import NETWORKS, create_network, find_layer_specs
from palmjax.inference.tensors import Tensors
from palmjax.inference.weights import check_weights
from palmjax.models.inference import make_apply_fn
from palmjax.models.networks import Variables, apply_for_inference, infer_input_shape, split_module
from palmjax.models.preprocessing import preprocess_on_device
from palmjax.models.variables import to_variables
from palmjax.utils.batching import map_batches
from palmjax.utils.files import get_cache_directory
from palmjax.utils.fingerprints import compute_fingerprint

ArrayFn = Callable[[np.ndarray], np.ndarray]

FEATURE_DTYPE = np.float16
_CPU_BACKBONE_BATCH_SIZE = 8  # Keeps VGG-16's first maps in the cache.


def make_forward_fn(model: ModelConfig, tensors: Tensors, cache_features: bool = False) -> ArrayFn:
    """Returns a function from uint8 ROIs [n, size, size, channels] to the network's outputs.

    Raises:
        PalmjaxError: If the network is not registered, or `tensors` do not fit it.
    """
    first_fn, head_fn = _get_batch_fns(model, NETWORKS[model.name])
    specs = find_layer_specs(model)
    if specs:
        check_weights(specs, model, tensors)
    variables = to_variables(tensors, model, specs and split_frozen_layers(specs, model)[1])
    if head_fn is None:
        return _make_roi_fn(first_fn, variables, model)
    feature_fn = make_feature_fn(model, tensors, cache_features)
    apply_fn = make_apply_fn(head_fn, variables)
    return lambda rois: apply_fn(feature_fn(rois))


def make_feature_fn(model: ModelConfig, tensors: Tensors, cache_features: bool) -> ArrayFn:
    """Returns a function from uint8 ROIs to the float16 features of the frozen backbone."""
    backbone_fn, _ = _get_batch_fns(model, NETWORKS[model.name])
    variables = get_backbone_variables(model, tensors)
    roi_fn = _make_roi_fn(backbone_fn, variables, model)

    def compute_features(rois: np.ndarray) -> np.ndarray:
        batch_size = _CPU_BACKBONE_BATCH_SIZE if jax.default_backend() == "cpu" else 64
        return map_batches(roi_fn, rois, batch_size).astype(FEATURE_DTYPE)

    if not cache_features:
        return compute_features
    settings = f"{model.size} {model.preprocess} {model.smoothing}".encode()
    name = compute_fingerprint(settings, *jax.tree.leaves(variables))
    return functools.partial(_lookup_features, compute_features, name, infer_input_shape(model))


def get_backbone_variables(model: ModelConfig, tensors: Tensors) -> Variables:
    """Returns the variables of the frozen backbone of a network that has one."""
    return to_variables(tensors, model, split_frozen_layers(create_network(model), model)[0])


@functools.cache  # So that all weights of one network share its compiled programs.
def _get_batch_fns(model: ModelConfig, factory: Callable) -> tuple[Callable, Callable | None]:
    """Returns the first module's function, and the head's if the first is a frozen backbone.

    `factory` is part of the cache key only, since a name can be registered again.
    """
    backbone, module = split_module(model)

    def apply_first_module(variables: Variables, inputs: jax.Array) -> jax.Array:
        if inputs.dtype == jnp.uint8:
            inputs = preprocess_on_device(inputs, model)
        return apply_for_inference(backbone or module, variables, inputs)

    def apply_head(variables: Variables, features: jax.Array) -> jax.Array:
        return apply_for_inference(module, variables, features.astype(jnp.float32))

    return apply_first_module, apply_head if backbone else None


def _make_roi_fn(batch_fn: Callable, variables: Variables, model: ModelConfig) -> ArrayFn:
    apply_fn = make_apply_fn(batch_fn, variables)
    if jax.default_backend() == "cpu":  # The host's preprocessing kernel is faster than XLA's.
        return lambda rois: apply_fn(preprocess(rois, model))
    return apply_fn


def _lookup_features(
    compute_features: ArrayFn, cache_name: str, shape: tuple[int, ...], rois: np.ndarray
) -> np.ndarray:
    path = get_cache_directory() / f"features-{cache_name}.db"
    keys = [hashlib.sha256(roi.tobytes()).digest() for roi in rois]
    with contextlib.closing(sqlite3.connect(path, timeout=600)) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, value BLOB)")
        query = "SELECT key, value FROM features WHERE key = ?"
        values = dict(row for key in keys for row in database.execute(query, (key,)))
        if missing := [index for index, key in enumerate(keys) if key not in values]:
            features = zip(missing, compute_features(rois[missing]), strict=True)
            new_values = {keys[index]: feature.tobytes() for index, feature in features}
            database.executemany("INSERT OR IGNORE INTO features VALUES (?, ?)", new_values.items())
            values |= new_values
    return np.frombuffer(b"".join(values[key] for key in keys), FEATURE_DTYPE).reshape(-1, *shape)
