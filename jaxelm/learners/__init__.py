"""Learning algorithms, run from many seeds at once.

Each takes the problem first and returns a batch of points, one per run, which `jaxelm.locate`
puts on a map.
"""

from jaxelm.learners._clustering import em, k_means, two_round_em
from jaxelm.learners._curriculum import (
    SCHEDULES,
    carry_over,
    curriculum,
    stages_by_length,
    stages_by_tags,
)
from jaxelm.learners._cuts import swendsen_wang
from jaxelm.learners._optax import optimize
from jaxelm.learners._sklearn import from_sklearn

__all__ = [
    "SCHEDULES",
    "carry_over",
    "curriculum",
    "em",
    "from_sklearn",
    "k_means",
    "optimize",
    "stages_by_length",
    "stages_by_tags",
    "swendsen_wang",
    "two_round_em",
]
