"""Models in the forms that the tutorials of NumPyro and PyMC, and posteriordb, give them.

Data are simulated unless a source is named. `reference.real.bridge` has the answers' method.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import plate, sample
from numpyro.contrib.control_flow import scan
from numpyro.distributions import constraints

from jaxelm import models
from reference.real.answers import Real

HITS = np.array([18, 17, 16, 15, 14, 14, 13, 12, 11, 11, 10, 10, 10, 10, 10, 9, 8, 7])
"""In 45 turns at bat (Efron and Morris, 1975)."""
DISASTERS = np.array(
    list(
        "4540143406334026335453144155342522342132211113001011003103220111"
        "01010002100011023311211112420001400010000010010"
    ),
    int,
)
"""In British coal mines, each year from 1851 (Jarrett, 1979)."""
YIELDS = 1400 + np.array(
    [
        [145, 40, 40, 120, 180],
        [140, 155, 90, 160, 95],
        [195, 150, 205, 110, 160],
        [45, 40, 195, 65, 145],
        [195, 230, 115, 235, 225],
        [120, 55, 50, 80, 45],
    ],
    float,
)
"""Of a dye, in six batches (Davies, 1967)."""

_rng = np.random.default_rng(35)
X = _rng.normal(size=(100, 6))
LINE = 1 + 2 * X[:, 0] + 0.5 * _rng.standard_t(3, 100)
SPARSE = X[:, :3] @ [2, -1, 0.5] + 0.5 * _rng.normal(size=100)
GRADES = np.digitize(1.5 * X[:, 1] + _rng.logistic(size=100), [-1, 0.5, 2])
CATCHES = _rng.poisson(np.exp(1 + 0.5 * X[:, 2])) * (_rng.logistic(size=100) > X[:, 3] - 0.5)
CURVE = X[:25, 4] + 0.2 * X[:25, 4] ** 3 + 0.5 * np.sin(4 * X[:25, 4]) + _rng.normal(0, 0.15, 25)
PAIRS = _rng.multivariate_normal([1, -2], [[1, 0.6], [0.6, 2]], 60)
SIGNAL = 3.0 * (np.cumsum(_rng.random(100) < 0.12) % 2) + _rng.normal(size=100)
COUNTY = np.append(np.arange(196), _rng.integers(196, size=700))
FLOOR = _rng.integers(2, size=896)
RADON = _rng.normal(1.5, 0.3, 196)[COUNTY] - 0.7 * FLOOR + _rng.normal(0, 0.75, 896)
HOME, AWAY = np.nonzero(1 - np.eye(6))
_ATTACK, _DEFENCE = _rng.normal(0, 0.3, (2, 6))
POINTS = _rng.poisson(np.exp(3 + _ATTACK[[HOME, AWAY]] + _DEFENCE[[AWAY, HOME]]))
SERIES, RETURNS, _variance = np.zeros(142), np.zeros(200), 1.0
for _t in range(2, 142):
    SERIES[_t] = 0.2 + 0.9 * SERIES[_t - 1] - 0.4 * SERIES[_t - 2] + 0.5 * _rng.normal()
for _t in range(200):
    _variance = 0.3 + 0.4 * RETURNS[_t - 1] ** 2 + 0.3 * _variance
    RETURNS[_t] = np.sqrt(_variance) * _rng.normal()


def batting():
    mean, size = sample("m", dist.Uniform(0, 1)), sample("kappa", dist.Pareto(1, 1.5))
    with plate("players", 18):
        chance = sample("phi", dist.Beta(mean * size, (1 - mean) * size))
        sample("hits", dist.Binomial(45, chance), obs=HITS)


def batting_logits():
    loc, scale = sample("loc", dist.Normal(-1, 1)), sample("scale", dist.HalfCauchy(1))
    with plate("players", 18):
        sample("hits", dist.Binomial(45, logits=sample("alpha", dist.Normal(loc, scale))), obs=HITS)


def dyes():
    mean = sample("theta", dist.Normal(0, 1e5))
    between = sample("between", dist.Gamma(0.001, 0.001))
    within = sample("within", dist.Gamma(0.001, 0.001))
    batches = sample("mu", dist.Normal(mean, between**-0.5).expand([6]))
    sample("y", dist.Normal(batches[:, None], within**-0.5), obs=YIELDS)


def radon():
    """It has 200 parameters."""
    mean, spread = sample("mu", dist.Normal(0, 10)), sample("tau", dist.Exponential(1))
    slope, noise = sample("beta", dist.Normal(0, 10)), sample("sigma", dist.Exponential(1))
    with plate("counties", 196):
        level = sample("alpha", dist.Normal(mean, spread))
    with plate("houses", len(RADON)):
        sample("y", dist.Normal(level[COUNTY] + slope * FLOOR, noise), obs=RADON)


def hidden_markov():
    moves = sample("moves", dist.Dirichlet(0.9 * np.eye(2) + 1).to_event(1))
    means = sample("means", dist.Normal(0, 5).expand([2]).to_event(1))
    noise = sample("noise", dist.LogNormal())

    def step(state, y):
        state = sample("state", dist.Categorical(jnp.where(y[1], 0.5, moves[state])))
        sample("y", dist.Normal(means[state], noise), obs=y[0])
        return state, None

    scan(step, 0, (SIGNAL, np.arange(100) == 0))


def garch():
    mean = sample("mu", dist.ImproperUniform(constraints.real, (), ()))
    floor = sample("alpha0", dist.ImproperUniform(constraints.positive, (), ()))
    shock = sample("alpha1", dist.Uniform(0, 1))
    memory = sample("beta1", dist.Uniform(0, 1 - shock))

    def step(variance, y):
        return floor + shock * (y - mean) ** 2 + memory * variance, variance

    sample("y", dist.Normal(mean, jax.lax.scan(step, 0.25, RETURNS)[1] ** 0.5), obs=RETURNS)


def autoregression():
    first, second, constant = (sample(name, dist.Normal()) for name in ("a1", "a2", "c"))
    noise = sample("sigma", dist.HalfNormal(1))

    def step(past, y):
        sample("y", dist.Normal(constant + first * past[0] + second * past[1], noise), obs=y)
        return (y, past[0]), None

    scan(step, (SERIES[1], SERIES[0]), SERIES[2:])


def horseshoe():
    local, tau = sample("local", dist.HalfCauchy(np.ones(6))), sample("tau", dist.HalfCauchy(1))
    slopes = tau * local * sample("unscaled", dist.Normal(0, np.ones(6)))
    precision = sample("precision", dist.Gamma(3, 1))
    sample("y", dist.Normal(X @ slopes, precision**-0.5), obs=SPARSE)


def ordinal():
    slope = sample("slope", dist.Normal(0, 5))
    ordering = dist.transforms.OrderedTransform()
    cuts = sample("cuts", dist.TransformedDistribution(dist.Normal().expand([3]), ordering))
    with plate("rows", 100):
        sample("y", dist.OrderedLogistic(slope * X[:, 1], cuts), obs=GRADES)


def zero_inflated():
    design = np.column_stack([np.ones(100), X[:, 2:4]])
    gate, rate = (design @ sample(name, dist.Normal().expand([3])) for name in ("gate", "rate"))
    with plate("rows", 100):
        sample("y", dist.ZeroInflatedPoisson(jax.nn.sigmoid(gate), jnp.exp(rate)), obs=CATCHES)


def kernel_regression():
    size, noise, length = (sample(n, dist.LogNormal(0, 10)) for n in ("var", "noise", "length"))
    kernel = size * jnp.exp(-0.5 * ((X[:25, 4, None] - X[:25, 4]) / length) ** 2)
    sample("y", dist.MultivariateNormal(0, kernel + (noise + 1e-6) * np.eye(25)), obs=CURVE)


def five_points():
    weights, scale = (
        sample("weights", dist.Dirichlet(np.full(2, 0.5))),
        sample("s", dist.LogNormal(0, 2)),
    )
    with plate("components", 2):
        locs = sample("locs", dist.Normal(0, 10))
    with plate("rows", 5):
        own = sample("assignment", dist.Categorical(weights))
        sample("y", dist.Normal(locs[own], scale), obs=np.array([0.0, 1, 10, 11, 12]))


def change_point(pm):
    switch = pm.DiscreteUniform("switch", 0, len(DISASTERS) - 1)
    early, late = pm.Exponential("early", 1), pm.Exponential("late", 1)
    rate = pm.math.switch(switch >= np.arange(len(DISASTERS)), early, late)
    pm.Poisson("disasters", rate, observed=DISASTERS)


def robust_line(pm):
    intercept, slope = pm.Normal("intercept", 0, 10), pm.Normal("slope", 0, 10)
    noise, freedom = pm.HalfCauchy("sigma", 10), pm.Gamma("nu", 2, 0.1)
    pm.StudentT("y", freedom, mu=intercept + slope * X[:, 0], sigma=noise, observed=LINE)


def rugby(pm):
    home, intercept = pm.Normal("home", 0, 1), pm.Normal("intercept", 3, 1)
    attack = pm.ZeroSumNormal("attack", pm.HalfNormal("sd_attack", 2), shape=6)
    defence = pm.ZeroSumNormal("defence", pm.HalfNormal("sd_defence", 2), shape=6)
    at_home = pm.math.exp(intercept + home + attack[HOME] + defence[AWAY])
    pm.Poisson("home_points", at_home, observed=POINTS[0])
    pm.Poisson(
        "away_points", pm.math.exp(intercept + attack[AWAY] + defence[HOME]), observed=POINTS[1]
    )


def covariance(pm):
    factor = pm.LKJCholeskyCov("chol", n=2, eta=2.0, sd_dist=pm.Exponential.dist(1.0, shape=2))[0]
    pm.MvNormal("y", pm.Normal("mu", 0, 1.5, shape=2), chol=factor, observed=PAIRS)


NUMPYRO = (
    *(batting, batting_logits, dyes, radon, hidden_markov, garch, autoregression, horseshoe),
    *(ordinal, zero_inflated, kernel_regression, five_points),
)
PYMC = (change_point, robust_line, rugby, covariance)
LOG_Z = {
    "batting": (-54.358, 0.002),
    "batting_logits": (-49.522, 0.008),
    "dyes": (-185.410, 0.009),
    "radon": (-1028.408, 0.001),
    "hidden_markov": (-177.213, 0.002),
    "garch": (-302.202, 0.004),
    "autoregression": (-116.853, 0.001),
    "horseshoe": (-89.642, 0.004),
    "ordinal": (-125.057, 0.001),
    "zero_inflated": (-144.694, 0.001),
    "kernel_regression": (-16.299, 0.003),
    "five_points": (-17.148, 0.014),
    "change_point": (-176.784, 0.001),
    "robust_line": (-112.074, 0.002),
    "rugby": (-191.738, 0.011),
    "covariance": (-187.714, 0.002),
}
"""With its error."""


def real(model):
    if model in NUMPYRO:
        problem = models.from_numpyro(model)
    else:
        import pymc

        with pymc.Model() as built:
            model(pymc)
        problem = models.from_pymc(built)
    log_z, rough = LOG_Z[model.__name__]
    return Real(problem, np.zeros(0), -np.inf, log_z=log_z, rough=rough)


PROBLEMS = {model.__name__: functools.partial(real, model) for model in (*NUMPYRO, *PYMC)}
