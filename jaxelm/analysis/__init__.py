"""Questions put to a problem and its finished map."""

from jaxelm.analysis._combine import distance, merge
from jaxelm.analysis._connect import Route, connect
from jaxelm.analysis._draw import draw
from jaxelm.analysis._embed import embed
from jaxelm.analysis._extend import extend
from jaxelm.analysis._hybrid import hybrid
from jaxelm.analysis._modes import NormalModes, normal_modes
from jaxelm.analysis._path import path
from jaxelm.analysis._points import descend, evaluate, locate
from jaxelm.analysis._sensitivity import sensitivity
from jaxelm.analysis._sweep import Sweep, sweep
from jaxelm.analysis._track import Tracks, track

__all__ = [
    "NormalModes",
    "Route",
    "Sweep",
    "Tracks",
    "connect",
    "descend",
    "distance",
    "draw",
    "embed",
    "evaluate",
    "extend",
    "hybrid",
    "locate",
    "merge",
    "normal_modes",
    "path",
    "sensitivity",
    "sweep",
    "track",
]
