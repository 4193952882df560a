"""Points from the Boltzmann density of a map."""

import warnings
from typing import Any

import numpy as np

from jaxelm.arguments import whole_number
from jaxelm.engine.session import Session, draw_points, in_64_bits
from jaxelm.landscape import Landscape
from jaxelm.landscape.internal import view
from jaxelm.problem import Problem

_MOST_ENTRIES = 2**28
"""Coordinates in all the draws of one call."""


def draw(
    problem: Problem, landscape: Landscape, count: int, *, basin: int | None = None, seed: int = 0
) -> Any:
    """A batch of equally weighted points from `exp(-E / T)`, at the map's temperature.

    They are nearly independent, and come from the map's own weighing if that is settled and can
    give so many. Otherwise chains are run from its minima, with a warning if they do not settle.
    Any temperature serves, through `at_temperature`. A model's discrete sites are drawn too.

    With `basin`, all lie in that minimum's basin, and under a finite symmetry in the image nearest
    to the minimum. Without, they are spread over all images.
    """
    count, seed = whole_number(count, "count"), whole_number(seed, "seed", 0)
    with in_64_bits():
        session = Session(problem)
        if count * session.geometry.size > _MOST_ENTRIES:
            raise ValueError(
                f"{count:,} draws are more than one call makes of these points, which is "
                f"{_MOST_ENTRIES // session.geometry.size:,}. Make several, with different seeds."
            )
        database, (number,) = session.restore([landscape], edges=False)
        inside = view(landscape)
        database.max_energy = inside.record.network.energies[-1]
        thermal, nodes = inside.record.thermal, None
        database.samples.thermal = thermal and thermal.relabel(number)
        if basin is not None:
            basin = inside.index(basin)
            nodes = database.minima.roots(number[inside.labels == basin])
        rng = np.random.default_rng(seed)
        x, settled = draw_points(database, landscape.temperature, count, nodes, rng)
        if basin is not None and not session.hooks.loose:
            x = session.align(x, inside.points[basin])
        if not settled:
            warnings.warn(
                f"The chains did not settle at temperature {landscape.temperature:g}, so the draws "
                "may favour some places. Compare them with those of another seed.",
                stacklevel=2,
            )
        points = session.geometry.unravel(session.geometry.wrap(x))
        if (model := session.geometry.model) and model.summed:
            points |= model.each("discrete", (count,), rng.integers(2**31, size=count), points)
        return points
