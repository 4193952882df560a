"""The exact map of a small discrete problem."""

import math
import time

import jax
import numpy as np

from jaxelm.engine import states
from jaxelm.engine.budget import Budget
from jaxelm.engine.descents import Ends, descend
from jaxelm.engine.device import Device
from jaxelm.engine.passes import Pass, Passes
from jaxelm.engine.pilot import survey
from jaxelm.engine.registry import Registry
from jaxelm.engine.ridges import MOST_STATES
from jaxelm.kernels.descent import CONVERGED
from jaxelm.kernels.neighbours import steepest
from jaxelm.landscape import Landscape, Report
from jaxelm.landscape._census import Census
from jaxelm.landscape._landscape import checked_temperature
from jaxelm.landscape._record import Record, Trace
from jaxelm.problem import Problem

MOST_MOVES = 2**27


def exact(problem: Problem, *, temperature: float = 1.0) -> Landscape:
    """The exact map of a discrete problem, by visiting every state.

    The space may have 2**21 states, and 2**27 states times moves, at most.
    """
    began, temperature = time.monotonic(), checked_temperature(temperature)
    if not isinstance(problem, Problem) or not problem.space._discrete:
        raise ValueError("exact needs a Problem on a discrete space. Use explore for the others.")
    space, count = problem.space, problem.space._state_count()
    if count > MOST_STATES or count * len(space._lattice.sites) > MOST_MOVES:
        raise ValueError(
            f"The space has about 2**{math.log2(count):.1f} states. exact takes at most 2**21, "
            "and 2**27 states times moves. Use explore."
        )
    with jax.enable_x64(True):
        device = Device(problem)
        rule, x = survey(problem, device).rule, space._states().astype(space._dtype)
        x = x[np.isfinite(device.evaluate(x))]
        passes = Passes(Registry(device, rule, count))
        (energy, nodes), signature = _map_states(passes, x), passes.registry.signature()
    network, number = passes.network()

    # Cells narrow enough to give exact masses at this temperature and any above it.
    rise = (energy - energy.min()) / min(temperature, np.ptp(energy) / 50 or 1)
    band = (np.where(rise < 50, rise, 50 * (1 + np.log1p(rise / 50))) * 200).astype(int)
    zeros = np.zeros(len(nodes), np.int32)
    cells = Census(zeros, nodes, energy, zeros * 0.0).relabel(number).compact(band)
    census = Census.join([cells, cells._replace(group=cells.group + 1)])  # Groups that agree.
    notes = [f"Exact: all {count:,} states were visited."]
    if nonfinite := count - len(nodes):
        notes.append(f"{nonfinite:,} have no finite energy, and count as outside the space.")
    seconds = time.monotonic() - began
    report = Report(
        True, np.inf, 0.0, 1.0, 1.0, 0.0, count, count, count, 1.0, nonfinite, seconds, tuple(notes)
    )
    tables = (np.arange(len(network.energies)), census, Census.join([]), Trace.empty(x), report)
    return Landscape(
        Record(network, *tables, space._layout(), signature, temperature, np.inf, np.inf)
    )


def _map_states(passes: Passes, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Add the lowest pass between all adjacent basins. Returns each state's energy and node."""
    device, rule, keys = passes.registry.device, passes.registry.rule, states.hashes(x)
    order = np.argsort(keys).astype(np.int32)
    keys = keys[order]

    def find(wanted: np.ndarray) -> np.ndarray:
        hashes, rows = states.hashes(wanted), np.empty(len(wanted), np.int32)
        ascending = np.argsort(hashes)
        rows[ascending] = order[np.searchsorted(keys, hashes[ascending])]
        return rows

    energy, sink, steps = np.empty(len(x)), np.arange(len(x)), []
    for rows in np.array_split(sink.astype(np.int32), len(x) // 2**15 + 1):
        energy[rows], values = states.changes(device, x[rows])
        upper, move = np.nonzero(values <= 2 * rule.tolerance)
        steps.append(
            np.column_stack([rows[upper], find(states.moved(device, x[rows[upper]], move))])
        )
        if device.hooks.descent is None:
            move, lower = steepest(values, rule.tolerance)
            sink[rows[lower]] = find(states.moved(device, x[rows[lower]], move[lower]))
        else:
            sink[rows] = find(descend(device, rule, x[rows]).x)
    while (sink[sink] != sink).any():
        sink = sink[sink]
    sinks, basin = np.unique(sink, return_inverse=True)
    ends = Ends(x[sinks], energy[sinks], np.full(len(sinks), CONVERGED))
    nodes = passes.registry.identify(ends, Budget())[basin]

    routes = np.concatenate([part[nodes[part[:, 0]] != nodes[part[:, 1]]] for part in steps])
    routes = routes[np.argsort(energy[routes[:, 0]], kind="stable")]
    pairs = np.sort(nodes[routes], axis=1)
    for route in routes[np.unique(pairs[:, 0] * len(x) + pairs[:, 1], return_index=True)[1]]:
        passes.add(nodes[route], Pass(energy[route].max(), True, x[route]))
    return energy, nodes
