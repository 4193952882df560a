"""NumPyro models with several modes, each with its density written again in NumPy.

`weighed` gives their evidence and masses. It shares no code with jaxelm or NumPyro.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy import special, stats


class Posterior(NamedTuple):
    model: Callable
    arguments: tuple
    sites: Callable
    """From rows of standard normal numbers to draws from the prior."""
    dim: int
    log_likelihood: Callable
    mode: Callable
    modes: int


def _log_normal(x, scale):
    return -((x / scale) ** 2) / 2 - np.log(scale * np.sqrt(2 * np.pi))


def sinusoid():
    """Times near whole numbers, so a frequency and its aliases fit almost equally."""
    rng = np.random.default_rng(0)
    t = np.arange(20) + rng.normal(0, 0.012, 20)
    y = np.sin(2 * np.pi * 0.3 * t + 0.4) + rng.normal(0, 0.3, 20)

    def model(t, y):
        frequency = numpyro.sample("frequency", dist.Uniform(0, 2))
        a, b = numpyro.sample("amplitudes", dist.Normal(0, 1).expand([2]).to_event(1))
        noise = numpyro.sample("noise", dist.HalfNormal(1))
        phase = 2 * jnp.pi * frequency * t
        with numpyro.plate("times", len(t)):
            numpyro.sample("y", dist.Normal(a * jnp.sin(phase) + b * jnp.cos(phase), noise), obs=y)

    def sites(z):
        noise = special.ndtri((1 + special.ndtr(z[:, 3])) / 2)
        return {"frequency": 2 * special.ndtr(z[:, 0]), "amplitudes": z[:, 1:3], "noise": noise}

    def log_likelihood(p):
        phase, (a, b) = 2 * np.pi * p["frequency"][:, None] * t, p["amplitudes"].T[..., None]
        misses = y - a * np.sin(phase) - b * np.cos(phase)
        return _log_normal(misses, p["noise"][:, None]).sum(axis=1)

    def mode(p):
        return (2 * p["frequency"]).astype(int).clip(0, 3)

    return Posterior(model, (t, y), sites, 4, log_likelihood, mode, 4)


def mixture():
    """Two components for three clumps: the middle one goes left or right, under either label."""
    rng = np.random.default_rng(1)
    y = np.repeat([-4.0, 0.0, 4.1], 20) + rng.normal(0, 0.3, 60)

    def model(y):
        weights = numpyro.sample("weights", dist.Dirichlet(jnp.ones(2)))
        with numpyro.plate("components", 2):
            means = numpyro.sample("means", dist.Normal(0, 3))
            scales = numpyro.sample("scales", dist.LogNormal(0, 0.5))
        both = dist.MixtureSameFamily(dist.Categorical(weights), dist.Normal(means, scales))
        with numpyro.plate("rows", len(y)):
            numpyro.sample("y", both, obs=y)

    def sites(z):
        weights = special.ndtr(z[:, :1] * [1, -1])
        return {"weights": weights, "means": 3 * z[:, 1:3], "scales": np.exp(z[:, 3:] / 2)}

    def log_likelihood(p):
        weights, means, scales = (p[name].T[..., None] for name in ("weights", "means", "scales"))
        return np.logaddexp(*(np.log(weights) + _log_normal(y - means, scales))).sum(axis=1)

    def mode(p):
        return 2 * (p["means"].sum(axis=1) > 0) + (p["means"][:, 0] > p["means"][:, 1])

    return Posterior(model, (y,), sites, 5, log_likelihood, mode, 4)


def factor():
    """One factor for two unrelated pairs of columns: it explains either, with either sign."""
    rng = np.random.default_rng(3)
    y = np.repeat(rng.normal(size=(60, 2)), 2, axis=1) + rng.normal(0, 0.6, (60, 4))

    def model(y):
        with numpyro.plate("columns", 4):
            loadings = numpyro.sample("loadings", dist.Normal(0, 1))
            noise = numpyro.sample("noise", dist.LogNormal(-0.5, 0.5))
        law = dist.LowRankMultivariateNormal(jnp.zeros(4), loadings[:, None], noise**2)
        with numpyro.plate("rows", len(y)):
            numpyro.sample("y", law, obs=y)

    def sites(z):
        return {"loadings": z[:, :4], "noise": np.exp(z[:, 4:] / 2 - 0.5)}

    def log_likelihood(p):
        w = p["loadings"]
        covariance = w[:, :, None] * w[:, None] + p["noise"][:, None] ** 2 * np.eye(4)
        spread = np.einsum("nij,ij->n", np.linalg.inv(covariance), y.T @ y)
        return -(len(y) * np.linalg.slogdet(2 * np.pi * covariance)[1] + spread) / 2

    def mode(p):
        pairs = p["loadings"].reshape(-1, 2, 2).sum(axis=2)
        pair = np.abs(pairs).argmax(axis=1)
        return 2 * pair + (pairs[np.arange(len(pair)), pair] > 0)

    return Posterior(model, (y,), sites, 8, log_likelihood, mode, 4)


CASES = {"sinusoid": sinusoid, "mixture": mixture, "factor": factor}
ANSWERS = {
    "sinusoid": (-9.419, [0.226, 0.324, 0.110, 0.340]),
    "mixture": (-134.482, [0.423, 0.423, 0.077, 0.077]),
    "factor": (-380.472, [0.497, 0.497, 0.003, 0.003]),
}
"""Log Z and masses from `python -m reference.posteriors`. Its seeds agree to 0.004."""


def sequential_monte_carlo(case, seed, count=8000, stages=60, moves=8):
    """Rough draws, as rows for `sites`. Moves are differences of particles, at every scale."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(count, case.dim))
    logs = case.log_likelihood(case.sites(z))
    betas = np.linspace(0, 1, stages + 1) ** 3
    for beta, gain in zip(betas[1:], np.diff(betas), strict=True):
        marks = (np.arange(count) + rng.random()) / count
        rows = np.searchsorted(np.cumsum(special.softmax(gain * logs)), marks).clip(max=count - 1)
        z, logs = z[rows], logs[rows]
        for _ in range(moves):
            scale = np.minimum(10 ** rng.uniform(-1.5, 0.4, (count, 1)), 1)
            new = z + scale * (z[rng.permutation(count)] - z[rng.permutation(count)])
            with np.errstate(all="ignore"):
                after = case.log_likelihood(case.sites(new))
            ratio = beta * (after - logs) + np.sum(z**2 - new**2, axis=1) / 2
            taken = np.log(rng.random(count)) < ratio
            z[taken], logs[taken] = new[taken], after[taken]
    return z


def weighed(case, seed=0, count=250_000):
    """Log Z and the modes' masses, by importance sampling from a Student law around each mode."""
    z, rng = sequential_monte_carlo(case, seed), np.random.default_rng(seed)
    modes = case.mode(case.sites(z))
    parts = (z[modes == k] for k in range(case.modes))
    laws = [stats.multivariate_t(part.mean(axis=0), 1.5 * np.cov(part.T), df=4) for part in parts]
    z = np.concatenate([law.rvs(count, rng) for law in laws])
    with np.errstate(all="ignore"):
        logs = np.concatenate([case.log_likelihood(case.sites(rows)) for rows in np.split(z, 100)])
    logs += stats.norm.logpdf(z).sum(axis=1)
    logs -= special.logsumexp([law.logpdf(z) for law in laws], axis=0) + np.log(count)
    logs = np.nan_to_num(logs, nan=-np.inf)
    return special.logsumexp(logs), np.bincount(case.mode(case.sites(z)), special.softmax(logs))


if __name__ == "__main__":
    for name, make in CASES.items():
        for seed in range(2):
            print(name, np.append(*weighed(make(), seed)).round(4), flush=True)
