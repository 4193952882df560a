import io
import itertools

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxelm
from jaxelm import formats, models
from jaxelm.formats import _cells, _numbers, _text

VALUES = [[3.6, 1079], [-1.8, 54], [0.25, 74]]
FORMS = {
    "plain": "x,y\n3.6,1079\n-1.8,54\n.25,74",
    "row numbers": '"",x,y\n1,3.6,1079\n2,-1.8,54\n3,0.25,74\n',
    "spaces after commas": "id, x, y\n1, 3.6, 1079\n2, -1.8, 54\n3, 0.25, 74",
    "no units": "id,x,y\n-,-,-\n1,3.6,1079\n2,-1.8,54\n3,0.25,74",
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


COUNTS = [[17, 12, 30], [15, 14, 28], [19, 11, 41], [23, 16, 35]]
TREES = ["ash", "birch", "cedar", "elm"]


def written(header, rows, delimiter):
    return "\n".join(delimiter.join(map(str, row)) for row in [header, *rows] if row)


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize(
    "names",
    ["2007 2008 2010", "2021 2020 2019", "10% 50% 90%", "yes no unsure", "dx index case", "a b 7"],
)
def test_headings_are_not_taken_for_data_nor_data_for_row_numbers(read, names, delimiter):
    named = [[tree, *row] for tree, row in zip(TREES, COUNTS, strict=True)]
    for front, rows in (([], COUNTS), (["species"], named), ([""], named)):
        table = read(written(front + names.split(), rows, delimiter))
        assert (table.values.tolist(), list(table.columns)) == (COUNTS, names.split())


@pytest.mark.parametrize("label", ["Total", "All", "Razem", ""])
def test_a_last_line_of_sums_is_left_out_under_any_name(read, label):
    rows = [[tree, *row] for tree, row in zip(TREES, COUNTS, strict=True)]
    table = read(written("sabc", [*rows, [label, *np.sum(COUNTS, axis=0)]], ","))
    assert table.values.tolist() == COUNTS
    assert "Left out line 6: totals." in table.notes


def test_subtotals_remarks_and_sorted_columns(read):
    text = "s,a,b\nx,1,7\ny,4,2\nTotal,5,9\nz,3,3\nw,8,1\nTotal,11,4\nall,6,6"
    assert read(text).values.tolist() == [[1, 7], [4, 2], [3, 3], [8, 1], [6, 6]]
    assert read("a,b\n17,12,\n15,13,checked\n19,11,").columns == ("a", "b")
    assert read("site,a,b\ndry; north,17,12\nwet; south,15,13").columns == ("a", "b")
    table = read("dose,a\n1,12\n2,19\n3,11")
    assert table.columns == ("dose", "a")
    assert "Kept column 'dose'" in table.notes[0]


def test_what_is_refused_as_ambiguous_reads_with_the_option(read):
    spectra = "s,400,450,500\na,0.3,0.1,0.2\nb,0.5,0.7,0.1"
    assert read(spectra, header=True).columns == ("400", "450", "500")
    assert len(read(spectra, header=False)) == 3
    assert read("1,5.5\n2,7.1\n3,6.4", columns=["1", "2"]).shape == (3, 2)
    assert read("a\tb\n3.750\t1\n950\t5", decimal=",").values[:, 0].tolist() == [3750, 950]
    with pytest.raises(ValueError, match=r"'<0\.1' is no finite number"):
        read("<0.1,12,30\n15,13,28\n19,11,41", header=False)


def test_random_tables_are_read_rightly_and_seldom_refused(read):
    rng, refused, count = np.random.default_rng(0), 0, 0
    for rows, columns, places, named in itertools.product((5, 30), (1, 2, 3, 6), (0, 2), range(20)):
        values = rng.normal(50, 10, (rows, columns)) * 10.0 ** rng.integers(3, size=columns)
        values, header = values.round(places), [f"v{k}" for k in range(columns)] * (named % 2)
        count += 1
        try:
            assert np.array_equal(read(written(header, values.tolist(), ",")).values, values)
        except ValueError:
            assert not header
            refused += 1
    assert refused < count / 50


def test_encodings(read):
    for name in ("Δt", "€", "Größe", "温度"):
        assert read(f"{name};b\n1;5\n7;2").columns[0] == name
    polish = "długość;b\n1;5\n7;2".encode("cp1250")
    assert read(polish, encoding="cp1250").columns[0] == "długość"
    assert "windows-1252" in read(polish).notes[0]
    for wrong in ("utf-8", "no such"):
        with pytest.raises(ValueError, match="cannot be decoded"):
            read(polish, encoding=wrong)


def test_hidden_sheets_and_percent_cells(read):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for sheet, scale in ((book.active, 1000), (book.create_sheet("shown"), 1)):
        for row in ([], [None, "x", "y"], *([None, scale * x, x] for x in (0.12, 0.07, 0.12345))):
            sheet.append(row)
    book["Sheet"].sheet_state, book.active = "veryHidden", 1
    for row in range(3, 6):
        book["shown"].cell(row, 2).number_format = "0.0%"
        book["shown"].cell(row, 3).number_format = '0.0"%"'
    book.save(file)
    assert read(file.getvalue()).values.tolist() == [[x, x] for x in (0.12, 0.07, 0.12345)]
    assert read(file.getvalue(), sheet="Sheet").values[0, 0] == 120


def test_dates_do_not_become_numbers():
    frame = pd.DataFrame({"x": [1.5, 2, 7], "day": pd.date_range("2024-01-01", periods=3)})
    for dated in (frame, frame.assign(day=frame["day"].dt.tz_localize("UTC"))):
        with pytest.raises(ValueError, match="dates or durations in its column 'day'"):
            models.gaussian_mixture(dated, 2)
    with pytest.raises(ValueError, match="dates or durations"):
        jaxelm.Problem(sum, models.camel().space, {"t": frame["day"].diff()})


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
        ("<0.1,12,30\n15,13,28\n19,11,41", "line 1, may be the header .*'<0.1' is no number"),
        ("n.d.,12,30\n15,13,28\n19,11,41", "'n.d.' is no number"),
        ("a,b\n<0.1,1\n<0.1,5\n0.4,2\n<0.2,7", "column 'a', line 2: '<0.1'"),
        ("s,400,450,500\na,0.3,0.1,0.2\nb,0.5,0.7,0.1", "look like headings. Give header=True"),
        ("0,1\n0.1,0.99\n0.2,0.98\n0.3,0.96", "look like headings"),
        ("1,5.5\n2,7.1\n3,6.4", "column '1' may hold row numbers or data"),
        ("no,x\n2,5.5\n5,7.1\n9,6.4", "column 'no' may hold row numbers or data"),
        ("a,b\n5,\n3,2\n4,\n7,\n1,", "column 'b' is mostly missing"),
        ("a\tb\n3.750\t1\n950\t5\n4.250\t2", "'3.750' may be 3.75 or 3750"),
        ("a,b\n17,12,30\n15,13,28\n19,11,41", "2 names for 3 columns"),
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


def test_a_percent_is_a_hundredth_unless_only_some_cells_have_the_sign(read):
    assert read(b"rate\n12%\n0\n-7.5 %\n").values.ravel().tolist() == [0.12, 0, -0.075]
    with pytest.raises(ValueError, match=r"line 3: '0.5' stands among percentages"):
        read(b"x,rate\n1.5,12%\n2.5,0.5\n3.5,7%\n")
    book, file = openpyxl.Workbook(), io.BytesIO()
    for value in ("rate", 0.12, 0.5, 0.07):
        book.active.append([value])
    book.active["A2"].number_format = book.active["A4"].number_format = "0%"
    book.save(file)
    assert read(file.getvalue()).values.ravel().tolist() == [0.12, 0.5, 0.07]


@pytest.mark.parametrize("header", ["3,1,2", "101,57,230", "450.5,320.5,610.5"])
def test_numbers_in_no_order_may_be_a_header(read, header):
    values = np.random.default_rng(0).normal(2, 1, (12, 3)).round(4)
    raw = "\n".join([header, *(",".join(map(str, row)) for row in values)]).encode()
    with pytest.raises(ValueError, match="may be the header"):
        read(raw)
    np.testing.assert_array_equal(read(raw, header=True).values, values)


@pytest.mark.parametrize("suffix", [".gz", ".bz2", ".xz"])
def test_a_packed_table_is_the_plain_one(tmp_path, monkeypatch, suffix):
    pd.DataFrame(VALUES * 50, columns=["x", "y"]).to_csv(path := tmp_path / f"t.csv{suffix}")
    assert formats.read_table(path).values.tolist() == VALUES * 50
    monkeypatch.setattr(_text, "MOST_BYTES", path.stat().st_size + 1)
    with pytest.raises(ValueError, match="larger than the limit"):
        formats.read_table(path)
    for damaged in (path.read_bytes()[:30], b"x,y\n1,2\n3,4\n5,6"):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="cut short, or is not what its suffix says"):
            formats.read_table(path)


@given(st.lists(st.from_regex(r"-?\d{1,5}(\.\d{1,5})?([eE]-?\d{1,3})?|NA|1,5", fullmatch=True)))
def test_a_column_is_read_as_the_general_rules_read_each_cell(cells):
    wanted = np.array([*map(_numbers._readings, cells)], float).reshape(-1, 2)
    np.testing.assert_array_equal(_numbers.column_readings(cells), wanted)
