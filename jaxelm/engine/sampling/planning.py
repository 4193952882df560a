"""The moves of a round, and how it is tallied."""

import dataclasses
from typing import Any

import numpy as np

from jaxelm.engine.database import Database
from jaxelm.engine.local.stationary import coordinates
from jaxelm.engine.runtime.rows import padded
from jaxelm.engine.runtime.sizes import Layout, power_of_two
from jaxelm.engine.sampling.benches import SAMPLES, ChainState
from jaxelm.engine.sampling.census import Reweighting
from jaxelm.engine.sampling.habits import Habits
from jaxelm.engine.sampling.scouts import SIZES, Scouts
from jaxelm.engine.sampling.tables import Tables
from jaxelm.engine.sampling.tuning import Tuning
from jaxelm.engine.sampling.weights import Learner
from jaxelm.kernels.bins import Weights
from jaxelm.kernels.chains import JUMP, KICK, ORBIT, OWN, START, UNIFORM, WALK
from jaxelm.kernels.proposals import Kicks, Plan
from jaxelm.kernels.tallies import Scheme
from jaxelm.kernels.walks import Gait
from jaxelm.spaces.geometry import Geometry

_CHANCES = {WALK: 0.3, JUMP: 0.25, UNIFORM: 0.15, START: 0.15}
_GOLDEN = (np.sqrt(5) - 1) / 2
_BLIND = 5
"""Uniform points are so many times as likely while the run waits for them."""
_ADAPTIVE_CHANCE, _GOOD_SUCCESS = 0.2, 0.1
"""Orbits and the problem's own moves have the first chance while the second share of them is
accepted, and never less than half of it."""
_KICK_ENTRIES, _KICK_SOURCES = 2**16, (32, 4096)
"""Coordinates of the minima that a round kicks from, and limits on their number."""


@dataclasses.dataclass
class WangLandauState:
    """The chains, their shared weights, and the slots that tie both to the database."""

    rng: np.random.Generator
    layout: Layout
    chains: ChainState
    listed: np.ndarray
    """The node in each slot."""
    learner: Learner
    tuning: Tuning
    scouts: Scouts
    census: Reweighting
    hits: np.ndarray
    """See `Coverage`."""
    steps: int = 0
    turns: int = 0
    ticks: int = 0
    """With `steps` and `turns`, since these chains began."""
    pace: float = 0.0
    """The work of a step in the last round."""


def weights_of(learner: Learner, slots: int) -> Weights:
    """Slots that are not in use weigh as the pool does."""
    table: Any = padded(learner.table, slots + 1, learner.table[-1])
    return Weights._make([learner.ladder, learner.trend, table])


def make_plan(
    state: WangLandauState,
    database: Database,
    habits: Habits,
    tables: Tables,
    weights: Weights,
    turns: int,
    rows: int,
    blind: bool,
) -> Plan:
    """For so many turns, in a table with `rows` for them; see `Demand` for `blind`."""
    rng, tuning = state.rng, state.tuning
    witnesses = database.minima.witnesses(state.listed)
    chances = _ADAPTIVE_CHANCE * np.clip(tuning.success / _GOOD_SUCCESS, 0.5, 1)
    chances[list(_CHANCES)] = list(_CHANCES.values())
    chances[UNIFORM] *= _BLIND if blind else 1
    chances[ORBIT] *= tables.anchored and habits.smooth
    chances[JUMP] *= tables.anchored
    home = _home(database)
    if database.local.program.hooks.starts is None:
        chances[START] = chances[UNIFORM] * (1 - home[1].prod()) / 2
    chances[KICK] = habits.smooth and state.scouts.chance(
        witnesses, tuning.descent_length / tuning.kick_length
    )
    # Turns may be few, so the golden ratio deals out the moves. Their order must be random: a slow
    # descent delays its chain, and in a fixed order would thus decide the chain's next move.
    marks = rng.permutation(_GOLDEN * (state.turns + 1 + np.arange(turns)) % 1)
    marks = padded(np.append(0, marks), rows + 1)
    kinds = np.searchsorted(np.cumsum(chances), marks * chances.sum(), side="right")
    own = np.maximum(kinds - OWN, -1)
    own[kinds == KICK] = state.scouts.choose_proposals(rng, int(np.sum(kinds == KICK)))
    lengths = habits.walk_lengths(tuning.descent_length, tuning.hop_success)
    return Plan._make(
        [
            weights,
            state.learner.table.min(axis=0),
            tables.anchors,
            Gait._make([lengths, tuning.log_strides]),
            _kicks(state, database, habits, witnesses),
            home,
            np.column_stack([kinds, own, 1 + SIZES + own]).astype(np.int32),
            rng.integers(2**32, size=2, dtype=np.uint32),
        ]
    )


def make_scheme(
    state: WangLandauState,
    database: Database,
    habits: Habits,
    tables: Tables,
    weights: Weights,
    turns: int,
) -> Scheme:
    """For a round of so many turns."""
    steps = turns * state.layout.rows
    sampled = state.rng.choice(steps, min(steps, SAMPLES), replace=False)
    return Scheme._make(
        [
            weights,
            tables.known,
            np.float64(database.minima.ceiling + database.local.window),
            np.float64(database.max_energy),
            np.float64(habits.bands),
            np.float64(database.local.grains[-1]),
            state.rng.integers(2**63, dtype=np.uint64),
            padded(sampled.astype(np.int32), SAMPLES, -1),
        ]
    )


def _home(database: Database) -> np.ndarray:
    """See `Plan`. In many dimensions, a region that has grown would seldom be sampled there."""
    region, given = database.local.geometry, Geometry(database.local.program.problem.space)
    free, now, wanted = region.open_sides().any(axis=0), region.corners(), given.corners()
    factor = np.divide(
        np.ptp(wanted, axis=0), np.ptp(now, axis=0), np.ones(region.size), where=free
    )
    return np.stack([np.where(free, wanted[0] - factor * now[0], 0), factor])


def _kicks(
    state: WangLandauState, database: Database, habits: Habits, witnesses: np.ndarray
) -> Kicks:
    geometry, layout = database.local.geometry, state.layout
    wanted = min(_KICK_ENTRIES / geometry.size, 4 * layout.sweep * layout.rows)
    count = power_of_two(wanted, *_KICK_SOURCES) if habits.smooth else 1
    points = np.zeros((count, geometry.size), geometry.dtype)
    coords = np.zeros((count, geometry.dim))
    if not (habits.smooth and len(state.listed)):
        return Kicks._make([points, coords, np.zeros(count), np.zeros((count, 2), np.int32)])
    ranks, ways, lengths = state.scouts.draw(state.rng, witnesses, count, database.local.rule.zoom)
    nodes, which = np.unique(state.listed[ranks], return_inverse=True)
    points = database.minima.nodes.x[nodes]
    coords = coordinates(database.local.program, points)
    labels = np.column_stack([nodes[which], ways]).astype(np.int32)
    return Kicks._make([points[which], coords[which], lengths, labels])
