"""Finds passes, and so lowers the barriers. It knows the atlas, and nothing of the chains."""

from jaxelm.engine.barriers.continuous import Saddles
from jaxelm.engine.barriers.discrete import Ridges
from jaxelm.engine.barriers.interface import Refiner, RefinerState
from jaxelm.engine.local import Local

__all__ = ["Refiner", "RefinerState", "refiner_for"]


def refiner_for(local: Local, scale: float) -> Refiner:
    """The kind that suits the space, for minima that spread about `scale` in energy."""
    return Ridges(local, scale) if local.geometry.discrete else Saddles(local)
