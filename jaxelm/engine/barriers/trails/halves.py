"""One half of the search for low paths. It learns minima from the atlas, but never passes."""

import dataclasses
import itertools

import numpy as np

from jaxelm.engine.atlas import Atlas
from jaxelm.engine.atlas.transitions import Transitions
from jaxelm.engine.barriers.interface import Allowance
from jaxelm.engine.barriers.trails import excursions, relaxation
from jaxelm.engine.barriers.trails.roams import Roamer
from jaxelm.engine.barriers.trails.trail_map import UNLABELLED, Legs, Outlook, TrailMap, canonical
from jaxelm.engine.local import states
from jaxelm.engine.runtime.program import Program
from jaxelm.engine.runtime.rows import chunks, padded, take
from jaxelm.kernels.chains import GROUPS

_FREE, _RESTARTING = 0.2, 1 / 8
"""The share of the roams that go where they like; and of those, that begin afresh each time."""
_KICK_WORK = 12
"""About the evaluations for a kick and its descent."""
_KICKED_ENTRIES = 2**23
_EXCURSIONS = 128
"""In a batch."""
_FEWEST_RELAXED, _STOPS_PER_RELAXED, _RELAXED_ENTRIES = 96, 200, 2**23
"""Ways in a batch of ridge descents, which grows with the stops since the host goes through them
all; and the most changes of energy that it holds."""
_BARRIERS_AT_ONCE = 32
_LOW_RANKS = 20
"""Effort on a barrier falls with the cube of its minimum's rank plus this."""
_BEHIND = 2
"""A barrier that is known to be too high, or is hardly tried, gets so many times the effort."""
_PATIENCE = 32
"""Any other gets half the effort once it has stood so many searches."""
_DEPTHS = (1, 8)
"""Effort grows with the depth, between these multiples of the usual depth."""
_LABELLING = 0.1
"""Evaluations for verifying new stops, per evaluation of anything else."""
_LEAST_TRIES = 16
"""Searches that a barrier must have stood since it last fell, to count as this half's answer."""


@dataclasses.dataclass
class HalfState:
    """A half as plain data."""

    rng: np.random.Generator
    trails: TrailMap
    walkers: np.ndarray
    """Where the free roams have got to."""
    barrier: np.ndarray
    stood: np.ndarray
    """With `barrier`: each node's in this half's map, and the searches that it has stood."""

    @classmethod
    def begin(cls, program: Program, rng: np.random.Generator) -> "HalfState":
        """With an empty map."""
        trails = TrailMap.empty(program)
        return cls(rng, trails, trails.stops.x, np.zeros(0), np.zeros(0, int))

    def answers(self, count: int) -> np.ndarray:
        """For so many nodes, the barrier that this half could not lower; or else infinity."""
        return padded(np.where(self.stood >= _LEAST_TRIES, self.barrier, np.inf), count, np.inf)

    def sighted(self, count: int) -> np.ndarray:
        """For so many nodes, whether each group has come upon it."""
        stops, bits = self.trails.stops, np.zeros(count, int)
        np.bitwise_or.at(bits, stops.node[stops.node >= 0], stops.sighted[stops.node >= 0])
        return bits[:, None] >> np.arange(GROUPS) & 1 > 0


