import functools
import itertools
import math
from collections import Counter

import jax
import numpy as np
import pytest
from scipy import stats

import jaxelm
from jaxelm import aog, learners, models, plot
from reference import cases
from tests import trees

GRAMMAR = models.Grammar(**trees.REFERENCE)
SENTENCES = [[1], [0, 1], [0, 1], [1, 0, 2], [2, 2, 1, 0], [0, 1, 1, 2, 0], [2, 0, 1, 0, 0, 1]]
# Either word of a pair could be the head, which makes several minima.
PAIRS = ["a b"] * 30 + ["a", "b", "a b b"]


def batch(point):
    return {name: part[None] for name, part in point.items()}


def test_likelihoods_match_the_reference():
    found = np.exp(GRAMMAR.log_probability([[0], [0, 1], [1, 0, 2], [2, 0, 1, 0]]))
    np.testing.assert_allclose(found, [0.21, 0.018648, 0.0045149076, 0.00088975700478], rtol=1e-9)


@pytest.mark.parametrize("sided", [False, True])
def test_energy_gradient_and_best_parse_match_enumeration(sided):
    point = trees.random_grammar(3, sided)

    def oracle(x):
        prior = sum(np.log(part).sum() for part in (*x.values(), 1 - x["stop"]))
        return -sum(np.log(trees.total(sentence, **x)) for sentence in SENTENCES) - 0.5 * prior

    problem = models.dependency_grammar(SENTENCES, concentration=1.5, sided=sided)
    with jax.enable_x64(True):
        energy, gradient = jax.jit(jax.value_and_grad(problem.energy))(point, problem.data)
    assert float(energy) == pytest.approx(oracle(point), rel=1e-12)
    for name, part in point.items():
        step = 1e-6 * np.random.default_rng(1).normal(size=part.shape) * part
        change = oracle(point | {name: part + step}) - oracle(point | {name: part - step})
        assert np.sum(np.asarray(gradient[name]) * step) == pytest.approx(change / 2, rel=1e-6)

    for sentence, heads in zip(SENTENCES, models.Grammar(**point).parse(SENTENCES), strict=True):
        every = {h: trees.probability(sentence, h, **point) for h in trees.projective(len(heads))}
        assert every[heads] == pytest.approx(max(every.values()))


def plain_log_likelihood(sentence, root, attach, stop):
    """Eisner's recursion for one sentence. It serves complex numbers too."""

    @functools.cache
    def complete(head, end):
        way = 1 if end > head else -1
        others = range(head + way, end + way, way)
        return 1 if head == end else sum(joined(head, k) * complete(k, end) for k in others)

    @functools.cache
    def joined(head, other):
        low, high = sorted((head, other))
        arc = (1 - stop[sentence[head], int(other > head)]) * attach[
            sentence[head], sentence[other]
        ]
        return arc * sum(complete(low, k) * complete(high, k + 1) for k in range(low, high))

    last = len(sentence) - 1
    trees = sum(root[tag] * complete(k, 0) * complete(k, last) for k, tag in enumerate(sentence))
    return np.log(trees) + np.log(stop[sentence]).sum()


@pytest.mark.parametrize(("count", "widths"), [(4, 1), (150, 4)])
def test_derivatives_of_batches_match_a_plain_recursion(count, widths):
    """The larger corpus has sums of every width, and some that are made in several turns."""
    rng = np.random.default_rng(count)
    sentences = [rng.integers(4, size=n).tolist() for n in rng.integers(1, 12, count)]
    sentences = [list(sentence) for sentence in dict.fromkeys(map(tuple, sentences))]
    problem = models.dependency_grammar(sentences, tags=4, concentration=1)
    assert len(problem.data["spans"].circuit.forward.factors) == widths
    points = [trees.random_grammar(4, False, seed) for seed in range(2)]

    def named(x):
        return {"attach": x[:16].reshape(4, 4), "root": x[16:20], "stop": x[20:].reshape(4, 2)}

    def logs(x):
        return np.array([plain_log_likelihood(sentence, **named(x)) for sentence in sentences])

    def energy(x, counts=problem.data["counts"]):
        return problem.energy(named(x), problem.data | {"counts": counts})

    def derivatives(x, ways):
        slope, product = jax.linearize(jax.grad(energy), x)
        backwards = jax.vjp(jax.grad(energy), x)[1](ways[0])[0]
        by_counts = jax.jvp(
            lambda x: jax.grad(energy, 1)(x, problem.data["counts"]), (x,), (ways[0],)
        )
        return energy(x), slope, jax.vmap(product)(ways), backwards, *by_counts

    x = np.array([np.hstack([point[k].ravel() for k in sorted(point)]) for point in points])
    ways = rng.normal(size=(2, 3, x.shape[1])) * x[:, None] * (1 - x[:, None])
    with jax.enable_x64(True):
        found = jax.tree.map(np.asarray, jax.jit(jax.vmap(derivatives))(x, ways))
    value, slope, products, backwards, by_counts, mixed = (part[1] for part in found)

    def change(x, way):
        return logs(x + 1e-20j * way).imag * 1e20

    x, ways = x[1], ways[1]
    np.testing.assert_allclose(by_counts, -logs(x), rtol=1e-11)
    np.testing.assert_allclose(mixed, -change(x, ways[0]), rtol=1e-9)
    assert value == pytest.approx(-logs(x).sum(), rel=1e-12)
    assert slope @ ways[1] == pytest.approx(-change(x, ways[1]).sum(), rel=1e-10)
    bend = change(x + 1e-5 * ways[2], ways[1]) - change(x - 1e-5 * ways[2], ways[1])
    assert products[2] @ ways[1] == pytest.approx(-bend.sum() / 2e-5, rel=1e-6)
    np.testing.assert_allclose(backwards, products[0], rtol=1e-10)


