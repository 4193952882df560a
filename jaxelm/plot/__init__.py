"""Figures. Each draws on the Matplotlib `Axes` it is given, or a new one, and returns it."""

from typing import TYPE_CHECKING

from jaxelm.lazy import on_demand
from jaxelm.plot._convergence import convergence
from jaxelm.plot._histograms import histograms
from jaxelm.plot._mixture import mixture
from jaxelm.plot._page import interactive
from jaxelm.plot._thermodynamics import thermodynamics
from jaxelm.plot._tree import tree

if TYPE_CHECKING:
    from jaxelm.plot._curriculum import curves, stages
    from jaxelm.plot._heat_map import heat_map
    from jaxelm.plot._surface import path, surface
    from jaxelm.plot._templates import template, templates
    from jaxelm.plot._tracks import tracks

__all__ = [
    "convergence",
    "curves",
    "heat_map",
    "histograms",
    "interactive",
    "mixture",
    "path",
    "stages",
    "surface",
    "template",
    "templates",
    "thermodynamics",
    "tracks",
    "tree",
]
__getattr__ = on_demand(
    __name__,
    {
        "curves": "_curriculum",
        "stages": "_curriculum",
        "heat_map": "_heat_map",
        "path": "_surface",
        "surface": "_surface",
        "template": "_templates",
        "templates": "_templates",
        "tracks": "_tracks",
    },
)


def __dir__() -> list[str]:
    return __all__
