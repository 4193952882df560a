"""Sample the ladders in rounds wherever the errors are greatest."""

from typing import NamedTuple

import numpy as np

from jaxelm.engine.database import Database
from jaxelm.engine.runtime.rows import take
from jaxelm.engine.weighing import ladders as tempering
from jaxelm.engine.weighing.ladders import Edges
from jaxelm.engine.weighing.ledger import Labelled, Ledger, Round
from jaxelm.engine.weighing.partition import divide
from jaxelm.engine.weighing.tuning import Tuner
from jaxelm.landscape.internal import POOL, Census, Points, Thermal

_SHORTEST_ROUND, _ROUND_GROWTH = 18, 0.3
"""A round is so many sweeps, or that share of those so far."""
_LABELLING, _SPARSE_LABELLING = 0.7, 0.15
"""Evaluations for descents, per evaluation of the ladders: the second while the bridges are what
limits the precision."""
_BRIDGE_VARIANCE = 10
"""They are, if the variance of log Z is this many times that of a mean of the samples."""
_FIRST_THINNING = 3
_UNIFORM = 256
_SAMPLES = 100_000
"""Beyond so many, samples are taken more and more sparsely."""
_ROUND_ENTRIES = 2**24
"""Coordinates of the samples that wait for their labels."""
_MATTERS = 1e-3
"""A cell that may hold this share of the mass has to be mixed."""
_URGENT = 0.25
"""A round takes the cells where a sweep gains this share of the most that it gains anywhere."""


class Taken(NamedTuple):
    """A sample from each of a cell's ladders."""

    rung: int
    x: np.ndarray
    energy: np.ndarray


def label(database: Database, x: np.ndarray) -> np.ndarray:
    """The node below each point. New minima are admitted, unless they are too high to list."""
    local = database.local
    ends = local.descend(local.geometry.wrap(x))
    nodes = database.minima.recognise(ends)
    low = ends.energy <= database.cutoff() + local.window
    new = (nodes == POOL) & (low | (database.min_depth > 0))
    if new.any():
        nodes[new] = database.basins(take(ends, new))
    if (left := low & (nodes == POOL)).any():
        database.samples.undecided += int(np.sum(~local.walled(take(ends, left))))
    database.samples.pooled += int(np.sum(nodes == POOL))
    return nodes


