"""Packed CPU kernels in Numba: XNOR layers, filtering, search and shifted matching."""
