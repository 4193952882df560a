"""The two kinds of mixture, as the clustering algorithms see them.

`shares[k, i]` is component `k`'s part in observation `i`. Points are flat.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.engine.session import Session
from jaxelm.kernels.objective import Objective
from jaxelm.models.internal import bernoulli, best_order, gaussian
from jaxelm.problem import Problem


class Family:
    """A mixture problem, inside a kernel."""

    allowed: Any
    """Which components each observation's label leaves open."""

    def __init__(self, objective: Objective) -> None:
        self.objective, self.data = objective, objective.data
        self.observations = self.data["observations"]

    def around(self, centers: Array) -> Array:
        """The mixture with equal weights and these centres."""
        raise NotImplementedError

    def centers(self, x: Array) -> Array:
        """The inverse of `around`."""
        raise NotImplementedError

    def fit(self, shares: Array, centers: Array | None = None) -> Array:
        """The M-step. Centres that are given are kept, if the space can hold them."""
        raise NotImplementedError

    def joint_energy(self, members: Array) -> Array:
        """The energy of a labelling's own mixture, were all those labels known."""
        raise NotImplementedError

    def em_step(self, x: Array) -> Array:
        """One round of EM."""
        raise NotImplementedError

    def log_fits(self, centers: Array, variances: Array) -> Array:
        """The log-likelihood of each observation under round components, up to a constant."""
        raise NotImplementedError

    def widths(self, variances: Array) -> Array:
        """The units in which the distances between such components are taken."""
        return jnp.ones_like(variances)

    def squares(self, centers: Array) -> Array:
        """Squared distances from each centre to each observation."""
        middle = self.observations.mean(axis=0)
        z, c = self.observations - middle, centers - middle
        return jnp.sum(c**2, axis=1, keepdims=True) - 2 * c @ z.T + jnp.sum(z**2, axis=1)

    def nearest(self, centers: Array) -> Array:
        """Shares that give each observation to the nearest centre that its label allows."""
        return self.members(jnp.where(self.allowed, self.squares(centers), jnp.inf).argmin(axis=0))

    def members(self, labels: Array) -> Array:
        """The shares of a labelling."""
        return (labels == np.arange(len(self.allowed))[:, None]).astype(float)

    def order(self, centers: Array) -> Array:
        """The numbering of some centres that suits the labelled observations best."""
        labelled = self.allowed & ~self.allowed.all(axis=0)
        best = best_order(labelled @ self.squares(centers).T)
        return jnp.where(labelled.any(), best, np.arange(len(centers)))


class Gaussians(Family):
    """`models.gaussian_mixture`."""

    def __init__(self, objective: Objective) -> None:
        super().__init__(objective)
        self.allowed = self.data["allowed"]
        self._bounded = objective.hooks.descent is gaussian.bounded_em_step

    def around(self, centers: Array) -> Array:
        count, scale = len(centers), jnp.tile(gaussian.prior_scale(self.data), (len(centers), 1, 1))
        return self._flat(
            {"weights": jnp.full(count, 1 / count), "means": centers, "covariances": scale}
        )

    def centers(self, x: Array) -> Array:
        return self.objective.point(x)["means"]

    def fit(self, shares: Array, centers: Array | None = None) -> Array:
        point = gaussian.m_step(shares, self.data)
        return self._flat(point if centers is None else point | {"means": centers})

    def joint_energy(self, members: Array) -> Array:
        return gaussian.joint_energy(self.objective.point(self.fit(members)), members, self.data)

    def em_step(self, x: Array) -> Array:
        return self.objective.improve(x)

    def log_fits(self, centers: Array, variances: Array) -> Array:
        squares = self.squares(centers) / variances[:, None]
        return -(squares + centers.shape[1] * jnp.log(variances)[:, None]) / 2

    def widths(self, variances: Array) -> Array:
        return jnp.sqrt(variances)

    def _flat(self, point: dict[str, Array]) -> Array:
        return self.objective.flat(gaussian.bounded(point, self.data) if self._bounded else point)


class Templates(Family):
    """`models.bernoulli_mixture`."""

    def __init__(self, objective: Objective) -> None:
        super().__init__(objective)
        self.allowed = jnp.ones((len(self.data["blank"]), len(self.observations)), bool)

    def around(self, centers: Array) -> Array:
        bits = (centers > 0.5) == (self.data["noise"] < 0.5)
        return self._flat(jnp.ones(len(centers)), bits)

    def centers(self, x: Array) -> Array:
        bits = self.objective.point(x)["templates"].reshape(len(self.allowed), -1)
        return (bits == (self.data["noise"] < 0.5)).astype(float)

    def fit(self, shares: Array, centers: Array | None = None) -> Array:
        return self._flat(shares.sum(axis=1), bernoulli.votes(shares, self.data) > 1e-9)

    def joint_energy(self, members: Array) -> Array:
        sizes, bits = members.sum(axis=1), self.observations.shape[1]
        weights = self.objective.point(self.fit(members))["weights"]
        odds, noise = bernoulli.log_odds(self.data), self.data["noise"]
        likelihood = jnp.abs(bernoulli.votes(members, self.data)).sum() / 2
        likelihood += len(self.observations) * bits * (jnp.log1p(-noise) - odds / 2)
        return -likelihood - sizes @ jnp.log(weights)

    def em_step(self, x: Array) -> Array:
        return self.objective.flat(bernoulli.em_step(self.objective.point(x), self.data))

    def log_fits(self, centers: Array, variances: Array) -> Array:
        mismatches = self.squares(centers) + jnp.sum(centers * (1 - centers), axis=1)[:, None]
        return -jnp.abs(bernoulli.log_odds(self.data)) * mismatches

    def _flat(self, sizes: Array, bits: Array) -> Array:
        """Every component gets one step of weight, and the largest remainders get those left."""
        resolution = self.data["resolution"]
        wanted = jnp.maximum(sizes / sizes.sum() * resolution - 1, 1e-9)
        wanted *= (resolution - len(sizes)) / wanted.sum()
        whole = jnp.floor(wanted)
        rank = jnp.argsort(jnp.argsort(whole - wanted))
        steps = 1 + whole + (rank < resolution - len(sizes) - whole.sum())
        templates = bits.reshape(self.data["blank"].shape)
        return self.objective.flat({"weights": steps / resolution, "templates": templates})


_FAMILIES = {gaussian.energy: Gaussians, bernoulli.energy: Templates}


def family_of(objective: Objective) -> Family:
    """The view of a mixture problem."""
    return _FAMILIES[objective.hooks.energy](objective)


def mixture_session(problem: Problem) -> Session:
    """A session for a problem that has to be a mixture. Needs 64-bit mode."""
    if not any(getattr(problem, "energy", None) is energy for energy in _FAMILIES):
        raise TypeError(
            "This needs a problem from models.gaussian_mixture or models.bernoulli_mixture, got "
            f"{problem!r:.80}. For any other continuous problem use learners.optimize."
        )
    return Session(problem)
