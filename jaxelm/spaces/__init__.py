"""Where points live. Every space has `shape`, `low`, `high`, `project`, `contains` and `sample`."""

from jaxelm.spaces._arrangements import Permutation, Spins
from jaxelm.spaces._ball import Ball
from jaxelm.spaces._base import Space
from jaxelm.spaces._box import Box, Torus
from jaxelm.spaces._discrete import Bits, Categorical, Grid, SimplexGrid
from jaxelm.spaces._like import like
from jaxelm.spaces._product import Product
from jaxelm.spaces._simplex import Simplex
from jaxelm.spaces._spd import SPD
from jaxelm.spaces._sphere import Sphere
from jaxelm.spaces._unbounded import Positive, Real

__all__ = [
    "SPD",
    "Ball",
    "Bits",
    "Box",
    "Categorical",
    "Grid",
    "Permutation",
    "Positive",
    "Product",
    "Real",
    "Simplex",
    "SimplexGrid",
    "Space",
    "Sphere",
    "Spins",
    "Torus",
    "like",
]
