"""Every move keeps detailed balance: from exact samples, each flow equals the flow back."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import jaxelm
from jaxelm.engine.runtime.program import Program
from jaxelm.engine.sampling.benches import proposer
from jaxelm.kernels import chains
from jaxelm.kernels.bins import LEVELS, Ladder, Weights
from jaxelm.kernels.chains import JUMP, KICK, ORBIT, OWN, START, UNIFORM, WALK, Place
from jaxelm.kernels.descent import CONVERGED, SKIPPED
from jaxelm.kernels.proposals import Kicks, Plan
from jaxelm.kernels.walks import Anchors, Gait
from jaxelm.spaces import Bits, Box

COUNT = 32_768
LADDER = Ladder(0.0, 0.3, 0.15)
TREND = 0.12 * np.arange(LEVELS)
TABLE = np.random.default_rng(0).normal(0, 0.5, (3, LEVELS))
BITS = np.random.default_rng(1).uniform(0.5, 5, 16) * (np.arange(16) % 15 > 0)


def wells(x):
    """The basins are the two sides of x[0] = 0."""
    return (x[..., 0] ** 2 - 1) ** 2 + x[..., 1] ** 2


def drift(key, x):
    y = x + 0.2 + 0.5 * jax.random.normal(key, x.shape)
    return y, jnp.sum((y - x - 0.2) ** 2 - (x - y - 0.2) ** 2) / (2 * 0.5**2)


def drift_without_its_ratio(key, x):
    return drift(key, x)[0], 0.0


def number(bits):
    return bits.astype(int) @ 2 ** np.arange(4)


def density(energy, slot):
    height = np.log1p(energy / LADDER.width) / LADDER.growth
    trend = np.interp(height, np.arange(LEVELS) + 0.5, TREND)
    return np.exp(-trend - TABLE[slot, np.minimum(height, LEVELS - 1).astype(int)])


def anchors(points, factors):
    chances = np.array([0.7, 0.3])
    log_density = np.log(chances) - np.linalg.slogdet(factors)[1]
    gaussians = (points * 1.0, factors, np.linalg.inv(factors))
    return Anchors(
        points, np.zeros(2), *gaussians, log_density, chances.cumsum(), np.array([-3.0, -2]), 2.0
    )


class Plane:
    problem = jaxelm.Problem(
        wells,
        Box([-2, -2], [2, 2]),
        proposals=[drift, drift_without_its_ratio],
        starts=lambda key: jax.random.normal(key, (2,)),
    )
    energy = staticmethod(wells)

    @staticmethod
    def anchors():
        """In the sampling chart, and on purpose a poor fit."""
        made = anchors(
            np.array([[-1.0, 0], [1, 0]]), np.array([[[0.1, 0.03], [0, 0.3]], [[0.2, 0], [0, 0.2]]])
        )
        return made._replace(centers=(made.points + 2) / 4)

    @staticmethod
    def uniform(rng, count):
        return rng.uniform(-2, 2, (count, 2))

    @staticmethod
    def basin(x):
        return (x[:, 0] > 0).astype(np.int32)

    @staticmethod
    def cell(x):
        return 2 * (2 * np.digitize(wells(x), [0.2, 0.6, 1.5, 4]) + (x[:, 1] > 0)) + (x[:, 0] > 0)


class Lattice:
    problem = jaxelm.Problem(lambda bits: jnp.asarray(BITS)[number(bits)], Bits(4))
    cell = staticmethod(number)

    @staticmethod
    def energy(bits):
        return BITS[number(bits)]

    @staticmethod
    def anchors():
        return anchors(np.int8([[0] * 4, [1] * 4]), np.zeros((2, 0, 0)))

    @staticmethod
    def uniform(rng, count):
        return rng.integers(2, size=(count, 4), dtype=np.int8)

    @staticmethod
    def basin(bits):
        """Balance holds for any partition."""
        return (bits.sum(axis=1) > 2).astype(np.int32)


@functools.cache
def kernels(space):
    program = Program(space.problem)
    return program, jax.jit(functools.partial(chains.settle, program.objective))


@functools.cache
def setting(space):
    rng = np.random.default_rng(0)
    x = space.uniform(rng, 30 * COUNT)
    weight = density(space.energy(x), space.basin(x))
    x = x[rng.random(len(x)) * weight.max() < weight][:COUNT]
    slot = space.basin(x)
    return Place(x, space.energy(x), slot, slot, 0 * slot), *kernels(space)


def one_step(space, kind):
    """Where exact samples were and are."""
    with jax.enable_x64(True):
        place, program, settling = setting(space)
        weights = Weights(LADDER, TREND, TABLE)
        strides = np.stack([np.linspace(-3, -1.5, LEVELS), np.linspace(-0.3, -1, LEVELS)])
        kicks = Kicks(
            place.x[:4], np.full((4, place.x.shape[1]), 0.7), np.ones(4), np.ones((4, 2), "i4")
        )
        turns = np.int32([[kind, max(kind - OWN, -1), 0]])
        gait, seed = Gait(np.int32([4, 4, 2]), strides), np.uint32([1, 2])
        plan = Plan(
            weights,
            TABLE.min(axis=0),
            space.anchors(),
            gait,
            kicks,
            np.array([[0.0], [1.0]]),
            turns,
            seed,
        )
        plan, batch = jax.tree.map(np.asarray, plan), (seed * 0, np.zeros(4, "i4"), place)
        proposed = proposer(program, plan, batch, 1, *turns[0, :2])(plan, *batch)
        slot = space.basin(np.asarray(proposed.proposal.x))
        status = np.where(proposed.wanted, CONVERGED, SKIPPED)
        step = settling(weights, proposed, status, slot, slot)
    return place.x, np.asarray(step.place.x)


def balance(space, kind):
    """The p-value of Bowker's test of symmetry, and the share of chains that changed cell."""
    before, after = map(space.cell, one_step(space, kind))
    flows = np.zeros((20, 20))
    np.add.at(flows, (before, after), 1)
    there, back = flows[np.triu_indices(20, 1)], flows.T[np.triu_indices(20, 1)]
    there, back = there[there + back >= 10], back[there + back >= 10]
    chance = stats.chi2.sf(np.sum((there - back) ** 2 / (there + back)), len(there))
    return chance, np.mean(before != after)


@pytest.mark.parametrize(
    ("space", "kind"),
    [
        *((Plane, kind) for kind in (WALK, ORBIT, JUMP, UNIFORM, OWN)),
        *((Lattice, kind) for kind in (WALK, JUMP, UNIFORM)),
    ],
)
def test_detailed_balance(space, kind):
    chance, moved = balance(space, kind)
    assert moved > 0.05
    assert chance > 0.001


def test_a_wrong_ratio_would_be_noticed():
    assert balance(Plane, OWN + 1)[0] < 1e-9


@pytest.mark.parametrize("kind", [START, KICK])
def test_moves_of_unknown_density_are_never_taken(kind):
    np.testing.assert_array_equal(*one_step(Plane, kind))
