"""NumPyro models with several modes, in 3 to 30 dimensions, with their evidence and masses."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import sample
from scipy import special, stats

from reference import posteriors
from reference.real.posteriors import ORBIT, orbit, period_of


class Multimodal(NamedTuple):
    model: Callable
    mode: Callable
    """For a batch of sites; -1 for none."""
    answer: Callable
    """Gives log Z and the modes' masses."""


def kernel():
    """A Gaussian process, which takes a ripple either for signal or for noise."""
    rng = np.random.default_rng(1)
    x = np.sort(rng.uniform(-5, 5, 25))
    y = np.sin(0.5 * x) + 0.45 * np.sin(4 * x) + 0.15 * rng.normal(size=25)

    def model():
        length, size, noise = (
            sample(n, dist.LogNormal(0, 1.5)) for n in ("length", "size", "noise")
        )
        shared = size**2 * jnp.exp(-((x[:, None] - x) ** 2) / (2 * length**2))
        sample("y", dist.MultivariateNormal(0, shared + (noise**2 + 1e-6) * np.eye(25)), obs=y)

    def answer():
        axis = np.linspace(-7, 5, 121)
        size, noise = np.exp(2 * np.array(np.meshgrid(axis, axis)))[..., None]
        prior, logs = stats.norm.logpdf(axis, 0, 1.5) + np.log(0.1), []
        for length in np.exp(axis):
            spectrum, axes = np.linalg.eigh(np.exp(-((x[:, None] - x) ** 2) / (2 * length**2)))
            fits = stats.norm.logpdf(y @ axes, 0, np.sqrt(size * spectrum + noise + 1e-6)).sum(-1)
            logs.append(special.logsumexp(fits + prior + prior[:, None]))
        return special.logsumexp(logs + prior), np.bincount(axis > 0, special.softmax(logs + prior))

    return Multimodal(model, lambda sites: 1 * (sites["length"] > 1), answer)


def seasons():
    """A cycle with aliases, beside 27 covariates. Given its frequency the model is linear."""
    rng = np.random.default_rng(2)
    t, others = np.arange(60) + rng.normal(0, 0.004, 60), rng.normal(size=(60, 27))
    y = 1.5 * np.sin(0.6 * np.pi * t) + others @ rng.normal(size=27) + rng.normal(0, 0.5, 60)

    def model():
        phase = 2 * np.pi * sample("frequency", dist.Uniform(0, 2)) * t
        w = sample("weights", dist.Normal().expand([29]))
        mean = w[0] * jnp.sin(phase) + w[1] * jnp.cos(phase) + others @ w[2:]
        sample("y", dist.Normal(mean, 0.5), obs=y)

    def answer():
        grid, rest = np.linspace(0, 2, 20_001), others @ others.T + 0.25 * np.eye(60)
        waves = np.stack([f(2 * np.pi * grid[:, None] * t) for f in (np.sin, np.cos)], axis=1)
        whitened = waves @ np.linalg.inv(rest)
        inner, pull = np.eye(2) + whitened @ waves.mT, (whitened @ y)[..., None]
        gain = (pull.mT @ np.linalg.solve(inner, pull)).ravel() - np.linalg.slogdet(inner)[1]
        logs = stats.multivariate_normal.logpdf(y, cov=rest) + gain / 2 - np.log(len(grid) - 1)
        return special.logsumexp(logs), np.bincount(
            mode({"frequency": grid}), special.softmax(logs)
        )

    mode = posteriors.sinusoid().mode
    return Multimodal(model, mode, answer)


def planet():
    return Multimodal(functools.partial(*orbit()), period_of, lambda: ORBIT)


def _stored(name):
    case = posteriors.CASES[name]()
    model = functools.partial(case.model, *case.arguments)
    return Multimodal(model, case.mode, lambda: posteriors.ANSWERS[name])


CASES = {"kernel": kernel, "planet": planet, "seasons": seasons}
CASES |= {name: functools.partial(_stored, name) for name in posteriors.CASES}


def from_cube(model):
    """Its dimension; and the map from the unit cube, as nested samplers take a prior, to its sites
    and its log-likelihood."""
    from numpyro import handlers

    def run(u, used):
        def value(site):
            if site["type"] != "sample" or site["is_observed"]:
                return None
            law, shape = site["fn"], site["fn"].shape()
            while isinstance(law, dist.Independent | dist.ExpandedDistribution):
                law = law.base_dist
            shape = () if isinstance(law, dist.Dirichlet) else shape
            used.append(size := int(np.prod(shape)))
            return _quantile(law, u[sum(used) - size : sum(used)].reshape(shape))

        trace = handlers.trace(handlers.substitute(model, substitute_fn=value)).get_trace()
        sites = [site for site in trace.values() if site["type"] == "sample"]
        fit = sum(s["fn"].log_prob(s["value"]).sum() for s in sites if s["is_observed"])
        latent = {s["name"]: s["value"] for s in sites if not s["is_observed"]}
        return latent, jnp.nan_to_num(fit, nan=-1e100, neginf=-1e100)

    jax.eval_shape(functools.partial(run, used=(sizes := [])), np.zeros(100))
    return sum(sizes), lambda u: run(u, [])


def _quantile(law, u):
    """Only for the priors here: a flat Dirichlet of two, a flat von Mises, and constant Betas."""
    if isinstance(law, dist.Dirichlet):
        return jnp.stack([u, 1 - u])
    if isinstance(law, dist.VonMises):
        return np.pi * (2 * u - 1)
    if isinstance(law, dist.Beta):
        grid = np.linspace(0, 1, 2001)
        shares = jax.scipy.special.betainc(law.concentration1, law.concentration0, grid)
        return jnp.interp(u, shares, grid)
    return law.icdf(u)
