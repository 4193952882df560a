import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

import jaxelm
from jaxelm import formats, models
from jaxelm.formats import _cells, _text

VALUES = [[3.6, 1079], [-1.8, 54], [0.25, 74]]
FORMS = {
    "plain": "x,y\n3.6,1079\n-1.8,54\n.25,74",
    "row numbers": '"",x,y\n1,3.6,1079\n2,-1.8,54\n3,0.25,74\n',
    "R": "x y\n1 3.6 1079\n2 -1.8 54\n3 0.25 74\n",
    "German": "Titel; 2024;\n\nx;y;\n3,6;1.079;\n;;\n-1,8;54;\n0,25;74;\nSumme;1.207;\n",
    "quoted": 'x,name,y\r\n3.6,"a, b\nc","1,079"\r\n-1.8,é,54\r\n0.25,c,74\r\nSource: us\r\n',
    "tabs": "x\ty\n(cm)\t(s)\n3.6E0\t1 079\n\u22121.8\t54\nNA\t3\n0.25\t74\n",
    "NumPy": "# made in 2024\n# x y\n  3.6e+00   1079\n -1.8e+00     54\n  2.5D-01     74\n",
    "spaces and commas": "x y\n3,6 1079\n-1,8 54\n0,25 74\n",
    "sep line": "sep=|\nx|y\n3.6|$1079\nx|y\n(1.8)|$54\n0.25|$74",
    "totals": "n,x,y,Total\na,3.6,1079,1082.6\nb,-1.8,54,52.2\nc,0.25,74,74.25\n"
    "Total,2.05,1207,1209.05",
}


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "t").write_bytes(content if isinstance(content, bytes) else content.encode())
        return formats.read_table(tmp_path / "t", **options)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("form", FORMS)
def test_ordinary_forms_give_the_same_table(read, form, encoding):
    table = read(
        FORMS[form].replace("\u2212", "-" if encoding == "cp1252" else "\u2212").encode(encoding)
    )
    assert (table.values.tolist(), table.columns) == (VALUES, ("x", "y"))


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("3.6,1079\n-1.8,54\n0.25,74", VALUES),
        ("0,1\n3.6,10.5\n-1.8,5.5", [[3.6, 10.5], [-1.8, 5.5]]),
        (",0,1\n0,7,5\n1,2,3\n2,9,9", [[7, 5], [2, 3], [9, 9]]),
        ("rownames,dat\n1,9172\n2,9350\n3,10004", [[9172], [9350], [10004]]),
        ("9172\n9350\n9483", [[9172], [9350], [9483]]),
        ("x\n3,6\n2\n1,05", [[3.6], [2], [1.05]]),
        ("0,1\n1,1\n1,0", [[0, 1], [1, 1], [1, 0]]),
        ("a,b\nTRUE,FALSE\nFALSE,TRUE", [[1, 0], [0, 1]]),
        ("w,total,of\ntotal,5,0\nnone,1,2\nof,7,7", [[5, 0], [1, 2], [7, 7]]),
    ],
)
def test_headers_and_row_numbers_are_told_from_data(read, text, values):
    assert read(text).values.tolist() == values


def test_columns_and_labels_by_name(read):
    table = read(
        "id,Größe,kind,y\n7,1.5,b,1\n3,NA,a,2\n9,2.5,,3\n4,0,a,4".encode("cp1252"), labels="kind"
    )
    assert (table.columns, table.row_names) == (("Größe", "y"), ("7", "9", "4"))
    assert (table.labels.tolist(), table.classes) == ([1, -1, 0], ("a", "b"))
    assert "line 3" in table.notes[-1]
    assert read("id,x\n1,5\n2,7\n3,6", columns=["X", "id"]).values[0].tolist() == [5, 1]


def test_workbooks_and_arrays(read):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Read me"])
    sheet = book.create_sheet("data")
    for row in [["Results"], [], [None, "name", "x", "y"], *([None, "n", *row] for row in VALUES)]:
        sheet.append(row)
    book.save(file)
    assert read(file.getvalue()).values.tolist() == VALUES
    np.save(file := io.BytesIO(), np.array(VALUES))
    assert read(file.getvalue()).values.tolist() == VALUES
    np.save(file := io.BytesIO(), np.array([{}, {}]))
    with pytest.raises(ValueError, match=r"no usable \.npy"):
        read(file.getvalue())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;b\n1.234;5\n2.345;3", r"line 2: '1.234' may be 1.234 or 1234"),
        ("x\n3,6\n1,8", "two columns, or one number"),
        ("a,b\n1,5\n2.5,oops\n4,6\n0,1", "column 'b', line 3: 'oops'"),
        ("a,b\n1,5\n2,5,7\n4,6\n3,3", "line 3: there are 3 cells"),
        ("a b c\n1 5 2\n2 5\n4 6 1\n3 3 3", "line 3: there are 2 cells"),
        ('a,b\n1,5\n7,2\n2,"5\n4,6', "line 4: a cell never ends"),
        ("a,b\n", "no numbers"),
        (b"\x89PNG\0\0\0\x01\xff", "not a text file"),
    ],
)
def test_ambiguous_or_broken_files_are_refused_with_the_cause(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_limits(read, monkeypatch):
    with pytest.raises(ValueError, match="20,001 columns, and the limit"):
        read(("1," * 20_000 + "1\n") * 2)
    monkeypatch.setattr(_cells, "MOST_ROWS", 5)
    with pytest.raises(ValueError, match="rows, and the limit"):
        read("1.5\n" * 9)
    monkeypatch.setattr(_text, "MOST_BYTES", 9)
    with pytest.raises(ValueError, match="larger than the limit"):
        read("1.5\n" * 9)


def test_data_frames_serve_as_arrays():
    frame = pd.DataFrame(
        {"x": [1.5, 2, 7], "n": pd.array([4, 1, 2], "Int64"), "b": [True, False, True]}
    )
    numbers = [[1.5, 4, 1], [2, 1, 0], [7, 2, 1]]
    assert models.bicluster(frame, alpha=1).data["counts"].tolist() == numbers
    assert jaxelm.Problem(sum, models.camel().space, frame).data.tolist() == numbers
    mixture = models.gaussian_mixture(frame[["x"]], 2, labels=pd.Series([0, -1, 1]))
    assert mixture.data["allowed"].sum() == 4
    frame.loc[1, "n"] = pd.NA
    with pytest.raises(ValueError, match=r"counts\[1, 1\]"):
        models.bicluster(frame, alpha=1)
