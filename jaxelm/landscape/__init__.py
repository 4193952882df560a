"""The result, its tree and its archive. NumPy only."""

from jaxelm.landscape._landscape import Landscape, load
from jaxelm.landscape._report import Report

__all__ = ["Landscape", "Report", "load"]
