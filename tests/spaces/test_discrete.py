import itertools

import jax
import numpy as np
import pytest
from scipy import stats

from jaxelm.spaces import Bits, Box, Categorical, Permutation, Product, SimplexGrid, Spins
from jaxelm.spaces.geometry import Geometry

SPACES = {
    "spins": (Spins(4), 16, 4),
    "bits": (Bits((2, 2)), 16, 4),
    "categorical": (Categorical(3, shape=2), 9, 4),
    "wide": (Categorical(200), 200, 199),
    "grid": (SimplexGrid(3, 4), 15, None),
    "fixed spins": (Spins((2, 3), total=-2), 15, 8),
    "product of swaps": (Product([Permutation(3), Bits(1), Spins(2, total=0)]), 24, 5),
    "product": (
        Product({"a": SimplexGrid(2, 2, shape=2), "b": [Spins(1), Categorical(3)]}),
        54,
        None,
    ),
}
each_space = pytest.mark.parametrize(("space", "count", "degree"), SPACES.values(), ids=SPACES)


@each_space
@pytest.mark.slow(ci=True)
def test_states_samples_and_projection(space, count, degree):
    states = space._states()
    assert len(np.unique(states, axis=0)) == len(states) == space._state_count() == count
    with jax.enable_x64(True):
        drawn = jax.vmap(space.sample)(jax.random.split(jax.random.key(0), 40 * count))
        nudged = jax.tree.map(lambda x: x + 0.02, drawn)
        assert jax.vmap(space.contains)(drawn).all()
        assert not jax.vmap(space.contains)(nudged).any()
        jax.tree.map(np.testing.assert_array_equal, jax.jit(jax.vmap(space.project))(nudged), drawn)
    visits = np.unique(space._ravel(drawn, (40 * count,), np).round(), axis=0, return_counts=True)[
        1
    ]
    assert len(visits) == count
    assert stats.chisquare(visits).pvalue > 0.001


@each_space
def test_moves_are_reversible_and_lines_follow_them(space, count, degree):
    states, lattice = space._states(), jax.device_put(space._lattice)
    geometry = jax.device_put(Geometry(space))

    def apply(x, move):
        sites, _, new = geometry.writes(x, move)
        return x.at[sites].set(new)

    moves = np.arange(len(lattice.sites))
    reached = np.asarray(jax.vmap(jax.vmap(apply, (None, 0)), (0, None))(states, moves))
    np.testing.assert_array_equal(
        jax.vmap(lattice.allowed)(states), (reached != states[:, None]).any(axis=2)
    )
    ways = (reached[:, :, None] == states).all(axis=3).sum(axis=1)
    assert (ways.sum(axis=1) == len(lattice.sites)).all()
    np.testing.assert_array_equal(ways, ways.T)
    np.fill_diagonal(ways, 0)
    assert degree is None or (ways.sum(axis=1) == degree).all()
    for a, b in itertools.product([0, count // 2, count - 1], repeat=2):
        line = (space._line(states[a], states[b])[:, None] == states).all(axis=2).argmax(axis=1)
        assert (line[0], line[-1]) == (a, b)
        assert ways[line[:-1], line[1:]].all()
        moves = space._moves(states[a], states[b])
        np.testing.assert_array_equal(reached[line[:-1], moves], states[line[1:]])


def test_a_mixed_product_is_explained():
    with pytest.raises(ValueError, match="all continuous or all discrete"):
        Product([Spins(2), Box(0, 1)])
