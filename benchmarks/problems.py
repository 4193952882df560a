"""The benchmarks' problems, by kind and size."""

import jax.numpy as jnp
import numpy as np

import jaxelm
from jaxelm import formats, models, spaces


def _ripples(x):
    return jnp.sum(0.02 * x**2 + 0.01 * x * jnp.arange(len(x)) - jnp.cos(2 * jnp.pi * x))


def minima(count):
    """Four dimensions with a power of ten of minima."""
    digits = round(np.log10(count))
    sides = np.array([10] * digits + [1] * (4 - digits))
    return jaxelm.Problem(_ripples, spaces.Box(-0.45 - sides // 2, sides - 0.55 - sides // 2))


def mixture(rows):
    return models.gaussian_mixture(models.sample_gaussian_mixture(rows, 3, separability=3)[0], 3)


def glass(spins):
    couplings = np.triu(np.random.default_rng(0).normal(size=(spins, spins)), 1) / spins**0.5
    return models.ising(couplings + couplings.T)


def network(hidden, columns=2, **options):
    rng = np.random.default_rng(0)
    inputs = rng.uniform(-2, 2, (100, columns))
    targets = np.sin(2 * inputs[:, 0]) * np.cos(inputs[:, 1]) + rng.normal(0, 0.1, 100)
    return models.neural_network(inputs, targets, hidden, **options)


def faces(count):
    templates = np.array(list(models.animal_faces().values())[:count])
    samples = models.sample_bernoulli_mixture(templates, 100, noise=0.1)[0]
    return models.bernoulli_mixture(samples, count, noise=0.1)


def grammar(tags):
    english = models.Grammar.english().simplify(tags)
    return models.dependency_grammar(english.sample(200, max_length=7), tags=english.tags)


def treebank(path):
    return models.dependency_grammar(formats.read_corpus(path, punctuation=False, max_length=10))


KINDS = {
    "rastrigin": models.rastrigin,
    "schwefel": models.schwefel,
    "atoms": models.lennard_jones,
    "iris": lambda components: models.gaussian_mixture(models.iris()[0], components),
    **{
        function.__name__: function
        for function in (minima, mixture, glass, network, faces, grammar, treebank)
    },
}
