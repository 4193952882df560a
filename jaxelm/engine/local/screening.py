"""Race many of a cluster's own starts, of which few are worth a whole descent.

Each heat keeps the lowest quarter, and goes on with those for longer (successive halving; Jamieson
and Talwalkar, 2016). They need not end in their own basins, so L-BFGS takes them from the start.
"""

import numpy as np

from jaxelm.engine.local.descents import Ends
from jaxelm.engine.local.pilot import affordable
from jaxelm.engine.local.rules import CAP
from jaxelm.engine.local.stationary import coordinates, place
from jaxelm.engine.runtime.program import Program
from jaxelm.kernels.descent import CONVERGED, RUNNING
from jaxelm.kernels.lbfgs import Noise
from jaxelm.kernels.saddles import Plane, Relax

_HEATS, _KEPT = (7, 14, 300), 4
"""The most gradients in each; and one in so many starts goes on to the next."""
_STARTS = (64, 512)
_WORK = 6
"""About that for each start."""
_NOISE = 1e-10
_RACES_PER_SQUARE = 1 / 6000
"""Before the pilot, for the square of the dimension. Larger clusters have more symmetric forms."""


def suits(program: Program) -> bool:
    """Whether the problem is a cluster with starts of its own."""
    hooks = program.hooks
    return program.geometry.contained and hooks.starts is not None and hooks.descent is None


def races(program: Program) -> int:
    """How many are worth making before the pilot, which takes as long as several."""
    wanted = np.ceil(_RACES_PER_SQUARE * program.geometry.dim**2)
    return int(min(wanted, np.round(affordable(program) / (_WORK * _starts(program)))))


def race(program: Program, rng: np.random.Generator) -> Ends:
    """The ends of the winners."""
    x = program.confine(program.draw(rng, _starts(program))[1])[1]
    u, energy = coordinates(program, x), program.evaluate(x)
    noise = Noise(np.float64(max(_NOISE, program.epsilon)), np.float64(0))
    for gradients in _HEATS:
        u = u[np.argsort(energy, kind="stable")[: len(u) // _KEPT]]
        caps = np.full(len(u), 4 * CAP)
        plane, shared = Plane(u, 0 * u, caps, caps * np.inf), (noise, np.int32(gradients))
        lanes = min(program.width, max(_STARTS) // _KEPT**2)
        u, energy, _, arrived = program.run(Relax, plane, caps / 10, shared=shared, lanes=lanes)
    return Ends(place(program, u), energy, np.where(arrived, CONVERGED, RUNNING))


def _starts(program: Program) -> int:
    return int(np.clip(affordable(program) / _WORK, *_STARTS))
