"""The exact map of a small discrete problem."""

import math
import time

import jax
import numpy as np

from jaxelm.engine import flood
from jaxelm.engine.budget import Budget
from jaxelm.engine.device import Device
from jaxelm.engine.passes import Passes
from jaxelm.engine.pilot import survey
from jaxelm.engine.registry import Registry
from jaxelm.landscape import Landscape, Report
from jaxelm.landscape._census import Census
from jaxelm.landscape._landscape import checked_temperature
from jaxelm.landscape._record import Record, Trace
from jaxelm.problem import Problem

MOST_STATES, MOST_MOVES = 2**21, 2**27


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
        lake = flood.flood(
            device, rule, x[np.isfinite(device.evaluate(x))], -np.inf, count, Budget()
        )
        assert lake is not None
        passes = Passes(Registry(device, rule, count))
        nodes = flood.drain(lake, passes)
    network, number = passes.network()

    # Cells narrow enough to give exact masses at this temperature and any above it.
    rise = (lake.energy - lake.energy.min()) / min(temperature, np.ptp(lake.energy) / 50 or 1)
    band = (np.where(rise < 50, rise, 50 * (1 + np.log1p(rise / 50))) * 200).astype(int)
    zeros = np.zeros(len(nodes), np.int32)
    cells = Census(zeros, nodes, lake.energy, zeros * 0.0).relabel(number).compact(band)
    census = Census.join([cells, cells._replace(group=cells.group + 1)])  # Groups that agree.
    notes = [f"Exact: all {count:,} states were visited."]
    if nonfinite := count - len(nodes):
        notes.append(f"{nonfinite:,} have no finite energy, and count as outside the space.")
    seconds = time.monotonic() - began
    report = Report(
        True, np.inf, 0.0, 1.0, 1.0, 0.0, count, count, count, 1.0, nonfinite, seconds, tuple(notes)
    )
    trace = Trace(np.zeros(0), np.zeros((0, 2)), np.zeros(0), np.zeros((2, 0, 0)), x[:0])
    descent = {name: value.item() for name, value in rule._asdict().items()}
    tables = (np.arange(len(network.energies)), census, Census.join([]), trace, report)
    return Landscape(
        Record(network, *tables, space._layout(), descent, temperature, np.inf, np.inf)
    )
