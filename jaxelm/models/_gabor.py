"""Images as binary samples (thesis section 3.4)."""

import numpy as np
from numpy.typing import ArrayLike

from jaxelm.arguments import whole_number
from jaxelm.models._checks import numbers

DIRECTIONS = 8


def gabor_bits(images: ArrayLike, *, cells: int = 8, density: float = 0.15) -> np.ndarray:
    """Which edges each image has in each cell of a grid, with shape (images, cells, cells, 8).

    Bit `k` of a cell is set if an odd Gabor filter responds strongly to brightness that rises in
    the direction `45 k` degrees clockwise from the right.

    Args:
        images: of shape (images, height, width), or with a last axis of colours.
        cells: the grid's size along each side.
        density: the share of each image's bits that are set, at most. It sets the threshold.
    """
    from scipy import signal  # Slow to import.

    pixels, cells = numbers(images, "images"), whole_number(cells, "cells")
    pixels = pixels[..., :3].mean(axis=-1) if pixels.ndim == 4 else pixels
    if pixels.ndim != 3 or not pixels.size or min(pixels.shape[1:]) < cells:
        raise ValueError(
            f"images must have shape (images, height, width), with sides of at least cells={cells} "
            f"pixels; got {pixels.shape}. Reshape flat rows, or lower cells."
        )
    if not 0 < density < 1:
        raise ValueError(f"density must lie strictly between 0 and 1, got {density}.")
    width = max(min(pixels.shape[1:]) / cells / 3, 0.7)
    reach = int(np.ceil(3 * width))
    y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    padded = np.pad(pixels, [(0, 0), (reach, reach), (reach, reach)], "edge")
    responses = np.empty((len(pixels), cells, cells, DIRECTIONS))
    for k, angle in enumerate(np.arange(DIRECTIONS) * 2 * np.pi / DIRECTIONS):
        wave = np.sin((x * np.cos(angle) + y * np.sin(angle)) / width)
        response = signal.correlate(
            padded, (np.exp(-(x**2 + y**2) / width**2 / 2) * wave)[None], "valid"
        )
        for axis in (1, 2):
            response = np.maximum.reduceat(
                response, np.arange(cells) * pixels.shape[axis] // cells, axis
            )
        responses[..., k] = response
    rounding = 1e-9 * np.abs(pixels).max()
    threshold = np.maximum(np.quantile(responses, 1 - density, axis=(1, 2, 3), keepdims=True), 0)
    return (responses > threshold + rounding).astype(int)
