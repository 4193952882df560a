"""What the database and the chains' tuning learn from a round's harvest."""

import numpy as np

from jaxelm.engine.database import Database
from jaxelm.engine.database.samples import Samples, Visited
from jaxelm.engine.runtime.budget import Spent
from jaxelm.engine.runtime.rows import concatenate, padded, take
from jaxelm.engine.sampling import scouts
from jaxelm.engine.sampling.harvest import Finds, Harvest
from jaxelm.engine.sampling.planning import WangLandauState
from jaxelm.engine.sampling.tables import Tables
from jaxelm.kernels.bins import LEVELS, POOL, Ladder
from jaxelm.kernels.chains import FIRST_STRAY, JUMP
from jaxelm.kernels.tallies import floor_of, tag_of
from jaxelm.landscape.internal import Census

_VISITED, _OLDEST, _AGEING = 192, 4, 6
"""Points are kept for each unit of age, up to the oldest. A round ages them by so many times its
share of the run, so they span the later half. The last few rounds would be too much alike."""
_UNDECIDED = 0.1
"""If this share of a round's descents are left unverified, its samples do not count."""


def identify(database: Database, found: Harvest) -> tuple[np.ndarray, bool]:
    """The node of each stray; and whether nearly all were decided."""
    ends, local = found.strays, database.local
    if not len(ends.x):
        return np.zeros(0, int), True
    stray = found.finds.label <= FIRST_STRAY
    counts = np.bincount(FIRST_STRAY - found.finds.label[stray], found.finds.number[stray])
    lost = database.minima.lost
    try:
        ends = local.descend(ends.x) if local.program.float32 else ends
        nodes = database.identify(ends, counts)
    except Spent:
        with local.program.budget.overtime():
            nodes = database.minima.recognise(ends)
    left = counts[(nodes == POOL) & (ends.energy <= database.cutoff())].sum()
    left -= database.minima.lost - lost
    return nodes, left <= _UNDECIDED * found.moves.descents.sum()


def take_in(
    database: Database,
    state: WangLandauState,
    found: Harvest,
    strays: np.ndarray,
    known: int,
    tables: Tables,
    sound: bool,
) -> None:
    """Learn from a round. `known` nodes and the `tables` are as they were before it. Unless it
    is `sound`, its samples would count for the pool what belongs to a basin."""
    learner, moves, bands = state.learner, found.moves, state.census.bands
    minima, samples = database.minima, database.samples
    # Negative labels count from the end: the pool's, and before it the strays'.
    node_of = minima.roots(np.concatenate([np.arange(known), strays[::-1], [POOL]]))
    row_of = padded(np.minimum(tables.slot_of, len(state.listed)), len(node_of), len(state.listed))

    places = found.places
    node = node_of[places.label]
    row = np.where(places.pooled, len(state.listed), row_of[places.label])
    bins = row * LEVELS + np.minimum(places.band // bands, LEVELS - 1)
    # Rounding must leave no cell below its minimum.
    bottom = np.append(minima.nodes.energy, -np.inf)[node]
    energy = np.maximum(floor_of(learner.ladder) + places.rise, bottom)
    weight = learner.table.ravel()[bins] + np.log(places.number)
    cells = Census(places.group.astype(np.int32), node.astype(np.int32), energy, weight)
    count = int(found.flux.sum())
    if count and (sound or not state.census.samples):
        state.census.add(count, cells, learner.ladder, learner.trend)
    uniform = _uniform(database, learner.ladder, found.finds, node_of)
    hits = np.bincount(uniform.node + 1, np.exp(uniform.log_volume), len(minima.nodes.x) + 1)
    state.hits = padded(state.hits, len(hits) - 1) + hits[1:]
    if sound:
        samples.note_uniform(uniform, database.max_energy)

    effort = samples.effort
    state.steps += count
    state.ticks += found.ticks
    effort.steps += count
    effort.descents += int(moves.descents.sum())
    effort.evaluations += int(moves.evaluations.sum() + moves.tried.sum())
    effort.capacity += found.ticks * state.layout.lanes + int(moves.tried.sum())
    effort.nonfinite += int(moves.nonfinite.sum())
    if count:
        _note_finds(database, state, found.finds, node_of)
        _note_visited(samples, state, found)
        visits = np.bincount(bins, places.number, learner.table.size).reshape(-1, LEVELS)
        learner.learn(visits, found.flux, moves.accepted[JUMP:].sum(axis=(0, 1)))
        state.tuning.learn(moves)
    crossings = found.crossings._replace(nodes=node_of[found.crossings.nodes])
    a, b = crossings.nodes.T
    database.note_crossings(take(crossings, np.flatnonzero((a != b) & (np.minimum(a, b) != POOL))))


def _uniform(database: Database, ladder: Ladder, finds: Finds, node_of: np.ndarray) -> Census:
    """Of a uniform point's energy, it only matters on which side of `max_energy` it lies."""
    drawn = take(finds, np.flatnonzero(finds.drawn))
    below = min(ladder.base, database.max_energy - ladder.width)
    energy = np.where(drawn.above, database.max_energy + ladder.width, below)
    node = node_of[drawn.label].astype(np.int32)
    return Census(np.zeros_like(node), node, energy, np.log(drawn.number))


def _note_finds(
    database: Database, state: WangLandauState, finds: Finds, node_of: np.ndarray
) -> None:
    minima, node, listed = database.minima, node_of[finds.label], database.listed()
    blind = finds.blind & (finds.tag != tag_of(node)) & (node != POOL)
    worth = np.zeros(len(minima.nodes.x) + 1)
    worth[listed] = scouts.worth(minima.witnesses(listed))
    state.scouts.learn(finds.way, finds.number, blind * worth[node])
    minima.sight(node[blind], 1 << finds.group[blind].astype(int))


def _note_visited(samples: Samples, state: WangLandauState, found: Harvest) -> None:
    """Keep a few points from the levels where chains move most freely."""
    mobility = state.learner.mobility()
    mobile = mobility >= min(1, np.median(mobility))
    rows = np.flatnonzero(mobile[state.learner.ladder.level(found.sample_energies)])
    share = min(_AGEING * found.flux.sum() / state.steps, 1)
    rows = state.rng.permutation(rows)[: int(share * _VISITED + state.rng.random())]
    old = samples.visited._replace(age=samples.visited.age + share)
    new = Visited(found.samples[rows], found.sample_groups[rows], 0 * rows)
    samples.visited = concatenate([take(old, old.age < _OLDEST), new])
