"""Is `report.unseen_share` true of planted basins? Runs are short, so that many are missed.

python -m benchmarks.unseen [RUNS]

The energy is a bowl, with a pocket in some corners of its box. A pocket is the part of a ball that
lies in the box, and no descent enters or leaves it. So its share of descents from uniform points is
its share of the volume.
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
    squares = jnp.sum((x - data["corners"]) ** 2, axis=1) / data["radius"] ** 2
    return jnp.sum((x - 0.5) ** 2) + jnp.minimum(squares.min() - 1, 0) / 2


def attempt(seed):
    rng = np.random.default_rng(seed)
    share = 10 ** rng.uniform(-4.5, -2.8)
    corners = rng.permutation(2**DIM)[:PLANTED, None] >> np.arange(DIM) & 1
    data = {"corners": 1.0 * corners, "radius": 2 * (share / BALL) ** (1 / DIM)}
    problem = jaxelm.Problem(energy, spaces.Box(np.zeros(DIM), 1), data)
    steps = int(10 ** rng.uniform(3, 4.3))
    found = jaxelm.explore(problem, seed=seed, max_steps=steps, progress=False)
    missed = len(found) < 1 + PLANTED
    return missed, missed and found.report.unseen_share < share


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 200
    missed, wrong = np.sum([attempt(seed) for seed in range(runs)], axis=0)
    print(f"{runs} runs: {missed} missed a planted basin, and the bound was wrong in {wrong}.")
