"""Data to fit mixtures to."""

from importlib import resources

import numpy as np
from scipy.spatial.distance import pdist

from jaxelm.arguments import whole_number


def iris() -> tuple[np.ndarray, np.ndarray]:
    """Fisher's Iris data, as copied from scikit-learn: the measurements, and the species.

    The 150 rows hold sepal length, sepal width, petal length and petal width in centimetres.
    Species 0, 1 and 2 are setosa, versicolor and virginica.
    """
    with resources.files("jaxelm.models").joinpath("data/iris.csv").open() as file:
        table = np.loadtxt(file, delimiter=",")
    return table[:, :4].copy(), table[:, 4].astype(int)


def sample_gaussian_mixture(
    samples: int, components: int, *, separability: float, dim: int = 2, seed: int = 0
) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """Draw a random mixture, then data from it. Returns the data, its labels and the mixture.

    `separability` is the least, over pairs of components, of the distance between their means
    over `sqrt(dim)` times the larger of their greatest standard deviations.
    """
    samples, dim = whole_number(samples, "samples"), whole_number(dim, "dim")
    components = whole_number(components, "components")
    if not 0 < separability < np.inf:
        raise ValueError(f"separability must be positive and finite, got {separability}.")
    rng = np.random.default_rng(seed)
    deviations = rng.uniform(0.5, 1, (components, dim))
    factors = np.linalg.qr(rng.normal(size=(components, dim, dim)))[0] * deviations[:, None, :]
    means = np.zeros((1, dim))
    if components > 1:
        # The most even of several layouts, so that the closest pair speaks for the others.
        layouts = rng.normal(size=(20, components, dim))
        means = max(layouts, key=lambda layout: pdist(layout).min() / pdist(layout).max())
        widths = pdist(deviations.max(axis=1, keepdims=True), lambda a, b: max(a[0], b[0]))
        means = means * separability * np.sqrt(dim) / np.min(pdist(means) / widths)
    weights = rng.dirichlet(np.full(components, 30.0))
    labels = rng.choice(components, samples, p=weights)
    data = means[labels] + np.einsum("nij,nj->ni", factors[labels], rng.normal(size=(samples, dim)))
    return data, labels, {"weights": weights, "means": means, "covariances": factors @ factors.mT}
