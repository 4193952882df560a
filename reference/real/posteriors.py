"""Textbook Bayesian models in NumPyro. Their answers come from the same densities in NumPy."""

import itertools

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro import plate, sample
from scipy import special, stats

import jaxelm
from jaxelm import models, spaces
from reference import jobs
from reference.real.answers import Real, by_grid


def _rows(*columns):
    return np.column_stack(columns)


def cauchy_location():
    """Far apart, Cauchy observations give a mode each."""
    y = np.array([-4.3, 3.2, 3.9, 11.0, -5.1])

    def model(y):
        sample("y", dist.Cauchy(sample("centre", dist.Normal(0, 10)), 1), obs=y)

    def energy(centre):
        return -stats.norm.logpdf(centre, 0, 10) - sum(stats.cauchy.logpdf(v, centre) for v in y)

    problem = models.from_numpyro(model, y)
    return by_grid(problem, energy, [-60], [60], 60_001, lambda m: _rows(m["centre"]))


def bioassay():
    """Racine and others' doses and deaths (1986), as in Bayesian Data Analysis."""
    dose, deaths = np.array([-0.86, -0.30, -0.05, 0.73]), np.array([0, 1, 3, 5])

    def model(deaths):
        a, b = sample("a", dist.Normal(0, 10)), sample("b", dist.Normal(0, 20))
        sample("deaths", dist.Binomial(5, logits=a + b * dose), obs=deaths)

    def energy(a, b):
        fit = sum(
            np.log(special.comb(5, k)) + k * (a + b * x) - 5 * np.logaddexp(0, a + b * x)
            for x, k in zip(dose, deaths, strict=True)
        )
        return -fit - stats.norm.logpdf(a, 0, 10) - stats.norm.logpdf(b, 0, 20)

    problem = models.from_numpyro(model, deaths)
    return by_grid(problem, energy, [-15, -10], [25, 100], 501, masses=False)


def pumps():
    """Gaver and O'Muircheartaigh's failures of ten pumps (1987), with a Gamma hierarchy."""
    hours = np.array([94.3, 15.7, 62.9, 126, 5.24, 31.4, 1.05, 1.05, 2.1, 10.5])
    failures = np.array([5, 1, 5, 14, 3, 19, 1, 1, 4, 22])

    def model(failures):
        a, b = sample("a", dist.Exponential(1)), sample("b", dist.Gamma(0.1, 1))
        with plate("pumps", 10):
            sample("y", dist.Poisson(sample("rate", dist.Gamma(a, b)) * hours), obs=failures)

    axis = np.linspace(-12, 5, 400)
    a, b = np.exp(np.meshgrid(axis, axis))
    logs = stats.expon.logpdf(a) + stats.gamma.logpdf(b, 0.1) + np.log(a * b)
    logs += sum(
        stats.nbinom.logpmf(k, a, b / (b + t)) for k, t in zip(failures, hours, strict=True)
    )
    log_z = special.logsumexp(logs) + 2 * np.log(axis[1] - axis[0])
    return _evidence(models.from_numpyro(model, failures), log_z, 1e-3)


def lighthouse():
    """Gull's flashes along a shore (1988), from which its place and distance are inferred."""
    flashes = 1.2 + 2 * np.random.default_rng(5).standard_cauchy(12)

    def model(flashes):
        along, out = sample("along", dist.Normal(0, 10)), sample("out", dist.LogNormal())
        sample("flashes", dist.Cauchy(along, out), obs=flashes)

    def energy(along, log_out):
        fit = sum(stats.cauchy.logpdf(x, along, np.exp(log_out)) for x in flashes)
        return -fit - stats.norm.logpdf(along, 0, 10) - stats.norm.logpdf(log_out)

    problem = models.from_numpyro(model, flashes)
    return by_grid(problem, energy, [-15, -4], [15, 4], 501, masses=False)


