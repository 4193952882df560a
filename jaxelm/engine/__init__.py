"""The host loop: rounds, the registry of minima, refinement and the verdict."""

from jaxelm.engine.entry import explore
from jaxelm.engine.enumeration import exact
from jaxelm.engine.hardware import use_all_cores

__all__ = ["exact", "explore", "use_all_cores"]
