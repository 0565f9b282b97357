"""Smooth fields and dihedral transforms, shared by augmentation and synthetic palms."""

import functools

import numpy as np

KNOTS = np.linspace(-1, 1, 4)


@functools.cache
def make_cubic_basis(size: int) -> np.ndarray:
    """Returns the matrix [size, 4] that interpolates values at `KNOTS` along a row of pixels."""
    positions = np.linspace(-1, 1, size)
    return (np.vander(positions, 4) @ np.linalg.inv(np.vander(KNOTS))).astype(np.float32)


def interpolate_knots(knots: np.ndarray, size: int) -> np.ndarray:
    """Interpolates [4, 4] values to [size, size]."""
    basis = make_cubic_basis(size)
    return basis @ knots.astype(np.float32) @ basis.T


def apply_dihedral_transform(image: np.ndarray, index: int) -> np.ndarray:
    """Applies transform `index`, from 0 (the identity) to 7, to the first two axes of `image`."""
    if index & 1:
        image = image[:, ::-1]
    if index & 2:
        image = image[::-1]
    return image.swapaxes(0, 1) if index & 4 else image
