"""Proofs about an energy by interval arithmetic. They need only its jaxpr, and compile nothing."""

from jaxelm.proofs.boxes import Domain
from jaxelm.proofs.enclosure import Bounds, Energy
from jaxelm.proofs.outside import floor_outside
from jaxelm.proofs.proof import Obstruction, Proof
from jaxelm.proofs.translation import Unsupported

__all__ = ["Bounds", "Domain", "Energy", "Obstruction", "Proof", "Unsupported", "floor_outside"]