def o_rings():
    """Damage by temperature in 23 shuttle flights (Dalal, Fowlkes and Hoadley, 1989)."""
    damaged, sound = [53, 57, 58, 63, 70, 70, 75], [66, 67, 67, 67, 68, 69, 70, 70, 72, 73, 75]
    degrees = np.array([*damaged, *sound, 76, 76, 78, 79, 81])
    y = 1 * (np.arange(23) < len(damaged))

    def model(y):
        a, b = sample("a", dist.Normal(0, 100)), sample("b", dist.Normal(0, 10))
        sample("y", dist.Bernoulli(logits=a + b * degrees), obs=y)

    def energy(middle, b):
        logits = middle[..., None] + b[..., None] * (degrees - 70)
        prior = stats.norm.logpdf(middle - 70 * b, 0, 100) + stats.norm.logpdf(b, 0, 10)
        return np.sum(np.logaddexp(0, logits) - y * logits, axis=-1) - prior

    problem = models.from_numpyro(model, y)
    return by_grid(problem, energy, [-8, -1.6], [4, 0.4], 401, masses=False)


def surgery():
    """Deaths after heart surgery in twelve hospitals, from the BUGS examples."""
    cases = np.array([47, 148, 119, 810, 211, 196, 148, 215, 207, 97, 256, 360])
    deaths = np.array([0, 18, 8, 46, 8, 13, 9, 31, 14, 8, 29, 24])

    def model(deaths):
        mean, size = sample("mean", dist.Beta(1, 1)), sample("size", dist.LogNormal(3, 1))
        with plate("hospitals", 12):
            rate = sample("rate", dist.Beta(mean * size, (1 - mean) * size))
            sample("deaths", dist.Binomial(cases, rate), obs=deaths)

    mean, log_size = np.meshgrid(np.linspace(0.002, 0.6, 300), np.linspace(-1, 9, 201))
    a, b = mean * np.exp(log_size), (1 - mean) * np.exp(log_size)
    logs = sum(stats.betabinom.logpmf(k, n, a, b) for k, n in zip(deaths, cases, strict=True))
    log_z = special.logsumexp(logs + stats.norm.logpdf(log_size, 3)) + np.log(0.002 * 0.05)
    return _evidence(models.from_numpyro(model, deaths), log_z, 1e-3)


def factors():
    """Two factors of four measurements. Their rotation is a symmetry that is not declared. The
    answer is from importance sampling with that rotation fixed."""
    rng = np.random.default_rng(0)
    loadings = rng.normal(size=(4, 2)) + 1.5 * np.eye(4, 2)
    y = rng.normal(size=(100, 2)) @ loadings.T + 0.5 * rng.normal(size=(100, 4))

    def model(y):
        w, noise = sample("w", dist.Normal().expand([4, 2])), sample("noise", dist.LogNormal())
        sample("y", dist.MultivariateNormal(np.zeros(4), w @ w.T + noise**2 * np.eye(4)), obs=y)

    return _evidence(models.from_numpyro(model, y), -585.269, 0.003)


def spike_and_slab(spike=1e-6):
    """George and McCulloch's prior (1993). Each of the eight patterns is a Gaussian model."""
    rng = np.random.default_rng(2)
    x = rng.normal(size=(50, 3))
    y = x[:, 0] + rng.normal(size=50)

    def model(x, y):
        either = dist.Categorical(np.array([0.5, 0.5]))
        with plate("predictors", 3):
            b = sample("b", dist.MixtureSameFamily(either, dist.Normal(0, np.array([spike, 1]))))
        sample("y", dist.Normal(x @ b, 1), obs=y)

    logs, energies = [], []
    for scales in np.array(list(itertools.product([spike, 1], repeat=3))):
        covariance = np.eye(50) + x * scales**2 @ x.T
        logs.append(stats.multivariate_normal.logpdf(y, cov=covariance) - np.log(8))
        b = scales**2 * (x.T @ np.linalg.solve(covariance, y))
        priors = np.logaddexp(stats.norm.logpdf(b, 0, spike), stats.norm.logpdf(b)) - np.log(2)
        energies.append(-priors.sum() - stats.norm.logpdf(y, x @ b).sum())
    return Real(
        models.from_numpyro(model, x, y),
        np.array(energies),
        log_z=special.logsumexp(logs),
        mass=special.softmax(logs),
        label=lambda m: (np.abs(m.minima["b"]) > 10 * spike) @ np.array([4, 2, 1]),
    )


