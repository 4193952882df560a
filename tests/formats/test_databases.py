import csv
import io
import json
import re

import networkx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxelm
from jaxelm import formats
from reference import oracles
from tests import graphs

BARRIERS = """     GCGCAAAGC
   1 ((...)).. -3.00    0   5.00
   2 .((...)). -2.50    1   1.50
   3 ......... 0.00     2   0.25
   4 (.......) 1.00     0   1.00
"""
HOSTILE = ["=1+1", "it's (a), b:c;", '</script>"$x$']


@given(st.integers(0, 999), st.integers(1, 12))
def test_databases_give_the_minimax_barriers_and_round_trip(tmp_path_factory, seed, count):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("db")
    energies, ends = rng.integers(-5, 0, count) / 4, rng.integers(count, size=(count, 2))
    heights = energies[ends].max(axis=1) + rng.integers(1, 4, count)
    weights = np.where(np.eye(count), energies, np.inf)
    for columns in (ends, ends[:, ::-1]):
        np.minimum.at(weights, tuple(columns.T), heights)
    true, passes = oracles.minimax(weights), list(zip(heights, *ends.T, strict=True))

    (folder / "min.data").write_text(
        "".join(f"{e:.3E} 2.5 48 1 2 3\n" for e in energies).replace("E", "D")
    )
    (folder / "ts.data").write_text(
        "".join(f"{h} 7 1 {a + 1} {b + 1} 1 1 1\r\n" for h, a, b in passes)
    )
    found = formats.read_pathsample(folder)
    rows = found.minima["id"] - 1
    np.testing.assert_array_equal(found.barriers(), true[np.ix_(rows, rows)])
    with pytest.raises(FileExistsError):
        formats.write_pathsample(found, folder)
    found.save(folder / "map")
    formats.write_pathsample(jaxelm.load(folder / "map"), folder / "again")
    again = formats.read_pathsample(folder / "again")
    np.testing.assert_array_equal(again.barriers(), found.barriers())
    assert set(again.minima["order"]) == {48}

    (folder / "min.data").write_text("".join(f"{k} {e}\n" for k, e in enumerate(energies)))
    (folder / "ts.data").write_text("".join(f"{a} {b} {h}\n" for h, a, b in passes))
    np.testing.assert_array_equal(formats.read_topsearch(folder).barriers(), found.barriers())
    with pytest.raises(ValueError, match="read_topsearch"):
        formats.read_pathsample(folder)


def test_a_bad_line_is_named(tmp_path):
    (tmp_path / "min.data").write_text("-1 1 1 1 1 1\n-2 1 1 1 1 1\n")
    for line, message in (("0 1 1 1 3 1 1 1", "no minimum 3"), ("0 1 1 1 ** 1 1 1", "expected 8")):
        (tmp_path / "ts.data").write_text(f"0 1 1 1 2 1 1 1\n{line}\n")
        with pytest.raises(ValueError, match=f"ts.data, line 2: .*{message}"):
            formats.read_pathsample(tmp_path)


def test_vienna_barriers(tmp_path):
    (tmp_path / "rna.bar").write_text(BARRIERS)
    found = formats.read_barriers(tmp_path / "rna.bar")
    assert found.barriers()[0].tolist() == [-3, -1, 0.25, np.inf]
    assert found.minima["state"][1] == ".((...))."
    assert found.transitions.energies.tolist() == [-1, 0.25]
    assert not found.converged
    assert json.loads(formats.to_json(found))["minima"][3]["barrier"] is None


@pytest.mark.parametrize(
    ("states", "between", "after"),
    [
        (["+-+", "-+-", "---"], " -120   2    1", " *"),
        (["((.))*", "((.))", ".....*"], "", ""),
        (["start", "b", "far-off"], "", " ~~~~~   12   3  -2.950000   7  -2.900000"),
        (["10", "7", "113"], " 1", " . 55   12   3  -2.950000   7  -2.900000"),
    ],
    ids=["poset", "ligand", "general graph with sizes", "all at once"],
)
def test_the_options_of_barriers(tmp_path, states, between, after):
    rows = zip(states, (-3, -2.5, 0), (0, 1, 2), (5, 1.5, 0.25), strict=True)
    lines = [
        f"{k:4d} {state} {energy:6.2f}{between} {father:4d} {height:6.2f}{after}"
        for k, (state, energy, father, height) in enumerate(rows, 1)
    ]
    (tmp_path / "out").write_text("\n".join(["     a name of five or more words", *lines]))
    found = formats.read_barriers(tmp_path / "out")
    assert found.barriers()[0].tolist() == [-3, -1, 0.25]
    assert found.minima["state"].tolist() == states


