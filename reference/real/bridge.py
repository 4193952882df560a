"""The evidence of the tutorials' models, by NUTS and bridge sampling (Meng and Wong, 1996).

python -m reference.real.bridge [NAME ...]

Where NUTS cannot take a model as it is, its effects or its discrete sites are summed by hand here.
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.flatten_util import ravel_pytree
from numpyro import factor, handlers, plate, sample
from numpyro.infer import MCMC, NUTS, init_to_median
from numpyro.infer.reparam import LocScaleReparam
from numpyro.infer.util import initialize_model
from scipy import special, stats

from reference.real import tutorials as t

_DRAWS, _BATCHES = 24_000, 8


def _one_way(residuals, group, count, between, within):
    """The log density of rows that share a Gaussian effect in each group. These are variances."""
    sizes, sums = np.bincount(group), jnp.zeros(count).at[group].add(residuals)
    squares = residuals @ residuals - jnp.sum(between * sums**2 / (within + sizes * between))
    spread = len(group) * jnp.log(2 * np.pi * within) + jnp.log1p(sizes * between / within).sum()
    return -(squares / within + spread) / 2


def batting():
    mean, size = sample("m", dist.Uniform(0, 1)), sample("kappa", dist.Pareto(1, 1.5))
    sample("hits", dist.BetaBinomial(mean * size, (1 - mean) * size, 45), obs=t.HITS)


def dyes():
    mean = 1500 + sample("theta", dist.ImproperUniform(dist.constraints.real, (), ()))
    factor("prior", dist.Normal(0, 1e5).log_prob(mean))
    variances = [1 / sample(name, dist.Gamma(0.001, 0.001)) for name in ("between", "within")]
    factor("y", _one_way(t.YIELDS.ravel() - mean, np.arange(30) // 5, 6, *variances))


def radon():
    mean, slope = sample("line", dist.Normal(0, 10).expand([2]))
    spreads = sample("spreads", dist.Exponential(1).expand([2]))
    factor("y", _one_way(t.RADON - mean - slope * t.FLOOR, t.COUNTY, 196, *spreads**2))


def _either_order(scale):
    means = sample("means", dist.ImproperUniform(dist.constraints.ordered_vector, (), (2,)))
    factor("prior", np.log(2) + dist.Normal(0, scale).log_prob(means).sum())
    return means


def hidden_markov():
    moves, means = sample("moves", dist.Dirichlet(0.9 * np.eye(2) + 1)), _either_order(5)
    chances = jnp.exp(dist.Normal(means, sample("s", dist.LogNormal())).log_prob(t.SIGNAL[:, None]))

    def forward(belief, chance):
        joint = belief * chance
        return joint / joint.sum() @ moves, jnp.log(joint.sum())

    factor("y", jax.lax.scan(forward, jnp.full(2, 0.5), chances)[1].sum())


def horseshoe():
    """The slopes are Gaussian given their scales."""
    scales = sample("local", dist.HalfCauchy(np.ones(6))) * sample("tau", dist.HalfCauchy(1))
    noise = np.ones(100) / sample("precision", dist.Gamma(3, 1))
    sample("y", dist.LowRankMultivariateNormal(np.zeros(100), t.X * scales, noise), obs=t.SPARSE)


def five_points():
    weights = dist.Categorical(sample("weights", dist.Dirichlet(np.full(2, 0.5))))
    each = dist.Normal(_either_order(10), sample("s", dist.LogNormal(0, 2)))
    with plate("rows", 5):
        sample("y", dist.MixtureSameFamily(weights, each), obs=np.array([0.0, 1, 10, 11, 12]))


def change_point():
    early, late = sample("rates", dist.Exponential(1).expand([2]))
    years = np.arange(len(t.DISASTERS))
    logs = dist.Poisson(jnp.where(years[:, None] >= years, early, late)).log_prob(t.DISASTERS)
    factor("y", jax.nn.logsumexp(logs.sum(axis=1)) - np.log(len(years)))


def robust_line():
    a, b = sample("line", dist.Normal(0, 10).expand([2]))
    noise, freedom = sample("sigma", dist.HalfCauchy(10)), sample("nu", dist.Gamma(2, 0.1))
    sample("y", dist.StudentT(freedom, a + b * t.X[:, 0], noise), obs=t.LINE)


def rugby():
    home, intercept = sample("levels", dist.Normal(np.array([0, 3.0])))
    raw = sample("sd", dist.HalfNormal(2).expand([2, 1])) * sample(
        "z", dist.Normal().expand([2, 5])
    )
    attack, defence = raw @ np.linalg.svd(np.ones((1, 6)))[2][1:]
    sides = np.array([t.HOME, t.AWAY])
    logs = intercept + home * np.array([[1], [0]]) + attack[sides] + defence[sides[::-1]]
    sample("y", dist.Poisson(jnp.exp(logs)), obs=t.POINTS)


def covariance():
    factor = sample("sd", dist.Exponential(1).expand([2, 1])) * sample(
        "L", dist.LKJCholesky(2, 2.0)
    )
    mean = sample("mu", dist.Normal(0, 1.5).expand([2]))
    sample("y", dist.MultivariateNormal(mean, scale_tril=factor), obs=t.PAIRS)


batting_logits = handlers.reparam(t.batting_logits, {"alpha": LocScaleReparam(0)})


def log_z(model):
    """With its standard error, from batches of the draws."""
    start = initialize_model(jax.random.key(0), model, init_strategy=init_to_median)
    first, unravel = ravel_pytree(start.param_info.z)

    def energy(u):
        return start.potential_fn(unravel(u))

    kernel = NUTS(potential_fn=energy, dense_mass=True, target_accept_prob=0.9)
    chain = MCMC(kernel, num_warmup=1500, num_samples=_DRAWS, progress_bar=False)
    chain.run(jax.random.key(1), init_params=first)
    fitting, draws = np.split(np.asarray(chain.get_samples()), [_DRAWS // 3])
    law = stats.multivariate_t(fitting.mean(axis=0), np.cov(fitting.T), df=10, seed=0)
    energies = jax.jit(lambda u: jax.lax.map(energy, u, batch_size=100))
    ours, theirs = (
        np.nan_to_num(-np.asarray(energies(u)), nan=-np.inf) - law.logpdf(u)
        for u in (draws, law.rvs(len(draws)))
    )

    def bridged(ours, theirs):
        value = np.median(ours)
        for _ in range(50):
            value += np.log(
                special.expit(theirs - value).mean() / special.expit(value - ours).mean()
            )
        return value

    batches = list(map(bridged, np.split(ours, _BATCHES), np.split(theirs, _BATCHES)))
    return bridged(ours, theirs), np.std(batches, ddof=1) / np.sqrt(_BATCHES)


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    for name in sys.argv[1:] or t.PROBLEMS:
        value, error = log_z(globals().get(name, getattr(t, name)))
        print(f'"{name}": ({value:.3f}, {error:.3f}),', flush=True)