def narrow_twin():
    """Two Gaussians of equal mass in ten dimensions."""

    def energy(x):
        narrow = -jnp.sum((x + 2) ** 2) / 0.18 - 10 * np.log(0.3)
        return -jnp.logaddexp(-jnp.sum((x - 2) ** 2) / 2, narrow)

    return Real(
        jaxelm.Problem(energy, spaces.Real(10)),
        np.array([10 * np.log(0.3), 0]),
        log_z=np.log(2) + 5 * np.log(2 * np.pi),
        mass=np.full(2, 0.5),
        label=lambda m: 1 * (m.minima[:, 0] > 0),
    )


def far_baseline():
    """The mean of measurements in units that make it huge."""
    y = 9e15 + 2e15 * np.random.default_rng(0).normal(size=60)
    lowest = np.sum(((y - y.mean()) / 2e15) ** 2) / 2
    return Real(
        jaxelm.Problem(lambda c: jnp.sum(((y - c[0]) / 2e15) ** 2) / 2, spaces.Real(1)),
        np.array([lowest]),
        log_z=np.log(2e15 * np.sqrt(2 * np.pi / 60)) - lowest,
    )


def orbit():
    """A Keplerian orbit from 14 velocities. Nightly sampling gives the period an alias."""
    rng = np.random.default_rng(3)
    days = np.sort(rng.choice(400, 14, replace=False)) + rng.normal(0, 0.02, 14) - 200

    def velocity(xp, period, e, phase, a):
        mean = 2 * np.pi * days / period - phase
        anomaly = mean + e * xp.sin(mean)
        for _ in range(4):
            anomaly -= (anomaly - e * xp.sin(anomaly) - mean) / (1 - e * xp.cos(anomaly))
        r = 1 - e * xp.cos(anomaly)
        cosine, sine = (xp.cos(anomaly) - e) / r, xp.sqrt(1 - e * e) * xp.sin(anomaly) / r
        return a[0] * (cosine + e) + a[1] * sine + a[2]

    def model(y):
        period = sample("period", dist.LogUniform(1.1, 100.0))
        e, phase = sample("e", dist.Beta(2, 8)), sample("phase", dist.VonMises(0.0, 1e-6))
        a = sample("a", dist.Normal(0, 10).expand([3]))
        sample("y", dist.Normal(velocity(jnp, period, e, phase, a), 3), obs=y)

    return model, velocity(np, 7.3, 0.2, 1, [8, 6, 2]) + rng.normal(0, 3, 14)


def period_of(sites):
    near = np.abs(sites["period"][:, None] / [7.284, 1.159] - 1) < 0.01
    return np.where(near.any(axis=1), near.argmax(axis=1), -1)


ORBIT = (-46.467, np.array([0.853, 0.147]))
"""Log Z and the periods' masses, from a grid with the linear parameters integrated."""


def planet():
    real = _evidence(models.from_numpyro(*orbit()), ORBIT[0], 0.003)
    return real._replace(mass=ORBIT[1], label=lambda landscape: period_of(landscape.minima))


def _evidence(problem, log_z, rough):
    return Real(problem, np.zeros(0), -np.inf, log_z=log_z, rough=rough)


def _job(name):
    made = getattr(jobs, name)()
    problem = made if isinstance(made, jaxelm.Problem) else models.from_numpyro(*made)
    return _evidence(problem, jobs.LOG_Z[name], 0.005)


PROBLEMS = {
    make.__name__: make
    for make in (
        *(cauchy_location, bioassay, pumps, factors, spike_and_slab, narrow_twin, far_baseline),
        *(planet, lighthouse, o_rings, surgery),
    )
} | {name: lambda name=name: _job(name) for name in jobs.LOG_Z}
