"""Discrete states on the host: their neighbours, and ways of single moves between them."""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from jaxelm.engine.runtime.program import Program
from jaxelm.engine.runtime.rows import chunks
from jaxelm.kernels import batches, positions
from jaxelm.spaces.geometry import Geometry

_MOVES_IN_A_CALL, _SIZE_PER_MOVE = (64, 256), 128
"""Between those limits, a call has a move for so many coordinates."""
_FEWEST_WAYS, _NARROW = 2, 8
"""Ways that are followed side by side: at least, and as a part of the usual lanes."""


def changes(program: Program, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each state's energy, and the change that each move makes to it."""
    return program.map(batches.changes, x, cost=program.look)


def excursions(program: Program, rng: np.random.Generator, x: np.ndarray) -> np.ndarray:
    """From each state, the waypoints of one of the problem's excursions."""
    seeds = rng.integers(2**32, size=(len(x), 2), dtype=np.uint32)
    return program.map(batches.excursions, seeds, x, cost=(0, 1))


def moved(geometry: Geometry, x: np.ndarray, move: np.ndarray) -> np.ndarray:
    """Each state after its move, which must be allowed."""
    lattice = geometry.lattice
    places = (np.arange(len(x))[:, None], lattice.sites[move])
    x = x.copy()
    x[places] = lattice.written(x[places], move)
    return x


def tried(geometry: Geometry, x: np.ndarray, move: np.ndarray) -> np.ndarray:
    """As `moved`, but a move that is not allowed changes nothing."""
    after, lattice = moved(geometry, x, move), geometry.lattice
    new = np.take_along_axis(after, lattice.sites[move], axis=1)
    return np.where(np.all(new >= lattice.least[move], axis=1, keepdims=True), after, x)


def filled(geometry: Geometry, waypoints: np.ndarray) -> np.ndarray:
    """A path of single moves through some states, changing coordinates in their order."""
    legs = [geometry.line(a, b)[1:] for a, b in itertools.pairwise(waypoints)]
    return np.concatenate([waypoints[:1], *legs])


def profiles(
    program: Program, x: np.ndarray, ways: Sequence[np.ndarray], limits: Any = np.inf
) -> list[np.ndarray]:
    """The energies along each state's way, which is a list of moves, from its own energy on.

    A way is given up once it has risen above its limit.
    """
    return followed(program, x, ways, limits)[1]


def followed(
    program: Program, x: np.ndarray, ways: Sequence[np.ndarray], limits: Any = np.inf
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The ends of the ways, and their `profiles`. A move that is not allowed is left out."""
    size = program.geometry.size
    stride = min(size, int(np.clip(size // _SIZE_PER_MOVE, *_MOVES_IN_A_CALL)))
    lengths = 1 + np.array([len(way) for way in ways], int)
    moves = np.full((len(x), lengths.max(initial=0) + stride), -1, np.int32)
    for row, way in enumerate(ways):
        moves[row, : len(way)] = way
    energies = np.full(moves.shape, np.inf)
    x, live, limits = x.copy(), np.arange(len(x)), np.broadcast_to(limits, len(x))
    lanes = max(program.lanes // _NARROW, min(program.lanes, _FEWEST_WAYS))
    cost = (stride, stride * program.hooks.move_share)
    for part in chunks(lengths.max(initial=0), stride):
        batch = (x[live], moves[live, part])
        x[live], energies[live, part] = program.map(
            positions.profile, *batch, lanes=lanes, cost=cost
        )
        low = energies[live, part].max(axis=1) <= limits[live]
        if not len(live := live[low & (lengths[live] > part.stop)]):
            break
    return x, [row[:length] for row, length in zip(energies, lengths, strict=True)]


def lines(program: Program, a: np.ndarray, b: np.ndarray) -> list[np.ndarray]:
    """The moves of the path that `filled` takes from each `a` to its `b`."""
    return list(map(program.geometry.moves, a, b))


def waypoints(geometry: Geometry, x: np.ndarray, moves: np.ndarray, top: int) -> np.ndarray:
    """Few states from which `filled` makes a way again. One is the state after `top` moves."""
    lattice = geometry.lattice
    site, other = lattice.sites[moves].T
    single = site == other
    in_order = single[1:] & single[:-1] & (site[1:] > site[:-1])
    cuts = np.union1d(1 + np.flatnonzero(~in_order), [0, top, len(moves)])
    route = np.tile(x, (len(cuts), 1))
    for k, (start, stop) in enumerate(itertools.pairwise(cuts), 1):
        run = moves[start:stop]
        route[k] = route[k - 1]
        route[k, lattice.sites[run]] = lattice.written(route[k, lattice.sites[run]], run)
    return route


def routes(
    program: Program, x: np.ndarray, ways: Sequence[np.ndarray]
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The highest energy on each state's way, and its `waypoints`."""
    found = profiles(program, x, ways)
    tops = [int(np.argmax(energies)) for energies in found]
    heights = np.array([energies.max() for energies in found])
    return heights, list(map(partial(waypoints, program.geometry), x, ways, tops))