def test_corpora_of_one_shape_can_be_stacked():
    corpora = [[0, 1, 1]], [[1, 0, 0]]
    problems = [models.dependency_grammar(c, concentration=1) for c in corpora]
    data = jax.tree.map(lambda *leaves: np.stack(leaves), *(p.data for p in problems))
    point = trees.random_grammar(2, False)

    def both(data):
        energy = problems[0].energy
        return energy(point, data), jax.value_and_grad(energy)(point, data)[0]

    true = [-np.log(trees.total(corpus[0], **point)) for corpus in corpora]
    np.testing.assert_allclose(jax.jit(jax.vmap(both))(data), [true, true], rtol=1e-4)


def test_a_step_in_float32_is_near_that_in_float64():
    problem = models.dependency_grammar([*SENTENCES, [0, 1, 2] * 4])
    point = trees.random_grammar(3, False)
    narrow = jax.jit(problem.descent)(point, problem.data)
    with jax.enable_x64(True):
        wide = jax.jit(problem.descent)(point, problem.data)
    for name in point:
        assert narrow[name].dtype == np.float32
        np.testing.assert_allclose(narrow[name], wide[name], rtol=1e-3)


def test_a_sentence_that_counts_for_nothing_may_be_impossible():
    problem = models.dependency_grammar([[0], [0, 0], [1]], concentration=1)
    data = problem.data | {"counts": np.array([1.0, 1.0, 0.0])}
    point = {"root": np.array([1.0, 0]), "attach": np.eye(2), "stop": np.full((2, 2), 0.5)}
    value, slopes = jax.jit(jax.value_and_grad(problem.energy))(point, data)
    assert float(value) == pytest.approx(-np.log(0.5**2 * 0.5**4), rel=1e-5)
    assert all(np.isfinite(slope).all() for slope in slopes.values())


@pytest.mark.parametrize(("words", "go_on"), [(40, 1e-12), (100, 0.5)])
def test_long_sentences_neither_underflow_nor_overflow(words, go_on):
    stop = 1 - go_on
    grammar = models.Grammar(
        [0.5, 0.5], [[1e-9, 1 - 1e-9], [1e-9, 1 - 1e-9]], np.full((2, 2), stop)
    )
    count = math.comb(3 * words - 2, words - 1) // words  # Of projective trees.
    true = math.log(0.5 * count) + 2 * words * math.log(stop)
    true += (words - 1) * math.log((1 - stop) * 1e-9)
    assert grammar.log_probability([[0] * words])[0] == pytest.approx(true, rel=1e-9)


def test_a_long_sentence_counts_in_full_in_the_gradient():
    """Every tree has one root, and attaches each other word once."""
    sentence = np.random.default_rng(0).integers(16, size=70).tolist()
    problem = models.dependency_grammar([sentence], tags=16, concentration=1)
    point = trees.random_grammar(16, False)
    with jax.enable_x64(True):
        slopes = jax.tree.map(np.asarray, jax.jit(jax.grad(problem.energy))(point, problem.data))
    uses = point["root"] * slopes["root"] + (point["attach"] * slopes["attach"]).sum(axis=0)
    np.testing.assert_allclose(-uses, np.bincount(sentence, minlength=16), rtol=1e-10)


def test_samples_follow_the_likelihood_of_their_trees():
    point = trees.random_grammar(2, True)
    corpus = models.Grammar(**point).sample(6000, max_length=3)
    cells = [
        (sentence, heads)
        for n in (1, 2, 3)
        for sentence in itertools.product(range(2), repeat=n)
        for heads in trees.projective(n)
    ]
    seen = Counter(zip(corpus, corpus.heads, strict=True))
    expected = np.array([trees.probability(*cell, **point) for cell in cells])
    expected *= 6000 / expected.sum()
    group = (expected > 8) * np.arange(1, len(cells) + 1)
    counts, expected = (
        np.bincount(group, column)[np.unique(group)]
        for column in ([*map(seen.__getitem__, cells)], expected)
    )
    assert stats.chisquare(counts, expected).pvalue > 0.001


def test_estimating_from_samples_recovers_the_grammar():
    true = models.Grammar.english().simplify(3)
    assert true.tags == ("NOUN", "VERB", "PRON")
    found = models.Grammar.estimate(true.sample(4000), tags=true.tags)
    arcs = [(1 - g.stop[..., None]) * g.attach[:, None] for g in (found, true)]
    np.testing.assert_allclose(*arcs, atol=0.02)
    np.testing.assert_allclose(found.root, true.root, atol=0.02)


