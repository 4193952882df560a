"""Ready-made problems."""

from jaxelm.models._datasets import iris, sample_gaussian_mixture
from jaxelm.models._gaussian_mixture import gaussian_mixture
from jaxelm.models._surfaces import camel, muller_brown, rastrigin, schwefel, two_means

__all__ = [
    "camel",
    "gaussian_mixture",
    "iris",
    "muller_brown",
    "rastrigin",
    "sample_gaussian_mixture",
    "schwefel",
    "two_means",
]
