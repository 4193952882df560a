"""Weighs the basins of a database, and draws from them.

`importance` sampling comes first. Where it fails, `partition` divides the space into cells, with a
Gaussian in each, and `ladders` lead from that Gaussian, whose integral is known, to the Boltzmann
density; `weigher` shares out the effort among them. `search` runs them.
docs/methods.md gives the reasons.
"""

from jaxelm.engine.weighing.draws import draw_points
from jaxelm.engine.weighing.search import Weighing, measured, variation

__all__ = ["Weighing", "draw_points", "measured", "variation"]
