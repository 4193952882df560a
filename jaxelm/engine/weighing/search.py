"""A run's weighing: which way it is done, when it is precise enough, and when it is outdated."""

import numpy as np

from jaxelm.engine.database import Database
from jaxelm.engine.local import Local
from jaxelm.engine.runtime.rows import padded
from jaxelm.engine.search import Coverage, Demand, Goal, Search, Wishes
from jaxelm.engine.weighing import partition
from jaxelm.engine.weighing.importance import Importance
from jaxelm.engine.weighing.ladders import branches
from jaxelm.engine.weighing.weigher import Weigher
from jaxelm.landscape.internal import POOL, Thermal

_MASS_VARIATION, _LOG_Z_ERROR = 0.016, 0.012
"""Sampling goes on until the likely total variation of the masses, and that error, are below."""
_SLIGHT = 1e-4
"""The error of a smaller mass is only a bound, and does not count for that."""
_UNDECIDED = 0.005
"""The share of the mass that may lie in descents whose ends are not verified."""
_SHORTFALL, _MISSED = 10, 0.02
"""Wells whose Gaussians outweigh their basins by that factor may hold only this share in all."""
_MEASURED = 100
"""Without a budget, so many basins have to be precise, and all the others as one."""
_IMPORTANCE_WORK, _LADDERS_WORK = 3e4, 5e5
"""About that before a first estimate."""
_ATTEMPTS = 2
"""At importance sampling from the same heavy minima."""
_HIGHEST = 80
"""Above the lowest minimum, in units of the temperature; and five more for each dimension."""
_HIGHEST_WHEN_HOT = 10
"""In units of the hottest temperature that the samples cover."""
_MANY = 256
"""The most seeds of importance sampling, on a cheap energy."""
_CONSIDERED = 4
"""The heaviest minima are sought among so many times as many of the lowest."""
_MATTERS, _TIE = np.log(1e-3), 0.1
"""In log mass: beside the heaviest minimum, and beside one that it would displace."""


