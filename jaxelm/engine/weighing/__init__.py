"""Weighs the basins of an atlas, and draws from them.

`importance` sampling comes first. Where it fails, `partition` divides the space into cells, with a
Gaussian in each, and `ladders` lead from that Gaussian, whose integral is known, to the Boltzmann
density; `weigher` shares out the effort among them. docs/methods.md gives the reasons.
"""

from jaxelm.engine.weighing.draws import draw_points
from jaxelm.engine.weighing.importance import Importance
from jaxelm.engine.weighing.partition import seed_count
from jaxelm.engine.weighing.weigher import Weigher

__all__ = ["Importance", "Weigher", "draw_points", "seed_count"]
