"""CoNLL-U treebanks, and plain lines of tags."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

from jaxelm.arguments import whole_number
from jaxelm.formats._text import FilePath, read_lines
from jaxelm.models import Corpus
from jaxelm.models.internal import LONGEST

_Word = tuple[str, int | None, bool]
"""A tag, its head, and whether it is punctuation."""
_Block = list[tuple[int, str]]


def read_corpus(
    path: FilePath, *, punctuation: bool = True, max_length: int | None = None, column: str = "upos"
) -> Corpus:
    """Read CoNLL-U with its trees, or a file with one sentence of tags on each line.

    Multiword tokens give way to their words, and empty nodes are left out.

    Args:
        path: the file.
        punctuation: whether to keep it. If not, its dependents go to its head.
        max_length: leave out sentences of more words, counted after that. Without it, a sentence
            of more than 100 words is an error.
        column: for CoNLL-U, "upos" or "xpos".
    """
    if column not in ("upos", "xpos"):
        raise ValueError(f"column must be 'upos' or 'xpos', got {column!r}.")
    limit = None if max_length is None else whole_number(max_length, "max_length")
    lines = list(enumerate(read_lines(path), 1))
    treebank = str(path).lower().endswith((".conllu", ".conll")) or any(
        re.match(r"1(-\d+)?\s+(\S+\s+){6}", text) and not text.replace(" ", "").isdigit()
        for _, text in lines[:200]
    )
    sentences, trees, long, emptied = [], [], 0, 0
    for number, words in _treebank(lines, column, path) if treebank else _plain(lines):
        tags, heads = _kept(words, punctuation)
        if len(tags) > LONGEST and (limit is None or len(tags) <= limit):
            raise ValueError(
                f"{path}, line {number}: the sentence has {len(tags)} words, and the limit is "
                f"{LONGEST}. Give a max_length to leave long sentences out."
            )
        long, emptied = long + (len(tags) > (limit or LONGEST)), emptied + (not tags)
        if 0 < len(tags) <= (limit or LONGEST):
            sentences.append(tags)
            trees.append(heads)
    left_out = {f"of more than {limit} words": long, "of punctuation alone": emptied}
    notes = tuple(f"Left out {n:,} sentences {why}." for why, n in left_out.items() if n)
    if not sentences:
        advice = "Give CoNLL-U, or one sentence of tags a line."
        raise ValueError(f"{path} holds no sentences. {' '.join(notes) or advice}")
    return Corpus(tuple(sentences), None if None in trees else tuple(trees), notes)


def _plain(lines: _Block) -> Iterator[tuple[int, list[_Word]]]:
    for number, text in lines:
        if text.strip() and not text.startswith("# "):
            tags = text.split()
            yield number, [(t, None, t == "PUNCT" or not re.search(r"[\w$#]", t)) for t in tags]


def _treebank(lines: _Block, column: str, path: FilePath) -> Iterator[tuple[int, list[_Word]]]:
    for filled, group in itertools.groupby(lines, lambda line: bool(line[1].strip())):
        block = [line for line in group if filled and not line[1].lstrip().startswith("#")]
        tokens = [(number, _token(text, f"{path}, line {number}")) for number, text in block]
        tokens = [(number, token) for number, token in tokens if isinstance(token["id"], int)]
        heads = [token["head"] for _, token in tokens]
        for place, (number, token) in enumerate(tokens, 1):
            fault = _fault(token, place, heads, column)
            if fault:
                raise ValueError(f"{path}, line {number}: {fault}")
        if tokens:
            yield tokens[0][0], [(t[column], t["head"], t["upos"] == "PUNCT") for _, t in tokens]


def _token(text: str, where: str) -> Any:
    import conllu

    fields = text.strip().split("\t") if "\t" in text else text.split()
    if len(fields) != 10:
        raise ValueError(
            f"{where}: CoNLL-U has 10 fields between tabs, but this line has {len(fields)}. "
            "Correct it, or remove its sentence."
        )
    wanted = {"id": fields[0], "upos": fields[3], "xpos": fields[4], "head": fields[6]}
    try:
        line = "\t".join(value.strip() or "_" for value in wanted.values())
        token = conllu.parse(line, fields=tuple(wanted))[0][0]
        if token["id"] is None:
            raise ValueError("it has no number")
    except (conllu.exceptions.ParseException, ValueError, IndexError) as error:
        raise ValueError(f"{where} is malformed ({error}). Correct it.") from None
    return token


def _fault(token: Any, place: int, heads: list[int | None], column: str) -> str:
    if token["id"] != place:
        return f"word {place} should come next, not {token['id']}. Is a blank line missing?"
    if token.get(column) in (None, "_"):
        return f"the word has no {column} tag. Tag it, or choose the other column."
    head = token["head"]
    if head is not None and not 0 <= head <= len(heads):
        return f"head {head} is no word of this sentence of {len(heads)}. Correct it."
    for _ in heads[: 2 * LONGEST]:
        head = heads[head - 1] if head and 0 < head <= len(heads) else None
        if head == place:
            return "the heads form a cycle through this word. Correct them."
    return ""


def _kept(words: list[_Word], punctuation: bool) -> tuple[tuple[str, ...], Any]:
    kept = [k for k, word in enumerate(words, 1) if punctuation or not word[2]]
    tags, place = tuple(words[k - 1][0] for k in kept), {k: n for n, k in enumerate([0, *kept])}
    if any(word[1] is None for word in words) or len(words) > 2 * LONGEST:
        return tags, None

    def head(k: Any) -> int:
        while (k := words[k - 1][1]) not in place:
            pass
        return place[k]

    return tags, tuple(map(head, kept))