def beside_minima(database: Database, x: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """The image of each point that is nearest to its node, unless the symmetry is continuous."""
    program = database.local.program
    if program.hooks.loose or program.geometry.discrete:
        return x
    return program.align(x, database.minima.nodes.x[np.maximum(nodes, 0)])


class Weigher:
    """Weighs a database's basins at one temperature, and at some around it.

    If the time runs out in a `step`, the earlier steps still count.
    """

    def __init__(
        self, database: Database, temperature: float, rng: np.random.Generator, nodes: np.ndarray
    ) -> None:
        """`nodes` are the distinct minima, with those first that may hold most mass."""
        self._database = database
        self._program = program = database.local.program
        self._rng = rng
        self._temperature = temperature
        self._label_work = 0.0
        self._move_work = 1.0
        """With `_label_work`: evaluations for a sweep of one ladder, and for a descent."""
        beta = 1 / temperature
        hottest = tempering.branches(beta, program.geometry.dim)[0][-1]
        minima = database.minima.nodes.x[nodes]
        with np.errstate(all="ignore"):  # Trajectories may diverge, and are then rejected.
            self.partition = cells = divide(
                program, minima, float(database.local.rule.zoom), (beta, hottest), rng
            )
            every = [
                tempering.begin(cells.mover, k, starts, beta, cells.steps[k], rng)
                for k, starts in enumerate(cells.starts)
            ]
        self._tuner = Tuner(cells.mover, every)
        self.ledgers: list[Ledger] = []
        """Once the ladders are tuned."""
        play = program.geometry.log_play(program.uniform(np.random.default_rng(0), _UNIFORM))
        self._log_size = program.geometry.log_size() + float(np.log(np.mean(np.exp(-play))))
        """Without a cluster's translations."""

    def step(self, work: float = np.inf) -> None:
        """One stage of tuning, or else one round of about so many evaluations at most."""
        if self._tuner.stages:
            with np.errstate(all="ignore"):
                self._tuner.step(self._rng)
            return
        if not self.ledgers:
            facts = (self.partition.mover.uniform, self._program.geometry.log_size())
            self.ledgers = [Ledger(ladders, *facts) for ladders in self._tuner.every]
        ledgers = self._urgent()
        sweeps = max(_SHORTEST_ROUND, _ROUND_GROWTH * min(ledger.sweeps for ledger in ledgers))
        chains = len(ledgers) * self.partition.mover.width
        limits = [
            work / (chains * self._move_work * (1 + _LABELLING)),
            _ROUND_ENTRIES / (2 * chains * self._program.geometry.size),
        ]
        sweeps = int(max(min(sweeps, *limits), _SHORTEST_ROUND / 2))
        self.sample(ledgers, sweeps, self._thinning())

    def sample(
        self, ledgers: list[Ledger], sweeps: int, thinning: int
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """A round in some cells. Returns each one's samples at the target, and their nodes."""
        every = [ledger.ladders for ledger in ledgers]
        sums = [np.zeros((3, *ladders.renewed.shape)) for ladders in every]
        trips = np.zeros((len(every), self.partition.mover.width), int)
        taken: list[list[Taken]] = [[] for _ in every]
        spent = self._program.budget.work
        with np.errstate(all="ignore"):
            for sweep in tempering.sweeping(self.partition.mover, every, sweeps, 0.0, self._rng):
                for k, ladders in enumerate(every):
                    if (sweeps - 1 - sweep) % thinning == 0:
                        taken[k] += self._taken(ledgers[k])
                    swaps = ladders.exchange(self._program, self._rng)
                    up, down = swaps.ratios - ladders.guess[:, None]
                    sums[k] += [tempering.logistic(up), tempering.logistic(-down), swaps.made]
                    trips[k] += swaps.arrived
        self._move_work = (self._program.budget.work - spent) / (sweeps * trips.size)
        labelled = self._labelled(taken)
        points = np.array([[one.x for one in part[::2]] for part in taken])
        images = beside_minima(self._database, points, np.array([a.node[::2] for a in labelled]))
        for k, ledger in enumerate(ledgers):
            ledger.add(Round(sweeps, every[k].sweeps, Edges(*sums[k]), trips[k], labelled[k]))
            ledger.keep(images[k], take(labelled[k], slice(None, None, 2)), self._temperature)
        return [(x, part.node[::2]) for x, part in zip(points, labelled, strict=True)]

    def shares(self) -> np.ndarray:
        """Of the mass, by cell and ladder. They sum to 1 in the mean ladder."""
        logs = np.array([ledger.log_integrals[ledger.ladders.target] for ledger in self.ledgers])
        weights = np.exp(logs - logs.max())
        return weights / weights.mean(axis=1).sum()

    def result(self) -> Thermal | None:
        """The samples so far by the database's nodes, if there has been a round."""
        if not (self.ledgers and self.ledgers[0].rounds):
            return None
        with np.errstate(all="ignore"):
            censuses = [ledger.census() for ledger in self.ledgers]
            points = list(map(Ledger.points, self.ledgers, censuses))
        cells = Census.join(censuses)
        cells = cells._replace(log_volume=cells.log_volume + np.log(self.partition.copies))
        betas, doubtful = self._doubts()
        beta, doubtful = 1 / self._temperature, betas[doubtful.any(axis=0)]
        above, below = (
            doubtful[doubtful < beta].max(initial=-1),
            doubtful[doubtful > beta].min(initial=np.inf),
        )
        covered = betas[(betas > above) & (betas < below)]
        low, high = float(covered.min()), float(covered.max())
        width = self.partition.mover.width
        thermal = Thermal(
            cells=cells,
            groups=np.full(width, 1 / width),
            coldest=min(1 / high, self._temperature),
            hottest=max(1 / low, self._temperature) if low else np.inf,
            log_size=self._log_size,
            mixed=not self._unmixed().any(),
            points=Points.thinned(points, self._temperature),
        )
        if not self._program.geometry.discrete:
            return thermal
        minima = self._database.minima
        thermal, energies = thermal.relabel(minima.nodes.root), minima.nodes.energy[minima.ranked]
        return thermal.holding(minima.ranked, energies, self._temperature)

    def _unmixed(self) -> np.ndarray:
        """For each cell, whether it is in doubt at the map's temperature."""
        betas, doubtful = self._doubts()
        return doubtful[:, np.argmin(np.abs(betas - 1 / self._temperature))]

    def _doubts(self) -> tuple[np.ndarray, np.ndarray]:
        """The betas of the thermal rungs, which all cells share; and by cell and such rung, whether
        the cell may matter there and is not well measured."""
        estimates, ceilings, sound = np.array(
            [
                [
                    ledger.log_integrals.mean(axis=1)[ledger.thermal],
                    ledger.log_ceilings()[ledger.thermal],
                    ledger.joined[ledger.thermal] & ledger.mixed,
                ]
                for ledger in self.ledgers
            ]
        ).swapaxes(0, 1)
        matters = ceilings >= np.logaddexp.reduce(estimates) + np.log(_MATTERS)
        first = self.ledgers[0]
        return first.ladders.rungs.beta[first.thermal], matters & (sound == 0)

    def _urgent(self) -> list[Ledger]:
        if not self.ledgers[0].rounds:
            return self.ledgers
        shares = self.shares()
        variance = shares.var(axis=1) / shares.shape[1]
        for k, ledger in enumerate(self.ledgers):
            nodes = ledger.nodes_at_target()
            kinds = np.bincount(nodes - POOL) / len(nodes)
            variance[k] += shares[k].mean() ** 2 * np.sqrt(kinds * (1 - kinds)).sum() / len(nodes)
        costs = [ledger.sweeps * len(ledger.ladders.parent) for ledger in self.ledgers]
        gain = np.sqrt(variance) / costs
        wanted = (gain >= _URGENT * gain.max()) | self._unmixed()
        return [self.ledgers[k] for k in np.flatnonzero(wanted)]

    def _thinning(self) -> int:
        """Sweeps between samples, so that labelling keeps to its share of work and memory."""
        stored = sum(r.samples.node.size for ledger in self.ledgers for r in ledger.rounds)
        if not stored:
            return _FIRST_THINNING
        totals = self.shares().sum(axis=0)
        bridges_limit = totals.var() / len(totals) > _BRIDGE_VARIANCE / stored
        share = _SPARSE_LABELLING if bridges_limit else _LABELLING
        by_work = 2 * self._label_work / (share * self._move_work)
        return int(max(1, round(by_work), (stored / _SAMPLES) ** 2))

    def _taken(self, ledger: Ledger) -> list[Taken]:
        """At the target, and on one other rung."""
        ladders = ledger.ladders
        other = self._rng.choice(ledger.thermal[ledger.thermal != ladders.target])
        chains = ladders.chains
        return [
            Taken(r, chains.x[r].copy(), chains.energy[r].copy()) for r in (ladders.target, other)
        ]

    def _labelled(self, taken: list[list[Taken]]) -> list[Labelled]:
        rung, x, energy = map(np.array, zip(*(one for part in taken for one in part), strict=True))
        spent = self._program.budget.work
        node = np.full(energy.shape, POOL)
        valid = np.isfinite(energy)
        node[valid] = label(self._database, x[valid])
        self._label_work = (self._program.budget.work - spent) / node.size
        play = np.zeros(energy.shape)
        play[valid] = self._program.geometry.log_play(x[valid])
        parts = (np.split(column, len(taken)) for column in (rung, energy, node, play))
        return list(map(Labelled, *parts))
