"""Equally weighted points from the Boltzmann density, in the whole space or in some basins."""

from collections.abc import Callable

import numpy as np

from jaxelm.engine.database import Database
from jaxelm.engine.runtime.program import Program
from jaxelm.engine.weighing import moves
from jaxelm.engine.weighing.hamiltonian import Hamiltonian
from jaxelm.engine.weighing.moves import Metropolis, Mover
from jaxelm.engine.weighing.partition import frames_at, generic_images
from jaxelm.engine.weighing.proposal import Proposal
from jaxelm.engine.weighing.weigher import Weigher, label
from jaxelm.kernels.tempering import Rungs

_SURPLUS = 2
"""Effective samples for each draw."""
_BATCH, _BATCH_ENTRIES = (2**14, 2**15), 2**22
_SHARE_ERROR = 0.004
"""Of each cell's mass, before draws are shared out among the cells."""
_MOST_WORK, _MOST_ELEMENTS = 2e7, 1e11
"""Evaluations for getting there, and array elements in them."""
_MOST_THINNING = 8
"""Sweeps between draws, which are otherwise about twice those in which a new state arrives."""
_LONGEST_ROUND = 400
_COMMON = 0.05
"""A basin with this share of a cell is drawn by leaving out the cell's other samples."""
_MOSTLY = 0.99
_TIGHTEST = 0.002
"""Clusters are drawn in inverse proportion to their play, down to this quantile of it."""
_CONFINED_CHAINS = 256
_CONFINED_BURN_IN, _CONFINED_THINNING = 60, 10
_CONFINED_STEPS = 3
"""In a discrete space. More would nearly always end outside a small basin."""
_CONFINED_LEAPFROGS = 4
_LENIENCY = 0.2
"""Steps aim at an acceptance that is lower by this, since the basin's edge refuses many."""

Wanted = Callable[[np.ndarray], np.ndarray]
"""Whether points with these nodes are to be drawn."""


def draw_points(
    database: Database,
    temperature: float,
    count: int,
    nodes: np.ndarray | None,
    rng: np.random.Generator,
) -> tuple[np.ndarray, bool]:
    """Points in the basins of some nodes, or anywhere; and whether the sampler had settled.

    They come from what the database has kept of a weighing, and only otherwise from new ladders.
    """
    program, thermal, x = database.local.program, database.samples.thermal, None

    def wanted(found: np.ndarray) -> np.ndarray:
        everywhere = np.ones(found.shape, bool)
        return everywhere if nodes is None else np.isin(database.minima.roots(found), nodes)

    if thermal is not None and thermal.points and thermal.settled(temperature):
        weights = thermal.points.weights(temperature) * wanted(thermal.points.node)
        fitting = thermal.laws and np.array_equal(thermal.laws.corners, program.geometry.corners())
        if thermal.laws and fitting and weights.sum() >= _COMMON:
            proposal = Proposal.of(Hamiltonian(program), thermal.laws)
            among = None if nodes is None else lambda x: wanted(label(database, x))
            x = _from_laws(proposal, temperature, count, among, rng)
        elif _independent(weights) >= count:
            x = thermal.points.x[_resampled(weights, count, rng)]
    settled = True
    if x is None:
        x, settled = _from_ladders(database, temperature, count, nodes, wanted, rng)
    return _spread(program, x, rng) if nodes is None else x, settled


