"""The Wang-Landau chains. They find minima and crossings, and their census gives the volumes."""

from jaxelm.engine.sampling.wang_landau import WangLandau

__all__ = ["WangLandau"]
