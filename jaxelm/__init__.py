"""Energy Landscape Maps of any JAX energy: minima, barrier trees, basin mass and volume."""

from jaxelm import models, spaces
from jaxelm.engine import explore
from jaxelm.landscape import Landscape, load
from jaxelm.problem import Problem

__all__ = ["Landscape", "Problem", "explore", "load", "models", "spaces"]
