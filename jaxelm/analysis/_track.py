"""Follow minima and saddles as a parameter changes."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from jaxelm.analysis._sweep import one_of_several
from jaxelm.analysis._tops import pass_top
from jaxelm.arguments import whole_number
from jaxelm.engine.session import Search, Session, concatenate, in_64_bits, put, take
from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import view
from jaxelm.problem import Problem
from jaxelm.spaces.geometry import Geometry

_STRIDE, _SAME, _HALVINGS = 0.02, 1e-3, 20
"""The longest trusted move, the distance at which two points are one, and halvings of a step."""


class Event(NamedTuple):
    """Where a branch begins or ends, as the parameter rises."""

    value: float
    energy: float
    branch: int
    kind: str
    """Either "minimum" or "saddle"."""
    change: str
    """Either "appears" or "vanishes"."""


@dataclass(frozen=True, eq=False, repr=False)
class Tracks:
    """Branches of stationary points along a parameter.

    Attributes:
        values: the parameter's values, ascending.
        kinds: "minimum" or "saddle", for each branch.
        energies: [branch, value], and NaN where the branch does not exist.
        points: the point pytree with those two leading axes.
        events: in order of their value, which is exact to a millionth of a step.
        converged: whether the maps that the branches start from had all converged.
    """

    values: np.ndarray
    kinds: np.ndarray
    energies: np.ndarray
    points: Any
    events: tuple[Event, ...]
    converged: bool

    def __repr__(self) -> str:
        minima = int(np.sum(self.kinds == "minimum"))
        lines = [f"Branches: {minima} of minima and {len(self.kinds) - minima} of saddles."]
        lines += [
            f"At {e.value:.7g}, {e.kind} {e.branch} {e.change} at energy {e.energy:.7g}."
            for e in self.events
        ]
        return "\n".join(lines + ["Some maps had not converged."] * (not self.converged))


class _Heads(NamedTuple):
    """Where some branches stand."""

    search: Search
    saddle: np.ndarray
    energy: np.ndarray
    branch: np.ndarray


def track(
    build: Callable[[float], Problem], values: ArrayLike, *, maps: int = 3, **options: Any
) -> Tracks:
    """Follow the minima and the tree's saddles of `build(value)` over ascending `values`.

    Branches start from `maps` maps at evenly spread values, and are continued both ways by
    Newton's method. One that exists only between two of those maps is missed. `build` should put
    the value into `data`, so that the problems compile once. `options` go to `explore`.
    """
    grid = np.array(values, float)
    if grid.ndim != 1 or len(grid) < 2 or not np.all(np.diff(grid) > 0) or np.isinf(grid).any():
        raise ValueError("values must be two or more finite numbers in ascending order.")
    geometry = Geometry(build(float(grid[0])).space)
    if geometry.discrete:
        raise ValueError("track needs a continuous space. Use sweep for a discrete one.")
    starts = np.unique(
        np.linspace(0, len(grid) - 1, whole_number(maps, "maps")).round().astype(int)
    )
    found = {int(k): one_of_several(build(float(grid[k])), **options) for k in starts}
    with in_64_bits():
        tracker = _Tracker(build, grid)
        for place, landscape in found.items():
            tracker.start(place, landscape)
    every = concatenate([heads for row in tracker.heads for heads in row])
    places = [k for k, row in enumerate(tracker.heads) for heads in row for _ in heads.branch]
    energies = np.full((tracker.count, len(grid)), np.nan)
    x, saddle = np.full((*energies.shape, geometry.size), np.nan), np.zeros(tracker.count, bool)
    energies[every.branch, places], x[every.branch, places] = every.energy, every.search.x
    saddle[every.branch] = every.saddle
    kinds, events = np.where(saddle, "saddle", "minimum"), tuple(sorted(tracker.events))
    converged = all(landscape.converged for landscape in found.values())
    return Tracks(grid, kinds, energies, geometry.unravel(x), events, converged)


class _Tracker:
    def __init__(self, build: Callable[[float], Problem], grid: np.ndarray) -> None:
        self.session = functools.lru_cache(64)(lambda value: Session(build(float(value))))
        self.grid, self.count, self._first_new = grid, 0, 0
        self.heads: list[list[_Heads]] = [[] for _ in grid]
        self.events: list[Event] = []

    def start(self, place: int, landscape: Landscape) -> None:
        """Follow whatever a map has that no branch has yet."""
        session, network = self.session(self.grid[place]), view(landscape).record.network
        local = session.local(landscape)
        self._rule, self._landscape = local.rule, landscape
        edges = [edge for edge in view(landscape).tree.gaps.tolist() if edge < len(network.ends)]
        tops = [pass_top(local, network, edge) for edge in edges]
        x = np.concatenate([view(landscape).points, *(top for top, saddle in tops if saddle)])
        modes = np.full((len(x), session.geometry.dim), session.geometry.dim**-0.5)
        search, saddle = Search(x, modes, np.zeros(len(x))), np.arange(len(x)) >= len(landscape)
        heads = _Heads(search, saddle, np.zeros(len(x)), self.count + np.arange(len(x)))
        heads = take(*self._step(heads, self.grid[place]))
        both = concatenate([*self.heads[place], heads])
        new = take(both, (both.branch >= self.count) & ~self._twins(both, session)[1])
        new = new._replace(branch=self.count + np.arange(len(new.branch)))
        self._first_new, self.count = self.count, self.count + len(new.branch)
        for way in (-1, 1):
            at, heads = place, new
            while len(heads.branch) and 0 <= at + way < len(self.grid):
                # Older branches come along, since a new one may merge into them.
                heads = concatenate([*self.heads[at][: None if at == place else -1], heads])
                heads = self._advance(heads, self.grid[at], self.grid[at + way], 0)
                at, heads = at + way, take(heads, heads.branch >= self._first_new)
                self.heads[at].append(heads)
        self.heads[place].append(new)

    def _advance(self, heads: _Heads, start: float, stop: float, halvings: int) -> _Heads:
        """The branches that reach `stop`. Those in doubt take two steps of half the length."""
        if not len(heads.branch):
            return heads
        new, fine = self._step(heads, stop)
        paired, younger = np.zeros((2, len(fine)), bool)
        paired[fine], younger[fine] = self._twins(take(new, fine), self.session(stop))
        if halvings == _HALVINGS:
            ended = ~fine | younger
            change = "vanishes" if stop > start else "appears"
            for row in np.flatnonzero(ended & (heads.branch >= self._first_new)):
                kind = "saddle" if heads.saddle[row] else "minimum"
                where = (float(start), float(heads.energy[row]), int(heads.branch[row]))
                self.events.append(Event(*where, kind, change))
            return take(new, ~ended)
        doubtful, middle = ~fine | paired, (start + stop) / 2
        halfway = self._advance(take(heads, doubtful), start, middle, halvings + 1)
        rest = self._advance(halfway, middle, stop, halvings + 1)
        return concatenate([take(new, ~doubtful), rest])

    def _step(self, heads: _Heads, value: float) -> tuple[_Heads, np.ndarray]:
        """The stationary points at a new value, and whether each is near and of the same kind."""
        session, new = self.session(value), take(heads, np.arange(len(heads.branch)))
        session.cover(self._landscape)
        fine = np.zeros(len(new.branch), bool)
        for climb in set(heads.saddle.tolist()):
            rows = np.flatnonzero(heads.saddle == climb)
            old = session.confine(heads.search.x[rows])[1]
            search = Search(old, heads.search.mode[rows], np.full(len(rows), _STRIDE / 4))
            search, energy, done = session.stationary(self._rule, search, climb)
            put((new.search, new.energy), rows, (search, energy))
            fine[rows] = done & (session.geometry.length(search.x - old) < _STRIDE)
        return new, fine

    def _twins(self, heads: _Heads, session: Session) -> tuple[np.ndarray, np.ndarray]:
        """Which coincide with another of their kind, and which with an older one."""
        features = session.fingerprint(heads.search.x)
        same = (cdist(features, features) < _SAME) & (heads.saddle[:, None] == heads.saddle)
        return same.sum(axis=1) > 1, np.any(same & (heads.branch[:, None] > heads.branch), axis=1)
