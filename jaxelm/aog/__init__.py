"""Stochastic And-Or graphs: their outcomes, their distance, and how many samples they need."""

from jaxelm.aog._bounds import capacity, log10_dnf_capacity, sample_bound, supervised_bound
from jaxelm.aog._distance import distance, metric, symmetric_kl
from jaxelm.aog._models import from_bicluster, from_grammar, from_mixture
from jaxelm.aog._nodes import And, Node, Or, Terminal, from_rules

__all__ = [
    "And",
    "Node",
    "Or",
    "Terminal",
    "capacity",
    "distance",
    "from_bicluster",
    "from_grammar",
    "from_mixture",
    "from_rules",
    "log10_dnf_capacity",
    "metric",
    "sample_bound",
    "supervised_bound",
    "symmetric_kl",
]
