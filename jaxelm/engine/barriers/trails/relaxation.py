"""Ridge descent for a whole path of single moves, with its two ends fixed.

A step makes one move at some state of the path and takes it back at a later one. That inserts a
detour, or else shifts or cancels a move that the path has. The step is the one that most lowers the
sum of `exp(E / softness)` over the path, and the softness falls until only the top counts.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxelm.engine.local import Local, states
from jaxelm.engine.runtime.rows import take
from jaxelm.kernels.roaming import Steps
from jaxelm.spaces.geometry import Geometry

_SOFTNESS = np.array([0.15, 0.03, 0.005, 0.0005])
"""In turn, as shares of the top's height above the higher end."""
_LEAST_GAIN = np.array([0.1, 0.05, 0.02, 0.001])
"""Of a step at each softness, as a share of the top's term in the sum."""
_HOPELESS = 3
"""A path is left once it has come to rest so many softnesses above the barrier."""
_CANDIDATES = 32
"""Moves that are tried on a path in one round: those that most lower its high states."""
_SAME = 1e-4
"""Terms this close, relatively, are taken to be of one state."""
_LARGEST_EXPONENT = 30
_MOST_ROUNDS = 100
_STEEPEST = 1e30
"""Changes of energy are kept in windows, and within this many."""


def replayed(
    geometry: Geometry, x: np.ndarray, ways: Sequence[np.ndarray], room: int
) -> tuple[np.ndarray, np.ndarray]:
    """The states along each way, in so much room, and their numbers.

    A way ends before any move that is not allowed.
    """
    lengths = 1 + np.array([len(way) for way in ways])
    moves = np.zeros((len(x), room), int)
    moves[np.arange(room) < lengths[:, None] - 1] = np.concatenate(ways)
    paths = np.repeat(x[:, None], room, axis=1)
    for k in range(1, lengths.max()):
        paths[:, k] = states.tried(geometry, paths[:, k - 1], moves[:, k - 1])
        barred = np.all(paths[:, k] == paths[:, k - 1], axis=1)
        lengths[barred] = np.minimum(lengths[barred], k)
    return paths, lengths


def relaxed(local: Local, x: np.ndarray, lengths: np.ndarray, barriers: np.ndarray) -> Steps:
    """Some paths lowered, as far as their room allows and while they may get below a barrier."""
    paths = _Paths(local, x, lengths)
    stage, live = np.zeros(len(x), int), np.arange(len(x))
    for _ in range(_MOST_ROUNDS):
        energy, last = paths.energy[live], paths.lengths[live] - 1
        top = energy.max(axis=1)
        height = top - np.maximum(energy[:, 0], energy[np.arange(len(live)), last])
        going = np.isfinite(top) & (height > local.window) & (last + 2 < x.shape[1])
        live, top, height = take((live, top, height), going)
        if not len(live):
            break
        softness = _SOFTNESS[stage[live]] * height
        gain, step = paths.best_steps(live, top, softness)
        better = gain > _LEAST_GAIN[stage[live]]
        paths.make(live[better], take(step, better))
        stage[live[~better]] += 1
        hopeful = (top - _HOPELESS * softness < barriers[live]) & (stage[live] < len(_SOFTNESS))
        live = live[better | hopeful]
    return paths.as_steps()


class _Step(NamedTuple):
    """For each path: a move, and the first and last states that it is made on."""

    move: np.ndarray
    first: np.ndarray
    last: np.ndarray


