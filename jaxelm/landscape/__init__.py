"""The result, its tree, its rates and its archive. NumPy only."""

from jaxelm.landscape._kinetics import Kinetics, kinetics
from jaxelm.landscape._landscape import Landscape, load
from jaxelm.landscape._report import Report
from jaxelm.landscape._transitions import Transitions

__all__ = ["Kinetics", "Landscape", "Report", "Transitions", "kinetics", "load"]
