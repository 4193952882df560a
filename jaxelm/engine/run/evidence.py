"""Gather the evidence for a verdict, and follow the map from check to check."""

import dataclasses

import numpy as np

from jaxelm.engine.atlas import Atlas
from jaxelm.engine.barriers.interface import Coverage
from jaxelm.engine.run.judge import Evidence, Halves, Listed, Verdict, met_by_half
from jaxelm.engine.run.mixing import classical_scaling, gelman_rubin
from jaxelm.engine.runtime.rows import padded
from jaxelm.engine.sampling.interface import ExplorerState, Mixing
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
    """With `barrier`: each node's at the last check, and the step at which it last changed."""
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

    def note_barriers(self, barrier: np.ndarray, steps: int, window: float) -> None:
        """Date each node's barrier."""
        same = np.isclose(barrier, padded(self.barrier, len(barrier), np.nan), 0, 2 * window)
        self.changed_at = np.where(same, padded(self.changed_at, len(barrier)), steps)
        self.barrier = barrier

    def note_check(self, evidence: Evidence, verdict: Verdict) -> None:
        """Add a check."""
        self.steps = np.append(self.steps, evidence.steps)
        self.minima = np.vstack([self.minima, met_by_half(evidence.listed.sighted).sum(axis=1)])
        self.distance = np.append(self.distance, verdict.distance)
        self.halves = evidence.halves.barriers[:, :_DRAWN, :_DRAWN]


def gather(
    atlas: Atlas, explorer: ExplorerState, mixing: Mixing, coverage: Coverage, history: History
) -> Evidence:
    """The evidence now."""
    registry, passes, effort = atlas.registry, atlas.passes, explorer.effort
    nodes, rows = registry.nodes, atlas.listed()
    history.note_barriers(passes.escapes(), effort.steps, atlas.local.window)
    # When every state has been checked, no basin is too small to have been met.
    sighted = np.full((len(nodes.x), GROUPS), coverage.exhaustive)
    for table in (explorer.sighted, coverage.sighted):
        if table is not None:
            node, group = np.nonzero(table)
            sighted[nodes.root[node], group] = True
    closed = np.ones(len(nodes.x), bool) if coverage.closed is None else coverage.closed
    columns = (nodes.energy, nodes.found_at, sighted, history.barrier, history.changed_at)
    checks = (passes.verified() | passes.settled(), passes.proven(), closed)
    listed = Listed(*(column[rows] for column in (*columns, *checks)))
    return Evidence(
        listed=listed,
        halves=_halves(atlas, rows[:_COMPARED], met_by_half(listed.sighted[:_COMPARED])),
        coverage=coverage,
        steps=effort.steps,
        descents=effort.descents,
        visits=mixing.visits,
        target=mixing.target,
        gelman_rubin=_gelman_rubin(atlas, explorer),
        window=atlas.local.window,
        cutoff=atlas.cutoff(),
        ceiling=registry.state.ceiling,
        lowest_lost=registry.state.lowest_lost,
        walls=effort.nonfinite > 0,
        blocked=registry.state.blocked > 0,
    )


def _halves(atlas: Atlas, rows: np.ndarray, met: np.ndarray) -> Halves:
    from scipy.spatial.distance import cdist  # Slow to import.

    nodes = atlas.registry.nodes
    numbers = atlas.passes.numbering()[rows]
    barriers = np.full((2, len(rows), len(rows)), np.nan)
    for half, tree in enumerate(atlas.passes.half_trees() if len(rows) else []):
        both = np.outer(met[half], met[half])
        barriers[half][both] = tree.restrict(numbers).matrix(nodes.energy[rows])[both]
    return Halves(cdist(nodes.features[rows], nodes.features[rows]), barriers)


def _gelman_rubin(atlas: Atlas, explorer: ExplorerState) -> float:
    visited = explorer.visited
    if len(visited.x) < _LEAST_SAMPLES:
        return np.nan
    features = atlas.local.program.fingerprint(visited.x)
    return gelman_rubin(classical_scaling(features, _EMBEDDING), visited.group % 2)
