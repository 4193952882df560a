"""Saddles between two minima: a queue of guesses, followed from the most promising up."""

import numpy as np

from jaxelm.engine.database import Database
from jaxelm.engine.database.guesses import (
    BOTH,
    Guesses,
    guess_keys,
    lowest_per_pair,
    no_guesses,
    pair_keys,
)
from jaxelm.engine.database.paths import Paths
from jaxelm.engine.local import Local, lines
from jaxelm.engine.local.stationary import newton_lanes
from jaxelm.engine.runtime.rows import concatenate, padded, take
from jaxelm.engine.search.continuous import saddles
from jaxelm.engine.search.continuous.neighbours import neighbours
from jaxelm.engine.search.interface import Coverage, Demand, Goal, Obstacle, Search, Wishes

_OPTIMISM = 0.15
"""The share of a straight segment's rise that its saddle is expected to keep."""
_TRIES = 4
"""How often crossings between two basins are followed, while they prove the tree wrong."""
_ALIGNED, _SMALL = 100, 40
"""Under a loose symmetry, images are dear, so only so many minima look for neighbours. Beyond so
many coordinates fewer do, since images get dearer and lines less useful."""
_REPAIRING = 1.5
"""All minima look for neighbours again once there are this many times as many."""
_FIRST_COST = 5e3
_MOST_BATCHES = 8
"""Between two updates of the tree."""


