"""L-BFGS: its memory and its direction, and a step under a cap that may keep to a plane.

Coordinates are the first axis of a vector, and lanes the last, so that arithmetic is vectorised.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxelm.compat.fences import Fence
from jaxelm.kernels import rows

PAIRS = 8
"""Steps that it remembers."""
ARMIJO = 1e-4
"""The share of the promised fall that a step must deliver."""
RETREAT = 0.3
"""The share of a refused step that is tried next."""
LEAST_COSINE = 1e-10
"""Between a step and its change of gradient, for the pair to count as convex."""
_STEEPEST = 1e100
"""A greater gradient counts as a wall, since its square could overflow."""
_TINY = 1e-300


def dot(a: Array, b: Array) -> Array:
    """Each lane's inner product."""
    return jnp.sum(a * b, axis=0)


def norm(v: Array) -> Array:
    """Each lane's length."""
    return jnp.sqrt(dot(v, v))


def unit(v: Array) -> Array:
    """With length 1, unless it is zero."""
    return v * jax.lax.rsqrt(dot(v, v) + _TINY)


def across(v: Array, normal: Array) -> Array:
    """Without its part along a unit vector."""
    return v - dot(v, normal) * normal


def remembered(pairs: Array, newest: Array) -> Array:
    """Steps, or changes of the gradient, with one more. They are newest first, and are scaled to
    unit curvature."""
    ages = np.arange(len(pairs))  # XLA vectorises this, but not a concatenation.
    older = rows.take(pairs, jnp.asarray(np.maximum(ages - 1, 0)))
    return jnp.where(ages.reshape(-1, *[1] * newest.ndim) == 0, newest, older)


def two_loop(steps: Array, changes: Array, first: Callable[[Array], Array], v: Array) -> Array:
    """The inverse Hessian times a vector, given that product before any pair was learnt."""

    def back(q: Array, pair: tuple[Array, Array]) -> tuple[Array, Array]:
        step, change = pair
        alpha = dot(step, q)
        return q - alpha * change, alpha

    def forth(r: Array, triple: tuple[Array, Array, Array]) -> tuple[Array, None]:
        step, change, alpha = triple
        return r + (alpha - dot(change, r)) * step, None

    q, alphas = jax.lax.scan(back, v, (steps, changes))
    return jax.lax.scan(forth, first(q), (steps, changes, alphas), reverse=True)[0]


class Noise(NamedTuple):
    """Changes of an energy that may be rounding."""

    relative: Any
    absolute: Any

    def at(self, energy: Any) -> Any:
        """Serves NumPy and JAX arrays."""
        return self.relative * abs(energy) + self.absolute


class Relaxation(NamedTuple):
    """Searches under way. `u + move` is evaluated next."""

    u: Array
    energy: Array
    """Infinite until a point has been accepted."""
    gradient: Array
    """The whole of it, also across the plane."""
    move: Array
    radius: Array
    steps: Array
    changes: Array
    scale: Array
    """Of the inverse Hessian that it begins with; 0 where the ground was last concave."""
    rested: Array
    """Steps in a row that promised nothing."""

    @classmethod
    def at(cls, u: Array, radius: Array, pairs: int) -> "Relaxation":
        """With nothing learnt."""
        zero, none = jnp.zeros_like(radius), jnp.zeros((min(len(u) + 1, pairs), *u.shape))
        return cls(u, zero + jnp.inf, none[0], none[0], radius, none, none, zero, zero.astype("i4"))

    def moved_to(self, u: Array) -> "Relaxation":
        """To go on from another point, with the curvature that it has learnt."""
        energy, rested = jnp.full_like(self.energy, jnp.inf), jnp.zeros_like(self.rested)
        return self._replace(u=u, energy=energy, move=jnp.zeros_like(u), rested=rested)

    @property
    def converged(self) -> Array:
        """Whether it is at the bottom."""
        return self.rested >= 2


def relax(
    old: Relaxation, live: Array, told: tuple[Array, Array], normal: Array, cap: Array, noise: Noise
) -> Relaxation:
    """Judge each live trial by its energy and gradient, and choose the next: at right angles to
    `normal`, which may be zero."""
    once, (energy, gradient), first = Fence(noise.absolute), told, jnp.isinf(old.energy)
    sound = once(live & jnp.isfinite(energy) & (dot(gradient, gradient) < _STEEPEST**2))
    gradient = once(jnp.where(sound, gradient, 0))
    allowed = old.energy + ARMIJO * dot(old.gradient, old.move) + noise.at(old.energy)
    good = once(sound & (first | (energy <= allowed)))

    change, length = once(across(gradient - old.gradient, normal)), norm(old.move)
    curvature, size = dot(old.move, change), dot(change, change)
    convex = sound & ~first & (curvature > LEAST_COSINE * length * jnp.sqrt(size))
    learn = once(convex & (good | (old.scale == 0)))
    weight = once(jax.lax.rsqrt(jnp.where(learn, curvature, 1)))
    steps = jnp.where(learn, remembered(old.steps, weight * old.move), old.steps)
    changes = jnp.where(learn, remembered(old.changes, weight * change), old.changes)
    scale = jnp.where(learn, curvature / (size + _TINY), jnp.where(good & ~first, 0, old.scale))
    radius = jnp.where(good, jnp.clip(2 * length, old.radius, cap), RETREAT * length)

    u, energy = jnp.where(good, old.u + old.move, old.u), jnp.where(good, energy, old.energy)
    gradient = jnp.where(good, gradient, old.gradient)
    slope = once(across(gradient, normal))
    newton = once(across(two_loop(steps, changes, lambda q: scale * q, slope), normal))
    promise, steepness, reach = dot(newton, slope) / 2, norm(slope), norm(newton)
    informed = (scale > 0) & (promise > 0)
    time = jnp.where(informed, jnp.minimum(radius / reach, 1), radius / (steepness + _TINY))
    move = -once(time) * jnp.where(once(informed), newton, slope)
    left = jnp.minimum(jnp.where(informed, promise, jnp.inf), steepness * cap)
    rested = jnp.where(jnp.isfinite(energy) & (left <= noise.at(energy)), old.rested + 1, 0)
    rested = jnp.where(live, rested, old.rested)
    return Relaxation(u, energy, gradient, move, radius, steps, changes, scale, rested)
