"""Discrete sites and renumberings, against sums over all their values."""

import itertools

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import plate, sample
from numpyro.contrib.control_flow import scan
from scipy import special, stats

import jaxelm
from jaxelm import models
from jaxelm.spaces.geometry import Geometry
from reference import cases

Y, MOVES = np.array([0.2, 1.4, 0.6, -0.3, 0.9]), np.array([[0.9, 0.1], [0.3, 0.7]])
STATES = np.array(list(itertools.product([0, 1], repeat=5)))


def chain():
    gap = sample("gap", dist.Normal())

    def step(state, y):
        state = sample("z", dist.Categorical(jnp.asarray(MOVES)[state]))
        sample("y", dist.Normal(gap * state), obs=y)
        return state, None

    scan(step, 0, Y)


def nested():
    gap, kind = sample("gap", dist.Normal()), sample("kind", dist.Bernoulli(0.5))
    with plate("rows", 5):
        sample("y", dist.Normal(gap * sample("z", dist.Bernoulli(0.1 + 0.6 * kind))), obs=Y)


def change():
    gap, at = sample("gap", dist.Normal()), sample("at", dist.DiscreteUniform(1, 4))
    sample("y", dist.Normal(gap * (np.arange(5) >= at)), obs=Y)


PRIORS = {
    chain: MOVES[np.pad(STATES, ((0, 0), (1, 0)))[:, :-1], STATES].prod(axis=1),
    nested: sum(stats.bernoulli.pmf(STATES, p).prod(axis=1) for p in (0.1, 0.7)) / 2,
    change: sum(np.all((np.arange(5) >= at) == STATES, axis=1) for at in range(1, 5)) / 4,
}


@pytest.mark.parametrize("model", PRIORS)
def test_discrete_sites_are_summed_out_and_drawn_jointly(model):
    problem, count = models.from_numpyro(model), 4096
    joint = PRIORS[model] * stats.norm.pdf(Y, 1.2 * STATES).prod(axis=1) * stats.norm.pdf(1.2)
    values = {"gap": np.full(count, 1.2)}
    drawn = Geometry(problem.space).model.each("discrete", (count,), np.arange(count), values)
    assert jaxelm.evaluate(problem, values | drawn)[0] == pytest.approx(-np.log(joint.sum()))
    z = np.arange(5) >= drawn["at"][:, None] if model is change else drawn["z"]
    counts, due = (
        np.bincount(z @ 2 ** np.arange(5)[::-1], minlength=32),
        count * joint / joint.sum(),
    )
    assert np.all(np.abs(counts - due) <= 4 * np.sqrt(due))


CLUMPS = np.array([-2.2, -1.9, -1.5, 1.8, 2.0, 2.4, 2.9])


def mixture(centres=0.0, one_weight=False):
    if one_weight:
        share = sample("weights", dist.Beta(1, 1))
        weights = jnp.stack([share, 1 - share])
    else:
        weights = sample("weights", dist.Dirichlet(np.ones(2)))
    means = sample("means", dist.Normal(centres, 3).expand([2]))
    sample("spare", dist.Normal().expand([2]))
    sample("y", dist.MixtureSameFamily(dist.Categorical(weights), dist.Normal(means)), obs=CLUMPS)


def test_only_true_renumberings_that_move_a_minimum_are_taken():
    assert models.from_numpyro(mixture, np.array([0, 1e-3])).symmetry is None
    assert "2 renumberings of weights and means are" in str(models.from_numpyro(mixture, 0.0, True))


def test_renumberings_are_one_minimum_and_z_counts_them_all():
    problem = models.from_numpyro(mixture)
    found = cases.explore(problem, weigh=True, barriers=False)

    def alone(rows):
        return stats.multivariate_normal.logpdf(rows, cov=9 + np.eye(len(rows))) if len(rows) else 0

    sides = np.array(list(itertools.product([False, True], repeat=7)))
    logs = [
        alone(CLUMPS[s]) + alone(CLUMPS[~s]) + special.betaln(1 + s.sum(), 8 - s.sum())
        for s in sides
    ]
    assert len(found) == 1
    assert found.log_z == pytest.approx(special.logsumexp(logs), abs=0.03)
    means = jaxelm.draw(problem, found, 4000)["means"]
    assert np.mean(means[:, 0] < means[:, 1]) == pytest.approx(0.5, abs=0.03)
    shown = [float(line.split()[1]) for line in str(found).splitlines() if "means[" in line]
    np.testing.assert_allclose(sorted(shown), [-1.8, 2.2], atol=0.2)
