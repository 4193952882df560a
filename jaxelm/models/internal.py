"""What the learners, readers and plots may know of the models beyond their public face."""

from jaxelm.models import _bernoulli as bernoulli
from jaxelm.models import _dependency as dependency
from jaxelm.models import _gaussian_maths as gaussian
from jaxelm.models._corpus import LONGEST, encode
from jaxelm.models._faces import STROKES
from jaxelm.models._gabor import DIRECTIONS
from jaxelm.models._relabel import best_order

__all__ = [
    "DIRECTIONS",
    "LONGEST",
    "STROKES",
    "bernoulli",
    "best_order",
    "dependency",
    "encode",
    "gaussian",
]
