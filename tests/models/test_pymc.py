"""PyMC models, against the same densities in SciPy."""

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import jaxelm
from jaxelm import models
from jaxelm.spaces.geometry import Geometry

pytestmark = pytest.mark.usefixtures("with_pymc")
COUNTS = np.array([4, 5, 3, 1, 0])


def test_the_energy_and_what_is_derived():
    with pm.Model() as model:
        early = pm.Gamma("early", 2, 0.5)
        late = pm.Uniform("late", 0, early)
        rate = pm.math.switch(pm.DiscreteUniform("at", 1, 4) > np.arange(5), early, late)
        pm.Poisson("y", pm.Deterministic("rate", rate), observed=COUNTS)
        pm.Potential("extra", -late)
    problem, point = models.from_pymc(model), {"early": np.array([4.0]), "late": np.array([1.0])}
    rates = np.where(np.arange(1, 5)[:, None] > np.arange(5), 4.0, 1.0)
    fits = stats.poisson.logpmf(COUNTS, rates)
    joint = special.logsumexp(fits.sum(axis=1)) + stats.gamma.logpdf(4, 2, scale=2) - np.log(16) - 1
    assert jaxelm.evaluate(problem, point)[0] == pytest.approx(-joint - np.log(4 * 1 * 3 / 4))
    derived = Geometry(problem.space).model.each("derived", (1,), point | {"at": np.array([3])})
    np.testing.assert_allclose(derived[0]["rate"][0], rates[2])
    assert list(derived[1]) == ["y"]
    np.testing.assert_allclose(derived[1]["y"][0], fits[2])


def test_an_lkj_prior_is_normalised():
    with pm.Model() as model:
        spreads = pm.Exponential.dist(1.0, shape=2)
        pm.LKJCholeskyCov("factor", n=2, eta=2.0, sd_dist=spreads, compute_corr=False)
    energy = jaxelm.evaluate(models.from_pymc(model), {"factor": np.array([[1.0, 0, 1]])})[0]
    assert energy == pytest.approx(2 - np.log(stats.beta.pdf(0.5, 2, 2) / 2))


def test_what_cannot_be_mapped_is_refused():
    with pm.Model() as model:
        pm.Bernoulli("labels", pm.Beta("p", 1, 1), shape=3)
    with pytest.raises(ValueError, match=r"'labels' is discrete.*pm\.Mixture"):
        models.from_pymc(model)
    with pytest.raises(TypeError, match=r"pymc\.Model"):
        models.from_pymc(print)
