"""Questions put to a problem and its finished map."""

from jaxelm.analysis._combine import distance, merge
from jaxelm.analysis._embed import embed
from jaxelm.analysis._extend import extend
from jaxelm.analysis._hybrid import hybrid
from jaxelm.analysis._path import path
from jaxelm.analysis._points import descend, evaluate, locate
from jaxelm.analysis._sweep import Sweep, sweep

__all__ = [
    "Sweep",
    "descend",
    "distance",
    "embed",
    "evaluate",
    "extend",
    "hybrid",
    "locate",
    "merge",
    "path",
    "sweep",
]