class Half:
    """Half `number` 0 or 1, for minima that spread about `scale` in energy."""

    def __init__(self, state: HalfState, atlas: Atlas, number: int, scale: float) -> None:
        self._state = state
        self._atlas = atlas
        self._number = number
        self._program = atlas.local.program
        self._roamer = Roamer(atlas.local, scale, state.trails, state.rng)
        self._outlook: Outlook | None = None
        self._labelled_at = self._program.meter.work

    def roam(self, work: float) -> None:
        """One batch of tabu searches, of about `work` steps."""
        state, roamer, outlook = self._state, self._roamer, self._look()
        count = roamer.lanes * (1 + int(work / (roamer.steps * roamer.lanes)))
        ranks, counts = self._shares(outlook, int((1 - _FREE) * count))
        free = count - counts.sum()
        fresh = self._program.draw(state.rng, free)[1]
        going = np.flatnonzero(state.rng.random(min(len(state.walkers), free)) > _RESTARTING)
        fresh[going] = state.walkers[going]
        bottoms = self._atlas.registry.nodes.energy[outlook.listed[ranks]]
        plans = [roamer.across(outlook, *job) for job in zip(ranks, counts, bottoms, strict=True)]
        made = roamer.run([roamer.free(fresh), *plans])
        state.walkers = np.array(made.x[:free, -1])
        groups = self._groups(count) * (np.arange(count) < free)
        low = self._atlas.registry.nodes.energy[outlook.listed[-1]]
        self._take_in(roamer.legs(made, groups, low), outlook.listed[ranks], 0 * counts)

    def relax(self) -> None:
        """One batch of ridge descents."""
        roamer, outlook, local = self._roamer, self._look(), self._atlas.local
        fitting = _RELAXED_ENTRIES // (roamer.steps * len(local.geometry.lattice.sites))
        wanted = max(_FEWEST_RELAXED, len(self._state.trails.stops.x) // _STOPS_PER_RELAXED)
        ranks, counts = self._shares(outlook, max(min(fitting, wanted), 1))
        found = [roamer.ways(outlook, *job) for job in zip(ranks, counts, strict=True)]
        if not any(found):
            return
        counts = np.array([len(ways) for ways in found])
        x, ways = zip(*itertools.chain(*found), strict=True)
        paths, lengths = relaxation.replayed(local.geometry, np.array(x), ways, roamer.steps)
        made = relaxation.relaxed(local, paths, lengths, np.repeat(outlook.barriers[ranks], counts))
        legs = roamer.legs(made, np.zeros(len(x), int), np.inf)
        self._take_in(legs, outlook.listed[ranks], counts)

    def kick(self, work: float) -> None:
        """Descend from near the listed minima, for about so many evaluations."""
        state, local, nodes = self._state, self._atlas.local, self._atlas.registry.nodes
        listed = self._atlas.listed()
        count = self._program.lanes + int(work / _KICK_WORK)
        count = min(count, _KICKED_ENTRIES // local.geometry.size + 1)
        origins = listed[_low_ranks(state.rng, len(listed), count)]
        ends = local.descend(excursions.kicked(self._program, nodes.x[origins], state.rng))
        away = np.abs(ends.energy - nodes.energy[origins]) > local.window
        ends = take(ends, away & np.isfinite(ends.energy) & (ends.energy <= self._atlas.cutoff()))
        images, keys = canonical(self._program, ends.x)
        rows = state.trails.admit(images, ends.energy, keys)
        np.bitwise_or.at(state.trails.stops.sighted, rows, self._groups(len(rows)))
        self._take_in(state.trails.legs.take(rows[:0]), rows[:0], rows[:0])

    def make_excursions(self) -> None:
        """One batch of the problem's own."""
        state, outlook, local = self._state, self._look(), self._atlas.local
        ranks, counts = self._shares(outlook, max(_EXCURSIONS, self._program.lanes))
        if not len(ranks):
            return
        jobs = zip(ranks, counts, strict=True)
        rows = [excursions.origins(state.trails, outlook, *job, state.rng) for job in jobs]
        ceilings = np.repeat(outlook.barriers[ranks] - local.window, counts)
        legs = excursions.legs(local, state.trails, np.concatenate(rows), ceilings, state.rng)
        self._take_in(legs, outlook.listed[ranks], counts)

    def _groups(self, count: int) -> np.ndarray:
        return 1 << (2 * np.arange(count) + self._number) % GROUPS

    def _look(self, new: Legs | None = None) -> Outlook:
        """The tree now, with a stop for every listed minimum."""
        atlas, trails, listed = self._atlas, self._state.trails, self._atlas.listed()
        if new is None and self._outlook and np.array_equal(self._outlook.listed, listed):
            return self._outlook
        nodes = atlas.registry.nodes
        missing = listed[~np.isin(listed, trails.stops.node)]
        images, keys = canonical(self._program, nodes.x[missing])
        rows = trails.admit(images, nodes.energy[missing], keys)
        trails.stops.node[rows] = missing
        self._outlook = Outlook(trails, atlas, new)
        return self._outlook

    def _shares(self, outlook: Outlook, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The ranks of some minima whose barriers may yet fall, and their parts of a count."""
        passes, listed, nodes = self._atlas.passes, outlook.listed, self._atlas.registry.nodes
        window = self._atlas.local.window
        best = np.minimum(passes.escapes()[listed], outlook.barriers)
        depths = best - nodes.energy[listed]
        behind = outlook.barriers > best + window
        wanted = behind | (~passes.proven()[listed] & (depths > window))
        if not len(ranks := 1 + np.flatnonzero(wanted[1:])):
            return ranks, ranks
        known = depths[ranks][np.isfinite(depths[ranks])]
        usual = max(np.median(known[:_LOW_RANKS]), window) if len(known) else 1.0
        stood = padded(self._state.stood, len(nodes.x))[listed[ranks]]
        weights = np.clip(depths[ranks] / usual, *_DEPTHS) / (ranks + _LOW_RANKS) ** 3
        weights *= np.where(
            behind[ranks] | (stood < _LEAST_TRIES), _BEHIND, 1 / (1 + stood / _PATIENCE)
        )
        drawn = self._state.rng.choice(ranks, _BARRIERS_AT_ONCE, p=weights / weights.sum())
        return np.unique(np.resize(drawn, count), return_counts=True)

    def _take_in(self, legs: Legs, aimed: np.ndarray, counts: np.ndarray) -> None:
        """Learn from a batch, which had so many searches for the barriers of some nodes."""
        atlas, state = self._atlas, self._state
        self._outlook = None
        self._label()
        outlook = self._look(legs)
        self._offer(outlook)

        count, listed = len(atlas.registry.nodes.x), outlook.listed
        state.barrier = padded(state.barrier, count, np.inf)
        state.stood = padded(state.stood, count)
        state.stood[aimed] += counts
        state.stood[listed[outlook.barriers < state.barrier[listed] - atlas.local.window]] = 0
        state.barrier[listed] = outlook.barriers
        before = len(state.trails.stops.x)
        state.trails.thin(np.flatnonzero(outlook.leaf < len(listed)))
        if len(state.trails.stops.x) < before:
            self._outlook = None

    def _label(self) -> None:
        """Look up the lowest new stops in the atlas, which verifies and lists them."""
        atlas, stops, meter = self._atlas, self._state.trails.stops, self._program.meter
        new = np.flatnonzero((stops.node == UNLABELLED) & (stops.energy <= atlas.cutoff()))
        new = new[np.argsort(stops.energy[new], kind="stable")]
        allowance = Allowance(meter, _LABELLING * (meter.work - self._labelled_at))
        # Those among the lowest few are looked up at any cost.
        low = atlas.registry.nodes.energy[atlas.listed()[: 2 * _LOW_RANKS][-1]]
        for part in chunks(len(new), self._program.lanes):
            if allowance.left <= 0 and stops.energy[new[part.start]] > low:
                break
            stops.node[new[part]] = atlas.registry.label(stops.x[new[part]])
        self._labelled_at = meter.work

    def _offer(self, outlook: Outlook) -> None:
        """Give the atlas every way out that is lower than its own, with the minima along it."""
        atlas, trails = self._atlas, self._state.trails
        limits = atlas.passes.escapes()[outlook.listed] - atlas.local.window
        ways = map(outlook.way_out, np.flatnonzero(outlook.barriers < limits).tolist())
        rows = np.unique(np.concatenate([np.zeros(0, int), *ways]))
        rows = rows[~trails.legs.table.verified[rows]]
        if not len(rows):
            return
        table, starts = trails.legs.take(rows)
        new = np.unique(table.ends[trails.stops.node[table.ends] < 0])
        with atlas.registry.without_ceiling():
            trails.stops.node[new] = atlas.registry.label(trails.stops.x[new])
        moves = [table.route(k)[:, 0] for k in range(len(rows))]
        heights, routes = states.routes(self._program, starts, [way[way >= 0] for way in moves])
        ends = atlas.registry.roots(trails.stops.node[table.ends])
        atlas.passes.add(Transitions.of(ends, heights, False, routes), 1 + self._number)
        trails.legs.table.verified[rows] = True


def _low_ranks(rng: np.random.Generator, size: int, count: int) -> np.ndarray:
    """Random ranks below a size. Beyond the lowest few, chances fall with the rank's square."""
    chances = 1 / (np.arange(size) + _LOW_RANKS) ** 2
    return rng.choice(size, count, p=chances / chances.sum())
