"""The host loop: rounds, the registry of minima, refinement and the verdict."""

from jaxelm.engine.explore import explore

__all__ = ["explore"]
