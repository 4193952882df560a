"""Ready-made problems."""

from jaxelm.models._ase import from_ase
from jaxelm.models._bernoulli import bernoulli_mixture
from jaxelm.models._bicluster import bicluster
from jaxelm.models._cluster import cluster, lennard_jones
from jaxelm.models._corpus import Corpus
from jaxelm.models._datasets import iris, sample_gaussian_mixture
from jaxelm.models._dependency import dependency_grammar
from jaxelm.models._faces import animal_faces, mouse_faces, sample_bernoulli_mixture
from jaxelm.models._foreign import from_numpy
from jaxelm.models._gabor import gabor_bits
from jaxelm.models._gaussian_mixture import gaussian_mixture
from jaxelm.models._grammar import Grammar, attachment_accuracy
from jaxelm.models._ising import ising
from jaxelm.models._ising_fit import IsingFit, fit_ising
from jaxelm.models._network import network_outputs, neural_network
from jaxelm.models._planted import bicluster_kinds, bicluster_regime, sample_biclusters
from jaxelm.models._posterior import from_numpyro, from_pymc
from jaxelm.models._qubo import qubo
from jaxelm.models._surfaces import camel, muller_brown, rastrigin, schwefel, two_means

__all__ = [
    "Corpus",
    "Grammar",
    "IsingFit",
    "animal_faces",
    "attachment_accuracy",
    "bernoulli_mixture",
    "bicluster",
    "bicluster_kinds",
    "bicluster_regime",
    "camel",
    "cluster",
    "dependency_grammar",
    "fit_ising",
    "from_ase",
    "from_numpy",
    "from_numpyro",
    "from_pymc",
    "gabor_bits",
    "gaussian_mixture",
    "iris",
    "ising",
    "lennard_jones",
    "mouse_faces",
    "muller_brown",
    "network_outputs",
    "neural_network",
    "qubo",
    "rastrigin",
    "sample_bernoulli_mixture",
    "sample_biclusters",
    "sample_gaussian_mixture",
    "schwefel",
    "two_means",
]
