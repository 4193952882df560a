"""Go on from a stored map: what it knows becomes part of an atlas."""

import numpy as np

from jaxelm.engine.atlas import Atlas
from jaxelm.engine.atlas.leads import BOTH, Leads
from jaxelm.engine.atlas.transitions import Transitions
from jaxelm.engine.local import rules
from jaxelm.engine.local.interface import Minima
from jaxelm.engine.run.state import RunState
from jaxelm.engine.runtime.program import Program
from jaxelm.engine.runtime.rows import take
from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import POOL, Network, view

_COMPARED = 64
"""Stored minima whose energies are computed again, to see that a map is of this problem."""


def check(program: Program, landscape: Landscape) -> None:
    """Refuse a map of another problem."""
    if not isinstance(landscape, Landscape):
        raise TypeError(f"Expected a Landscape from explore or load, got {landscape!r:.80}.")
    record = view(landscape).record
    remedy = "Pass the problem that it was explored with."
    if record.layout != program.geometry.layout() or not record.descent:
        raise ValueError(f"The landscape's points do not fit {program.problem.space!r}. {remedy}")
    found = program.evaluate(record.network.points[:_COMPARED])
    stored = record.network.energies[:_COMPARED]
    window = record.descent["window"] * rules.rule_from(record.descent).stretch(stored)
    if (wrong := np.flatnonzero(~(np.abs(found - stored) <= window))).size:
        raise ValueError(
            f"The landscape is of another problem: a minimum stored with energy "
            f"{stored[wrong[0]]:.9g} has energy {found[wrong[0]]:.9g} here. {remedy}"
        )


def fresh_seed(seed: int, earlier: Landscape) -> int:
    """A seed that does not repeat the earlier run, though it was made with the same."""
    uniform = view(earlier).record.uniform
    entropy = [seed, earlier.report.evaluations, int(np.exp(uniform.log_volume).sum())]
    return int(np.random.SeedSequence(entropy).generate_state(1, np.uint64)[0])


def adopt_minima(atlas: Atlas, network: Network) -> np.ndarray:
    """Take a map's minima as they stand. Returns their nodes."""
    minima = Minima(network.points, network.energies, network.shapes, network.radii)
    return atlas.registry.adopt(minima)


def adopt_passes(atlas: Atlas, network: Network, nodes: np.ndarray) -> None:
    """Take a map's passes as they stand, between these nodes for its minima."""
    columns = (network.heights, network.verified, network.offsets, network.waypoints)
    atlas.passes.add(Transitions(atlas.registry.roots(nodes)[network.ends], *columns))


def take_over(state: RunState, atlas: Atlas, earlier: Landscape) -> None:
    """Give a new run an earlier map's minima, passes and blind descents.

    The minima are verified again. If the map was made with another descent or in other bounds, its
    passes are only leads, and its blind descents do not count.
    """
    record, registry, program = view(earlier).record, atlas.registry, atlas.local.program
    network = record.network
    nodes = registry.label(program.confine(network.points)[1])
    if record.descent == registry.signature():
        adopt_passes(atlas, network, nodes)
        if record.stationary is not None:
            saddles = record.stationary.relabel(nodes).saddles
            routes = np.repeat(saddles.points[:, None], 3, axis=1)
            atlas.note_saddles(Transitions.of(saddles.ends, saddles.energies, True, routes))
        if record.max_energy == atlas.max_energy:
            state.estimator.uniform = record.uniform.relabel(nodes)
        return
    pairs = nodes[network.ends]
    ends = network.waypoints[np.column_stack([network.offsets[:-1], network.offsets[1:] - 1])]
    ends = program.confine(ends.reshape(-1, ends.shape[-1]))[1].reshape(ends.shape)
    leads = Leads(pairs, ends, network.heights, np.full(len(pairs), BOTH))
    atlas.note_crossings(take(leads, pairs.min(axis=1) != POOL))
