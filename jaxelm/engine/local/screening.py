"""Race many starts for a cluster, of which few are worth a whole descent.

Each heat keeps the lowest quarter, and goes on with those for longer (successive halving; Jamieson
and Talwalkar, 2016). They need not end in their own basins, so L-BFGS takes them from the start.
"""

from collections.abc import Iterator

import numpy as np

from jaxelm.engine.local.descents import Ends
from jaxelm.engine.local.pilot import affordable
from jaxelm.engine.local.rules import CAP
from jaxelm.engine.local.stationary import coordinates, place
from jaxelm.engine.runtime.program import Program, seeds
from jaxelm.engine.runtime.rows import concatenate, take
from jaxelm.kernels.descent import CONVERGED, RUNNING
from jaxelm.kernels.lbfgs import Noise
from jaxelm.kernels.queries import PROPOSALS
from jaxelm.kernels.saddles import Plane, Relax

_HEATS, _KEPT = (7, 14, 300), 4
"""The most gradients in each; and one in so many starts goes on to the next."""
_STARTS = (64, 512)
LANES = 16
_WORK = 6
"""About that for each start."""
_NOISE, _SAME = 1e-10, 1e-7
"""As shares of an energy."""
_RACES_PER_SQUARE = 1 / 4000
"""Before the pilot, for the square of the dimension. Larger clusters have more symmetric forms."""
_PARENTS, _PATIENCE = 4, 2
"""The lowest ends whose moves are raced, until so many races in a row have found none lower."""


def suits(program: Program) -> bool:
    """Whether the problem is a cluster with starts of its own."""
    hooks = program.hooks
    return program.geometry.contained and hooks.starts is not None and hooks.descent is None


def races(program: Program) -> int:
    """How many are worth making before the pilot, which takes as long as several."""
    return int(np.ceil(_RACES_PER_SQUARE * program.geometry.dim**2))


def lowest_ends(program: Program, rng: np.random.Generator, count: int) -> Iterator[Ends]:
    """All so far from the lowest up, after each of some races of the problem's starts. Then its
    own moves are raced, which mend the surface of a nearly symmetric cluster."""
    best: list[Ends] = []
    for _ in range(count):
        best = [_distinct([*best, _race(program, program.draw(rng, _starts(program))[1])])]
        yield best[0]
    idle = 0
    while idle < _PATIENCE and program.hooks.proposals and len(best[0].x):
        lowest = best[0].energy[0]
        best = [_distinct([*best, mended(program, best[0].x[:_PARENTS], rng)])]
        idle = 0 if best[0].energy[0] < lowest - _SAME * abs(lowest) else idle + 1
        yield best[0]


def mended(program: Program, x: np.ndarray, rng: np.random.Generator) -> Ends:
    """The winners of a race of the problem's own moves from some minima."""
    parents = x[rng.integers(len(x), size=_starts(program))]
    return _distinct([_race(program, proposed(program, parents, rng))])


def proposed(program: Program, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each point after one of the problem's own moves."""
    which, moved = rng.integers(len(program.hooks.proposals), size=len(x), dtype=np.int32), x.copy()
    for rows in (which == number for number in np.unique(which)):
        moved[rows] = program.answer(PROPOSALS, which[rows], seeds(rng, rows.sum()), x[rows])[0]
    return program.confine(moved)[1]


def quenched(program: Program, x: np.ndarray, gradients: int, precision: float = _NOISE) -> Ends:
    """By L-BFGS with long steps, until it has about this share of the energy left to lose."""
    u, caps = coordinates(program, x), np.full(len(x), 4 * CAP)
    noise = Noise(np.float64(max(precision, program.epsilon)), np.float64(0))
    plane, shared = Plane(u, 0 * u, caps, caps * np.inf), (noise, np.int32(gradients))
    lanes = min(program.width, LANES)
    u, energy, _, arrived = program.run(Relax, plane, caps / 10, shared=shared, lanes=lanes)
    return Ends(place(program, u), energy, np.where(arrived, CONVERGED, RUNNING))


def _race(program: Program, x: np.ndarray) -> Ends:
    x = program.confine(x)[1]
    ends = Ends(x, program.evaluate(x), np.full(len(x), RUNNING))
    for gradients in _HEATS:
        lowest = np.argsort(ends.energy, kind="stable")[: len(ends.x) // _KEPT]
        ends = quenched(program, ends.x[lowest], gradients)
    return ends


def _distinct(parts: list[Ends]) -> Ends:
    ends = concatenate(parts)
    ends = take(ends, np.argsort(ends.energy)[: np.isfinite(ends.energy).sum()])
    return take(ends, np.diff(ends.energy, prepend=-np.inf) > _SAME * np.abs(ends.energy))


def _starts(program: Program) -> int:
    return int(np.clip(affordable(program) / (2 * _WORK), *_STARTS))
