"""Walk on a grid, then polish in the continuous space (thesis section 4.2.4)."""

import dataclasses
from typing import Any

import jax
import numpy as np

from jaxelm.engine import explore, lines
from jaxelm.engine.budget import Budget
from jaxelm.engine.descents import descend
from jaxelm.engine.device import Device, take
from jaxelm.engine.leads import Leads
from jaxelm.engine.passes import BOTH, Pass, Passes
from jaxelm.engine.pilot import confined, survey
from jaxelm.engine.refine import Refiner
from jaxelm.engine.registry import Registry
from jaxelm.engine.saddles import SaddleSearch
from jaxelm.kernels import batches
from jaxelm.landscape import Landscape
from jaxelm.landscape._census import POOL
from jaxelm.landscape._record import Record
from jaxelm.problem import Problem, flat_batch

_HALVINGS, _ROUNDS, _CANDIDATES, _LEADS = 4, 6, 3, 3
_WORK = 20_000
"""Evaluations for each minimum, to look for passes that the grid did not suggest."""


def hybrid(problem: Problem, grid: Problem, **options: Any) -> Landscape:
    """Map a continuous `problem` by walking on `grid`, the same energy at some of its points.

    The grid's minima are polished, which merges those of one basin. Its passes are lowered by
    ridge descent on meshes of half the spacing, again and again, and then finished as saddles.
    Mass and volume count grid points. A basin that holds no minimum of the grid can be missed,
    so the map never counts as converged.

    `options` go to `explore(grid)`, and a budget covers only that walk.
    """
    if problem.space._discrete or not grid.space._discrete:
        raise ValueError("hybrid takes a continuous problem, and then its version on a grid.")
    with jax.enable_x64(True):
        device = Device(problem)

        def lift(states: np.ndarray) -> np.ndarray:
            return flat_batch(problem.space, grid.space._unravel(states), "The grid's points")

        state = survey(grid, Device(grid)).starts[:4]
        ours = device.evaluate(confined(device, lift(state), "The grid's points"))
        if not np.allclose(ours, Device(grid).evaluate(state)):
            raise ValueError("The two problems differ in energy. Build both from the same data.")
        walked, budget = explore(grid, **options)._record, Budget()
        passes, old = Passes(Registry(device, survey(problem, device).rule, 2**62)), walked.network
        nodes = _label(passes, lift(old.points))
        if (nodes == POOL).all():
            raise ValueError("No minimum of the grid descends to one of the continuous problem.")
        lattice, moves = grid.space._lattice, np.arange(len(grid.space._lattice.sites))[:, None]
        steps = np.zeros((len(moves), grid.space._size))
        steps[moves, lattice.sites] = lattice.offsets * (lattice.factors == 1)
        directions = lift(steps + state[0]) - lift(state[:1])

        between = np.flatnonzero(np.diff(nodes[old.ends], axis=1))[: _LEADS * len(set(nodes))]
        ways = [
            lift(np.vstack([old.points[a], old.route(edge), old.points[b]]))
            for edge, (a, b) in zip(between, old.ends[between], strict=True)
        ]
        if ways:
            _descend_ridges(passes, ways, directions[directions.any(axis=1)])
        Refiner(passes).attach(0, _WORK * len(passes.registry.ranked))
        return _assemble(passes, walked, nodes, lift, budget.elapsed)


def _label(passes: Passes, x: np.ndarray) -> np.ndarray:
    registry = passes.registry
    return registry.identify(descend(registry.device, registry.rule, x), Budget())


def _descend_ridges(passes: Passes, ways: list[np.ndarray], directions: np.ndarray) -> None:
    """Keep a pair of points on the two sides of each ridge, and slide it down as it narrows."""
    device, points = passes.registry.device, np.concatenate(ways)
    way, labels = np.repeat(np.arange(len(ways)), [len(w) for w in ways]), _label(passes, points)
    first = np.flatnonzero((way[1:] == way[:-1]) & (labels[1:] != labels[:-1]))
    rows = np.column_stack([first, first + 1])
    rows = rows[labels[rows].min(axis=1) != POOL]
    ends, pairs, every = points[rows], labels[rows], np.arange(len(rows))
    if not len(rows):
        return
    for halving in range(_HALVINGS + 1):
        mesh = directions / 2**halving
        while len(wide := every[np.ptp(ends, axis=1).max(axis=1) > 1.01 * np.abs(mesh).max()]):
            middle = ends[wide].mean(axis=1)
            label = _label(passes, middle)
            side = (label != pairs[wide, 0]).astype(int)
            ends[wide, side], pairs[wide, side] = middle, label
        energy, live = device.evaluate(ends), every
        for _ in range(_ROUNDS):
            high = np.argmax(energy[live], axis=1)
            near = ends[live, 1 - high][:, None] + mesh
            inside = device.map(batches.confine, near.reshape(-1, mesh.shape[1]))[0]
            values = np.where(inside.reshape(near.shape[:2]), device.evaluate(near), np.inf)
            # Only neighbours that lie beside the higher point too are likely to share its basin.
            beside = np.abs(near - ends[live, high, None]).max(axis=2) < 1.01 * np.abs(mesh).max()
            across = np.sum(mesh * (ends[live, high] - ends[live, 1 - high])[:, None], axis=2) > 0
            values = np.where(beside & across, values, np.inf)
            moves = np.argsort(values, axis=1)[:, :_CANDIDATES]
            lower = np.take_along_axis(values, moves, axis=1) < energy[live, high, None] - 1e-9
            row, move = np.nonzero(lower)[0], moves[lower]
            same = np.flatnonzero(_label(passes, near[row, move]) == pairs[live, high][row])
            row, move = (a[same[np.unique(row[same], return_index=True)[1]]] for a in (row, move))
            live, high = live[row], high[row]
            ends[live, high], energy[live, high] = near[row, move], values[row, move]
            if not len(live):
                break
    tops = lines.segment_tops(device, ends[:, 0], ends[:, 1])[0]
    leads = take(Leads(pairs, ends, tops, np.full(len(tops), BOTH)), pairs.min(axis=1) != POOL)
    for pair, route, top in zip(leads.nodes, leads.ends, leads.top, strict=True):
        passes.add(pair, Pass(top, False, route))
    if len(leads.top):
        SaddleSearch(passes).follow(leads, Budget())


def _assemble(
    passes: Passes, walked: Record, nodes: np.ndarray, lift: Any, seconds: float
) -> Landscape:
    (network, number), registry = passes.network(), passes.registry
    number = np.append(number, POOL)[nodes]
    notes = (
        "Not converged: a basin that holds no minimum of the grid may be missing. Use explore on "
        "the continuous problem for a verdict.",
        f"Minima of the grid: {len(nodes):,}. Mass and volume count its points.",
        f"On the grid: {walked.report.notes[0]}",
    )
    report = dataclasses.replace(
        walked.report,
        converged=False,
        up_to=-np.inf,
        seconds=walked.report.seconds + seconds,
        notes=notes,
    )
    record = walked._replace(
        network=network,
        owner=np.arange(len(network.energies)),
        census=walked.census.relabel(number),
        uniform=walked.uniform.relabel(number),
        trace=walked.trace._replace(samples=lift(walked.trace.samples)),
        report=report,
        layout=registry.device.space._layout(),
        descent=registry.signature(),
    )
    return Landscape(record)
