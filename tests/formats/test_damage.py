"""Every reader, given a damaged file, returns something valid or says what is wrong."""

import io
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import jaxelm
from jaxelm import formats
from tests.formats.test_corpus import TREEBANK
from tests.formats.test_databases import BARRIERS
from tests.formats.test_table import FORMS


def binary(save):
    save(file := io.BytesIO())
    return file.getvalue()


BOOK = openpyxl.Workbook()
for _row in (["x", "y"], [1.5, 2], [3, 4.5]):
    BOOK.active.append(_row)
SAMPLES = {
    **{form: (formats.read_table, [text.encode()]) for form, text in FORMS.items()},
    "npy": (formats.read_table, [binary(lambda file: np.save(file, np.eye(3)))]),
    "xlsx": (formats.read_table, [binary(BOOK.save)]),
    "conllu": (formats.read_corpus, ["\n".join(TREEBANK).encode()]),
    "barriers": (formats.read_barriers, [BARRIERS.encode()]),
    "pathsample": (
        formats.read_pathsample,
        [b"-1 1 1 1 1 1\n-2 1 1 1 1 1\n", b"0 1 1 1 2 1 1 1\n"],
    ),
    "topsearch": (formats.read_topsearch, [b"0 -1.0\n1 -2.0\n", b"0 1 0.5\n"]),
    "map": (
        jaxelm.load,
        [(Path(__file__).parents[1] / "fixtures/muller_brown_v1.npz").read_bytes()],
    ),
}
SCRAPS = st.sampled_from(
    [*(bytes([c]) for c in b'\n\t ,;"#-.09'), b"", b"nan", b"1e999", b"9" * 30]
)
EDITS = st.lists(
    st.tuples(
        st.floats(0, 1), st.sampled_from([0, 1, 1, 7, 10**6]), SCRAPS | st.binary(max_size=3)
    ),
    min_size=1,
    max_size=4,
)


@pytest.mark.parametrize("kind", SAMPLES)
@settings(max_examples=120)
@given(EDITS, st.integers(0, 1))
@example([(0.0, 0, b"1e999"), (0.5, 0, b"1e999"), (0.375, 0, b"\x01")], 0)
def test_damage_gives_a_clear_error_or_a_valid_result(tmp_path_factory, kind, edits, which):
    (read, contents), folder = SAMPLES[kind], tmp_path_factory.getbasetemp() / "damaged"
    files = [bytearray(content) for content in contents]
    for place, length, scrap in edits:
        start = int(place * len(files[which % len(files)]))
        files[which % len(files)][start : start + length] = scrap
    folder.mkdir(exist_ok=True)
    for name, content in zip(("min.data", "ts.data"), files, strict=False):
        (folder / name).write_bytes(content)
    try:
        result = read(folder if len(files) == 2 else folder / "min.data")
    except ValueError as error:
        assert str(folder) in str(error)
        return
    assert len(result)
    assert repr(result)
    if isinstance(result, jaxelm.Landscape):
        assert np.all(result.barriers() >= result.energies)
    elif isinstance(result, formats.Table):
        assert np.isfinite(result.values).all()
        assert result.shape == (len(result.row_names), len(result.columns))
