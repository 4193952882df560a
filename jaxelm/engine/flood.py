"""Exact discrete barriers: fill a minimum's basin from the bottom until it spills.

The barrier from each minimum to any lower one fixes the whole tree. It is proven once every state
that the minimum reaches below that barrier has been visited, and none was lower.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxelm.engine import states
from jaxelm.engine.budget import Budget
from jaxelm.engine.device import concatenate, take
from jaxelm.engine.passes import Passes

_LARGE, _SCOUTS = 4096, 64


class Outcome(NamedTuple):
    """What the floods of some minima found."""

    spills: list[tuple[int, int, float, np.ndarray]]
    """A minimum, one that leads lower, the top of a way between them, and that way's states."""
    sealed: np.ndarray
    """For each minimum, whether there is no way out below its cap."""
    crowded: np.ndarray
    """For each minimum, whether the flood was given up for its size."""


class _Shore(NamedTuple):
    """Moves not yet made."""

    owner: np.ndarray
    parent: np.ndarray
    move: np.ndarray
    height: np.ndarray


def flood(
    passes: Passes,
    label: Callable[[np.ndarray], np.ndarray],
    nodes: np.ndarray,
    caps: np.ndarray,
    limit: int,
    budget: Budget,
) -> Outcome:
    """Flood from each node, all at once, through at most `limit` states below its cap each.

    States are taken in batches, so a spill may not be the lowest; flood again below it.
    """
    registry = passes.registry
    device, count, slack = registry.device, len(nodes), registry.window
    bottoms, level = registry.nodes.energy[nodes], registry.nodes.energy[nodes]
    owner, x, parent, height = (
        np.arange(count),
        registry.nodes.x[nodes],
        np.full(count, -1),
        bottoms,
    )
    known = np.zeros(0, np.uint64)
    none = np.zeros(0, np.int32)
    shore, sizes = _Shore(none, none, none, height[:0]), np.zeros(count, int)
    goals: dict[int, tuple[int, int, float]] = {}
    crowded, spilt, cut = np.zeros((3, count), bool)
    stored, everyone = _Store(x), np.arange(len(registry.nodes.x))
    to_best = passes.barriers(
        np.column_stack([everyone, np.full_like(everyone, registry.ranked[0])])
    )

    def leads_lower(other: int, k: int) -> bool:
        energy = registry.nodes.energy
        lower = (energy[other], other) < (energy[nodes[k]], nodes[k])
        return other >= 0 and (lower or (other < len(to_best) and to_best[other] < caps[k] - slack))

    while len(owner) and not budget.spent:
        order = np.argsort(height, kind="stable")
        tags, first = np.unique(
            (states.hashes(x) + owner.astype(np.uint64))[order], return_index=True
        )
        places = np.searchsorted(known, tags)
        new = known[places % len(known)] != tags if len(known) else places == 0
        known = np.insert(known, places[new], tags[new])
        owner, x, parent, height = take((owner, x, parent, height), order[np.sort(first[new])])
        rows = stored.add(x, parent)
        sizes += np.bincount(owner, minlength=count)

        found, chunk = [shore], max(1, 2**21 // len(device.space._lattice.sites))
        for part in np.array_split(np.arange(len(x)), len(x) // chunk + 1):
            energy, values = states.changes(device, x[part])
            low = part[(energy <= bottoms[owner[part]] + slack) & (parent[part] >= 0)]
            # Level states must each be looked into, but one that is lower settles the matter.
            below = low[energy[low - part[:1]] < bottoms[owner[low]] - slack]
            settled, earliest = np.unique(owner[below], return_index=True)
            low = np.concatenate([below[earliest], low[~np.isin(owner[low], settled)]])
            if sizes.max() > _LARGE:  # A few descents may reach known ground long before the flood.
                deepest = part[np.argsort(energy - bottoms[owner[part]])[:_SCOUTS]]
                low = np.concatenate([low, deepest])
            others = label(x[low]) if len(low) else low
            for row, other in zip(low, others, strict=True):
                k = owner[row]
                if not spilt[k] and leads_lower(other, k):
                    spilt[k], goals[k] = True, (rows[row], other, height[row])
            row, move = np.nonzero(values < (caps[owner[part]] - slack - energy)[:, None])
            heights = np.maximum(height[part[row]], energy[row] + values[row, move])
            columns = (owner[part[row]], rows[part[row]], move)
            found.append(_Shore._make([*(column.astype(np.int32) for column in columns), heights]))
        crowded |= sizes > limit
        shore = concatenate(found)
        shore = take(shore, ~(spilt | crowded)[shore.owner])

        # Take what is under water already, and raise each level by a batch of the rest.
        wet = shore.height <= level[shore.owner]
        dry = np.flatnonzero(~wet)
        dry = dry[np.argsort(shore.height[dry])]
        dry = dry[np.argsort(shore.owner[dry], kind="stable")]
        rank = np.arange(len(dry)) - np.searchsorted(shore.owner[dry], shore.owner[dry])
        backlog = np.bincount(shore.owner[wet], minlength=count)
        batch = 8 + np.minimum(sizes // 2, max(limit // 8, _LARGE)) - backlog // 2
        wet[dry[rank < batch[shore.owner[dry]]]] = True
        cut[shore.owner[dry[rank >= 8 * limit]]] = True
        owner, parent, move, height = take(shore, wet)
        shore = take(shore, dry[~wet[dry] & (rank < 8 * limit)])
        np.maximum.at(level, owner, height)
        x = states.moved(device, stored.x[parent], move)

    spills = [(nodes[k], other, top, stored.trail(row)) for k, (row, other, top) in goals.items()]
    crowded = (crowded | cut) & ~spilt
    return Outcome(spills, ~(spilt | crowded | budget.spent), crowded)


class _Store:
    """The states visited, each with the one that it was reached from."""

    def __init__(self, like: np.ndarray) -> None:
        self.x, self._parent, self._count = like[:0], np.zeros(0, int), 0

    def add(self, x: np.ndarray, parent: np.ndarray) -> np.ndarray:
        """Keep some states, and return their rows."""
        rows = self._count + np.arange(len(x))
        self._count += len(x)
        if self._count > len(self.x):
            spare = 3 * self._count // 2 - len(self.x)
            self.x, self._parent = (
                np.pad(self.x, [(0, spare), (0, 0)]),
                np.pad(self._parent, (0, spare)),
            )
        self.x[rows], self._parent[rows] = x, parent
        return rows

    def trail(self, row: int) -> np.ndarray:
        """The states from the start of a flood to one of its rows."""
        rows = [row]
        while self._parent[rows[-1]] >= 0:
            rows.append(self._parent[rows[-1]])
        return self.x[rows[::-1]]
