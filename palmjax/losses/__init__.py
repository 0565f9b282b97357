"""Pure loss functions, and the registry through which a config selects them."""

from palmjax.losses import builtin  # noqa: F401  # Registered first, so that users can replace them.
from palmjax.losses.registry import LossInputs, register_loss

__all__ = ["LossInputs", "register_loss"]
