"""Gather the evidence for a verdict, and follow the map from check to check."""

import dataclasses

import numpy as np

from jaxelm.engine.database import Database
from jaxelm.engine.run.judge import Evidence, Halves, Listed, Verdict, met_by_half
from jaxelm.engine.run.mixing import classical_scaling, gelman_rubin
from jaxelm.engine.runtime.rows import padded
from jaxelm.engine.search.interface import Coverage
from jaxelm.kernels.chains import GROUPS

_COMPARED, _DRAWN = 128, 32
"""The lowest minima on which the halves are compared, and whose barriers a map keeps to draw."""
_LEAST_SAMPLES = 8
_EMBEDDING = 3
"""Dimensions in which the halves' samples are compared."""


@dataclasses.dataclass
class History:
    """The checks so far."""

    barrier: np.ndarray
    changed_at: np.ndarray
    """With `barrier`: each node's when it last changed, and the step of that."""
    steps: np.ndarray
    minima: np.ndarray
    distance: np.ndarray
    halves: np.ndarray
    """With the three before it; see `Trace`."""

    @classmethod
    def empty(cls) -> "History":
        """Before the first check."""
        real, whole = np.zeros(0), np.zeros(0, int)
        return cls(real, real, whole, np.zeros((0, 2), int), real, np.zeros((2, 0, 0)))

    def note_barriers(self, barrier: np.ndarray, steps: int, slack: np.ndarray) -> None:
        """Date each node's barrier."""
        old = padded(self.barrier, len(barrier), np.nan)
        same = np.isclose(barrier, old, 0, np.nan_to_num(slack, posinf=0))
        self.changed_at = np.where(same, padded(self.changed_at, len(barrier)), steps)
        self.barrier = np.where(same, old, barrier)

    def note_check(self, evidence: Evidence, verdict: Verdict) -> None:
        """Add a check."""
        self.steps = np.append(self.steps, evidence.steps)
        self.minima = np.vstack([self.minima, met_by_half(evidence.listed.sighted).sum(axis=1)])
        self.distance = np.append(self.distance, verdict.distance)
        self.halves = evidence.halves.barriers[:, :_DRAWN, :_DRAWN]


def gather(
    database: Database, visits: np.ndarray, target: np.ndarray, coverage: Coverage, history: History
) -> Evidence:
    """The evidence now, with the chains' recent visits and their target."""
    minima, edges, effort = database.minima, database.edges, database.samples.effort
    nodes, rows, candidates = minima.nodes, database.listed(), database.candidates
    barriers = edges.escapes()
    history.note_barriers(barriers, effort.steps, database.slack(barriers))
    # When every state has been checked, no basin is too small to have been met.
    sighted = (nodes.sighted[:, None] >> np.arange(GROUPS) & 1 > 0) | coverage.exhaustive
    closed = np.ones(len(nodes.x), bool) if coverage.closed is None else coverage.closed
    columns = (nodes.energy, nodes.found_at, sighted, barriers, history.changed_at)
    known = edges.verified() | edges.settled()
    if database.min_depth:  # A bound will do; in a discrete space, if both halves come near it.
        near = padded(edges.agreed, len(known), np.inf) <= barriers + 2 * database.slack(barriers)
        known |= np.isfinite(barriers) & (near | (not coverage.proves))
    checks = (known, edges.proven(), closed)
    hits = np.bincount(nodes.root, padded(coverage.hits, len(nodes.x)), len(nodes.x))
    if database.min_depth:
        uniform = database.samples.uniform.relabel(database.owners())
        hits = np.bincount(uniform.node + 1, np.exp(uniform.log_volume), len(nodes.x) + 1)[1:]
    listed = Listed(*(column[rows] for column in (*columns, *checks, hits)))
    return Evidence(
        listed=listed,
        halves=_halves(database, rows[:_COMPARED], met_by_half(listed.sighted[:_COMPARED])),
        coverage=coverage,
        steps=effort.steps,
        enough=database.enough,
        visits=visits,
        target=target,
        gelman_rubin=_gelman_rubin(database),
        window=database.local.window,
        cutoff=database.cutoff(),
        ceiling=minima.ceiling,
        lowest_lost=minima.lowest_lost,
        lowest_waiting=candidates.points.energy[database.waiting(np.inf)].min(initial=np.inf),
        walls=effort.nonfinite > 0,
        blocked=minima.blocked,
        coarse=database.min_depth > 0,
    )


def _halves(database: Database, rows: np.ndarray, met: np.ndarray) -> Halves:
    nodes = database.minima.nodes
    numbers = database.edges.numbering()[rows]
    barriers = np.full((2, len(rows), len(rows)), np.nan)
    for half, tree in enumerate(database.edges.half_trees() if len(rows) else []):
        both = np.outer(met[half], met[half])
        barriers[half][both] = tree.restrict(numbers).matrix(nodes.energy[rows])[both]
    features = nodes.features[rows]
    gaps = np.array([np.linalg.norm(features - one, axis=1) for one in features])
    return Halves(gaps.reshape(len(rows), len(rows)), barriers)


def _gelman_rubin(database: Database) -> float:
    visited = database.samples.visited
    if len(visited.x) < _LEAST_SAMPLES:
        return np.nan
    features = database.local.program.fingerprint(visited.x)
    return gelman_rubin(classical_scaling(features, _EMBEDDING), visited.group % 2)
