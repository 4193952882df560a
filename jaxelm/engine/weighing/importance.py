"""A ladder with no rungs: importance sampling from a `Mixture`. If it fails, ladders take over.

Draws cannot show mass that the mixture misses, so they are held to some `witnesses`. Unless the
hottest temperature fills the space, those include Hamiltonian chains that fall from above.
"""

import numpy as np

from jaxelm.engine.database import Database
from jaxelm.engine.runtime.program import Program
from jaxelm.engine.weighing import partition
from jaxelm.engine.weighing.frames import MOST_DENSE, frame_of, recentred
from jaxelm.engine.weighing.hamiltonian import Hamiltonian
from jaxelm.engine.weighing.ladders import branches
from jaxelm.engine.weighing.mixture import Mixture, log_sum
from jaxelm.engine.weighing.proposal import Drawn, Proposal
from jaxelm.engine.weighing.weigher import beside_minima, label
from jaxelm.engine.weighing.witnesses import CHAINS, Witnesses
from jaxelm.kernels.cells import Frame
from jaxelm.landscape.internal import Census, Points, Thermal

_TRIAL, _FITS = 4096, 4
"""Draws for each fit, and the most fits."""
_MOST_ADDED, _MOST_FITS, _CLEAN = 8, 14, 2**14
"""After a fit, so many draws that weigh far too much get laws of their own. There are then up to so
many fits, until so many draws in a row have needed none."""
_GOOD, _USABLE = 0.3, 0.04
"""Effective draws at the map's temperature, as a share of all: enough, and the least in the end.
Each fit is expected to double it."""
_FIRST_ROUND, _ROUND_GROWTH, _ROUND_ENTRIES = 2**14, 1.0, 2**24
"""A later round adds that share of the draws so far, and holds at most so many numbers."""
_FIRST_LABELS, _FEWEST_LABELS, _MOST_LABELLED = 48, 16, 0.25
"""Draws that descend in each group: in the first round; however dear descents are; and at most, as
a share of a round."""
_SAMPLES = 50_000
"""The most in a round. Once so many are stored, ever fewer are taken, to bound memory."""
_SELECTION = (0.55, 0.35, 0.1)
"""They are chosen by their weights at the map's temperature, by those at the others, and evenly
among the minima. Another temperature gets the more, the more wells share its mass."""
_HEAVIEST, _HEAVIEST_ELSEWHERE = 0.01, 0.3
"""The most that one point may weigh, as a share of Z: at the map's temperature, and at another."""
_NEEDED = 2
"""Of the hotter temperatures, and of the colder. Those beyond only decide the range."""
_MOST_DRAWS = 2**20
"""A point's share falls as draws are added. If so many would not do, ladders are cheaper."""
_OVERLAP = 0.05
"""A density that shares so much of its mass with the wide law fills the space."""
_FEW_DIMENSIONS = 32
"""In more, a fit's draws are too few to move a law."""
_WIDE = 3.0
"""In the free chart: about a uniform law's deviation."""
_OFF_CENTRE = 1e-3
"""The share of the way from the lowest minimum to a generic point."""