class Pairs(Search):
    """Its guesses are the lines between near minima, and the crossings that other searches make."""

    goal = Goal.BARRIERS
    mends = Obstacle.UNREFINED
    thorough = True

    def __init__(self, database: Database, wishes: Wishes, rng: np.random.Generator) -> None:
        super().__init__(database, wishes, rng)
        self.share = 0.15 if self.program.hooks.loose else 1.0  # There, lines are poor guides.
        self._cost = _FIRST_COST
        """The work of following one guess, in the last chunk."""
        self._queue = no_guesses(self.local.geometry)
        self._queued = self._tried = self._crossed = np.zeros(0, np.int64)
        """Keys of the neighbours that have been queued, and ascending of the guesses that have been
        followed; and for each node, the halves whose crossing out of it has been picked."""
        self._nodes_seen = self._nodes_paired = 0
        """How many nodes there were when neighbours were last sought, and last sought for all."""

    @classmethod
    def suits(cls, local: Local, wishes: Wishes) -> bool:
        """See `Search`."""
        return wishes.barriers and not local.geometry.discrete

    def prepare(self) -> None:
        """See `Search`."""
        lines.prepare(self.local)

    def skip(self, known: int) -> None:
        """Seek no neighbours for so many nodes, which already form a tree."""
        self._nodes_seen, self._nodes_paired = known, len(self.database.minima.nodes.x)

    def step(self, demand: Demand) -> bool:
        """Follow a chunk of guesses. Each may rebuild the tree, so chunks grow with it."""
        database, program = self.database, self.program
        self._pick_crossings()
        self._queue_neighbours()
        chunk = min(len(database.minima.ranked) // 4, _MOST_BATCHES * program.lanes)
        chunk = max(chunk, 4 * newton_lanes(program))
        chunk = int(min(chunk, max(demand.work / self._cost, newton_lanes(program) / 4, 1)))
        queue = take(self._queue, np.argsort(self._expected(self._queue), kind="stable"))
        chunk = min(chunk, int(np.isfinite(self._expected(queue)).sum()))
        first = take(queue, slice(chunk))
        if len(first.top):
            before = program.budget.work
            saddles.follow(database, first)
            self._cost = max(program.budget.work - before, 1) / len(first.top)
            self._tried = np.sort(np.append(self._tried, guess_keys(first)), kind="stable")
            self._queue = take(queue, slice(chunk, None))
        database.frontier = self._frontier()
        return len(first.top) > 0

    def close(self) -> None:
        """Join the minima whose guesses are still queued, by the straight lines between them."""
        self._queue_neighbours()
        queued = take(self._queue, self._queue.halves == BOTH)
        if len(queued.top):
            rows, tops, _ = saddles.lowering(self.database, queued.nodes, queued.ends, queued.top)
            self.database.edges.add(Paths.of(queued.nodes[rows], tops, False, queued.ends[rows]))
        self.database.unite_unparted()

    def cover(self, coverage: Coverage) -> Coverage:
        """See `Search`."""
        return coverage._replace(frontier=self._frontier())

    def _frontier(self) -> float:
        """Minima that have not yet looked for their neighbours count as guesses too."""
        minima = self.database.minima
        unpaired = minima.nodes.energy[minima.ranked[minima.ranked >= self._nodes_seen]]
        return float(np.append(self._expected(self._queue), unpaired).min(initial=np.inf))

    def _expected(self, guesses: Guesses) -> np.ndarray:
        """The height of the saddle that each is hoped to give. Within one basin of a coarse map
        none is wanted, unless the way between the two sets some basin's barrier."""
        database, edges = self.database, self.database.edges
        floor = np.maximum(*database.minima.nodes.energy[guesses.nodes.T])
        if database.min_depth:
            inner = np.equal(*database.owners()[guesses.nodes.T])
            inner &= ~np.isin(edges.barriers(guesses.nodes), edges.escapes()[database.listed()])
            return np.where(inner, np.inf, floor + _OPTIMISM * (guesses.top - floor))
        return floor + _OPTIMISM * (guesses.top - floor)

    def _queue_neighbours(self) -> None:
        program, minima = self.program, self.database.minima
        count = len(minima.nodes.x)
        if self._nodes_seen == count:
            return
        everyone = count >= _REPAIRING * self._nodes_paired
        ranked = minima.ranked[~np.isin(minima.ranked, self.database.drained)]
        wanted = np.flatnonzero(everyone | (ranked >= self._nodes_seen))
        if program.hooks.loose:
            wanted = wanted[wanted < _ALIGNED * min(1, _SMALL / program.geometry.size) ** 2]
        pairs = neighbours(minima, ranked, wanted)
        pairs = pairs[~np.isin(pair_keys(pairs), self._queued, assume_unique=True)]
        a, b = minima.nodes.x[pairs.T]
        b = program.align(b, a)
        tops = lines.rough_tops(program, a, b)
        new = Guesses(pairs, np.stack([a, b], axis=1), tops, np.full(len(a), BOTH))
        self._queue = concatenate([self._queue, take(new, np.isfinite(tops))])
        self._queued = np.append(self._queued, pair_keys(pairs))
        self._nodes_seen = count
        if everyone:
            self._nodes_paired = count

    def _pick_crossings(self) -> None:
        """Of the lowest untried crossings, one for each basin and half, queue those that are due.

        A crossing is due if it is a basin's first, or lies below the tree and so proves it wrong.
        """
        database = self.database
        if not len(database.crossings.top):
            return
        nodes, (a, b) = (
            database.minima.roots(database.crossings.nodes),
            database.crossings.ends.swapaxes(0, 1),
        )
        b = self.program.align(b, a)
        tops = lines.rough_tops(self.program, a, b)
        found = Guesses(nodes, np.stack([a, b], axis=1), tops, database.crossings.halves)
        usable = np.isfinite(tops) & (nodes[:, 0] != nodes[:, 1])
        found = lowest_per_pair([take(found, usable)], len(tops))
        proof = np.zeros(len(found.top), bool)
        proof[saddles.lowering(database, found.nodes, found.ends, found.top)[0]] = True

        keys = guess_keys(found)
        tries = np.searchsorted(self._tried, keys, "right") - np.searchsorted(self._tried, keys)
        rows = np.flatnonzero(tries < np.where(proof, _TRIES, 1))
        basins = found.nodes[rows] * (BOTH + 1) + found.halves[rows, None]
        rows = rows[np.unique(np.unique(basins, return_index=True)[1] // 2)]
        found, proof = take((found, proof), rows)
        crossed = padded(self._crossed, len(database.minima.nodes.x))
        due = proof | np.any(crossed[found.nodes] & found.halves[:, None] == 0, axis=1)
        np.bitwise_or.at(crossed, found.nodes, found.halves[:, None])
        self._crossed = crossed
        self._queue = concatenate([self._queue, take(found, due)])
        database.crossings = no_guesses(self.local.geometry)
