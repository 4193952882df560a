"""About one point at a time: descend from it, polish it, classify it, find the saddle near it."""

from jaxelm.engine.local.continuous import Continuous
from jaxelm.engine.local.discrete import Discrete
from jaxelm.engine.local.interface import Local
from jaxelm.engine.runtime.program import Program
from jaxelm.kernels.descent import Rule

__all__ = ["Continuous", "Discrete", "Local", "local_for"]


def local_for(program: Program, rule: Rule) -> Local:
    """The local operations that suit a problem's space."""
    return Discrete(program, rule) if program.geometry.discrete else Continuous(program, rule)
