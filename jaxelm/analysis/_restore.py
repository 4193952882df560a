"""Bring a finished map back together with its problem."""

import numpy as np

from jaxelm.engine import lines, states
from jaxelm.engine.budget import Budget
from jaxelm.engine.descents import window
from jaxelm.engine.device import Device
from jaxelm.engine.passes import Pass, Passes
from jaxelm.engine.registry import Registry
from jaxelm.engine.stationary import find_saddles
from jaxelm.kernels.descent import Rule
from jaxelm.landscape import Landscape
from jaxelm.landscape._network import Network


def rule_of(device: Device, landscape: Landscape) -> Rule:
    """The descent that defined the map's basins, once the map is seen to be of this problem."""
    if not isinstance(landscape, Landscape):
        raise TypeError(f"Expected a Landscape from explore or load, got {landscape!r:.80}.")
    record, remedy = landscape._record, "Pass the problem that it was explored with."
    if record.layout != device.space._layout():
        raise ValueError(f"The landscape's points do not fit {device.space!r}. {remedy}")
    rule = Rule(*(np.asarray(record.descent[name])[()] for name in Rule._fields))
    found, stored = device.evaluate(record.network.points[:64]), record.network.energies[:64]
    if (wrong := np.flatnonzero(~(np.abs(found - stored) <= window(rule)))).size:
        raise ValueError(
            f"The landscape is of another problem: a minimum stored with energy "
            f"{stored[wrong[0]]:.9g} has energy {found[wrong[0]]:.9g} here. {remedy}"
        )
    return rule


def restore(device: Device, landscapes: list[Landscape]) -> tuple[Registry, list[np.ndarray]]:
    """A registry of all the maps' minima, and for each map the registry's number for each node."""
    rules = [rule_of(device, landscape) for landscape in landscapes]
    registry, numbers = Registry(device, rules[0], 2**62), []
    for landscape in landscapes:
        network = landscape._record.network
        numbers.append(
            registry.adopt(network.points, network.energies, network.shapes, network.radii)
        )
    return registry, [registry.roots(number) for number in numbers]


def restore_passes(
    registry: Registry, landscapes: list[Landscape], numbers: list[np.ndarray]
) -> Passes:
    """The passes of all the maps that `restore` was given."""
    passes = Passes(registry)
    for landscape, number in zip(landscapes, numbers, strict=True):
        old = landscape._record.network
        for edge, ends in enumerate(number[old.ends]):
            passes.add(ends, Pass(old.heights[edge], bool(old.verified[edge]), old.route(edge)))
    return passes


def stands(run: Landscape, number: np.ndarray, merged: Landscape, window: float) -> bool:
    """Whether a larger map adds no minimum and lowers no barrier where this run vouched."""
    old, new, up_to = run._record.network, merged._record.network, run.report.up_to + window
    nodes = number[old.energies <= up_to]
    if len(nodes) != np.sum(new.energies <= up_to):
        return False
    if not len(nodes):
        return True
    before, after = old.tree().restrict(np.arange(len(nodes))), new.tree().restrict(nodes)
    was, now = (tree.heights[tree.escapes()] for tree in (before, after))
    return bool(np.allclose(was, now, rtol=0, atol=2 * window))


def pass_top(
    device: Device, rule: Rule, network: Network, edge: int, level: bool = False
) -> tuple[np.ndarray, bool]:
    """A batch of one point: the saddle at the top of a pass, or else that top; and which it is.

    With `level`, only a saddle at the pass's own height will do.
    """
    route = network.route(edge)
    if device.space._discrete:
        way = states.filled(device, route)
        return way[[np.argmax(device.evaluate(way))]], False
    if network.verified[edge] and len(route) == 3:
        return route[1:2], True
    around = lines.polyline_tops(device, route[None])[1]
    found = find_saddles(device, rule, around, Budget())
    miss = abs(found.energy[0] - network.heights[edge])
    saddle = bool(miss <= window(rule) if level else np.isfinite(miss))
    return found.routes[:, 1] if saddle else around[0], saddle
