"""Share the work among hopping, flooding and promotion."""

import dataclasses
import enum
from collections.abc import Callable

import numpy as np

from jaxelm.engine.atlas import Atlas
from jaxelm.engine.barriers.interface import Allowance
from jaxelm.engine.barriers.saddles import SaddleSearch
from jaxelm.engine.local import Local
from jaxelm.engine.prospecting import flooding, hopping, promotion
from jaxelm.engine.prospecting.draft import Draft, DraftState
from jaxelm.engine.prospecting.hopping import Walkers
from jaxelm.engine.runtime import processes
from jaxelm.engine.runtime.rows import concatenate, take

_HOPS = 4
"""Of each walker, in one batch."""
_LOW = 5
"""Hopping is fruitful while the later half of it has found one of so many lowest minima."""


class Task(enum.IntEnum):
    """What a batch does."""

    PROMOTE = 0
    HOP = 1
    FLOOD = 2


_SHARES = np.array([0.25, 0.15, 0.6])
_SHARES_IF_FRUITFUL = np.array([0.1, 0.6, 0.3])
"""Of the evaluations, by task. Those of promotion take about twice as long as the others."""


@dataclasses.dataclass
class ProspectorState:
    """As plain data."""

    rng: np.random.Generator
    draft: DraftState
    walkers: Walkers
    turns: np.ndarray
    """For each task, its evaluations over its share. The one with the least goes next."""
    batches: int = 0
    fruitful: int = 0
    """With `batches`: of hops, in all and up to the last that found a low minimum."""
    overspent: float = 0.0
    """Evaluations that it has had in advance."""


class Prospector:
    """Finds low minima, and low ways between them, for an atlas."""

    def __init__(self, atlas: Atlas, search: SaddleSearch) -> None:
        self._atlas = atlas
        self._search = search

    @staticmethod
    def suits(local: Local) -> bool:
        """Whether straight lines are poor guides, and gradients good ones."""
        hooks = local.program.hooks
        return hooks.loose and hooks.descent is None and not local.geometry.discrete

    def begin(self, rng: np.random.Generator) -> ProspectorState:
        """The state before the first step."""
        atlas = self._atlas
        walkers = Walkers.begin(atlas.local)
        return ProspectorState(rng, DraftState.empty(atlas), walkers, np.zeros(len(Task)))

    def step(self, state: ProspectorState, work: float, on_batch: Callable[[], object]) -> None:
        """Spend about so many evaluations."""
        atlas, program = self._atlas, self._atlas.local.program
        draft = Draft(state.draft, atlas)
        allowance = Allowance(program.meter, work - state.overspent)
        while (before := allowance.left) > 0:
            draft.update()
            shares = _SHARES_IF_FRUITFUL if 2 * state.fruitful >= state.batches else _SHARES
            order = map(Task, np.argsort(state.turns, kind="stable").tolist())
            task = next(task for task in order if self._do(task, state, draft))
            # A task that had nothing to do saves nothing up.
            state.turns = np.maximum(state.turns - state.turns[task], 0)
            state.turns[task] = (before - allowance.left) / shares[task]
            processes.meet((), program.clock, len(atlas.registry.nodes.x))
            on_batch()
        state.overspent = -allowance.left

    def _do(self, task: Task, state: ProspectorState, draft: Draft) -> bool:
        """One batch, if there is anything to do."""
        if task is Task.PROMOTE:
            return promotion.promote(draft, self._search)
        if task is Task.FLOOD:
            return flooding.flood(draft, state.rng)
        self._hop(state, draft)
        return True

    def _hop(self, state: ProspectorState, draft: Draft) -> None:
        """Only minima that would be listed enter the draft."""
        walkers, found = state.walkers, []
        for _ in range(_HOPS):
            walkers, ends = hopping.hop(draft.local, walkers, state.rng)
            found.append(ends)
        ends, known = concatenate(found), np.sort(draft.state.bottoms.energy)
        ranks = np.searchsorted(known, ends.energy)
        wanted = ranks < self._atlas.max_minima
        new = draft.add_ends(take(ends, wanted)) >= len(known)
        state.walkers = walkers
        state.batches += 1
        if np.any(ranks[wanted][new] < _LOW):
            state.fruitful = state.batches