class _Paths:
    """States in rows of one room, with their energies and what each move does to those."""

    def __init__(self, local: Local, x: np.ndarray, lengths: np.ndarray) -> None:
        self._local = local
        self._geometry = local.geometry
        self._x = x
        self._places = np.arange(x.shape[1])
        self.lengths = lengths
        self.energy = np.full(x.shape[:2], -np.inf)
        self._resting = np.zeros(x.shape[:2], bool)
        self._values = np.zeros((*x.shape[:2], len(local.geometry.lattice.sites)), np.float32)
        self._evaluate(np.nonzero(self._places < lengths[:, None]))

    def best_steps(
        self, rows: np.ndarray, top: np.ndarray, softness: np.ndarray
    ) -> tuple[np.ndarray, _Step]:
        """For some paths, the best step and its gain."""
        used = slice(self.lengths[rows].max())
        logs = ((self.energy[rows, used] - top[:, None]) / softness[:, None]).astype(np.float32)
        values = self._values[rows, used]
        values /= (softness / self._local.window)[:, None, None].astype(np.float32)
        promise = (np.exp(logs)[:, None] @ values.clip(-1, 0))[:, 0]
        moves = np.argsort(promise, axis=1)[:, :_CANDIDATES]
        # From here on, arrays are by state, path and candidate.
        own = (np.arange(len(rows))[:, None], slice(None))
        values = np.moveaxis(values[(*own, moves)], -1, 0)
        changed = np.diff(self._x[rows, used], axis=1) != 0
        sites = self._geometry.lattice.sites[moves]
        touched = np.moveaxis(
            changed[(*own, sites[..., 0])] | changed[(*own, sites[..., 1])], -1, 0
        )
        gain, (which, first, last) = _least_stretches(logs.T[..., None], values, touched)
        return gain, _Step(moves[np.arange(len(rows)), which], first, last)

    def make(self, rows: np.ndarray, step: _Step) -> None:
        """Take a step on each of some paths."""
        geometry, places, (move, first, last) = self._geometry, self._places, step

        def leads_to(place: np.ndarray, other: np.ndarray) -> np.ndarray:
            same = states.moved(geometry, self._x[rows, place], move) == self._x[rows, other]
            return same.all(axis=1) & (other >= 0) & (other < self.lengths[rows])

        before = np.where(leads_to(first, first - 1), first - 1, first + 1)[:, None]
        resumed = np.where(leads_to(last, last + 1), last + 2, last)[:, None]
        after = before + (last - first + 1)[:, None]
        self.lengths[rows] += (after - resumed)[:, 0]
        source = np.where(places < after, first[:, None] - before, resumed - after) + places
        row, place = np.nonzero((places >= before) & (places < self.lengths[rows, None]))
        for column in (self._x, self.energy, self._resting, self._values):
            column[rows[row], place] = column[rows[row], source[row, place]]
        self.energy[places >= self.lengths[:, None]] = -np.inf
        row, place = take((row, place), place < after[row, 0])
        self._x[rows[row], place] = states.moved(geometry, self._x[rows[row], place], move[row])
        self._evaluate((rows[row], place))

    def as_steps(self) -> Steps:
        """As if roams had made them, which rested at both ends."""
        x, lengths = self._x, self.lengths
        self._resting[:, 0] = self._resting[np.arange(len(x)), lengths - 1] = True
        made = self._places < lengths[:, None] - 1
        moves = np.full(made.shape, -1, np.int32)
        if made.any():
            following = np.roll(x, -1, axis=1)[made]
            moves[made] = np.concatenate(states.lines(self._local.program, x[made], following))
        return Steps._make([x, self.energy, self._resting, moves])

    def _evaluate(self, places: tuple[np.ndarray, ...]) -> None:
        if len(places[0]):
            self.energy[places], values = states.changes(self._local.program, self._x[places])
            self._resting[places] = values.min(axis=1) >= -2 * self._local.rule.tolerance
            self._values[places] = (values / self._local.window).clip(-_STEEPEST, _STEEPEST)


def _least_stretches(
    logs: np.ndarray, values: np.ndarray, touched: np.ndarray
) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
    """For each path: the greatest gain, with its candidate and its first and last state.

    This is Kadane's search for the stretch with the least sum. A move adds `values` to the `logs`
    of the states' terms, and no stretch spans a change that has `touched` the move's sites.
    """
    old = np.exp(logs)
    new = np.exp(np.minimum(logs + values, _LARGEST_EXPONENT, order="C"))
    # The states at which a stretch is entered and left are visited both without and with the move,
    # unless the move leads to the path's own neighbouring state.
    entering = np.repeat(old, new.shape[-1], axis=-1)
    leaving = entering.copy()
    for visits, here, there in (
        (entering[1:], new[1:], old[:-1]),
        (leaving[:-1], new[:-1], old[1:]),
    ):
        np.negative(here, visits, where=touched & (np.abs(here - there) <= _SAME * there))
    change = new - old
    sums = entering + change
    for k in range(1, len(sums)):
        np.minimum(sums[k], sums[k - 1] + change[k], out=sums[k], where=~touched[k - 1])
    totals = (
        np.where(logs > -np.inf, sums + leaving, np.inf).swapaxes(0, 1).reshape(new.shape[1], -1)
    )
    last, which = np.divmod(totals.argmin(axis=1), new.shape[-1])
    own = (slice(None), np.arange(len(totals)), which)
    places = np.arange(len(sums))[:, None]
    begins = (sums[own] == entering[own] + change[own]) & (places <= last)
    return -totals.min(axis=1), (which, (places * begins).max(axis=0), last)
