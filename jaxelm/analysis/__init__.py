"""Questions put to a problem and its finished map."""

from jaxelm.analysis._combine import distance, merge
from jaxelm.analysis._path import path
from jaxelm.analysis._points import descend, evaluate, locate

__all__ = ["descend", "distance", "evaluate", "locate", "merge", "path"]
