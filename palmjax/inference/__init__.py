"""Inference without JAX: layer specifications, one folded graph and its backends."""

from palmjax.inference import architectures  # noqa: F401  # Registers the built-in networks.
