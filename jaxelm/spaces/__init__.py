"""Where points live. Every space is bounded and has `project`, `contains` and `sample`."""

from jaxelm.spaces._ball import Ball
from jaxelm.spaces._base import Space
from jaxelm.spaces._box import Box, Torus
from jaxelm.spaces._discrete import Bits, Categorical, Grid, SimplexGrid, Spins
from jaxelm.spaces._product import Product
from jaxelm.spaces._simplex import Simplex
from jaxelm.spaces._spd import SPD

__all__ = [
    "SPD",
    "Ball",
    "Bits",
    "Box",
    "Categorical",
    "Grid",
    "Product",
    "Simplex",
    "SimplexGrid",
    "Space",
    "Spins",
    "Torus",
]