@pytest.fixture(scope="module")
def pairs():
    problem = models.dependency_grammar(PAIRS)
    return problem, cases.explore(problem, max_steps=2000)


@pytest.mark.slow(ci=True)
def test_the_map_has_the_minima_of_plain_em(pairs):
    problem, landscape = pairs
    plain = learners.curriculum([problem], steps=1500, runs=64)
    assert np.diff(plain.energies, axis=0).max() < 1e-9
    assert len(landscape) > 1
    ends = np.unique(plain.energies[-1].round(4))
    np.testing.assert_allclose(ends, np.unique(landscape.energies.round(4)), atol=2e-4)
    corpus = models.Corpus((("a", "b"),), ((2, 0),))
    accuracy = models.attachment_accuracy(landscape, corpus)
    np.testing.assert_array_equal(accuracy, landscape.minima["root"][:, 1] > 0.5)


@pytest.mark.slow
def test_the_hybrid_finds_the_continuous_map(pairs, tmp_path):
    problem, landscape = pairs
    grid = models.dependency_grammar(PAIRS, resolution=6)
    found = jaxelm.hybrid(problem, grid, max_steps=2000, progress=False)
    np.testing.assert_allclose(found.barriers(), landscape.barriers(), atol=1e-5)
    assert not found.converged
    assert found.volume.sum() + found.pool_volume == pytest.approx(1)

    cases.explore(grid, max_steps=500).save(tmp_path / "grid")
    coarse = jaxelm.load(tmp_path / "grid")
    np.testing.assert_allclose(jaxelm.evaluate(problem, coarse.minima), coarse.energies)
    assert coarse.minima["stop"].shape[1:] == (2, 2)


@pytest.mark.slow(ci=True)
def test_the_graph_distance_serves_de_and_mds(pairs):
    (problem, landscape), metric = pairs, aog.metric(aog.from_grammar)
    assert jaxelm.distance(problem, landscape, landscape, metric=metric) == 0
    assert jaxelm.distance(problem, landscape, landscape, metric=lambda a, b: 0.25) >= 0.25
    assert jaxelm.embed(problem, landscape, metric=metric, samples=20).coordinates.shape == (20, 3)
    line = jaxelm.embed(problem, landscape, metric=lambda a, b: abs(a["root"] - b["root"])[0])
    roots = landscape.samples["root"][:100, 0]
    np.testing.assert_allclose(abs(line.coordinates[:, 0]), abs(roots - roots.mean()), atol=1e-8)


@pytest.mark.slow(ci=True)
def test_curricula_share_out_their_steps(pairs):
    stages = learners.stages_by_length(PAIRS)
    first = models.dependency_grammar(["a", "b"])
    point = batch(trees.random_grammar(2, False))
    assert jaxelm.evaluate(stages[0], point) == pytest.approx(jaxelm.evaluate(first, point))
    runs = {
        name: learners.curriculum(stages, name, steps=84, runs=16) for name in learners.SCHEDULES
    }
    alone = learners.curriculum(stages[-1:], steps=84, runs=16)
    np.testing.assert_allclose(runs["none"].energies[-1], alone.energies[-1])
    by_hand = learners.curriculum(stages, [4, 2, 1], steps=84, runs=16)
    np.testing.assert_array_equal(runs["exponentially decreasing"].energies, by_hand.energies)
    assert np.ptp(by_hand.energies[list(by_hand.steps).index(48)]) < 1e-6  # Stage 1 is convex.
    assert len(plot.curves(runs).lines) == 6

    walked = learners.curriculum(stages, "none", steps=2000, runs=16, learner="wang-landau")
    assert np.diff(walked.energies, axis=0).max() <= 1e-9
    assert 0 < walked.energies[-1].min() - pairs[1].energies[0] < 1


def test_new_tags_leave_the_old_proportions_alone():
    stages = learners.stages_by_tags(["x y y z", "y x", "z"])
    assert [stage.data["counts"] @ stage.data["tag_counts"].sum(axis=1) for stage in stages] == [
        3,
        5,
        7,
    ]
    small = trees.random_grammar(2, False)
    grown = learners.carry_over(stages[2], batch(small))
    np.testing.assert_allclose(grown["attach"][0, :2, :2], small["attach"] * 2 / 3)
    np.testing.assert_allclose(grown["attach"].sum(axis=-1), 1)


@pytest.mark.parametrize(
    ("sentences", "options", "message"),
    [
        ([], {}, "corpus is empty"),
        ([["a"], []], {}, r"sentences\[1\] is empty"),
        ([["a"], ["b"]], {"tags": ["a"]}, r"sentences\[1\] has the unknown tag 'b'"),
        ([["a"] * 101], {}, "101 words, and the limit is 100"),
        ([["a"]], {"concentration": 0.5}, "at least 1"),
        ([["a", "b", "c"]], {"resolution": 3}, "resolution must be at least 4"),
    ],
)
def test_bad_corpora_are_refused(sentences, options, message):
    with pytest.raises(ValueError, match=message):
        models.dependency_grammar(sentences, **options)
