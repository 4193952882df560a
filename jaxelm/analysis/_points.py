"""Energies, descents and basins of a batch of points."""

import warnings
from typing import Any

import jax
import numpy as np

from jaxelm.analysis._restore import restore
from jaxelm.engine import descents, stationary
from jaxelm.engine.budget import Budget
from jaxelm.engine.device import Device
from jaxelm.engine.pilot import confined, survey
from jaxelm.engine.registry import Registry, polish
from jaxelm.kernels import batches
from jaxelm.landscape import Landscape
from jaxelm.problem import Problem, flat_batch


def evaluate(problem: Problem, points: Any) -> np.ndarray:
    """The energy of each point in a batch, in float64."""
    with jax.enable_x64(True):
        device = Device(problem)
        x = flat_batch(problem.space, points)
        x = confined(device, x, "points") if problem.space._discrete else x
        return device.map(batches.evaluate, x, lanes=4 * device.lanes)


def descend(problem: Problem, points: Any) -> Any:
    """The minimum that each point in a batch descends to, polished, as a batch of points.

    This is the descent that defines basins. A point from which no minimum is reached gives the
    lowest point that was, and a warning.
    """
    with jax.enable_x64(True):
        device = Device(problem)
        x = confined(device, flat_batch(problem.space, points), "points")
        if len(x):
            rule = survey(problem, device).rule
            ends = descents.descend(device, rule, x)
            parts = np.array_split(ends.x, len(x) // 256 + 1)
            minima = [polish(device, rule, part, Budget())[:2] for part in parts]
            x, shapes = (np.concatenate(column) for column in zip(*minima, strict=True))
            if (failed := np.flatnonzero(shapes == stationary.FAILED)).size:
                warnings.warn(
                    f"{len(failed)} of {len(x)} descents reached no minimum, the first from "
                    f"points[{failed[0]}]. The energy may be non-finite or not smooth there.",
                    stacklevel=2,
                )
        return problem.space._unravel(problem.space._wrap(x))


def locate(problem: Problem, landscape: Landscape, points: Any) -> np.ndarray:
    """The number of the basin that each point in a batch lies in, or -1 if the map lacks it."""
    with jax.enable_x64(True):
        registry, (number,) = restore(Device(problem), [landscape])
        found = basins(registry, points)
    labels = np.full(len(registry.nodes.x) + 1, -1)
    labels[registry.roots(number)] = landscape._labels
    return labels[found]


def basins(registry: Registry, points: Any) -> np.ndarray:
    """The registry's node below each of a user's points. New minima are admitted."""
    device = registry.device
    x = flat_batch(device.space, points)
    if device.hooks.zero_modes is not None:  # An image of a point outside may lie inside.
        images = device.align(x, device.reference)
        x = np.where(device.map(batches.confine, images)[0][:, None], images, x)
    x = confined(device, x, "points")
    if not device.hooks.loose:
        # Ties and rounding could send two images of a point different ways, so use one for all.
        x = device.space._wrap(device.align(x, device.reference))
    return registry.identify(descents.descend(device, registry.rule, x), Budget())
