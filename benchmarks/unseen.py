"""Is `report.unseen_share` true of planted basins? Runs are short, so that many are missed.

python -m benchmarks.unseen [RUNS]

Each basin is a dent in a plane, inside a ball that no descent enters or leaves. So its share of
descents from uniform points is its share of the volume.
"""

import sys

import jax.numpy as jnp
import numpy as np

import jaxelm
from jaxelm import spaces

DIM, PLANTED = 4, 6
BALL = np.pi**2 / 2
"""The volume of the unit ball in four dimensions."""


def energy(x, data):
    """Outside, every descent slides into one corner. The dents' rims are cliffs that face out."""
    squares = jnp.sum((x - data["centres"]) ** 2, axis=1) / data["radius"] ** 2
    return jnp.where(squares.min() < 1, 10 + squares.min(), jnp.sum(x))


def attempt(seed):
    rng = np.random.default_rng(seed)
    share = 10 ** rng.uniform(-3.7, -2.2)
    corners = rng.permutation(2**DIM)[:PLANTED, None] >> np.arange(DIM) & 1
    centres = 0.25 + corners / 2 + rng.uniform(-0.05, 0.05, corners.shape)
    data = {"centres": centres, "radius": (share / BALL) ** (1 / DIM)}
    problem = jaxelm.Problem(energy, spaces.Box(np.zeros(DIM), 1), data)
    steps = int(10 ** rng.uniform(3, 4.3))
    found = jaxelm.explore(problem, seed=seed, max_steps=steps, progress=False)
    missed = np.sum(np.isclose(found.energies, 10)) < PLANTED
    return missed, missed and found.report.unseen_share < share


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 200
    missed, wrong = np.sum([attempt(seed) for seed in range(runs)], axis=0)
    print(f"{runs} runs: {missed} missed a planted basin, and the bound was wrong in {wrong}.")
