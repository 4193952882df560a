"""Choose which barriers to prove by a flood: all that take few states, then the lowest minima's."""

import numpy as np

from jaxelm.engine.database import Database
from jaxelm.engine.local import Local, rules
from jaxelm.engine.local.outlets import floodable
from jaxelm.engine.runtime.rows import padded, take
from jaxelm.engine.search.discrete.floods import flood
from jaxelm.engine.search.interface import Demand, Goal, Search, Wishes
from jaxelm.landscape.internal import STRICT

FIRST_SIZE, _GROWTH = 128, 4
"""States in a minimum's first flood, and how many times larger each further one is."""
EASY, HARD = 2**9, 2**11
"""Once a flood of so many states has failed: low paths are sought, and may settle its barrier."""
_FLOOD_BYTES, _STATE_BYTES = 8e8, 200
"""Memory for one flood, and what a state takes there beside its coordinates."""
_OVERDRAFT = 16
"""While no low paths are sought, a flood may be this many times larger than the work at hand."""
_BATCHES = 256
"""Small floods are made together, up to so many batches of states."""
_WORTH_RETRYING = 1 / 20
"""As a share of the minima's spread: how far a barrier must fall for another try at a flood that
was given up."""


class Proofs(Search):
    """Floods of growing size."""

    goal = Goal.BARRIERS
    share = 0.25

    def __init__(self, database: Database, wishes: Wishes, rng: np.random.Generator) -> None:
        super().__init__(database, wishes, rng)
        self._given_up = np.zeros(0)
        """For each node, the barrier below which its largest flood was too small; or -inf."""

    @classmethod
    def suits(cls, local: Local, wishes: Wishes) -> bool:
        """See `Search`."""
        return wishes.barriers and local.geometry.discrete and floodable(local)

    def step(self, demand: Demand) -> bool:
        """Some floods of one size."""
        edges, nodes, listed = (
            self.database.edges,
            self.database.minima.nodes,
            self.database.listed(),
        )
        most = int(_FLOOD_BYTES // (self.local.geometry.size + _STATE_BYTES))
        sizes = edges.flood_sizes = padded(edges.flood_sizes, len(nodes.x), FIRST_SIZE)
        given_up = self._given_up = padded(self._given_up, len(nodes.x), -np.inf)
        caps = edges.escapes()[listed]
        # A lower cap holds fewer states, so the largest flood is worth another try.
        fallen = listed[caps < given_up[listed] - _WORTH_RETRYING * rules.spread(self.local.rule)]
        given_up[fallen] = -np.inf
        sizes[fallen] //= _GROWTH
        limits, settling = sizes[listed], len(edges.agreed) > 0
        within = limits <= min(most, max(demand.work * (1 if settling else _OVERDRAFT), FIRST_SIZE))
        if settling:  # A large flood is wasted below a cap that is yet to fall.
            within &= (limits <= HARD) | (edges.settled()[listed] & (not self.wishes.coarse))
        # Ground that was too wide to search for an exit is too wide to flood.
        ranks = np.flatnonzero(within & ~edges.proven()[listed] & (nodes.shape[listed] == STRICT))
        if not len(ranks := ranks[ranks > 0]):
            return False
        limit = limits[ranks[np.argmin(limits[ranks] * (ranks + 10) ** 2)]]
        together = max(1, int(min(self.program.lanes * _BATCHES, 2 * demand.work) // limit))
        flooded, caps = take((listed, caps), ranks[limits[ranks] == limit][:together])
        outcome = flood(self.database, flooded, caps, limit)
        edges.seal(flooded[outcome.sealed], caps[outcome.sealed])
        sizes[flooded[outcome.crowded]] = _GROWTH * limit
        if _GROWTH * limit > most:
            given_up[flooded[outcome.crowded]] = caps[outcome.crowded]
        return True


def beyond(database: Database, size: int) -> np.ndarray:
    """For each node, whether its barrier is unproven, and no flood of this size can help."""
    nodes, edges = database.minima.nodes, database.edges
    crowded = padded(edges.flood_sizes, len(nodes.x), FIRST_SIZE) > size
    return (crowded | (nodes.shape != STRICT) | (not floodable(database.local))) & ~edges.proven()