class Weighing(Search):
    """By importance sampling from the heaviest minima or, where that fails, by ladders.

    It begins again whenever the other searches find a minimum that may hold mass.
    """

    goal = Goal.MASSES
    thorough = True

    def __init__(self, database: Database, wishes: Wishes, rng: np.random.Generator) -> None:
        super().__init__(database, wishes, rng)
        self._temperature = wishes.temperature
        self._weigher: Importance | Weigher | None = None
        self._earlier = database.samples.thermal
        """From before this weigher."""
        met = self._earlier.cells.node if self._earlier else np.zeros(0, int)
        self._seeds = np.unique(met[met != POOL]).astype(int)
        """The nodes that it began from, or else those that the earlier samples met."""
        self._log_masses = np.zeros(0)
        """By node: that of its Gaussian, or NaN until it is needed."""
        self._harmonic = np.zeros(0, int)
        """The nodes whose wells follow those Gaussians."""
        self._reviewed = (0, 0)
        """The nodes and the chains' steps at that time."""
        self._failures = 0 if Importance.suits(self.program) else _ATTEMPTS
        self._precise = False
        self._count = partition.seed_count(self.program)
        """The most seeds. Importance sampling gets more, if it has failed for want of them."""

    @classmethod
    def suits(cls, local: Local, wishes: Wishes) -> bool:
        """See `Search`."""
        return wishes.weigh

    @property
    def least(self) -> float:  # type: ignore[override]
        """See `Search`."""
        if self._weigher is not None:
            return 0.0
        return _IMPORTANCE_WORK if self._failures < _ATTEMPTS else _LADDERS_WORK

    def step(self, demand: Demand) -> bool:
        """One stage of setting up, or one round."""
        self.close()
        if (self._precise and not demand.in_doubt) or demand.work < self.least:
            return False
        if self._weigher is None:
            self._weigher = self._begun()
        self._weigher.step(demand.work)
        self._judge()
        return True

    def close(self) -> None:
        """See whether what the other searches have met since the last time upsets the result."""
        samples, nodes = self.database.samples, self.database.minima.nodes
        now = (len(nodes.x), samples.effort.steps)
        if len(self._seeds) and now[0] > self._reviewed[0] and self._overlooked():
            self._drop(0 if Importance.suits(self.program) else _ATTEMPTS)
        if isinstance(self._weigher, Importance) and now != self._reviewed:
            self._weigher.witness(samples.visited.x, nodes.x[self._reviewed[0] :])
            self._judge()
        self._reviewed = now

    def cover(self, coverage: Coverage) -> Coverage:
        """See `Search`."""
        return coverage._replace(weighing=not self._precise)

    def publish(self) -> None:
        """See `Search`."""
        minima, own = self.database.minima, self._result()
        runs = [run for run in (self._earlier, own) if run is not None]
        thermal = (
            Thermal.pooled(runs, self._temperature) if len(runs) > 1 else next(iter(runs), None)
        )
        low = minima.ranked[: self._count]
        if thermal is not None and own is not None and np.any(low >= self._reviewed[0]):
            thermal = thermal._replace(mixed=False)
        self.database.samples.thermal = thermal

    def resume(self, tuning: dict) -> None:
        """At another temperature it begins afresh."""
        if tuning["_temperature"] == self._temperature:
            super().resume(tuning)

    def _begun(self) -> Importance | Weigher:
        if self._failures >= _ATTEMPTS:
            self._count = partition.seed_count(self.program)
        order, samples = self._heaviest_first(), self.database.samples
        samples.pooled = samples.undecided = 0
        arguments = (self.database, self._temperature, self.rng, order)
        weigher = (
            Importance(*arguments, self._count)
            if self._failures < _ATTEMPTS
            else Weigher(*arguments)
        )
        self._seeds = order[: self._count]
        if self.local.gaussian_dim and isinstance(weigher, Weigher):
            self._weights(self._seeds)
        return weigher

    def _result(self) -> Thermal | None:
        """It is unsettled if the masses could be off by the samples whose basins are undecided, or
        if some are far below what their own wells hold."""
        thermal, samples = self._weigher.result() if self._weigher else None, self.database.samples
        if thermal is None or not thermal.mixed:
            return thermal
        roots = self.database.minima.nodes.root
        mass = thermal.mass(roots, self._temperature)
        doubted = mass.share[-1] * samples.undecided / max(samples.pooled, 1)
        nodes, missed = self._harmonic[roots[self._harmonic] == self._harmonic], 0.0
        if len(nodes):
            logs = self._log_wells(nodes) - thermal.totals(self._temperature).log_z.value
            wells = np.exp(logs.clip(max=0))
            missed = wells[wells > _SHORTFALL * mass.share[nodes]].sum()
        mixed = bool(doubted <= _UNDECIDED and missed <= _MISSED)
        return thermal._replace(mixed=mixed, undecided=float(doubted))

    def _log_wells(self, nodes: np.ndarray) -> np.ndarray:
        """What each one's Gaussian holds below its lowest saddle, or else within two deviations."""
        from scipy.special import gammainc  # Slow to import.

        table, every = self.database.edges.table, self.database.minima.nodes
        saddles, dim = np.full(len(every.x), np.inf), self.local.geometry.dim
        np.minimum.at(saddles, every.root[table.ends], table.heights[:, None])
        depths = (saddles - every.energy)[nodes] / self._temperature
        sure = np.isin(saddles[nodes], table.heights[table.verified])
        below = gammainc(dim / 2, np.where(sure, depths, partition.HARMONIC_RISE).clip(0))
        with np.errstate(divide="ignore"):
            return self._log_masses[nodes] + np.log(below)

    def _judge(self) -> None:
        weigher, temperature = self._weigher, self._temperature
        assert weigher is not None
        if isinstance(weigher, Importance) and weigher.failed:
            same = np.isin(self._heaviest_first()[: self._count], self._seeds).all()
            self._drop(0 if self._more_seeds() else _ATTEMPTS if same else self._failures + 1)
        elif (thermal := self._result()) is not None:
            thermal = thermal.relabel(self.database.minima.nodes.root)
            mass = thermal.mass(measured(self.database, self.wishes), temperature)
            self._precise = (
                variation(mass.error[mass.share > _SLIGHT]) <= _MASS_VARIATION
                and thermal.totals(temperature).log_z.error <= _LOG_Z_ERROR
                and thermal.settled(temperature)
            )
            if self._earlier is not None and not self._earlier.mixed:
                self._earlier = None

    def _more_seeds(self) -> bool:
        """Allow them, if the mass is spread over too many minima, but not over too many even so."""
        most = partition.seed_count(self.program, _MANY)
        logs = self._weights(self._heaviest_first()[: _CONSIDERED * most])
        rest = np.logaddexp.accumulate(np.sort(logs))[::-1]
        helps = self._count < np.sum(rest > rest[0] + _MATTERS) <= most
        self._count = most if helps else self._count
        return bool(helps)

    def _drop(self, failures: int) -> None:
        """What it has found serves, unsettled, until there is something newer."""
        latest = self._result() or self._earlier
        self._earlier = latest and latest._replace(mixed=False)
        self._weigher, self._precise, self._failures = None, False, failures
        self.database.samples.supported = False

    def _overlooked(self) -> bool:
        """Whether a minimum that may hold mass would now be among the seeds."""
        count = self._count
        seeds, order = self.database.minima.roots(self._seeds), self._heaviest_first()[:count]
        if not len(new := order[~np.isin(order, seeds)]):
            return False
        old = self._weights(seeds)
        least = max(old.max() + _MATTERS, old.min() + _TIE if len(seeds) == count else -np.inf)
        return bool(self._weights(new).max() > least)

    def _heaviest_first(self) -> np.ndarray:
        """The distinct minima, but for those that are far too high to hold any mass."""
        minima, count = self.database.minima, self._count
        energy = minima.nodes.energy[minima.ranked]
        dim, temperature = self.local.geometry.dim, self._temperature
        hottest = 1 / branches(1 / temperature, dim)[0].min()
        highest = max(temperature * (_HIGHEST + 5 * dim), _HIGHEST_WHEN_HOT * hottest)
        ranked = minima.ranked[energy - energy[0] <= highest]
        if len(ranked) <= count:
            return ranked
        low, rest = np.split(ranked, [_CONSIDERED * count])
        return np.append(low[np.argsort(-self._weights(low), kind="stable")], rest)

    def _weights(self, nodes: np.ndarray) -> np.ndarray:
        x = self.database.minima.nodes.x
        logs = self._log_masses = padded(self._log_masses, len(x), np.nan)
        if len(new := nodes[np.isnan(logs[nodes])]):
            logs[new], harmonic = partition.log_masses(self.local, x[new], 1 / self._temperature)
            self._harmonic = np.append(self._harmonic, new[harmonic])
        return logs[nodes]


def measured(database: Database, wishes: Wishes) -> np.ndarray:
    """For each node, its number among the basins that have to be precise, or -1."""
    listed = database.listed()
    listed = listed[:_MEASURED] if np.isfinite(wishes.patience) else listed
    labels = np.full(len(database.minima.nodes.x), -1)
    labels[listed] = np.arange(len(listed))
    return labels[database.owners()]


def variation(error: np.ndarray) -> float:
    """The total variation that errors of this size stay below, nearly always."""
    return float(0.4 * error.sum() + 1.2 * np.linalg.norm(error))
