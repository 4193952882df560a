"""Low paths through a discrete space that is too large to flood.

Two halves each search for them alone. Where both end at the same barrier, it is settled.
"""

from jaxelm.engine.barriers.trails.halves import Half, HalfState

__all__ = ["Half", "HalfState"]
