"""The exact map of a small discrete problem."""

import math
import time

import numpy as np

from jaxelm.engine.database import Database, identity
from jaxelm.engine.database.guesses import pair_keys
from jaxelm.engine.database.paths import Paths
from jaxelm.engine.local import hooks, local_for, states
from jaxelm.engine.local.descents import Ends
from jaxelm.engine.local.pilot import survey
from jaxelm.engine.run.wording import DISCONNECTED, RECONNECT
from jaxelm.engine.runtime.precision import in_64_bits
from jaxelm.engine.runtime.program import Program
from jaxelm.engine.runtime.rows import chunks, hashes
from jaxelm.engine.search.discrete.scan import MOST_STATES
from jaxelm.kernels.descent import CONVERGED
from jaxelm.kernels.positions import steepest
from jaxelm.landscape import Landscape, Report
from jaxelm.landscape.internal import Census, Record, Thermal, Trace
from jaxelm.problem import Problem
from jaxelm.spaces.geometry import Geometry

MOST_MOVES = 2**27
_STATES_AT_ONCE = 2**15
_LINEAR, _BANDS = 50, 200
"""Cells of the census are even up to so many temperatures above the bottom, so many to each, and
then widen. That gives exact masses at this temperature and any above it."""


def enumerated(problem: Problem, temperature: float) -> Landscape:
    """By visiting every state."""
    began = time.monotonic()
    geometry = Geometry(problem.space)
    count = geometry.state_count()
    if count > MOST_STATES or count * len(geometry.lattice.sites) > MOST_MOVES:
        raise ValueError(
            f"The space has about 2**{math.log2(count):.1f} states. exact takes at most 2**21, "
            "and 2**27 states times moves. Use explore."
        )
    with in_64_bits():
        program = Program(problem)
        pilot = survey(program)
        database = Database(local_for(program, pilot.rule), capacity=count)
        hooks.check(database.local, pilot)
        x = geometry.states().astype(geometry.dtype)
        x = x[np.isfinite(program.evaluate(x))]
        energy, nodes = _map_states(database, x)
        signature = identity.signature(database.local)
        network = database.local.with_tops(database.edges.network())

    notes = [f"Exact: all {count:,} states were visited."]
    if nonfinite := count - len(nodes):
        notes.append(f"{nonfinite:,} have no finite energy, and count as outside the space.")
    if len(network.ends) < len(network.energies) - 1:
        notes.insert(0, DISCONNECTED)
    report = Report(
        converged=True,
        up_to=np.inf,
        unseen=0.0,
        flatness=1.0,
        gelman_rubin=1.0,
        distance=0.0,
        steps=count,
        descents=count,
        evaluations=count,
        useful=1.0,
        nonfinite=nonfinite,
        seconds=time.monotonic() - began,
        notes=tuple(notes),
        unseen_share=0.0,
        mass_converged=True,
        proven=True,
    )
    census = _census(energy, nodes, temperature).relabel(database.edges.numbering())
    record = Record(
        network=network,
        owner=np.arange(len(network.energies)),
        census=census,
        uniform=Census.join([]),
        trace=Trace.empty(x),
        report=report,
        layout=geometry.layout(),
        descent=signature,
        temperature=temperature,
        max_energy=np.inf,
        cutoff=np.inf,
        thermal=Thermal.enumerated(census, geometry.log_size()),
        runs=("every state",),
        advice=RECONNECT * (DISCONNECTED in notes),
    )
    return Landscape(record)


def _census(energy: np.ndarray, nodes: np.ndarray, temperature: float) -> Census:
    """In two groups that agree, so that errors are zero."""
    rise = (energy - energy.min()) / min(temperature, np.ptp(energy) / _LINEAR or 1)
    band = _BANDS * np.where(rise < _LINEAR, rise, _LINEAR * (1 + np.log1p(rise / _LINEAR)))
    zeros = np.zeros(len(nodes), np.int32)
    cells = Census(zeros, nodes, energy, zeros * 0.0).compact(band.astype(int))
    return Census.join([cells, cells._replace(group=cells.group + 1)])


def _map_states(database: Database, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Add the lowest edge between all adjacent basins. Returns each state's energy and node."""
    local, keys = database.local, hashes(x)
    order = np.argsort(keys).astype(np.int32)
    keys = keys[order]

    def find(wanted: np.ndarray) -> np.ndarray:
        sought = hashes(wanted)
        ascending = np.argsort(sought)
        rows = np.empty(len(wanted), np.int32)
        rows[ascending] = order[np.searchsorted(keys, sought[ascending])]
        return rows

    energy = np.empty(len(x))
    numbers = np.arange(len(x), dtype=np.int32)
    sink = numbers.copy()
    steps = []
    for part in chunks(len(x), _STATES_AT_ONCE):
        rows = numbers[part]
        energy[rows], values = states.changes(local.program, x[rows])
        upper, move = np.nonzero(values <= 2 * local.rule.tolerance)
        reached = find(states.moved(local.geometry, x[rows[upper]], move))
        steps.append(np.column_stack([rows[upper], reached]))
        if local.program.hooks.descent is None:
            move, lower = steepest(values, local.rule.tolerance)
            sink[rows[lower]] = find(states.moved(local.geometry, x[rows[lower]], move[lower]))
        else:
            sink[rows] = find(local.descend(x[rows]).x)
    while (sink[sink] != sink).any():
        sink = sink[sink]
    sinks, basin = np.unique(sink, return_inverse=True)
    ends = Ends(x[sinks], energy[sinks], np.full(len(sinks), CONVERGED))
    nodes = database.minima.identify(ends)[basin]

    routes = np.concatenate([part[nodes[part[:, 0]] != nodes[part[:, 1]]] for part in steps])
    routes = routes[np.argsort(energy[routes[:, 0]], kind="stable")]
    routes = routes[np.unique(pair_keys(np.sort(nodes[routes], axis=1)), return_index=True)[1]]
    database.edges.add(Paths.of(nodes[routes], energy[routes].max(axis=1), True, x[routes]))
    return energy, nodes
