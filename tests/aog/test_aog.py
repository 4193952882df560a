import itertools
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxelm import aog, models
from jaxelm.aog import And, Or, Terminal
from tests import trees

N, M = Or({"A": 0.3, "B": 0.2, "C": 0.5}), Or({"D": 0.3, "E": 0.2, "F": 0.5})
M2, N2 = Or({"A": 0.4, "B": 0.3, "C": 0.3}), Or({"D": 0.7, "E": 0.3})
S, S2 = And([N, M]), And([N2, M2])


def weighted(pairs):
    children, weights = zip(*pairs, strict=True)
    return Or(children, np.divide(weights, sum(weights)))


GRAPHS = st.recursive(
    st.sampled_from(["a", "b", "c", 0.0, 1.5]).map(Terminal),
    lambda nodes: (
        st.lists(nodes, max_size=3).map(And)
        | st.lists(st.tuples(nodes, st.integers(1, 3)), min_size=1, max_size=4).map(weighted)
    ),
    max_leaves=10,
)


def mirrored(node):
    children = [mirrored(child) for child in reversed(node.children)]
    if isinstance(node, Terminal):
        return Terminal(node.value)
    return Or(children, node.weights[::-1]) if isinstance(node, Or) else And(children)


def test_the_worked_example():
    distances = [aog.distance(*pair) for pair in ((N, M2), (M, N2), (S, S2), (N, N2))]
    assert distances == pytest.approx([0.2, 0.5, 0.6, 1])
    divergences = [aog.symmetric_kl(S, S2, epsilon=floor) for floor in (0.01, 1e-10, 1e-30)]
    assert divergences == pytest.approx([0.932914, 5.579232, 17.092157], abs=1e-6)
    assert aog.distance(And([N, M]), And([N]), epsilon=0.1) == pytest.approx(0.9)
    assert aog.distance(Terminal([0.0, 3]), Terminal([0.6, 3.8])) == pytest.approx(0.5)


@given(GRAPHS, GRAPHS)
def test_distance_is_symmetric_bounded_and_zero_on_equal_graphs(a, b):
    assert 0 <= aog.distance(a, b) == aog.distance(b, a) <= 1
    assert aog.distance(a, mirrored(a)) == pytest.approx(0, abs=1e-12)
    assert aog.symmetric_kl(a, mirrored(a)) == pytest.approx(0, abs=1e-12)
    assert aog.distance(And([a, b]), And([b, a])) == 0


@given(GRAPHS)
def test_probabilities_samples_and_truth_agree(graph):
    table, seen = graph.probabilities(), Counter(graph.sample(400))
    assert sum(table.values()) == pytest.approx(1)
    assert set(seen) <= set(table)
    for outcome, chance in table.items():
        assert graph.probability(outcome) == pytest.approx(chance)
        assert abs(seen[outcome] / 400 - chance) < 0.12
    for present in ({"a"}, {"a", "b", 0.0}, set()):
        assert graph.evaluate(present) == any(set(outcome) <= present for outcome in table)


def test_models_as_graphs():
    graph = aog.from_grammar(models.Grammar(**trees.REFERENCE), depth=3, dependents=3)
    for sentence in ([0], [0, 1], [1, 0, 2]):
        assert graph.probability(sentence) == pytest.approx(
            trees.total(sentence, **trees.REFERENCE)
        )
    mixture = models.sample_gaussian_mixture(5, 3, separability=1)[2]
    turned = {name: part[::-1] for name, part in mixture.items()}
    moved = turned | {"means": turned["means"] + [0.06, 0.08]}
    assert aog.distance(aog.from_mixture(mixture), aog.from_mixture(turned)) < 1e-12
    gap = aog.distance(aog.from_mixture(mixture), aog.from_mixture(moved))
    assert gap == pytest.approx(2 / np.pi * np.arctan(0.1))
    block = aog.from_bicluster({"rows": [1, 1], "columns": [0, 1, 1]}, [[9, 1, 2], [9, 3, 6]])
    assert block.probability([("row", 1), ("column", 2)]) == pytest.approx(0.5)


def test_rules_are_shared_and_cycles_refused():
    graph = aog.from_rules({"S": ["X", "X"], "X": {"a": 0.25, "b": 0.75}}, "S")
    assert graph.probability("ab") == pytest.approx(3 / 16)
    with pytest.raises(ValueError, match=r"cycle, '[SX]' -> '[SX]' -> '[SX]'"):
        aog.from_rules({"S": ["X"], "X": {"a": 0.5, "S": 0.5}}, "S")
    with pytest.raises(ValueError, match="summing to 1"):
        Or("ab", [0.5, 0.6])


def test_capacities_and_sample_bounds():
    shape = {"depth": 2, "and_branches": 5, "or_branches": 5, "terminals": 4800}
    assert aog.capacity(**shape) == pytest.approx(5297.7, abs=0.05)
    assert aog.capacity(**shape, locality=20) == pytest.approx(2557, abs=0.5)
    shape = {"depth": 2, "and_branches": 2, "or_branches": 3, "terminals": 7}
    assert aog.capacity(**shape, locality=4) == pytest.approx(math.log(((7 * 4) ** 3) ** (2 * 3)))
    terms = [t for t in itertools.product((0, 1, -1), repeat=4) if 0 < np.count_nonzero(t) <= 2]
    found = aog.log10_dnf_capacity(literals=2, terminals=4)
    assert 10**found == pytest.approx(math.log(2 ** len(terms)))
    assert aog.sample_bound(10, epsilon=0.1, delta=0.05) == 130
    graph = Or([And("ab"), And("cd"), And("ef")])
    assert aog.supervised_bound(graph, lambda e, d: 1 / e, epsilon=0.5, delta=0.1) == 3 * 12
