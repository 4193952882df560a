"""Basin hopping (Wales and Doye, 1997): walks from minimum to minimum, which run down funnels.

The length of a kick and the temperature follow from the hops themselves. A walker that has stopped
getting lower begins afresh, so narrow funnels get many tries.
"""

import dataclasses

import numpy as np

from jaxelm.engine.local import Local
from jaxelm.engine.local.descents import Ends
from jaxelm.engine.local.stationary import coordinates, place
from jaxelm.engine.runtime.program import seeds
from jaxelm.kernels.queries import PROPOSALS

_WALKERS = 64
"""At least. Fewer would mostly wait for the slowest of their descents."""
_PATIENCE = 40
"""Hops without a new low, after which a walker begins afresh."""
_OWN = 0.3
"""The share of the hops that the problem's own proposals make."""
_FIRST_KICK, _LONGEST_KICK = 0.02, 0.3
"""Of each coordinate in the smooth chart. The first is zoomed."""
_RETURNING, _GAIN = 0.3, 0.3
"""The share of kicks that should lead back to their minimum, and how fast their length adapts."""
_WARMTH = 0.25
"""The temperature, as a share of the usual change of energy in a hop."""


@dataclasses.dataclass
class Walkers:
    """As plain data."""

    x: np.ndarray
    energy: np.ndarray
    lowest: np.ndarray
    """Since each began."""
    idle: np.ndarray
    """Hops since it was there."""
    kick: float

    @classmethod
    def begin(cls, local: Local) -> "Walkers":
        """Their first hop takes them to starting points."""
        count = max(_WALKERS, local.program.lanes)
        x, nowhere = np.tile(local.program.reference, (count, 1)), np.full(count, np.inf)
        return cls(x, nowhere, nowhere, np.full(count, _PATIENCE), _FIRST_KICK * local.rule.zoom)


def hop(local: Local, old: Walkers, rng: np.random.Generator) -> tuple[Walkers, Ends]:
    """The walkers after one hop each, and where their descents ended."""
    program, count = local.program, len(old.x)
    fresh = (old.idle >= _PATIENCE) | np.isinf(old.energy)
    own = ~fresh & (rng.random(count) < _OWN * bool(program.hooks.proposals))
    u = coordinates(program, old.x)
    starts = place(program, u + old.kick * rng.normal(size=u.shape))
    if own.any():
        starts[own] = _proposed(local, old.x[own], rng)
    if fresh.any():
        starts[fresh] = program.draw(rng, int(fresh.sum()))[1]
    ends = local.descend(starts)

    energy = np.where(np.isfinite(ends.energy), ends.energy, np.inf)
    window = local.window_at(energy)
    change = np.subtract(energy, old.energy, out=np.zeros(count), where=~fresh)
    moved, kicked = np.abs(change) > window, ~(fresh | own)
    surplus = np.sum(~moved[kicked] - _RETURNING) / count
    sizes = np.abs(change[moved & np.isfinite(change)])
    temperature = _WARMTH * np.median(sizes) if len(sizes) else 0.0
    accepted = change <= temperature * rng.exponential(size=count)
    lower = fresh | (energy < old.lowest - window)
    walkers = Walkers(
        x=np.where(accepted[:, None], ends.x, old.x),
        energy=np.where(accepted, energy, old.energy),
        lowest=np.where(lower, energy, old.lowest),
        idle=np.where(lower, 0, old.idle + 1),
        kick=min(old.kick * np.exp(_GAIN * surplus), _LONGEST_KICK),
    )
    return walkers, ends


def _proposed(local: Local, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    program = local.program
    which, moved = rng.integers(len(program.hooks.proposals), size=len(x), dtype=np.int32), x.copy()
    for rows in (which == number for number in np.unique(which)):
        moved[rows] = program.answer(PROPOSALS, which[rows], seeds(rng, rows.sum()), x[rows])[0]
    return program.confine(moved)[1]
