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
from jaxelm.kernels.descent import Rule
from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import POOL, Network, view

Claims = dict[str, tuple[np.ndarray, np.ndarray]]
"""By their kind, some points and their energies."""
_COMPARED = 64
"""The lowest minima and edges, which are held to the energy before a map is so much as read."""


def check(program: Program, landscape: Landscape, whole: bool = False) -> None:
    """Refuse a map of another problem. One that is to be built on is checked `whole`."""
    if not isinstance(landscape, Landscape):
        raise TypeError(f"Expected a Landscape from explore or load, got {landscape!r:.80}.")
    record = view(landscape).record
    remedy = "Pass the problem that it was explored with."
    if record.layout != program.geometry.layout() or not record.descent:
        raise ValueError(f"The landscape's points do not fit {program.problem.space!r}. {remedy}")
    claims = claims_of(record.network, None if whole else _COMPARED)
    if len(record.trace.probes):
        claims["point"] = (record.trace.probes, record.trace.probe_energies)
    if fault := contradiction(program, rules.rule_from(record.descent), claims):
        raise ValueError(f"The landscape is of another problem: {fault}. {remedy}")


def claims_of(network: Network, count: int | None = None) -> Claims:
    """The points whose energies a network states, for so many of its minima and of its edges."""
    claims = {"minimum": (network.points[:count], network.energies[:count])}
    if network.points.dtype.kind != "f":
        heights = np.repeat(network.heights[:count], np.diff(network.offsets)[:count])
        claims["pass"] = (network.waypoints[: len(heights)], heights)
    else:
        edges = np.flatnonzero(network.verified & (np.diff(network.offsets) == 3))[:count]
        claims["saddle"] = (network.waypoints[network.offsets[edges] + 1], network.heights[edges])
    return claims


def contradiction(program: Program, rule: Rule, claims: Claims) -> str:
    """In words, the first that the energy does not bear out.

    A discrete pass is a bound on its waypoints. Far from the minima, rounding can spoil an energy,
    so half of the other points may differ.
    """
    for name, (x, stored) in claims.items():
        found, window = program.evaluate(x), 2 * rules.window(rule) * rule.stretch(stored)
        gaps = found - stored if name == "pass" else np.abs(found - stored)
        if len(wrong := np.flatnonzero(~(gaps <= window))) > (name == "point") * len(x) / 2:
            return (
                f"a {name} stored with energy {stored[wrong[0]]:.9g} has energy "
                f"{found[wrong[0]]:.9g} here"
            )
    return ""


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


def take_over(database: Database, earlier: Landscape) -> np.ndarray:
    """Give a new run an earlier map's minima, edges and blind descents. Returns their nodes.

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
        return nodes
    pairs = nodes[network.ends]
    ends = network.waypoints[np.column_stack([network.offsets[:-1], network.offsets[1:] - 1])]
    ends = program.confine(ends.reshape(-1, ends.shape[-1]))[1].reshape(ends.shape)
    guesses = Guesses(pairs, ends, network.heights, np.full(len(pairs), BOTH))
    database.note_crossings(take(guesses, pairs.min(axis=1) != POOL))
    return nodes


def keep_weighing(database: Database, earlier: Landscape, nodes: np.ndarray) -> None:
    """Keep a settled weighing in a wider region, unless a minimum that holds mass has moved.

    Its samples were free to leave the region, but not a container.
    """
    record, local = view(earlier).record, database.local
    thermal, before = record.thermal, record.network.energies
    if thermal is None or local.geometry.contained or not thermal.settled(record.temperature):
        return
    change = np.abs(database.minima.nodes.energy[nodes] - before)
    moved = np.append((nodes == POOL) | (change > local.window_at(before)), True)
    mass = thermal.mass(np.arange(len(nodes)), record.temperature)
    if mass.share[moved].sum() <= mass.error.max():
        database.samples.thermal, database.samples.supported = thermal.relabel(nodes), True
