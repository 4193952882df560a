"""The host loop: rounds, the registry of minima, refinement and the verdict."""

from jaxelm.engine.entry import explore

__all__ = ["explore"]
