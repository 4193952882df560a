"""One dependency grammar: its sentences, its parses, and simpler versions of it."""

import json
from collections.abc import Hashable, Iterable
from importlib import resources
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxelm.arguments import whole_number
from jaxelm.landscape import Landscape
from jaxelm.models._checks import numbers, refuse
from jaxelm.models._corpus import LONGEST, Corpus, encode
from jaxelm.models._inside import lay_out, log_sums
from jaxelm.models._parsing import best_trees

_TRIES = 1000


class Grammar:
    """The arrays of one point of `dependency_grammar`, with the names of their tags.

    Minimum `i` of a map is `Grammar(**{k: v[i] for k, v in landscape.minima.items()}, tags=tags)`.
    """

    def __init__(
        self,
        root: ArrayLike,
        attach: ArrayLike,
        stop: ArrayLike,
        *,
        tags: Iterable[Hashable] | None = None,
    ) -> None:
        parts = {"root": root, "attach": attach, "stop": stop}
        self.root, self.attach, self.stop = arrays = [numbers(v, k) for k, v in parts.items()]
        n = self.root.size
        self.tags: tuple[Any, ...] = tuple(range(n) if tags is None else tags)
        shapes = [array.shape for array in arrays]
        if shapes not in ([(n,), (n, n), (n, 2)], [(n,), (n, 2, n), (n, 2)]) or len(self.tags) != n:
            raise ValueError(
                f"For {len(self.tags)} tags, root is [tag], attach is [head, dependent] or "
                f"[head, side, dependent], and stop is [tag, side]; got shapes {shapes}."
            )
        for name, array in zip(parts, arrays, strict=True):
            refuse((array < 0) | (array > 1), array, name, "holds probabilities", "Correct it.")
            if name != "stop" and not np.allclose(array.sum(axis=-1), 1):
                raise ValueError(f"The last axis of {name} must sum to 1. Divide it by its sum.")

    def __repr__(self) -> str:
        return f"<Grammar over {list(self.tags)}>"

    @classmethod
    def english(cls) -> "Grammar":
        """English, over the 16 universal parts of speech other than punctuation, commonest first.

        It is estimated from the trees of the development set of the Universal Dependencies
        English Web Treebank (Silveira and others, 2014; annotations CC BY-SA 4.0).
        """
        fields = json.loads(resources.files(__package__).joinpath("data/english.json").read_bytes())
        return cls(fields["root"], fields["attach"], fields["stop"], tags=fields["tags"])

    @classmethod
    def estimate(
        cls, corpus: Corpus, *, tags: Iterable[Hashable] | None = None, sided: bool = False
    ) -> "Grammar":
        """The relative frequencies in a corpus's trees, with a tenth of a count added to each."""
        rows, names = encode(corpus, tags)
        roots, arcs = np.zeros(len(names)), np.zeros((len(names), 2, len(names)))
        for row, heads in zip(rows, _gold(corpus), strict=True):
            for place, (tag, head) in enumerate(zip(row, heads, strict=True), 1):
                if head:
                    arcs[row[head - 1], int(place > head), tag] += 1
                else:
                    roots[tag] += 1
        words = np.bincount(np.concatenate(rows), minlength=len(names))[:, None] + 0.1
        stop = words / (words + arcs.sum(axis=-1) + 0.1)
        attach = _shares((arcs if sided else arcs.sum(axis=1)) + 0.1)
        return cls(_shares(roots + 0.1), attach, stop, tags=names)

    @property
    def points(self) -> dict[str, np.ndarray]:
        """A batch of this one point, as `jaxelm.evaluate` and `jaxelm.locate` take it."""
        return {"root": self.root[None], "attach": self.attach[None], "stop": self.stop[None]}

    def log_probability(self, sentences: Iterable[Any]) -> np.ndarray:
        """Of each sentence, summed over its trees."""
        rows = encode(sentences, self.tags)[0]
        place = {row: k for k, row in enumerate(dict.fromkeys(rows))}
        spans = lay_out(list(place), len(self.tags), outside=False)
        with jax.enable_x64(True):
            logs = jax.jit(log_sums)(spans, self.root + 0, self._arcs)
        with np.errstate(divide="ignore"):
            stops = np.log(self.stop).sum(axis=1)
        return np.array(logs)[[place[row] for row in rows]] + [stops[[*row]].sum() for row in rows]

    def parse(self, sentences: Iterable[Any]) -> list[tuple[int, ...]]:
        """Each sentence's likeliest tree, as heads counted from 1 with 0 for the root.

        Of equally likely trees it gives the one with the shortest arcs.
        """
        return best_trees(encode(sentences, self.tags)[0], self.root, self._arcs)

    def accuracy(self, corpus: Corpus) -> float:
        """The share of a corpus's words that `parse` attaches to their true head."""
        gold = np.concatenate(_gold(corpus))
        return float(np.mean(np.concatenate(self.parse(corpus)) == gold))

    def sample(self, sentences: int, *, seed: int = 0, max_length: int = LONGEST) -> Corpus:
        """Draw sentences with their trees. One of more than `max_length` words is drawn again."""
        rng, limit = np.random.default_rng(seed), whole_number(max_length, "max_length")
        drawn = []
        for _ in range(whole_number(sentences, "sentences")):
            found = next(filter(None, (self._draw(rng, limit) for _ in range(_TRIES))), None)
            if found is None:
                raise ValueError(
                    f"{_TRIES:,} sentences in a row had more than {limit} words. Raise "
                    "max_length, or the stop probabilities."
                )
            drawn.append(found)
        return Corpus(tuple(tags for tags, _ in drawn), tuple(heads for _, heads in drawn))

    def simplify(self, tags: int) -> "Grammar":
        """The grammar of this many of the commonest tags, commonest first.

        Dependents with other tags are dropped, and stops rise to match. Giving their share to the
        kept tags instead could make sentences endless.
        """
        means = (self._arcs / np.maximum(self.stop, 1e-12)[..., None]).sum(axis=1)
        # Were sentences endless, this damping would rank tags by their share of the endless ones.
        means /= max(1, 1.001 * np.abs(np.linalg.eigvals(means)).max())
        frequency = np.linalg.solve(np.eye(len(means)) - means.T, self.root)
        kept = np.argsort(-frequency, kind="stable")[: whole_number(tags, "tags")]
        stop = self.stop[kept] / (self.stop[kept] + self._arcs[kept][..., kept].sum(axis=-1))
        attach, names = _shares(self.attach[kept][..., kept]), [self.tags[k] for k in kept]
        return Grammar(_shares(self.root[kept]), attach, stop, tags=names)

    @property
    def _arcs(self) -> np.ndarray:
        return (1 - self.stop)[..., None] * self.attach.reshape(len(self.root), -1, len(self.root))

    def _draw(self, rng: np.random.Generator, limit: int) -> tuple[Any, Any] | None:
        """A word's path from the root sorts it into its place in the sentence."""
        arcs, root = self._arcs.cumsum(axis=-1), rng.choice(len(self.root), p=_shares(self.root))
        words: list[tuple[tuple[int, ...], int, int]] = [((), root, -1)]
        for number, (path, tag, _) in enumerate(words):
            for side, sign in enumerate((-1, 1)):
                rank = 0
                while (dependent := np.searchsorted(arcs[tag, side], rng.random())) < len(arcs):
                    rank += sign
                    words.append(((*path, rank), int(dependent), number))
                    if len(words) > limit:
                        return None
        order = sorted(range(len(words)), key=lambda k: (*words[k][0], 0))
        place = {-1: 0} | {word: k for k, word in enumerate(order, 1)}
        return tuple(self.tags[words[k][1]] for k in order), tuple(
            place[words[k][2]] for k in order
        )


def attachment_accuracy(
    landscape: Landscape, corpus: Corpus, *, tags: Iterable[Hashable] | None = None
) -> np.ndarray:
    """`Grammar.accuracy` for each minimum of a map, to be used as the tree's `color`.

    Give `tags` if `dependency_grammar` was given them, or if the corpus is another one.
    """
    minima, names = landscape.minima, encode(corpus, tags)[1]
    if not isinstance(minima, dict) or set(minima) != {"root", "attach", "stop"}:
        raise ValueError("attachment_accuracy needs a map of a dependency grammar.")
    grammars = zip(minima["root"], minima["attach"], minima["stop"].clip(0, 1), strict=True)
    return np.array([Grammar(*parts, tags=names).accuracy(corpus) for parts in grammars])


def _gold(corpus: Corpus) -> tuple[tuple[int, ...], ...]:
    if getattr(corpus, "heads", None) is None:
        raise ValueError("This needs a corpus with trees: read a CoNLL-U file, or sample one.")
    return corpus.heads  # type: ignore[return-value]


def _shares(weights: np.ndarray) -> np.ndarray:
    weights = weights + 1e-300
    return weights / weights.sum(axis=-1, keepdims=True)
