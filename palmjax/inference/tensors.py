"""The flat dictionary of arrays that a model file holds."""

from collections.abc import Mapping

import numpy as np

from palmjax.errors import PalmjaxError

Tensors = Mapping[str, np.ndarray]


def get_checked_tensor(tensors: Tensors, name: str, shape: tuple[int, ...]) -> np.ndarray:
    """Returns `tensors[name]`, with its shape checked, since the kernels check no bounds.

    Raises:
        PalmjaxError: If the tensor is missing or its shape is not `shape`.
    """
    if name not in tensors:
        raise PalmjaxError(f"Tensor {name!r} is missing; expected shape {shape}.")
    if tensors[name].shape != shape:
        raise PalmjaxError(f"Tensor {name!r} has shape {tensors[name].shape}; expected {shape}.")
    return tensors[name]