def test_topsearch_with_suffixes_and_a_further_column(tmp_path):
    (tmp_path / "min.data.a").write_text("0 5.5 0.06\n1 2.5 0.05\n")
    assert formats.read_topsearch(tmp_path).barrier(0, 1) == np.inf
    (tmp_path / "ts.data.a").write_text("0 1 8.5 0.25\n")
    (tmp_path / "min.coords.a").write_text("1 2\n3 4\n")
    found = formats.read_topsearch(tmp_path)
    assert found.barriers().tolist() == [[2.5, 8.5], [8.5, 5.5]]
    assert found.minima["coordinates"].tolist() == [[3, 4], [1, 2]]
    with pytest.raises(ValueError, match="read_topsearch"):
        formats.read_pathsample(tmp_path)
    (tmp_path / "min.data.b").write_text("0 1.5\n")
    with pytest.raises(ValueError, match=r"several databases: min\.data\.a, min\.data\.b"):
        formats.read_topsearch(tmp_path)
    assert formats.read_topsearch(tmp_path / "min.data.b").energies.tolist() == [1.5]


def test_a_database_without_transition_states(tmp_path):
    (tmp_path / "min.data").write_text("0 1 1 1 1 1\n1 1 1 1 1 1\n")
    assert formats.read_pathsample(tmp_path).barriers().tolist() == [[0, np.inf], [np.inf, 1]]


@given(st.integers(0, 999), st.integers(1, 12))
def test_newick_and_networkx_keep_the_barriers(seed, count):
    landscape, true = graphs.random_graph(seed, count)
    found, groups = np.where(np.eye(count), landscape.energies, np.inf), [[]]
    for leaf, mark, length in re.findall(
        r"(?:(\d+)|([()]))(?::([\d.]+))?", formats.to_newick(landscape)
    ):
        if mark == "(":
            groups.append([])
            continue
        parts = [([int(leaf)], landscape.energies[int(leaf)])] if leaf else groups.pop()
        if len(parts) == 2 and parts[0][1] == parts[1][1]:
            found[np.ix_(parts[0][0], parts[1][0])] = found[np.ix_(parts[1][0], parts[0][0])] = (
                parts[0][1]
            )
        groups[-1].append(
            ([k for part in parts for k in part[0]], parts[0][1] + float(length or "inf"))
        )
    np.testing.assert_array_equal(found, true)

    low = landscape.lowest(max(1, count // 2))
    weights = networkx.to_numpy_array(formats.to_networkx(low), weight="barrier", nonedge=np.inf)
    np.fill_diagonal(weights, low.energies)
    np.testing.assert_array_equal(oracles.minimax(weights), true[: len(low), : len(low)])


def test_labels_stay_text():
    landscape = graphs.from_graph([-2, -1, 0], [[0, 1], [1, 2]], [1, 2])
    newick = formats.to_newick(landscape, labels=HOSTILE)
    assert [text.replace("''", "'") for text in re.findall(r"'((?:[^']|'')*)'", newick)] == HOSTILE
    rows = list(csv.DictReader(io.StringIO(formats.to_csv(landscape, labels=HOSTILE))))
    assert [row["label"] for row in rows] == ["'=1+1", *HOSTILE[1:]]
    assert [(row["energy"], row["barrier"]) for row in rows[:2]] == [("-2.0", ""), ("-1.0", "1.0")]
    assert [
        m["label"] for m in json.loads(formats.to_json(landscape, labels=HOSTILE))["minima"]
    ] == HOSTILE


def test_a_databases_files_may_share_a_prefix(tmp_path):
    for prefix, top in (("collagen.", 5), ("run_2_", 7)):
        (tmp_path / f"{prefix}min.data").write_text("1.5 0 1 1 1 1\n0.5 0 1 1 1 1\n")
        (tmp_path / f"{prefix}ts.data").write_text(f"{top} 0 1 1 2 1 1 1\n")
        assert formats.read_pathsample(tmp_path / f"{prefix}min.data").barrier(0, 1) == top
        assert top == 7 or formats.read_pathsample(tmp_path).barrier(0, 1) == top
    with pytest.raises(ValueError, match=r"several databases: collagen\.min\.data, run_2_min"):
        formats.read_pathsample(tmp_path)
