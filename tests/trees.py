"""Dependency grammars by listing every tree."""

import functools
import itertools

import numpy as np

REFERENCE = {
    "root": np.array([0.5, 0.3, 0.2]),
    "attach": np.array([[0.2, 0.5, 0.3], [0.6, 0.1, 0.3], [0.3, 0.3, 0.4]]),
    "stop": np.array([[0.6, 0.7], [0.8, 0.5], [0.9, 0.85]]),
}


@functools.cache
def projective(n):
    """All lists of heads that make one tree whose arcs, the root's included, do not cross."""

    def is_tree(heads):
        words = range(1, n + 1)
        for _ in range(n):
            words = [heads[word - 1] for word in words if word]
        arcs = [sorted(arc) for arc in enumerate(heads, 1)]
        return not any(words) and not any(a < c < b < d for a, b in arcs for c, d in arcs)

    every = itertools.product(range(n + 1), repeat=n)
    return [heads for heads in every if heads.count(0) == 1 and is_tree(heads)]


def probability(sentence, heads, root, attach, stop):
    chance = stop[list(sentence)].prod()
    for place, (tag, head) in enumerate(zip(sentence, heads, strict=True), 1):
        above, side = sentence[head - 1], int(place > head)
        row = attach[above, side] if attach.ndim == 3 else attach[above]
        chance *= (1 - stop[above, side]) * row[tag] if head else root[tag]
    return chance


def total(sentence, **grammar):
    return sum(probability(sentence, heads, **grammar) for heads in projective(len(sentence)))


def random_grammar(tags, sided, seed=0):
    rng = np.random.default_rng(seed)
    return {
        "root": rng.dirichlet(np.ones(tags)),
        "attach": rng.dirichlet(np.ones(tags), (tags, 2) if sided else tags),
        "stop": rng.uniform(0.5, 0.95, (tags, 2)),
    }
