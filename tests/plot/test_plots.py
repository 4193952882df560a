import io

import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from matplotlib.text import Text

import jaxelm
from jaxelm import models, plot
from jaxelm.landscape._layout import leaf_places
from reference.oracles import minimax
from tests.graphs import from_graph, partly_vouched, random_graph
from tests.landscape.test_archive import FIXTURE


def render(ax):
    ax.figure.savefig(io.BytesIO(), format="png")
    return ax


@given(st.integers(0, 10**6), st.integers(1, 25))
def test_no_branch_crosses_another(seed, count):
    """Leaves that lie between two leaves must join them no higher than they join each other."""
    landscape, truth = random_graph(seed, count)
    row = np.argsort(leaf_places(landscape._view.tree.joins()))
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


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(2, 20), st.sampled_from([None, 0.75, 3]))
def test_a_disconnectivity_graph_joins_at_the_levels_and_never_crosses(seed, count, levels):
    landscape, truth = random_graph(seed, count)
    ax = landscape.plot(Figure().subplots(), style="disconnectivity", levels=levels)
    stems, slants = (np.array(lines.get_segments()) for lines in ax.collections[:2])
    leaf_at = {x: leaf for leaf, x in enumerate(stems[:, 0, 0])}
    weights = np.where(np.eye(count), landscape.energies, np.inf)
    for leaf, (x, height) in enumerate(slants[:, 1]):
        if leaf_at[x] != leaf:
            weights[leaf, leaf_at[x]] = weights[leaf_at[x], leaf] = height
    raised = levels * np.ceil(truth / levels - 1e-9) if levels else truth
    np.testing.assert_allclose(np.triu(minimax(weights), 1), np.triu(raised, 1))

    a, b = np.concatenate([stems, slants]).swapaxes(0, 1)
    way = (b - a)[:, None]
    sides = [
        way[..., 0] * (p - a[:, None])[..., 1] - way[..., 1] * (p - a[:, None])[..., 0]
        for p in (a, b)
    ]
    parted = sides[0] * sides[1] < -1e-9
    assert not np.any(parted & parted.T)


def test_a_loose_bound_leaves_the_axis_and_is_marked():
    passes = [(0, 1), (0, 2), (0, 3)], [3, 4, 900]
    ax = render(from_graph([0, 1, 2, 2], *passes, [True, False, False]).plot())
    assert 4 < ax.get_ylim()[1] < 5
    assert ax.lines[0].get_xdata().tolist() == [ax.collections[0].get_segments()[3][0, 0]]
    assert "900" in ax.get_legend().get_texts()[-1].get_text()
    assert from_graph([0, 1, 2, 2], *passes).plot().get_ylim()[1] > 900
    assert from_graph([0, 1, 2, 2], *passes).plot(max_energy=10).get_ylim()[1] == 10


def test_colours_by_mass_and_mathtext():
    landscape = from_graph([0, 1, 9], [(0, 1), (0, 2)], [3, 12])
    ax = render(landscape.plot(color="mass", labels=["$O_h$", "b", "c"], mathtext=True))
    bar = ax.figure.axes[1]
    assert bar.get_ylabel() == "Mass at T = 1 (unsettled)"
    assert bar.get_ylim() == pytest.approx(landscape.mass[[2, 0]])
    assert np.all(np.diff(ax.collections[0].get_colors()[:, 1]) > 0)
    assert ax.texts[0].get_parse_math()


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


def test_a_tree_marks_what_is_vouched_for_and_each_kind_of_barrier():
    ax = partly_vouched().plot()
    names = {text.get_text() for text in ax.get_legend().get_texts()}
    assert names == {"upper bound", "settled bound", "vouched for", "not vouched for"}
    (band,), (hollow,) = ax.patches, ax.lines
    assert band.get_bbox().y1 == pytest.approx(1) and hollow.get_ydata().tolist() == [2, 3]
    joins = ax.collections[1:4]
    assert [lines.get_segments()[-1][0, 1] for lines in joins] == [3.5, 5, 4]
    assert len({str(lines.get_linestyle()) for lines in joins}) == 3