class Importance:
    """Weighs the basins at one temperature and at some around it, unless it has `failed`."""

    @staticmethod
    def suits(program: Program) -> bool:
        """Whether it is worth a try."""
        geometry = program.geometry
        return not (geometry.discrete or geometry.dim > MOST_DENSE or program.hooks.loose)

    def __init__(
        self,
        database: Database,
        temperature: float,
        rng: np.random.Generator,
        nodes: np.ndarray,
        seeds: int,
    ) -> None:
        """`nodes` are the distinct minima, with those first that may hold most mass. So many
        `seeds` get laws of their own."""
        self._database, self._rng = database, rng
        self._program = program = database.local.program
        self._minima: np.ndarray
        self._rounds: list[Census] = []
        self._kept: Points | None = None
        self._draws = 0
        copies = partition.count_images(program, rng)
        if copies is None:
            self.failed = True
            return
        self._copies, self._mover = copies, Hamiltonian(program)
        hot, cold = branches(1 / temperature, program.geometry.dim)
        self._betas = np.concatenate([[1 / temperature], hot, cold])
        self._log_sums = np.full((len(self._betas), self._mover.width), -np.inf)
        """Of the weights, by temperature and group."""
        self._log_heaviest = np.full(len(self._betas), -np.inf)
        self._covered = self._betas
        self._witnesses = Witnesses(database, 1 / temperature, rng)
        self._log_mean = np.inf
        """Of the last fit's weights."""
        self._excess = np.inf
        """How many times too much the heaviest point weighs."""
        with np.errstate(all="ignore"):  # Draws from far in the tails overflow.
            self._begin(database.minima.nodes.x[nodes], seeds)
        self.failed = self._fitted = False
        self._fits, self._clean = 0, np.inf
        """The second counts the draws in a row of which none weighed too much."""

    def step(self, work: float = np.inf) -> None:
        """One fit, or else one round. Either may show that the mixture has `failed`."""
        if self.failed:
            return
        if not self._fitted:
            with np.errstate(all="ignore"):
                self._fit()
            return
        groups, geometry = self._mover.width, self._program.geometry
        count = min(_ROUND_GROWTH * self._draws, work, _ROUND_ENTRIES / geometry.size)
        count = int(max(count, _FIRST_ROUND)) // groups
        labelled = _FIRST_LABELS * 2 ** len(self._rounds) * count * groups // _FIRST_ROUND
        effort = self._database.samples.effort
        affordable = work * effort.descents / (groups * effort.evaluations + 1)
        labelled = min(labelled, max(affordable, _FEWEST_LABELS)) if effort.descents else labelled
        stored = sum(len(cells.node) for cells in self._rounds)
        labelled = min(labelled, _SAMPLES**2 / (groups * max(stored, _SAMPLES)))
        with np.errstate(all="ignore"):
            u, law, behind = self._mixture.draw(groups, count, self._rng)
            points = self._proposal.weighed(u, behind)
            logs = self._log_weights(points)
            x, cells = self._labelled(points, law, logs, min(labelled, _MOST_LABELLED * count))
            new = Points(beside_minima(self._database, x, cells.node), *cells[1:])
            self._kept = Points.thinned([self._kept, new], 1 / self._betas[0])
            self._rounds.append(cells)
            self._draws += len(u)
            sums = np.nan_to_num(log_sum(logs.reshape(len(logs), groups, count)), nan=-np.inf)
            self._log_sums = np.logaddexp(self._log_sums, sums)
            self._log_heaviest = np.maximum(self._log_heaviest, logs.max(axis=1))
        self._judge()

    def witness(self, visited: np.ndarray, minima: np.ndarray) -> None:
        """Hold the draws to some points that chains have visited, and to some new minima."""
        if self.failed:
            return
        if len(minima):
            with np.errstate(all="ignore"):
                minima = self._mover.inside(minima, self._betas[0])
        if not self._fitted:
            self._minima = np.concatenate([self._minima, minima])
        elif len(visited) or len(minima):
            self._note_heaviest(minima, visited)
        if self._draws:
            self._judge()

    def result(self) -> Thermal | None:
        """The samples so far by the database's nodes, if there has been a round.

        Each group is scaled to its own Z, which rests on far more draws than were labelled.
        """
        if not self._rounds:
            return None
        cells, groups = Census.join(self._rounds), self._mover.width
        logs = cells.log_volume - self._betas[0] * cells.energy
        with np.errstate(divide="ignore"):
            sums = np.log(np.bincount(cells.group, np.exp(logs - logs.max()), groups)) + logs.max()
        scale = self._log_sums[0] - sums + np.log(self._copies / self._draws)
        return Thermal(
            cells=cells._replace(log_volume=cells.log_volume + scale[cells.group]),
            groups=np.full(groups, 1 / groups),
            coldest=float(1 / self._covered.max()),
            hottest=float(1 / self._covered.min()),
            log_size=self._program.geometry.log_size(),
            mixed=bool(self._excess <= 1),
            points=self._kept,
            laws=self._proposal.laws(),
        )

    @property
    def _proposal(self) -> Proposal:
        return Proposal(self._mover, self._mixture, self._home)

    def _judge(self) -> None:
        with np.errstate(all="ignore"):
            shares = np.exp(self._log_heaviest - log_sum(self._log_sums))
        outwards = np.maximum.accumulate(shares[1:].reshape(2, -1), axis=1) / _HEAVIEST_ELSEWHERE
        self._excess = np.maximum(shares[0] / _HEAVIEST, outwards[:, :_NEEDED].max())
        self._covered = self._betas[np.append(True, outwards <= 1)]
        self.failed = not self._excess <= max(1, _MOST_DRAWS / self._draws)

    def _note_heaviest(self, minima: np.ndarray, visited: np.ndarray) -> None:
        with np.errstate(all="ignore"):
            heaviest = self._witnesses.heaviest(self._proposal, self._log_mean, minima, visited)
        self._log_heaviest[0] = max(heaviest, self._log_heaviest[0])

    def _begin(self, minima: np.ndarray, count: int) -> None:
        program, mover, beta = self._program, self._mover, self._betas[0]
        minima = mover.inside(minima, beta)
        self._home = minima[0] + _OFF_CENTRE * (program.reference - minima[0])
        self._minima = minima = program.align(minima, self._home)
        frames = self._frames_at(seeds := minima[:count])
        mover.use(frames[:1])
        centres = np.array([frame.centre for frame in frames])
        heights = mover.points(centres)[1] - self._betas[:, None] * program.evaluate(seeds)
        if program.geometry.dim > _FEW_DIMENSIONS:
            frames[:_MOST_ADDED] = map(self._recentred, frames[:_MOST_ADDED])
        wide = frame_of(0 * centres[0], _WIDE * mover.unit_axes(), mover.angles)
        self._mixture = Mixture.harmonic(frames, heights, self._betas, wide)

    def _recentred(self, frame: Frame) -> Frame:
        """With the curvature at its new centre."""
        mover, beta = self._mover, self._betas[0]

        def energies(u: np.ndarray) -> np.ndarray:
            return self._program.evaluate(mover.points(u)[0])

        moved = recentred(frame, energies, lambda u: beta * mover.forces(u), self._rng)
        return frame if moved is frame else self._frames_at(mover.points(moved.centre[None])[0])[0]

    def _frames_at(self, x: np.ndarray) -> list[Frame]:
        zoom = float(self._database.local.rule.zoom)
        return partition.frames_at(self._mover, x, zoom, self._betas[0])

    def _fit(self) -> None:
        """Try the mixture on some draws, and unless it serves, fit it to them."""
        fit, mixture = self._fits + 1, self._mixture
        count = _FIRST_ROUND if fit > _FITS else _TRIAL
        u, _, behind = mixture.draw(1, count, self._rng)
        by_law = mixture.log_densities(u)
        logs = self._log_weights(points := self._proposal.weighed(u, behind, by_law))
        weights = np.exp(logs - log_sum(logs)[:, None])
        heavy, others = np.split(np.argsort(-weights[0]), [_MOST_ADDED])
        heavy = heavy[weights[0, heavy] * count > _HEAVIEST * _TRIAL]
        clean = 0 if len(heavy) else self._clean + count
        shares, self._log_mean = _effective(weights), log_sum(logs[0]) - np.log(count)
        good = fit >= _FITS or (shares[0] >= _GOOD and shares.min() >= _USABLE)
        if not _effective(weights[0, others]) >= _USABLE / 2 ** max(_FITS - fit, 0):
            label(self._database, points.x[heavy])  # They may lie in a basin that is not known.
            self.failed = True
        elif (good and clean >= _CLEAN) or fit > _MOST_FITS:
            overlap = np.minimum(np.exp(by_law[-1] - mixture.log_density(by_law)), 1)
            self._let_chains_fall(weights[np.argmin(self._betas)] @ overlap < _OVERLAP)
            self._fitted = True
        else:
            frames = self._frames_at(points.x[heavy]) if len(heavy) else []
            self._mixture = mixture.fitted(u, by_law, weights).extended(frames, weights[0, heavy])
            self._proposal.charge(count)
        self._fits, self._clean = fit, clean

    def _let_chains_fall(self, from_above: bool) -> None:
        """They need not, if the hottest temperature fills the space."""
        met, beta = [self._database.samples.visited.x], self._betas[0]
        if from_above:
            high = partition.high_points(self._mover, self._minima, beta, CHAINS, self._rng)
            met += list(partition.quenched(self._mover, high, beta, self._rng))
        self._note_heaviest(self._minima, np.concatenate(met))

    def _log_weights(self, points: Drawn) -> np.ndarray:
        """By temperature and point."""
        return self._proposal.log_weights(points, self._betas)

    def _labelled(
        self, points: Drawn, law: np.ndarray, logs: np.ndarray, count: float
    ) -> tuple[np.ndarray, Census]:
        """About so many draws of each group, at even steps of their chances. As they are in order
        of their wells and energies, that adds little to the error of a mass."""
        weights, groups = np.exp(logs - log_sum(logs)[:, None]), self._mover.width
        own = np.append(self._mixture.temperature == 0, False)[law] & np.isfinite(points.energy)
        even = own / np.bincount(law, own)[law].clip(1)
        needs = np.array([np.sqrt(np.bincount(points.well, w)).sum() for w in weights[1:]])
        others = needs @ weights[1:] / needs.sum()
        odds = np.dot(_SELECTION, [weights[0], others, even / even.sum()])
        chances = np.minimum(count * groups * np.nan_to_num(odds), 1)
        order = np.lexsort(np.reshape([points.energy, points.well], (2, groups, -1)))
        order += order.shape[1] * np.arange(groups)[:, None]
        marks = self._rng.random((groups, 1)) + np.cumsum(chances[order], axis=1)
        rows = order[np.diff(np.floor(marks), axis=1, prepend=0) > 0]
        return points.x[rows], Census(
            group=(rows // marks.shape[1]).astype(np.int32),
            node=label(self._database, points.x[rows]).astype(np.int32),
            energy=points.energy[rows],
            log_volume=points.log_volume[rows] - np.log(chances[rows]),
        )


def _effective(weights: np.ndarray) -> np.ndarray:
    """As a share of the draws."""
    return weights.sum(axis=-1) ** 2 / np.sum(weights**2, axis=-1) / weights.shape[-1]
