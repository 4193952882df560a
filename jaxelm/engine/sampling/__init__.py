"""Finds minima (`Explorer`) and weighs basins (`Estimator`). It knows nothing of barriers."""

from jaxelm.engine.sampling.census import Reweighting
from jaxelm.engine.sampling.interface import Estimator, Explorer, ExplorerState
from jaxelm.engine.sampling.wang_landau import WangLandau

__all__ = ["Estimator", "Explorer", "ExplorerState", "Reweighting", "WangLandau"]
