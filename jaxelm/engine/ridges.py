"""Barriers in a discrete space: bounded by ridge descent, and proven by flooding."""

from functools import partial

import numpy as np

from jaxelm.engine import states
from jaxelm.engine.budget import Budget
from jaxelm.engine.descents import descend
from jaxelm.engine.device import take
from jaxelm.engine.flood import flood
from jaxelm.engine.leads import Crossings, Leads
from jaxelm.engine.passes import BOTH, Pass, Passes
from jaxelm.kernels.neighbours import steepest
from jaxelm.landscape._census import POOL
from jaxelm.landscape._network import STRICT

MOST_STATES = 2**21
"""A space of up to this many states can be gone through."""
_FLOOD_BYTES, _FIRST_LIMIT = 8e8, 128
_MOST_FLOODED = 256
"""Coordinates, in a problem that needs a descent of its own to get anywhere."""
_CANDIDATES, _ROUNDS = 6, 12


class Ridges:
    """The discrete counterpart of `Refiner`."""

    saved = ("_limits", "_given_up", "_scanned", "_tried")
    frontier = np.inf

    def __init__(self, passes: Passes, scale: float) -> None:
        self.passes, self.registry, self.device = passes, passes.registry, passes.registry.device
        self.crossings = Crossings(self.registry)
        self._scale = scale
        self._limits: dict[int, int] = {}
        self._given_up: dict[int, float] = {}
        self._small = small = self.device.space._state_count() <= MOST_STATES
        self._scanned = 0
        self._states = self.device.space._states() if small else self.registry.nodes.x[:0]
        """In a small space every state is checked, since a basin may be a single one."""
        self._tried: set[tuple[int, int]] = set()

    @property
    def scanning(self) -> bool:
        """Whether some states of a small space are still unchecked."""
        return self._scanned < len(self._states)

    @property
    def exhaustive(self) -> bool:
        """Whether every state has been checked."""
        return self._small and not self.scanning

    def refine(self, work: float, listed: np.ndarray, budget: Budget) -> None:
        """Scan, descend ridges, flood and join what is apart, for about `work` evaluations each."""
        self._scan(self.device.work + 4 * work, budget)
        crossings = self.crossings.take()
        if self.device.hooks.descent is None:
            self._follow(crossings, self.device.work + work / 4, budget)
        if self._floodable:
            self._flood(listed, self.device.work + work / 4, budget)
        self._join(listed, self.device.work + work / 2, budget)

    def attach(self, known: int, work: float) -> None:
        """Join the nodes from number `known` on to a tree that the earlier ones already form."""
        ranked = self.registry.ranked
        listed = ranked[(ranked >= known) | (ranked == ranked[ranked < known][0])]
        self._join(listed, np.inf, Budget())
        if self._floodable:
            self._flood(listed, self.device.work + work, Budget())

    @property
    def _floodable(self) -> bool:
        return self.device.hooks.descent is None or self.device.space._dim <= _MOST_FLOODED

    def _scan(self, goal: float, budget: Budget) -> None:
        while self.scanning and self.device.work < goal and not budget.spent:
            x = self._states[self._scanned :][: 2**14].astype(self.device.space._dtype)
            energy, values = states.changes(self.device, x)
            self._label(
                x[np.isfinite(energy) & ~steepest(values, self.registry.rule.tolerance)[1]], budget
            )
            self._scanned += 0 if budget.spent else len(x)

    def _flood(self, listed: np.ndarray, goal: float, budget: Budget) -> None:
        """Prove barriers: all that take few states, then the lowest minima's that take more."""
        device, passes = self.device, self.passes
        most = int(_FLOOD_BYTES // (device.space._size + 200))
        while not budget.spent and device.work < goal:
            caps = passes.escapes(listed)
            for node in self._given_up.keys() & set(listed.tolist()):
                # A lower cap holds fewer states, so the largest flood is worth another try.
                if caps[listed == node] < self._given_up[node] - self._scale / 20:
                    del self._given_up[node]
                    self._limits[node] //= 4
            # Ground that was too wide to search for an exit is too wide to flood.
            ranks = np.flatnonzero(
                ~passes.proven(listed) & (self.registry.nodes.shape[listed] == STRICT)
            )
            limits = np.array(
                [self._limits.get(node, _FIRST_LIMIT) for node in listed[ranks].tolist()]
            )
            within = limits <= min(most, max(16 * (goal - device.work), _FIRST_LIMIT))
            ranks, limits = ranks[within & (ranks > 0)], limits[within & (ranks > 0)]
            if not len(ranks):
                return
            limit = limits[np.argmin(limits * (ranks + 10) ** 2)]
            ranks = ranks[limits == limit][: max(1, device.lanes * 2**8 // limit)]
            nodes = listed[ranks]
            outcome = flood(
                passes, partial(self._label, budget=budget), nodes, caps[ranks], limit, budget
            )
            for node, lower, top, route in outcome.spills:
                passes.add((node, lower), Pass(top, False, route))
            passes.seal(nodes[outcome.sealed], caps[ranks][outcome.sealed])
            self._limits |= dict.fromkeys(nodes[outcome.crowded].tolist(), 4 * limit)
            if 4 * limit > most:
                self._given_up.update(
                    zip(nodes[outcome.crowded].tolist(), caps[ranks][outcome.crowded], strict=True)
                )

    def _follow(self, leads: Leads, goal: float, budget: Budget) -> None:
        """Find the steps at which crossings change basin, and lower each along its ridge."""
        leads = leads._replace(nodes=self.registry.roots(leads.nodes))
        leads = take(leads, self.passes.barriers(leads.nodes) > leads.top - self._scale / 8)
        for at in range(0, len(leads.top), 512):
            if self.device.work >= goal or budget.spent:
                return
            part = take(leads, slice(at, at + 512))
            lines = [states.filled(self.device, ends) for ends in part.ends]
            lead, x = (
                np.repeat(np.arange(len(lines)), [len(line) for line in lines]),
                np.concatenate(lines),
            )
            nodes = self._label(x, budget)
            steps = np.flatnonzero((lead[1:] == lead[:-1]) & (nodes[1:] != nodes[:-1]))
            rows = np.column_stack([steps, steps + 1])
            rows = rows[nodes[rows].min(axis=1) != POOL]
            routes, pairs, heights = self._descend_ridges(x[rows], nodes[rows], budget)
            for route, pair, height, half in zip(
                routes, pairs, heights, part.halves[lead[rows[:, 0]]], strict=True
            ):
                self.passes.add(pair, Pass(height, False, route), half)

    def _descend_ridges(
        self, routes: np.ndarray, pairs: np.ndarray, budget: Budget
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Replace the higher state of each pair by the other's lowest neighbour in its basin."""
        energy, live = self.device.evaluate(routes), np.arange(len(routes))
        for _ in range(_ROUNDS):
            if not len(live) or budget.spent:
                break
            high = np.argmax(energy[live], axis=1)
            low = routes[live, 1 - high]
            base, values = states.changes(self.device, low)
            moves = np.argsort(values, axis=1)[:, :_CANDIDATES]
            reached = base[:, None] + np.take_along_axis(values, moves, axis=1)
            row, column = np.nonzero(reached < energy[live, high, None] - self.registry.window)
            x = states.moved(self.device, low[row], moves[row, column])
            same = np.flatnonzero(self._label(x, budget) == pairs[live, high][row])
            best = same[np.unique(row[same], return_index=True)[1]]
            live, high = live[row[best]], high[row[best]]
            routes[live, high], energy[live, high] = x[best], reached[row[best], column[best]]
        return routes, pairs, energy.max(axis=1)

    def _label(self, x: np.ndarray, budget: Budget) -> np.ndarray:
        return self.registry.identify(descend(self.device, self.registry.rule, x, budget), budget)

    def _join(self, listed: np.ndarray, goal: float, budget: Budget) -> None:
        """Bound each open barrier by a direct line to a near lower minimum, lowest first."""
        nodes, device, pairs = self.registry.nodes, self.device, []
        for rank in np.flatnonzero(~self.passes.proven(listed) & (np.arange(len(listed)) > 0)):
            gaps = np.linalg.norm(
                nodes.features[listed[:rank]] - nodes.features[listed[rank]], axis=1
            )
            pairs += [
                (int(listed[rank]), int(other)) for other in {listed[0], listed[np.argmin(gaps)]}
            ]
        pairs = [pair for pair in pairs if pair not in self._tried]
        chunk = max(1, device.lanes // 8)
        for at in range(0, len(pairs), chunk):
            if (at and device.work >= goal) or budget.spent:
                return
            self._tried.update(pairs[at : at + chunk])
            ends = np.array(pairs[at : at + chunk])
            a = nodes.x[ends[:, 0]]
            b = device.align(nodes.x[ends[:, 1]], a)
            for pair, top, route in zip(
                ends, states.line_tops(device, a, b), np.stack([a, b], axis=1), strict=True
            ):
                self.passes.add(pair, Pass(top, False, route), BOTH)
