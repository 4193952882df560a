"""The host loop: rounds, the registry of minima, refinement and the verdict."""

from jaxelm.engine.entry import explore
from jaxelm.engine.enumeration import exact

__all__ = ["exact", "explore"]