def _spread(program: Program, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Evenly over the images, if they are few. Otherwise the samplers have spread them."""
    geometry, count = program.geometry, len(x)
    if program.known_copies == 1:
        return x
    if program.known_copies and geometry.model:
        seeds = rng.integers(2**31, size=count)
        points = geometry.model.each("shuffled", (count,), seeds, geometry.unravel(x))
        return geometry.ravel(points, (count,), np)
    images = generic_images(program, rng)
    return x if images is None else program.align(x, rng.choice(images, count))


def _independent(weights: np.ndarray) -> int:
    """How many draws some weighted points can give, with hardly any twice."""
    return int(weights.sum() ** 2 / (weights @ weights + np.finfo(float).tiny) / _SURPLUS)


def _resampled(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Rows in a random order, taken at even steps of their weights."""
    order = rng.permutation(len(weights))
    marks = (rng.random() + np.arange(count)) * weights.sum() / max(count, 1)
    return rng.permutation(order[np.searchsorted(np.cumsum(weights[order]), marks)])


def _from_laws(
    proposal: Proposal,
    temperature: float,
    count: int,
    among: Callable[[np.ndarray], np.ndarray] | None,
    rng: np.random.Generator,
) -> np.ndarray:
    """By importance resampling. `among` says which points are wanted."""
    parts: list[np.ndarray] = []
    size = int(np.clip(_BATCH_ENTRIES / len(proposal.home), *_BATCH))
    while (lacking := count - sum(map(len, parts))) > 0:
        with np.errstate(all="ignore"):
            u, _, behind = proposal.mixture.draw(1, size, rng)
            drawn = proposal.weighed(u, behind)
            logs = np.nan_to_num(
                proposal.log_weights(drawn, np.array([1 / temperature]))[0], nan=-np.inf
            )
        weights = np.exp(logs - logs.max())
        most = lacking if among is None else 2 * lacking + _CONFINED_CHAINS
        x = drawn.x[_resampled(weights, min(_independent(weights) + 1, most), rng)]
        parts.append(x if among is None else x[among(x)])
    return rng.permutation(np.vstack(parts)[:count])


def _from_ladders(
    database: Database,
    temperature: float,
    count: int,
    nodes: np.ndarray | None,
    wanted: Wanted,
    rng: np.random.Generator,
) -> tuple[np.ndarray, bool]:
    program = database.local.program
    weigher, first = (
        Weigher(database, temperature, rng, database.minima.ranked),
        program.budget.work,
    )
    work = min(_MOST_WORK, _MOST_ELEMENTS / program.hooks.cost)
    while True:
        weigher.step()
        if (thermal := weigher.result()) is None:
            first = program.budget.work
            continue
        settled, shares = thermal.settled(temperature), weigher.shares()
        precise = (shares / shares.sum(axis=0)).std(axis=1).max() <= _SHARE_ERROR * np.sqrt(
            shares.shape[1]
        )
        if (settled and precise) or program.budget.work - first > work:
            break

    inside = np.array([wanted(ledger.nodes_at_target()).mean() for ledger in weigher.ledgers])
    odds = shares.mean(axis=1) * inside
    common = odds * (inside >= _COMMON)
    if nodes is not None and common.sum() <= _MOSTLY * odds.sum():
        # Where a basin is in several pieces, its samples say how many chains each should get.
        met = [_from_cell(weigher, k, 1, wanted, rng) for k in np.flatnonzero(odds).tolist()]
        chances = [np.full(len(x), p / len(x)) for x, p in zip(met, odds[odds > 0], strict=True)]
        starts = database.minima.nodes.x[nodes[:1]]
        if met:
            starts = rng.choice(np.vstack(met), _CONFINED_CHAINS, p=np.hstack(chances) / odds.sum())
        with np.errstate(all="ignore"):
            return _confined(database, starts, 1 / temperature, count, wanted, rng), settled
    counts = rng.multinomial(count, common / common.sum())
    parts = [_from_cell(weigher, k, n, wanted, rng)[:n] for k, n in enumerate(counts) if n]
    return rng.permutation(np.vstack(parts)), settled


def _from_cell(
    weigher: Weigher, cell: int, count: int, wanted: Wanted, rng: np.random.Generator
) -> np.ndarray:
    """At least so many of a cell's states at the target, some sweeps apart."""
    ledger, width = weigher.ledgers[cell], weigher.partition.mover.width
    thinning = int(min(np.ceil(2 * ledger.sweeps / max(ledger.trips.mean(), 1)), _MOST_THINNING))
    share = wanted(ledger.nodes_at_target()).mean()
    geometry = weigher.partition.mover.program.geometry
    parts: list[np.ndarray] = []
    least = np.quantile(np.concatenate([r.samples.log_play[::2] for r in ledger.rounds]), _TIGHTEST)
    while (lacking := count - sum(map(len, parts))) > 0:
        sweeps = thinning * int(min(np.ceil(lacking / (share * width)), _LONGEST_ROUND))
        ((x, found),) = weigher.sample([ledger], sweeps, thinning)
        x = x[wanted(found)]
        parts.append(x[rng.exponential(size=len(x)) >= geometry.log_play(x) - least])
    return np.vstack(parts)


def _confined(
    database: Database,
    starts: np.ndarray,
    beta: float,
    count: int,
    wanted: Wanted,
    rng: np.random.Generator,
) -> np.ndarray:
    """For a basin that the ladders seldom visit: chains that refuse every move out of it."""
    program = database.local.program
    mover: Mover
    if program.geometry.discrete:
        mover = Metropolis(program, _CONFINED_STEPS)
    else:
        mover = Hamiltonian(program, _CONFINED_LEAPFROGS)
        starts = mover.inside(starts, beta)
        bottom = mover.inside(database.local.descend(starts[:1]).x, beta)
        mover.use(frames_at(mover, bottom, float(database.local.rule.zoom), beta))
    rows = _CONFINED_CHAINS // mover.width
    rungs = Rungs(np.zeros(rows, int), np.zeros(rows), np.full(rows, beta), np.full(rows, 0.3))
    chains = mover.at(rungs.cell, np.resize(starts, (rows, mover.width, starts.shape[1])))
    kept = []
    for sweep in range(_CONFINED_BURN_IN + _CONFINED_THINNING * -(-count // _CONFINED_CHAINS)):
        new, _ = mover.move(rungs, chains, rng)
        stayed = np.any(new.x != chains.x, axis=-1)
        before, after = (program.geometry.log_play(c.x[stayed]) for c in (chains, new))
        stayed[stayed] = rng.exponential(size=len(after)) >= after - before
        stayed[stayed] = wanted(label(database, new.x[stayed]))
        chains = moves.chosen(stayed, new, chains)
        if sweep < _CONFINED_BURN_IN / 2:
            rungs = rungs._replace(
                step=moves.adapted(rungs.step, stayed.mean(axis=1) + _LENIENCY, 1)
            )
        if sweep >= _CONFINED_BURN_IN and (sweep + 1) % _CONFINED_THINNING == 0:
            kept.append(chains.x.reshape(_CONFINED_CHAINS, -1))
    return rng.permutation(np.vstack(kept))[:count]
