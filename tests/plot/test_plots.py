import io

import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.text import Text

import jaxelm
from jaxelm import models, plot
from jaxelm.plot._layout import leaf_places
from tests.graphs import from_graph, random_graph
from tests.landscape.test_archive import FIXTURE


def render(ax):
    ax.figure.savefig(io.BytesIO(), format="png")
    return ax


@given(st.integers(0, 10**6), st.integers(1, 25))
def test_no_branch_crosses_another(seed, count):
    """Leaves that lie between two leaves must join them no higher than they join each other."""
    landscape, truth = random_graph(seed, count)
    row = np.argsort(leaf_places(landscape._view.tree))
    for start in range(count - 1):
        assert (truth[row[start], row[start + 2 :]] >= truth[row[start], row[start + 1 : -1]]).all()


def test_true_energies_centred_global_minimum_and_dashed_bounds():
    ax = render(
        from_graph([0, 1, 2], [(0, 1), (1, 2)], [4, 5], [True, False]).plot(circles="volume")
    )
    stems, solid, dashed = (np.array(lines.get_segments()) for lines in ax.collections[:3])
    assert stems[:, 0, 1].tolist() == [0, 1, 2]
    assert stems[0, 0, 0] == pytest.approx(np.mean(ax.get_xlim()))
    assert (solid[1, 0, 1], dashed[0, 0, 1]) == (4, 5)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [
        "upper bound",
        "10% of the volume",
    ]


@pytest.mark.parametrize(
    "landscape",
    [
        from_graph([3], [], []),
        from_graph([1, 1, 1], [(0, 1), (1, 2)], [2, 2]),
        from_graph([0, 0], [], []),
    ],
    ids=["one", "ties", "apart"],
)
def test_degenerate_trees(landscape):
    ax = render(landscape.plot(color=landscape.energies))
    assert len(ax.texts) == len(landscape)
    assert ax.get_ylim()[0] < landscape.energies[0] < ax.get_ylim()[1]


def test_ten_thousand_leaves_in_a_chain():
    steps = np.arange(10_000)
    landscape = from_graph(steps, np.column_stack([steps[:-1], steps[1:]]), 20_000 - steps[1:])
    assert len(render(landscape.plot()).collections[0].get_segments()) == 10_000
    assert len(landscape.plot(lowest=7).collections[0].get_segments()) == 7


def test_labels_and_colours_follow_their_minima_through_pruning_and_stay_text():
    landscape, nasty = from_graph([0, 1, 2], [(0, 1), (0, 2)], [1.1, 5]), r"$\oops{$ <b>"
    ax = render(
        landscape.plot(
            min_depth=1, labels=["a", "b", nasty], color=["_x", "y", nasty], color_label=nasty
        )
    )
    assert [text.get_text() for text in ax.texts] == ["a", nasty]
    assert {text.get_text() for text in ax.get_legend().get_texts()} == {"_x", nasty}
    with pytest.raises(ValueError, match="each of the landscape's 3 minima"):
        landscape.plot(color=[1, 2])


def test_surface_path_and_convergence():
    problem, landscape = models.muller_brown(), jaxelm.load(FIXTURE)
    own = plt.subplots()[1]
    assert render(plot.surface(problem, landscape, own)) is own
    np.testing.assert_array_equal(own.collections[-1].get_offsets(), landscape.minima)
    profile = render(plot.path(problem, jaxelm.path(problem, landscape, 0, 1))).lines[0].get_ydata()
    assert profile.max() == pytest.approx(landscape.barrier(0, 1))
    assert render(plot.convergence(landscape)[0]).lines[0].get_ydata()[-1] == 3


def test_labels_of_crowded_leaves_do_not_cover_each_other():
    count = 300
    ends = [[0, k] for k in range(1, count)]
    landscape = from_graph(np.arange(count) * 1e-3, ends, 1 + np.arange(1, count) * 1e-2)
    ax = landscape.plot(labels=dict(enumerate("ABCDEF")))
    ax.figure.canvas.draw()
    boxes = [Text.get_window_extent(text).padded(-1) for text in ax.texts]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * 6
