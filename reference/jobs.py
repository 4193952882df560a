"""Users' models, with answers obtained by quadrature or by long runs of importance sampling."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy import optimize, special

import jaxelm
from jaxelm import spaces

LOG_Z = {"gaussian_process": -19.154, "predators": -145.506, "eight_schools": -31.311}


def tilted(x, tilt):
    return (x[0] ** 2 + x[1] - 11) ** 2 + (x[0] + x[1] ** 2 - 7) ** 2 + tilt * x[0]


def himmelblau(tilt=1.0):
    return jaxelm.Problem(lambda x: tilted(x, tilt), spaces.Box([-5, -5], [5, 5]))


def himmelblau_truth(tilt, points=601):
    """The energies of its minima and saddles by Newton's method from a grid, and log Z by a sum."""

    def slope(x):
        a, b = x[0] ** 2 + x[1] - 11, x[0] + x[1] ** 2 - 7
        return [4 * a * x[0] + 2 * b + tilt, 2 * a + 4 * b * x[1]]

    found = ({}, {}, {})
    for start in np.reshape(np.meshgrid(*[np.linspace(-4.5, 4.5, 8)] * 2), (2, -1)).T:
        if (root := optimize.root(slope, start, tol=1e-12)).success:
            falling = np.sum(np.linalg.eigvalsh(optimize.approx_fprime(root.x, slope)) < 0)
            found[falling][tuple(root.x.round(4))] = tilted(root.x, tilt)
    grid = np.meshgrid(*[np.linspace(-5, 5, points)] * 2)
    log_z = special.logsumexp(-tilted(grid, tilt)) + 2 * np.log(10 / (points - 1))
    return np.sort(list(found[0].values())), np.sort(list(found[1].values())), log_z


def gaussian_process(spread=1.5):
    """The logs of a kernel's length, amplitude and noise, under normal priors of some spread."""
    rng = np.random.default_rng(1)
    x = np.sort(rng.uniform(-5, 5, 25))
    y = np.sin(0.5 * x) + 0.45 * np.sin(4 * x) + 0.15 * rng.normal(size=25)

    def energy(p):
        kernel = jnp.exp(2 * p[1] - (x[:, None] - x) ** 2 / (2 * jnp.exp(2 * p[0])))
        root = jnp.linalg.cholesky(kernel + (jnp.exp(2 * p[2]) + 1e-6) * np.eye(25))
        white = jax.scipy.linalg.solve_triangular(root, y, lower=True)
        fit = white @ white / 2 + jnp.log(jnp.diag(root)).sum() + 12.5 * np.log(2 * np.pi)
        return fit - jax.scipy.stats.norm.logpdf(p, 0, spread).sum()

    return jaxelm.Problem(energy, spaces.Real(3))


def predators():
    """A NumPyro model and its data: Lotka-Volterra on the Hudson's Bay Company's pelts of 1900 to
    1920, in thousands."""
    import numpyro.distributions as dist
    from numpyro import sample

    hares = [30, 47.2, 70.2, 77.4, 36.3, 20.6, 18.1, 21.4, 22, 25.4, 27.1, 40.3, 57, 76.6, 52.3]
    lynxes = [4, 6.1, 9.8, 35.2, 59.4, 41.7, 19, 13, 8.3, 9.1, 7.4, 8, 12.3, 19.5, 45.7]
    hares += [19.5, 11.2, 7.6, 14.6, 16.2, 24.7]
    lynxes += [51.1, 29.7, 15.8, 9.7, 10.1, 8.6]

    def model(pelts):
        r = sample("rates", dist.LogNormal(np.log([1, 0.05, 1, 0.05]), np.array([0.5, 1, 0.5, 1])))
        start = sample("start", dist.LogNormal(np.log(10), 1).expand([2]))
        noise = sample("noise", dist.LogNormal(-1, 1).expand([2]))

        def growth(u):
            return jnp.stack([r[0] - r[1] * jnp.exp(u[1]), r[3] * jnp.exp(u[0]) - r[2]]) / 4

        def quarter(u, _):
            a = growth(u)
            b = growth(u + a / 2)
            c = growth(u + b / 2)
            return u + (a + 2 * b + 2 * c + growth(u + c)) / 6, u

        logs = jax.lax.scan(quarter, jnp.log(start), None, 81)[1][::4]
        sample("pelts", dist.LogNormal(logs, noise), obs=pelts)

    return model, np.array([hares, lynxes]).T


def eight_schools(centred=False):
    """A NumPyro model and Rubin's data. The posterior mean of tau is 3.60."""
    import numpyro.distributions as dist
    from numpyro import deterministic, sample

    def model(y, errors):
        mu, tau = sample("mu", dist.Normal(0, 5)), sample("tau", dist.HalfCauchy(5))
        if centred:
            theta = sample("theta", dist.Normal(mu, tau).expand([8]))
        else:
            theta = deterministic("theta", mu + tau * sample("z", dist.Normal().expand([8])))
        sample("y", dist.Normal(theta, errors), obs=y)

    effects, errors = [28.0, 8, -3, 7, -1, 1, 18, 12], [15.0, 10, 16, 11, 9, 11, 10, 18]
    return model, np.array(effects), np.array(errors)
