"""Spin glasses on lattices, and the ground state of a strip by its transfer matrix."""

import itertools

import numpy as np
from scipy import sparse


def couplings(shape, seed=7, signs=False):
    """Edwards and Anderson's, periodic: Gaussian, or else +1 and -1."""
    sites = np.arange(np.prod(shape)).reshape(shape)
    first = np.tile(sites.ravel(), len(shape))
    second = np.concatenate([np.roll(sites, 1, axis).ravel() for axis in range(len(shape))])
    strengths = np.random.default_rng(seed).normal(size=len(first))
    strengths = np.sign(strengths) if signs else strengths
    half = sparse.coo_array((strengths, (first, second)), (sites.size,) * 2)
    return (half + half.T).tocsr()


def ground_energy(matrix, width):
    """Of a periodic lattice whose rows have a few spins each."""
    matrix, rows = matrix.toarray(), np.array(list(itertools.product((-1, 1), repeat=width)))
    blocks = [slice(start, start + width) for start in range(0, len(matrix), width)]
    lowest = np.where(np.eye(len(rows)), 0, np.inf)
    for here, there in zip(blocks, blocks[1:] + blocks[:1], strict=True):
        own = -np.sum(rows @ matrix[here, here] * rows, axis=1) / 2
        step = own[:, None] - rows @ matrix[here, there] @ rows.T
        lowest = np.min(lowest[:, :, None] + step, axis=1)
    return lowest.diagonal().min()
