"""Figures. Each draws on the Matplotlib `Axes` it is given, or a new one, and returns it."""

from jaxelm.plot._convergence import convergence
from jaxelm.plot._mixture import mixture
from jaxelm.plot._surface import path, surface
from jaxelm.plot._tree import tree

__all__ = ["convergence", "mixture", "path", "surface", "tree"]
