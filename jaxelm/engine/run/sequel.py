"""Go on from a stored map: what it knows becomes part of a database."""

import numpy as np

from jaxelm.engine.database import Database, identity
from jaxelm.engine.database.guesses import BOTH, Guesses
from jaxelm.engine.database.paths import Paths
from jaxelm.engine.database.saddles import TRACED, SaddleTable
from jaxelm.engine.local import rules
from jaxelm.engine.local.interface import Polished
from jaxelm.engine.runtime.program import Program
from jaxelm.engine.runtime.rows import concatenate, take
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


def adopt_minima(database: Database, network: Network) -> np.ndarray:
    """Take a map's minima as they stand. Returns their nodes."""
    minima = Polished(network.points, network.energies, network.shapes, network.radii)
    return database.minima.adopt(minima)


def adopt_edges(database: Database, network: Network, nodes: np.ndarray) -> None:
    """Take a map's edges as they stand, between these nodes for its minima."""
    columns = (network.heights, network.verified, network.offsets, network.waypoints)
    database.edges.add(Paths(database.minima.roots(nodes)[network.ends], *columns))


def take_over(database: Database, earlier: Landscape) -> None:
    """Give a new run an earlier map's minima, edges and blind descents.

    The minima are verified again. If the map was made with another descent or in other bounds, its
    edges are only guesses, and its blind descents do not count.
    """
    record, minima, program = view(earlier).record, database.minima, database.local.program
    network = record.network
    nodes = minima.label(program.confine(network.points)[1])
    if record.descent == identity.signature(database.local):
        adopt_edges(database, network, nodes)
        if record.stationary is not None:
            saddles = record.stationary.relabel(nodes).saddles
            routes = np.repeat(saddles.points[:, None], 3, axis=1)
            status = np.full(len(routes), TRACED)
            new = SaddleTable(saddles.ends, saddles.energies, saddles.features, routes, status)
            database.saddles = concatenate([database.saddles, take(new, new.ends.min(axis=1) >= 0)])
        if record.max_energy == database.max_energy:
            database.samples.uniform = record.uniform.relabel(nodes)
        return
    pairs = nodes[network.ends]
    ends = network.waypoints[np.column_stack([network.offsets[:-1], network.offsets[1:] - 1])]
    ends = program.confine(ends.reshape(-1, ends.shape[-1]))[1].reshape(ends.shape)
    guesses = Guesses(pairs, ends, network.heights, np.full(len(pairs), BOTH))
    database.note_crossings(take(guesses, pairs.min(axis=1) != POOL))
