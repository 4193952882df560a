"""What is known of a landscape: its minima, the passes between them, and leads to more."""

from jaxelm.engine.atlas.atlas import Atlas, AtlasState

__all__ = ["Atlas", "AtlasState"]
