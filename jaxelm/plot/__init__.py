"""Figures. Each draws on the Matplotlib `Axes` it is given, or a new one, and returns it."""

from jaxelm.plot._convergence import convergence
from jaxelm.plot._curriculum import curves, stages
from jaxelm.plot._heat_map import heat_map
from jaxelm.plot._histograms import histograms
from jaxelm.plot._mixture import mixture
from jaxelm.plot._page import interactive
from jaxelm.plot._surface import path, surface
from jaxelm.plot._templates import template, templates
from jaxelm.plot._thermodynamics import thermodynamics
from jaxelm.plot._tracks import tracks
from jaxelm.plot._tree import tree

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
