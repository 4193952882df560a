"""Weighs the basins of an atlas by parallel tempering, and draws from them.

`partition` divides the space into cells, with a Gaussian in each. For every cell, `ladders` lead
from that Gaussian, whose integral is known, to the Boltzmann density. `weigher` shares out the
effort and labels the samples by descent. docs/methods.md gives the reasons.
"""

from jaxelm.engine.weighing.draws import draw_points
from jaxelm.engine.weighing.partition import seed_count
from jaxelm.engine.weighing.weigher import Weigher

__all__ = ["Weigher", "draw_points", "seed_count"]
