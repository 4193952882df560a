"""Sentences of tags, and their numbers."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

LONGEST = 100
"""The most words in a sentence."""


@dataclass(frozen=True, repr=False)
class Corpus(Sequence[tuple[Any, ...]]):
    """A sequence of sentences, each a tuple of tags.

    Attributes:
        sentences: the same, as a tuple.
        heads: for each word of each sentence its head, counted from 1 with 0 for the root; or
            None if the trees are not known.
        notes: what was left out when it was read.
    """

    sentences: tuple[tuple[Any, ...], ...]
    heads: tuple[tuple[int, ...], ...] | None = None
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.sentences)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Corpus(self.sentences[index], self.heads and self.heads[index], self.notes)
        return self.sentences[index]

    def __repr__(self) -> str:
        words, trees = sum(map(len, self.sentences)), ", with trees" if self.heads else ""
        return f"<Corpus: {len(self):,} sentences, {words:,} words, {len(self.tags)} tags{trees}>"

    @property
    def tags(self) -> tuple[Any, ...]:
        """The tags in the order that `dependency_grammar` numbers them by default."""
        return encode(self.sentences, None)[1]


def encode(
    sentences: Iterable[Any], tags: Iterable[Hashable] | int | None
) -> tuple[list[tuple[int, ...]], tuple[Any, ...]]:
    """Sentences as tuples of numbers, and the tags that the numbers stand for."""
    rows = _rows(sentences)
    if tags is None:
        seen = {tag for row in rows for tag in row}
        if all(isinstance(tag, int) and 0 <= tag < 2**10 for tag in seen):
            tags = max(seen) + 1
        else:
            tags = sorted(seen, key=str)
    names = tuple(range(tags) if isinstance(tags, int | np.integer) else tags)
    number = {tag: k for k, tag in enumerate(names)}
    if len(number) < len(names):
        raise ValueError(f"tags must all differ, got {names}.")
    for k, row in enumerate(rows):
        if strangers := [tag for tag in row if tag not in number]:
            raise ValueError(
                f"sentences[{k}] has the unknown tag {strangers[0]!r}. Add it to the tags, which "
                f"are {list(names)}, or leave that sentence out."
            )
    return [tuple(number[tag] for tag in row) for row in rows], names


def _rows(sentences: Iterable[Any]) -> list[list[Any]]:
    remedy = 'Give a list of sentences, such as [["NOUN", "VERB"], ["VERB"]].'
    if isinstance(sentences, str | bytes) or not isinstance(sentences, Iterable):
        raise TypeError(
            f"sentences is {sentences!r:.40}. {remedy} formats.read_corpus reads files."
        )
    rows = []
    sentences = sentences.to_numpy() if hasattr(sentences, "to_numpy") else sentences
    for k, sentence in enumerate(sentences):
        if not isinstance(sentence, Iterable):
            raise TypeError(f"sentences[{k}] is {sentence!r}, not a list of tags. {remedy}")
        row = sentence.split() if isinstance(sentence, str) else list(sentence)
        if not row:
            raise ValueError(f"sentences[{k}] is empty. Leave it out.")
        if len(row) > LONGEST:
            raise ValueError(
                f"sentences[{k}] has {len(row)} words, and the limit is {LONGEST}. Leave long "
                "sentences out; the cost grows with the cube of the length."
            )
        rows.append([tag.item() if hasattr(tag, "item") else tag for tag in row])
    if not rows:
        raise ValueError(f"The corpus is empty. {remedy}")
    return rows
