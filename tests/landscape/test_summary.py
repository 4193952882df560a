"""A printed map shows where the mass is, and says no more than its verdict bears out."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import jaxelm
from jaxelm.landscape.internal import Census, as_svg
from tests import graphs

FIXTURES = Path(__file__).parents[1] / "fixtures"
MAPS = sorted(path for path in FIXTURES.glob("*.npz") if "checkpoint" not in path.name)


def test_a_heavy_basin_far_up_the_list_is_shown_with_its_join():
    landscape, barriers = graphs.random_graph(5, 40, density=3)
    weights = np.where(np.arange(40) == 33, 0.6, 0.4 / 39)
    nodes = np.tile(np.arange(40), 200)
    energies = landscape.energies[nodes]
    census = Census(np.arange(8000) // 4000, nodes, energies, np.log(weights[nodes]) + energies)
    text = repr(jaxelm.Landscape(landscape._record._replace(census=census)))
    rows = {line.split()[0]: line.split() for line in text.splitlines()}
    lowest = int(np.argmin(barriers[33, :33]))
    assert rows["33"][2:5] == [str(lowest), f"{barriers[33, lowest]:.4f}", "0.600"]
    assert rows["29"][1:3] == ["more", f"{0.4 * 29 / 39:.3f}"]


def test_the_three_lines_of_a_partial_verdict():
    landscape = graphs.partly_vouched()
    assert repr(landscape).splitlines()[6:] == [
        "Converged: the lowest 2 minima and their barriers.",
        "Not vouched for: higher minima; how tight 2 upper bounds are; masses.",
        "To do: Wait. The rest is in `report`.",
    ]
    assert "Converged: the lowest minimum.\n" in repr(landscape.lowest(1))


@pytest.mark.parametrize("path", MAPS, ids=lambda path: path.stem)
def test_stored_maps_end_in_three_lines_at_most(path):
    landscape = jaxelm.load(path)
    lines = repr(landscape).splitlines()
    (first,) = (k for k, line in enumerate(lines) if "onverged" in line)
    assert len(lines) - first <= 3
    assert lines[first].startswith("Converged") == landscape.converged
    assert ("Masses and log Z are" in lines[first]) == landscape.report.mass_converged


def test_a_sketch_has_each_leaf_at_its_energy():
    drawing = ElementTree.fromstring(as_svg(graphs.partly_vouched()))
    dots = drawing.findall(".//circle[@r='2.2']")
    np.testing.assert_allclose(np.diff([float(dot.get("cy")) for dot in dots]), -220 / 5)
    assert [dot.get("fill") == "#fff" for dot in dots] == [False, False, True, True]
