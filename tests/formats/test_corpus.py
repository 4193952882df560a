import pytest

from jaxelm import formats


def line(number, tag, head, form="w"):
    return f"{number}\t{form}\t_\t{tag}\t_\t_\t{head}\tdep\t_\t_"


TREEBANK = [
    "# text = I don't - go",
    line(1, "PRON", 4),
    line("2-3", "_", "_"),
    line(2, "AUX", 5),
    line(3, "PART", 5, "café  noir"),
    line(4, "PUNCT", 5),
    line("4.1", "VERB", "_"),
    line(5, "VERB", 0),
    "",
    line(1, "PUNCT", 0),
]


@pytest.mark.parametrize(
    ("encoding", "newline"),
    [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\n")],
)
def test_a_treebank_is_read_with_its_trees(tmp_path, encoding, newline):
    (path := tmp_path / "bank.txt").write_text("\n".join(TREEBANK), encoding, newline=newline)
    assert formats.read_corpus(path).heads == ((4, 5, 5, 5, 0), (0,))
    corpus = formats.read_corpus(path, punctuation=False)
    assert list(corpus) == [("PRON", "AUX", "PART", "VERB")]
    assert corpus.heads == ((4, 4, 4, 0),)
    assert "1 sentences of punctuation" in corpus.notes[0]
    assert list(formats.read_corpus(path, max_length=4)) == [("PUNCT",)]


def test_plain_lines_are_read(tmp_path):
    (path := tmp_path / "tags").write_text("DT  NN .\n\nPRP$\tVB\n")
    corpus = formats.read_corpus(path, punctuation=False)
    assert (list(corpus), corpus.heads) == ([("DT", "NN"), ("PRP$", "VB")], None)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ("2\tw\tAUX", "line 4: CoNLL-U has 10 fields"),
        (line("two", "AUX", 5), "line 4 is malformed"),
        (line(2, "AUX", "x"), "line 4 is malformed"),
        (line(2, "AUX", 9), "line 4: head 9"),
        (line(2, "AUX", 2), "line 4: the heads form a cycle"),
        (line(2, "_", 5), "line 4: the word has no upos"),
        (line(1, "AUX", 5), "line 4: word 2 should come next"),
    ],
)
def test_a_malformed_line_is_named(tmp_path, wrong, message):
    (path := tmp_path / "bank.conllu").write_text("\n".join([*TREEBANK[:3], wrong, *TREEBANK[4:]]))
    with pytest.raises(ValueError, match=message):
        formats.read_corpus(path)


@pytest.mark.parametrize(
    ("text", "message"), [("\n", "no sentences"), ("A\n" + "A " * 101, "line 2")]
)
def test_empty_and_overlong_are_refused(tmp_path, text, message):
    (path := tmp_path / "tags").write_text(text)
    with pytest.raises(ValueError, match=message):
        formats.read_corpus(path)
